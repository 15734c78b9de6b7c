"""What Nod does about an alert before it asks the model: it tries a runbook, and then fetches the evidence."""

from collections.abc import Iterator, Mapping

from nod.conversation.events import Ended, Prepared
from nod.conversation.incidents import Incident, is_alerts_run
from nod.conversation.state import State
from nod.conversation.values import Invocation
from nod.data import Json
from nod.policy.plans import verification
from workers.agent.runbook_tool import runbooks_in
from workers.tools.tool import Tool

WORKLOAD_LABELS = ("deployment", "statefulset", "daemonset", "workload", "cronjob", "job_name", "pod")
CLUSTER_LABELS = ("cluster", "context", "prometheus")
MAX_GRAPHS, MAX_DIAGNOSES = 2, 3


def runbook_due(state: State, tools: Mapping[str, Tool]) -> Prepared | None:
    """An episode gets one try, of the first runbook that is for its alerts."""
    incident, request = state.incident, state.request
    if not (incident and is_alerts_run(state)) or incident.opened or incident.resolved_at:
        return None
    if request and request.calls:
        return None
    calls = (each.call_for(incident.alert.trigger, incident.labels) for each in runbooks_in(tools))
    call = next(filter(None, calls), None)
    return Prepared(calls=(call,), purpose="runbook") if call else None


def runbook_sufficed(state: State) -> Ended | None:
    """No model is asked, unless someone has spoken or another alert has joined."""
    request = state.request
    if not (request and (call := request.runbook_alone)) or state.inbox:
        return None
    if any(not person.origin.unattended for person in request.message_authors.values()):
        return None
    if call.succeeded and call.plan:
        verdict = verification(call.plan) or "Nothing verified the change."
        return Ended(text=f"The runbook {call.name} has run, with no model. {verdict}")
    moot = request.resolved and not call.starts
    return Ended(text=f"The alert resolved before the runbook {call.name} ran.") if moot else None


def evidence_for(incident: Incident, tools: Mapping[str, Tool]) -> Iterator[Invocation]:
    """Yields the reads that the worst alerts suggest. Each has yet to pass its tool's schema and the rules."""
    alerts = incident.having("firing")
    expressions = {alert.expression: alert for alert in reversed(alerts) if alert.expression}
    for expression, alert in list(expressions.items())[: -MAX_GRAPHS - 1 : -1]:
        yield from reading(tools, "prometheus_graph", alert.labels, query=expression, title=alert.name[:100])
    for labels in list({workload(alert.labels): alert.labels for alert in alerts}.values())[:MAX_DIAGNOSES]:
        namespace, name = workload(labels)
        if namespace:
            yield from reading(tools, "kubernetes_diagnose", labels, namespace=namespace, name=name)
            yield from reading(tools, "kubernetes_changes", labels, namespace=namespace)


def workload(labels: dict[str, str]) -> tuple[str, str]:
    """An exporter's own pod is also a label of its series, so a workload's name comes first."""
    name = next((labels[key] for key in WORKLOAD_LABELS if labels.get(key)), "")
    return labels.get("namespace", ""), name


def reading(
    tools: Mapping[str, Tool], tool: str, labels: dict[str, str], **given: str
) -> Iterator[Invocation]:
    """Among several servers or clusters, a label must name one. A guess could show the wrong one as healthy."""
    if not ((found := tools.get(tool)) and found.traits.reads):
        return
    arguments: Json = {name: value for name, value in given.items() if value}
    schema = found.definition.spec.parameters
    for name in {"server", "context"} & set(schema.get("required", ())):
        choices = schema["properties"][name]["enum"]
        if not (named := [labels[key] for key in CLUSTER_LABELS if labels.get(key) in choices]):
            return
        arguments[name] = named[0]
    yield Invocation(tool=tool, arguments=arguments)
