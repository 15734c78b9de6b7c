"""What Nod does about an alert before it asks the model: it tries a runbook, and then fetches the evidence."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice

from nod.conversation.events import Ended, Prepared
from nod.conversation.incidents import Incident, fired_again, is_alerts_run
from nod.conversation.state import State
from nod.conversation.values import Invocation
from nod.data import Json
from nod.policy.plans import verification
from workers.agent.runbook_tool import runbooks_in
from workers.tools.tool import Context, Result, Tool
from workers.toolsets.kubernetes.kinds import possible_owners

OBJECT_LABELS = (
    *("deployment", "statefulset", "daemonset", "workload", "cronjob", "job_name"),
    *("horizontalpodautoscaler", "persistentvolumeclaim", "poddisruptionbudget"),
)
EXPORTER = re.compile("kube-state-metrics|exporter")
CLUSTER_LABELS = ("cluster", "context", "prometheus")
MAX_GRAPHS, MAX_DIAGNOSES = 2, 3
EVIDENCE_SECONDS = 10


def runbook_due(state: State, tools: Mapping[str, Tool]) -> Prepared | None:
    """An episode gets one try, of the first runbook that is for its alerts."""
    incident, request = state.incident, state.request
    if not (incident and is_alerts_run(state)) or incident.opened or incident.resolved_at:
        return None
    if (request and request.calls) or not incident.having("firing"):  # Stale alerts give no labels.
        return None
    calls = (each.call_for(incident) for each in runbooks_in(tools))
    call = next(filter(None, calls), None)
    return Prepared(calls=(call,), purpose="runbook") if call else None


def end_without_model(state: State) -> Ended | None:
    """Ends a run whose runbook sufficed, or whose episode is over, unless someone has spoken.

    Otherwise the next episode would join this run, and get neither its runbook nor its evidence.
    """
    if not (request := state.request):
        return None
    people = (*request.message_authors.values(), *(each.person for each in state.inbox))
    if any(not person.origin.unattended for person in people):
        return None
    over = fired_again(state)
    # Alerts that joined go to the model, which may have failed to answer while the runbook waited.
    joined = state.inbox or (request.side_sources and not request.resolved)
    if (call := request.runbook_alone) and (over or not joined):
        if call.succeeded and call.plan:
            verdict = verification(call.plan) or "Nothing verified the change."
            return Ended(text=f"The runbook {call.name} has run, with no model. {verdict}")
        if request.resolved and not call.starts:
            doubt = " That is only since the restore: it may have run after the backup." * call.restored
            return Ended(text=f"The alert resolved before the runbook {call.name} ran.{doubt}")
    return Ended(text="The last episode's run has ended, and a new one begins.") if over else None


def evidence_for(incident: Incident, tools: Mapping[str, Tool]) -> Iterator[Invocation]:
    """Yields the reads that the worst alerts suggest. Each has yet to pass its tool's schema and the rules."""
    alerts = incident.having("firing")
    graphs: dict[object, list[Invocation]] = {}
    diagnoses: dict[object, list[Invocation]] = {}
    for alert in alerts:
        labels = alert.labels
        cluster = tuple(map(labels.get, CLUSTER_LABELS))
        if alert.expression and (cluster, alert.expression) not in graphs:
            graph = reading(tools, "prometheus_graph", labels, query=alert.expression, title=alert.name[:100])
            graphs[cluster, alert.expression] = list(graph)
        if subject := subject_of(labels):
            namespace, name = subject
            owner = next((each.name for each in possible_owners(namespace, name)), name)
            reads = [
                *reading(tools, "kubernetes_diagnose", labels, namespace=namespace, name=name),
                *reading(tools, "kubernetes_changes", labels, namespace=namespace),
            ]
            diagnoses.setdefault((cluster, namespace, owner if name == labels.get("pod") else name), reads)
    for found, most in ((graphs, MAX_GRAPHS), (diagnoses, MAX_DIAGNOSES)):
        yield from chain(*islice(filter(None, found.values()), most))


def fetch_evidence(tool: Tool, arguments: Json, context: Context) -> Result:
    """The model's first request waits for this read, so it is cut short sooner than the model's own would be."""
    deadline = time.monotonic() + EVIDENCE_SECONDS
    result = tool.run(arguments, replace(context, deadline=deadline))
    if time.monotonic() < deadline - 0.1:  # A timeout is rounded to a tenth of a second.
        return result
    note = f"Nod waits only {EVIDENCE_SECONDS} s for evidence. If you need what is missing, call the tool yourself."
    return replace(result, text=f"{result.text}\n{note}")


def doubt_about_cluster(incident: Incident, calls: Iterable[Invocation], tools: Mapping[str, Tool]) -> str:
    """An only context is read whatever an alert's label says, since one cluster often has two names."""
    for call in calls:
        only = tools[call.tool].definition.spec.parameters["properties"].get("context", {}).get("default")
        if only and any(names_another(alert.labels, only) for alert in incident.having("firing")):
            return (
                f"The evidence is from Nod's only Kubernetes context, {only}, but an alert's label gives its "
                "cluster another name. If they are two clusters, the evidence is of the wrong one, "
                "and a change would be made there too."
            )
    return ""


def names_another(labels: dict[str, str], context: str) -> bool:
    """EKS, GKE and kubeadm end a context's name with its cluster's."""
    names = {labels.get("cluster"), labels.get("context")} - {None, ""}
    return bool(names) and names.isdisjoint({context, re.split(r"[/_@]", context)[-1]})


def subject_of(labels: dict[str, str]) -> tuple[str, str] | None:
    """The namespace and the name to diagnose. Both are empty for the whole cluster.

    A series also has the labels of the pod that exported it. Where the two clash, its own begin with `exported_`.
    """
    namespace = labels.get("exported_namespace") or labels.get("namespace", "")
    pod, job = labels.get("pod", ""), labels.get("job", "")
    from_exporter = "exported_namespace" in labels or bool(EXPORTER.search(job) and job in pod)
    names = (*map(labels.get, OBJECT_LABELS), labels.get("exported_pod"), "" if from_exporter else pod)
    if namespace and (name := next(filter(None, names), "")):
        return namespace, name
    if "exported_namespace" not in labels and (labels.get("node") or from_exporter):
        return "", labels.get("node", "")
    return (namespace, "") if namespace else None


def reading(
    tools: Mapping[str, Tool], tool: str, labels: dict[str, str], **given: str
) -> Iterator[Invocation]:
    """Among several servers or clusters, a label must name one. A guess could show the wrong one as healthy.

    An only one is spelled out, so that the model can see which was read.
    """
    if not ((found := tools.get(tool)) and found.traits.reads):
        return
    arguments: Json = {name: value for name, value in given.items() if value}
    properties = found.definition.spec.parameters["properties"]
    for name in {"server", "context"} & set(properties):
        choices = properties[name].get("enum", ())
        named = (labels[key] for key in CLUSTER_LABELS if labels.get(key) in choices)
        if not (choice := next(named, properties[name].get("default"))):
            return
        arguments[name] = choice
    yield Invocation(tool=tool, arguments=arguments)
