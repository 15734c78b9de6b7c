"""What an `until_resolved` check finds, with what the thread alone cannot know, and what a resolution proves."""

import time
from collections.abc import Callable

from nod.config.schema import Config
from nod.conversation.alerts import names_of
from nod.conversation.calls import Call
from nod.conversation.incidents import Incident, alerts_reading
from nod.conversation.state import State
from nod.conversation.values import Reading
from workers.tools.tool import Context
from workers.toolsets.alertmanager import Alertmanager
from workers.toolsets.prometheus import Prometheus
from workers.toolsets.promql import active
from workers.toolsets.toolset import WRONG_SHAPE, RequestFailed

EXPIRY = 300  # Alertmanager resolves an alert about this long after Prometheus last sent it.


def read_alerts(
    thread: State,
    config: Config,
    context: Context,
    planned_at: float,
    last_try: bool,
    listened: Callable[[], bool],
) -> Reading:
    """That no resolution has come does not prove that an alert fires, so a last "false" is confirmed."""
    reading, incident = alerts_reading(thread), thread.incident
    if reading.verdict == "true" and incident and (why := why_unfixed(config, context, incident)):
        return Reading(verdict="unknown", text=why)
    if reading.verdict != "false" or not incident:
        return reading
    if not (trigger := config.triggers.get(name := incident.alert.trigger)):
        return Reading(verdict="unknown", text=f"The config no longer has the trigger {name}.")
    if not (firing := incident.firing_as_at(planned_at)):
        names = ", ".join(names_of(incident.having("firing")))
        return Reading(
            verdict="unknown", text=f"Only what began after this plan was made still fires: {names}."
        )
    if not last_try:
        return reading
    if not (trigger.source == "alertmanager" and config.tools.alertmanager):
        text = "Nod was away for some of that time, and may have missed their resolution."
        return reading if listened() else Reading(verdict="unknown", text=text)
    try:
        if Alertmanager(config.tools.alertmanager, context).lists_any(firing):
            return reading
    except (RequestFailed, *WRONG_SHAPE):
        return Reading(verdict="unknown", text="Alertmanager did not say whether the alerts still fire.")
    text = "Alertmanager no longer lists the alerts, but sent no resolution, as when a silence hides it."
    return Reading(verdict="unknown", text=text)


def why_unfixed(config: Config, context: Context, incident: Incident) -> str:
    """Why a resolution after a change may not mean that the fault is gone. Any server may have sent the alert."""
    trigger, servers = config.triggers.get(incident.alert.trigger), config.tools.prometheus
    if not (context.changed and servers and trigger and trigger.source == "alertmanager"):
        return ""
    seconds = time.monotonic() - context.changed[0] + EXPIRY
    queries = dict.fromkeys(active(each) for each in incident.alerts.values() if "alertname" in each.labels)
    try:
        for server in servers.values() if isinstance(servers, dict) else [servers]:
            if (prometheus := Prometheus(server, context)).has_paused(seconds):
                return "Prometheus was away, so the alerts may have expired unfixed."
            if prometheus.targets_in(queries):
                return "The alerts resolved, but Prometheus has one pending or firing again."
    except (RequestFailed, *WRONG_SHAPE):
        return "Prometheus does not answer, so the alerts may have expired unfixed."
    return ""


def resolved_early(thread: State, check: Call) -> bool:
    """Whether the alerts ended between the check's trial and the start of the last change before the check."""
    if not (thread.incident and (plan := check.of_plan)) or check.trial_of:
        return False
    tried = [start.at for trial in plan.trials if trial.trial_of is check for start in trial.starts]
    changed = [step.starts[0].at for step in plan.in_effect if step.starts]
    return bool(tried and changed) and thread.incident.end_as_at(tried[-1]) < changed[-1]
