"""What an `until_resolved` check finds, with what the thread alone cannot know, and what a resolution proves."""

import time
from collections.abc import Callable, Iterable

from nod.config.schema import Config
from nod.conversation.alerts import names_of
from nod.conversation.calls import Call
from nod.conversation.incidents import alerts_reading
from nod.conversation.state import State
from nod.conversation.values import Reading
from workers.checks.reading import cannot_tell
from workers.tools.tool import Context, Result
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
    if reading.verdict == "unknown" or not incident:
        return reading
    trigger = config.triggers.get(name := incident.alert.trigger)
    if reading.verdict == "true":
        named = (active(each) for each in incident.alerts.values() if "alertname" in each.labels)
        return (
            confirmed(reading, config, context, named)
            if trigger and trigger.source == "alertmanager"
            else reading
        )
    if not trigger:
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


def confirmed(reading: Reading, config: Config, context: Context, gone: Iterable[str]) -> Reading:
    """A pass that rests on these alerts being gone after a change. Any server may have sent them."""
    if not (reading.verdict == "true" and context.changed and (servers := config.tools.prometheus)):
        return reading
    selectors, seconds = list(dict.fromkeys(gone)), time.monotonic() - context.changed[0]
    try:
        for server in servers.values() if isinstance(servers, dict) else [servers]:
            if why := why_unfixed(Prometheus(server, context), selectors, seconds):
                return cannot_tell(why)
    except (RequestFailed, *WRONG_SHAPE):
        return cannot_tell("Prometheus does not answer, so the alerts may have expired unfixed.")
    return reading


def why_unfixed(prometheus: Prometheus, selectors: list[str], seconds: float) -> str:
    """An alert also ends when what it reads has died, or is too new to be judged."""
    if prometheus.has_paused(seconds + EXPIRY):
        return "Prometheus was away, so the alerts may have expired unfixed."

    def look() -> Result:
        return Result("ok", prometheus.targets_in(selectors))

    found = prometheus.vetted(" or ".join(selectors), "now", look)
    if found.text:
        return "The alerts resolved, but Prometheus has one pending or firing again."
    return found.doubts.stale or found.doubts.lost


def resolved_early(thread: State, check: Call) -> bool:
    """Whether the alerts ended between the check's trial and the start of the last change before the check."""
    if not (thread.incident and (plan := check.of_plan)) or check.trial_of:
        return False
    tried = [start.at for trial in plan.trials if trial.trial_of is check for start in trial.starts]
    changed = [step.starts[0].at for step in plan.in_effect if step.starts]
    return bool(tried and changed) and thread.incident.end_as_at(tried[-1]) < changed[-1]
