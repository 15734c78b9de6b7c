"""What an `until_resolved` check finds, with what the thread alone cannot know, and what an alert's state proves."""

import time
from collections.abc import Callable, Iterable
from itertools import chain

from nod.config.schema import Config
from nod.conversation.alerts import Alert, Selection, told_apart
from nod.conversation.calls import Call
from nod.conversation.incidents import alerts_reading
from nod.conversation.state import State
from nod.conversation.values import Reading
from nod.policy.checks import Doubts, may_fail
from workers.tools.tool import Context, Result
from workers.toolsets.alertmanager import Alertmanager
from workers.toolsets.prometheus import Prometheus
from workers.toolsets.promql import alerts_with, begun_beside, just_ended, lately, like
from workers.toolsets.toolset import WRONG_SHAPE, RequestFailed

EXPIRY = 300  # Alertmanager resolves an alert about this long after Prometheus last sent it.
REMEMBERED = 86400  # An incident's alert may have resolved long before its fix.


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
    if reading.verdict != "false" or not incident:
        return reading
    trigger = config.triggers.get(name := incident.alert.trigger)
    if not trigger:
        return Reading(verdict="unknown", text=f"The config no longer has the trigger {name}.")
    firing, ended = incident.firing_as_at(planned_at), incident.ended_of(planned_at)
    if ended and (last_try or not firing):  # The plan may have been meant for those alone.
        others = incident.having("firing")
        text = (
            f"Some no longer fire ({told_apart(ended, others)}), and others do ({told_apart(others, ended)})."
        )
        return Reading(verdict="unknown", text=text)
    if not firing:
        names = told_apart(incident.having("firing"), [])
        return Reading(verdict="unknown", text=f"Only what began after this plan was made fires: {names}.")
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
    text = "Alertmanager no longer lists the alerts, but has sent no resolution. It may be late or silenced."
    return Reading(verdict="unknown", text=text)


def alerts_behind(thread: State, config: Config) -> Doubts:
    """The thread's alerts, if a Prometheus may have sent them."""
    trigger = (incident := thread.incident) and config.triggers.get(incident.alert.trigger)
    if not (incident and trigger and trigger.source == "alertmanager"):
        return Doubts()

    def selected(alerts: Iterable[Alert]) -> tuple[Selection, ...]:
        return tuple(like(each) for each in alerts if "alertname" in each.labels)

    return Doubts(absent=selected(incident.alerts.values()), present=selected(incident.having("firing")))


def vet_alerts(
    call: Call, reading: Reading, doubts: Doubts, config: Config, context: Context, now: float
) -> Doubts:
    """Asks Prometheus about the alerts that decide a check after a change. Any server may have sent them."""
    passes, fails = reading.verdict == "true", reading.verdict == "false" and may_fail(call, now)
    alerts = dict.fromkeys(doubts.absent if passes else doubts.present if fails else ())
    if not (alerts and call.of_plan and context.changed and (given := config.tools.prometheus)):
        return doubts
    servers = [Prometheus(each, context) for each in (given.values() if isinstance(given, dict) else [given])]
    ask, seconds = if_gone if passes else if_firing, time.monotonic() - context.changed[0]
    fired = not call.of_plan.was(call.trial_of or call, "true")
    try:
        known = (
            one for each in alerts for one in (before_sending(servers, each, seconds) if fired else [each])
        )
        own = tuple(dict.fromkeys(known))
        return next((found for each in servers if (found := ask(each, own, seconds)) != Doubts()), doubts)
    except (RequestFailed, *WRONG_SHAPE):
        fate = "have expired unfixed" if passes else "be out of date"
        return Doubts(stale=f"Prometheus does not answer, so the alerts may {fate}.")


def before_sending(servers: list[Prometheus], alert: Selection, seconds: float) -> list[Selection]:
    """A server may add and rewrite labels as it sends an alert. Returns what it may have been, in the server's own."""

    def had(selection: Selection, earlier: float) -> list[dict[str, str]]:
        query = (
            f"count without (alertstate) ({lately(alerts_with(selection, loosely=True), seconds + earlier)})"
        )
        return [labels for server in servers for labels in server.series_in(query)]

    if found := had(alert, REMEMBERED):
        return [tuple(each for each in alert if each[0] in {"alertname", *chain(*found)})]
    named = tuple(each for each in alert if each[0] == "alertname")
    found = had(named, EXPIRY) or [
        labels for labels in had((), EXPIRY) if any(labels["alertname"] in name for _, _, name in named)
    ]
    changed = [sum(labels.get(name, value) != value for name, _, value in alert) for labels in found]
    nearest = (labels for labels, count in zip(found, changed, strict=True) if count == min(changed))
    return [like(Alert(id="", labels=labels)) for labels in nearest] or [alert]


def if_gone(prometheus: Prometheus, alerts: tuple[Selection, ...], seconds: float) -> Doubts:
    """An alert also ends when what it reads has died, or is too new to be judged."""
    if prometheus.has_paused(seconds + EXPIRY):
        return Doubts(stale="Prometheus was away, so the alerts may have expired unfixed.")
    found, successors = look_for(prometheus, alerts), {begun_beside(each, seconds) for each in alerts}
    if targets := found.text or prometheus.targets_in(sorted(successors)):
        return Doubts(stale=f"The alerts resolved, but Prometheus has one pending or firing for {targets}.")
    return Doubts(stale=found.doubts.stale, lost=found.doubts.lost)


def if_firing(prometheus: Prometheus, alerts: tuple[Selection, ...], seconds: float) -> Doubts:
    """An alert outlasts a good fix by its rule's window, and its resolution by Alertmanager's group_interval."""
    found = look_for(prometheus, alerts)
    if prometheus.targets_in(just_ended(alerts_with(each), seconds + EXPIRY) for each in alerts):
        return Doubts(stale="Such an alert has ended in Prometheus, but its resolution has not come yet.")
    return Doubts(stale=found.doubts.stale, lagging=found.doubts.lagging) if found.text else Doubts()


def look_for(prometheus: Prometheus, alerts: tuple[Selection, ...]) -> Result:
    selectors = [alerts_with(each) for each in alerts]
    return prometheus.vetted(
        " or ".join(selectors), "now", lambda: Result("ok", prometheus.targets_in(selectors))
    )


def resolved_early(thread: State, check: Call) -> bool:
    """Whether the alerts ended between the check's trial and the start of the last change before the check."""
    if not (thread.incident and (plan := check.of_plan)) or check.trial_of:
        return False
    tried = [start.at for trial in plan.trials if trial.trial_of is check for start in trial.starts]
    changed = [step.starts[0].at for step in plan.in_effect if step.starts]
    return bool(tried and changed) and thread.incident.end_as_at(tried[-1]) < changed[-1]
