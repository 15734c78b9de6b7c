"""What a trigger begins: an incident with its alerts, a schedule's run, and the list of a storm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING

from nod.conversation import escalation, silences
from nod.conversation import events as e
from nod.conversation.alerts import (
    Alert,
    AlertStatus,
    Conclusion,
    for_a_card,
    identity_of,
    labels_for_rules,
    names_of,
    shared_labels,
    unfamiliar,
    worst_of,
)
from nod.conversation.escalation import FIX_TAKES, RUN_PATIENCE, SLOW, Climb
from nod.conversation.origin import SLACK, Origin
from nod.conversation.posts import ROOT, Post, Posts
from nod.conversation.request import Message, Request
from nod.conversation.silences import OUTLASTED, UNMUTED, why_unmuted
from nod.conversation.values import Person, Place, Reading
from nod.masking import mask
from nod.text import shorten, utc

if TYPE_CHECKING:
    from nod.conversation.state import State

FLAPS_WITHIN = 900
NEWS = "[Nod] More alerts have joined this incident. Say whether they change your conclusion."


@dataclass(frozen=True)
class Span:
    """From when Nod heard of an alert until it heard of its resolution."""

    alert: Alert
    start: float
    end: float = inf
    lasted: float = inf  # by its sender's clock

    @property
    def over_by(self) -> float:
        """A sender may hold a resolution back for minutes. This needs no agreement between the clocks."""
        return min(self.end, self.start + self.lasted)


@dataclass
class Incident:
    """It holds the latest episode, which lasts until all of its alerts have resolved."""

    alert: e.Triggered  # what began the episode
    material: str
    flaps: int = 0
    held: bool = False
    alerts: dict[str, Alert] = field(default_factory=dict)
    heard_at: dict[str, float] = field(default_factory=dict)  # by alert
    spans: dict[str, Span] = field(default_factory=dict)  # by alert, in any episode
    stale_after: float = 0  # It is 0 until a delivery of format 3 or later has come.
    deliveries: int = 0
    resolved_at: float = 0
    conclusion: Conclusion | None = None
    doubted: tuple[str, ...] = ()  # the names of resolved alerts that were then said to fire
    opened: bool = False  # A runbook or the model has had its turn.
    had_runbook: bool = False
    silences: dict[str, e.SilenceRequested] = field(default_factory=dict)  # asked for, by conversation
    muted_at: dict[str, float] = field(default_factory=dict)  # when each of those succeeded
    muted_until: dict[str, float] = field(default_factory=dict)  # by alert, if a person has had it silenced

    def having(self, *statuses: AlertStatus) -> list[Alert]:
        """Lists the worst first."""
        return sorted((a for a in self.alerts.values() if a.status in statuses), key=lambda a: a.rank)

    def spans_as_at(self, time: float) -> list[Span]:
        """Those of the alerts that were open then, also where they have since fired again or got worse."""
        worst = worst_of(span.alert for span in self.spans.values() if span.start <= time < span.end)
        return [s for s in self.spans.values() if s.alert.rank <= worst.get(identity_of(s.alert), -inf)]

    def firing_as_at(self, time: float) -> list[Alert]:
        ids = {span.alert.id for span in self.spans_as_at(time)}
        return [alert for alert in self.having("firing") if alert.id in ids]

    def ended_of(self, time: float) -> list[Alert]:
        """Those that have been open since then, and are not known to fire now, as they were or worse."""
        worst = worst_of(self.having("firing"))
        since = (span.alert for span in self.spans_as_at(time) if span.end > time)
        return [alert for alert in since if worst.get(identity_of(alert), inf) > alert.rank]

    def eases_to(self, alerts: Sequence[Alert]) -> bool:
        """Whether they take the place of worse ones, with no quiet between."""
        worst = worst_of(self.alerts.values())
        return not self.resolved_at and any(worst.get(identity_of(a), inf) < a.rank for a in alerts)

    def end_as_at(self, time: float) -> float:
        """When the last of those resolved."""
        return max((span.over_by for span in self.spans_as_at(time)), default=inf)

    @property
    def status(self) -> AlertStatus:
        return "resolved" if self.resolved_at else "firing" if self.having("firing") else "stale"

    @property
    def in_doubt(self) -> bool:
        return bool(self.resolved_at and self.doubted)

    @property
    def first_name(self) -> str:
        """The first title is this alert's name, and then the labels that its incident's alerts have in common."""
        names = (
            name for name in names_of(self.alert.alerts) if f"{self.alert.title} ".startswith(f"{name} ")
        )
        return next(names, self.alert.title)

    def titled(self, names: Sequence[str]) -> str:
        return (
            ", ".join(names) + self.alert.title.removeprefix(self.first_name) if names else self.alert.title
        )

    @property
    def open_names(self) -> Sequence[str]:
        return names_of(self.having("firing") or self.having("stale")) or self.doubted

    @property
    def title(self) -> str:
        """It passes to the worst of the other alerts once the first has stopped firing."""
        return self.titled(() if self.first_name in self.open_names else self.open_names[:1])

    @property
    def labels(self) -> dict[str, str]:
        """The labels that the firing alerts share."""
        return shared_labels(self.having("firing"))

    @property
    def last_known(self) -> list[Alert]:
        """The alerts that were last known to fire. One that stands for others has no labels."""
        labelled = ([a for a in self.having(status) if a.labels] for status in ("stale", "resolved"))
        return next(filter(None, labelled), [])

    @property
    def stale_times(self) -> dict[str, float]:
        """When each firing alert becomes stale, unless it is heard of again."""
        firing = self.having("firing") if self.stale_after else ()
        return {alert.id: self.heard_at[alert.id] + self.stale_after for alert in firing}

    def revived_by(self, event: e.Updated) -> bool:
        """Whether it was stale, or its worst alert was, and is now known to fire, as when a silence ends."""
        sent = {*event.heard, *(alert.id for alert in event.alerts if alert.status == "firing")}
        worst = min((alert.rank for alert in self.having("firing")), default=0)
        worse = any(alert.id in sent and alert.rank < worst for alert in self.having("stale"))
        return bool(event.fires and self.stale_after and (self.status == "stale" or worse))

    def grows_by(self, event: e.Updated) -> bool:
        """Whether an alert begins to fire that a silence of those firing so far may not match."""
        known = [alert.labels for alert in self.having("firing")]
        return any(alert.status == "firing" and alert.labels not in known for alert in event.alerts)

    def spreads_by(self, event: e.Updated) -> bool:
        """Whether an alert begins to fire that is about something else than those firing so far."""
        firing = [alert for alert in event.alerts if alert.status == "firing"]
        return bool(firing and unfamiliar(firing, self.having("firing")))

    def newcomers(self, event: e.Updated) -> list[Alert]:
        """The alerts that begin to fire about something else, such as another workload, and do not just flap."""
        if not (firing := [alert for alert in event.alerts if alert.status == "firing"]):
            return []
        return unfamiliar(firing, [s.alert for s in self.spans.values() if s.end > event.at - FLAPS_WITHIN])

    def take(self, event: e.Triggered | e.Updated) -> None:
        self.alerts |= {alert.id: alert for alert in event.alerts}
        self.heard_at |= {alert.id: event.at for alert in event.alerts}
        for alert in event.alerts:
            self.spans[alert.id] = Span(
                alert, known.start if (known := self.spans.get(alert.id)) else event.at
            )
        if event.stale_after or event.v < 3:  # Otherwise no delivery came, and only time has passed.
            self.stale_after, self.deliveries = event.stale_after, self.deliveries + 1

    def mark(self, ids: tuple[str, ...], status: AlertStatus, note: str = "") -> None:
        for id in ids:
            if (alert := self.alerts.get(id)) and alert.status != status:
                self.alerts[id] = alert.model_copy(update={"status": status, "note": note})

    def resolve(self, ids: tuple[str, ...], at: float, lasted: Mapping[str, float]) -> None:
        self.mark(ids, "resolved")
        for id in ids:
            if (span := self.spans.get(id)) and at < span.end:
                self.spans[id] = replace(span, end=at, lasted=lasted.get(id, inf))

    def message(self, position: int, at: float) -> Message:
        alert, origin = self.alert, Origin.trigger(self.alert.trigger)
        return Message(
            origin,
            Person(id=origin, name="a schedule" if alert.scheduled else "an alert"),
            alert.place,
            alert.prompt,
            position,
            at,
            mask(self.material),  # A worker may know more secrets than the bot.
            sources=("trigger",) if self.material else (),
            tools=alert.tools,
            behind=alert.people,
        )


def alerts_reading(state: State) -> Reading:
    """What an `until_resolved` check finds."""
    if not (incident := state.incident) or incident.alert.scheduled or not incident.alert.resolves:
        return Reading(verdict="unknown", text="This thread has no alert that can resolve.", malformed=True)
    if incident.in_doubt:
        return Reading(verdict="unknown", text="An alert may be back.")
    if incident.resolved_at:
        return Reading(verdict="true", text="resolved")
    if firing := incident.having("firing"):
        return Reading(verdict="false", text=f"{len(firing)} firing")
    notes = dict.fromkeys(alert.note for alert in incident.having("stale"))
    return Reading(verdict="unknown", text=f"An alert is stale: {'; '.join(notes)}.")


def late_note(sent: float, now: float) -> str:
    return f"This alert was posted at {utc(sent)} and reached me at {utc(now)}, so it may be out of date."


def is_alerts_run(state: State) -> bool:
    first = state.current
    return bool(state.incident and not state.incident.alert.scheduled and first and first.unattended)


def may_investigate(state: State) -> bool:
    incident, waiting = state.incident, (*state.inbox, *([state.request.first] if state.request else ()))
    if not incident or incident.alert.scheduled or any(message.unattended for message in waiting):
        return False
    return incident.held or incident.in_doubt or not incident.resolved_at


def fired_again(state: State) -> bool:
    """Whether a new episode waits behind the run of an earlier one."""
    return is_alerts_run(state) and any(each.unattended and not each.news for each in state.inbox)


def fold(state: State, event: e.TriggerEvent) -> None:
    incident = state.incident
    match event:
        case e.Triggered():
            _begin_episode(state, event)
        case e.Investigated() | e.Admitted() if incident:
            if incident.held:
                state.escalation.need(SLOW, event.at + RUN_PATIENCE)
            incident.held, incident.conclusion = False, None
            message = incident.message(state.length, event.at)
            # In older formats the tapper was no requester, and a card that waits was judged without them.
            tapper = (event.person,) if isinstance(event, e.Investigated) and event.v >= 3 else ()
            state.inbox.append(replace(message, behind=(*message.behind, *tapper)))
        case e.Updated() if event.labels is not None:
            state.under_way.alert = event.labels
        case e.Updated() if incident:
            _update(state, incident, event)
        case e.Resolved() if state.silence:
            state.inbox = []
            for call in state.calls.values():
                call.stopped |= not (call.starts or call.result)
        case e.Resolved():
            if incident and not event.relayed:
                incident.resolved_at = event.at
                incident.resolve(tuple(incident.alerts), event.at, {})
            request = state.request  # Format 2 withdrew the cards of a person's own request too.
            if request and not request.first.undoes and (is_alerts_run(state) or state.parent or event.v < 3):
                request.resolved = event
                for call in (each.innermost for each in request.turn):
                    card = call.approval
                    unanswered = bool(card and card.open and not card.votes)
                    held_back = bool(call.obstacle and not call.starts and event.v >= 3)
                    call.stopped |= (unanswered or held_back) and not call.of_plan
        case e.Listed():
            _list(state, event)
        case e.SilenceRequested() if event.of:
            state.open_silences[event.conversation] = incident.flaps if incident else 0
            if incident:
                incident.silences[event.conversation] = event
        case e.SilenceRequested():
            state.silence = event
            state.inbox.append(
                Message(SLACK, event.person, event.place, "Silence", state.length, event.at, call=event.call)
            )
        case e.Paged() | e.Owned() | e.SubagentAsked():
            escalation.fold(state, event)


def observe(state: State, request: Request | None, event: e.Event) -> None:
    """Follows an incident's run. `state` has folded the event, and `request` was in hand before it."""
    if state.incident and (conclusion := conclusion_in(request, event, state.length)):
        state.incident.conclusion = conclusion
        if state.request and isinstance(event, e.Replied) and event.v >= 3:
            state.request.explanation = for_a_card(state.request.explanation)
    if state.incident and state.request and is_alerts_run(state) and not fired_again(state):
        # A fix that ends the alert must not change which rules apply to the rest of its run.
        if firing := state.incident.having("firing"):
            state.request.alert = labels_for_rules(firing)
        elif not state.request.alert:  # It began with none known to fire, and a deny rule must still bind it.
            state.request.alert = labels_for_rules(state.incident.last_known)
        state.incident.opened |= isinstance(event, e.Prepared | e.Replied | e.Retried)
        state.incident.had_runbook |= isinstance(event, e.Prepared) and event.purpose == "runbook"
    if concludes(state, request, event):
        state.conclusions.add(str(state.length))
    silences.observe(state, request, event)
    escalation.observe(state, request, event)


def concludes(state: State, request: Request | None, event: e.Event) -> bool:
    """Whether the event is the answer with which an alert's run ends."""
    of_alert = request and request.first.unattended and state.incident and not state.incident.alert.scheduled
    return bool(of_alert and isinstance(event, e.Replied) and event.v >= 3 and state.ends_request(event))


def conclusion_in(request: Request | None, event: e.Event, position: int) -> Conclusion | None:
    if not (request and request.first.unattended and isinstance(event, e.Replied | e.SideAnswer)):
        return None
    return Conclusion.read(event.reply.text if isinstance(event, e.Replied) else event.text, position)


def _begin_episode(state: State, event: e.Triggered) -> None:
    flaps, spans = (last.flaps + 1, last.spans) if (last := state.incident) else (0, {})
    state.incident = Incident(event, event.material, flaps, held=bool(event.held), spans=spans)
    state.incident.take(event)
    state.inbox = [message for message in state.inbox if not message.unattended]
    state.escalation = state.escalation.of_next_episode(state, event.at)
    if not event.held:
        state.inbox.append(state.incident.message(state.length, event.at))
        state.escalation.need(SLOW, event.at + RUN_PATIENCE)
    elif not event.storm:  # Otherwise its list calls for a person.
        state.escalation.need(f"It was not investigated: {event.held}.", event.at)


def _update(state: State, incident: Incident, event: e.Updated) -> None:
    state.open_silences.pop(event.silence, None)
    if event.silence and event.muted and event.muted.muted_of(incident.having("firing")):
        incident.muted_at[event.silence] = event.at
    else:
        incident.silences.pop(event.silence, None)
    if event.worse:
        state.escalation.worsen("A worse alert has joined it.", event.at)
        incident.opened &= incident.had_runbook or bool(state.request)  # A runbook may be for this one alone.
    elif incident.revived_by(event):
        state.escalation.worsen("It was stale, and is firing again.", event.at)
    elif why := why_unmuted(state, event):
        state.escalation.worsen(why, event.at)
    elif state.escalation.has_lapsed(event.at) and (event.material or incident.spreads_by(event)):
        state.escalation.start_over(
            "Another alert has joined it, hours after its owner last acted.", event.at
        )
    elif state.escalation.climb is Climb.ANSWERED and not event.material and incident.newcomers(event):
        state.escalation.start_over("It has spread since its owner acted.", event.at + FIX_TAKES)
    elif event.fires and state.escalation.why == UNMUTED:  # Later tiers are told what is now known.
        state.escalation.why = OUTLASTED
    incident.take(event)
    incident.doubted = incident.doubted if event.doubted is None else event.doubted
    incident.heard_at |= dict.fromkeys(event.heard, event.at)
    incident.mark(event.heard, "firing")
    incident.resolve((*event.resolved, *event.replaced), event.at, event.lasted)
    incident.mark(event.stale, "stale", event.note)
    incident.alerts = {id: alert for id, alert in incident.alerts.items() if id not in event.replaced}
    if incident.resolved_at and incident.having("firing"):  # Only format 2 went on after a resolution.
        incident.resolved_at = 0
        if state.request:
            state.request.resolved = None
    if event.unheard and not incident.held:
        state.escalation.need("Another kind of alert has joined it, and was not investigated.", event.at)
    if not event.material:
        return
    incident.material += f"\n\n{event.material}"
    if not incident.held:
        news = incident.message(state.length, event.at)
        state.inbox.append(replace(news, text=NEWS, material=mask(event.material), news=True))
        state.escalation.need(SLOW, event.at + RUN_PATIENCE)


def _list(state: State, event: e.Listed) -> None:
    known = None if event.why else state.listed.get(event.conversation)
    if known and known.status == "investigated":  # Its own thread tells the rest.
        return
    fields = {"status", "title", "rank", "urgent"} if event.title else {"status"}
    news = event.model_dump(include=fields if event.doubted is None else {"doubted"})
    listed = state.listed[event.conversation] = known.model_copy(update=news) if known else event
    if event.urgent or (listed.urgent and listed.status == "resolved" and listed.doubted):
        escalation.call_for_list(state, listed, event.at)


def post(outbox: Posts, before: State, event: e.TriggerEvent) -> None:
    incident, root = before.incident, outbox.posts.get(ROOT)
    match event:
        case e.Investigated() | e.Admitted() if incident:
            _start_thread(outbox, incident.alert)
        case e.Skipped():
            outbox.add(Post("notice", event.text, event.place, Origin.trigger(event.trigger), calls=event.to))
        case e.Listed() if not root:
            outbox.add(Post("storm", "", Place(channel=event.channel), Origin.trigger(event.trigger)), ROOT)
        case e.Triggered(late=True, scheduled=False):
            text = late_note(float(event.place.thread), event.at)
            outbox.add(Post("notice", text, event.place, Origin.trigger(event.trigger)))
        case e.Triggered() if root and incident:
            eased = incident.eases_to(event.alerts)
            text = "It has eased, and a less severe alert fires." if eased else "It is firing again."
            outbox.add(Post("fired", text, root.place, root.owner))
        case e.Triggered() if not (event.held and event.storm):
            _start_thread(outbox, event)
        case e.Updated() if (event.material or event.unheard) and root:
            names = names_of(each for each in event.alerts if each.status == "firing")
            text = shorten(f"Also firing: {', '.join(names)}", 1000)
            owner = before.escalation.owner
            outbox.add(Post("fired", text, root.place, root.owner, calls=(owner.id,) if owner else ()))
        case e.Updated() if event.doubted and root and incident and not incident.doubted:
            text = shorten(f"{', '.join(event.doubted)}: {escalation.DOUBTED}", 1000)
            owner = None if incident.resolved_at else before.escalation.owner  # Else the tiers are called.
            outbox.add(Post("notice", text, root.place, root.owner, calls=(owner.id,) if owner else ()))
        case e.Updated() if root and incident and incident.revived_by(event):
            outbox.add(Post("fired", "It is firing again.", root.place, root.owner))
        case e.Updated() if root and incident and (owner := before.escalation.owner):
            if new := incident.newcomers(event):
                known = shared_labels(incident.having("firing")).items()
                labels = (
                    " ".join(f"{k}={v}" for k, v in a.labels.items() if (k, v) not in known) for a in new
                )
                text = shorten(f"Also firing: {', '.join(names_of(new))} {'; '.join(labels)}", 1000)
                outbox.add(Post("fired", text, root.place, root.owner, calls=(owner.id,)))
        case e.Resolved() if not event.relayed:
            outbox.touch_turn(before.request)
            if root and incident:
                outbox.add(Post("resolved", "The alert has resolved.", root.place, root.owner))
        case e.Paged():
            outbox.add(
                Post("page", _subject(before), _place(outbox, before), Origin.trigger(event.trigger))
            ).page = event
        case e.Owned() if event.of and before.escalation.pages:  # Whoever was called learns that it is taken.
            place, tap = _place(outbox, before), before.arrivals[event.of]
            text = f"{event.person.name} has acknowledged it."
            outbox.add(Post("notice", text, place, tap.user), f"{outbox.position}-owned")
            if tap.place.channel != place.channel:
                outbox.whisper(tap, "You own that incident now.")
        case e.Rated():
            told = f"You marked that conclusion {'right' if event.right else 'wrong'}. The latest tap counts."
            outbox.whisper(before.arrivals[event.of], told)
    if root and not isinstance(event, e.Paged | e.SubagentAsked | e.Rated):
        _redraw(outbox, can_wait=_only_counts(before, event))


def post_on_run(outbox: Posts, before: State, event: e.Event) -> None:
    """Keeps the first message and the pages current, and says so if a run has failed to end the incident."""
    incident, request = before.incident, before.request
    if escalation.may_end_climb(before, event):
        for page in (each for each in outbox.posts.values() if each.page):
            page.can_wait_since, page.changed = page.can_wait_since or page.changed, outbox.position
    if not incident or incident.alert.scheduled or event.v < 3:
        return
    ends = request and request.first.unattended and before.ends_request(event)
    if conclusion_in(request, event, 0) or (isinstance(event, e.Finished) and event.muted):
        _redraw(outbox, can_wait=False)
    elif (
        actor := escalation.decider(before, event) or escalation.actor(event)
    ) and actor != before.escalation.owner:
        _redraw(outbox, can_wait=True)  # The card needs Slack's next update more.
    if not (request and ends) or incident.resolved_at or any(each.unattended for each in before.inbox):
        return
    if escalation.fell_short(request, event):
        owner = before.escalation.owner
        told = (owner.id,) if owner and not request.stopped_by else ()
        post = Post("unresolved", incident.status, incident.alert.place, request.first.person.id, calls=told)
        outbox.add(post, f"{outbox.position}-firing")


def _redraw(outbox: Posts, can_wait: bool) -> None:
    if root := outbox.posts.get(ROOT):
        root.can_wait_since = (root.can_wait_since or root.changed) if can_wait else 0
        outbox.touch(ROOT)


def _place(outbox: Posts, state: State) -> Place:
    return state.incident.alert.place if state.incident else outbox.posts[ROOT].place


def _subject(state: State) -> str:
    """Names what needs a person."""
    if not (incident := state.incident):
        return ", ".join(each.label for each in state.listed.values() if each.urgent and each.may_fire)
    return incident.titled(incident.open_names)


def _only_counts(before: State, event: e.TriggerEvent) -> bool:
    if isinstance(event, e.Listed):
        return event.status != "investigated" and not event.urgent
    if not (isinstance(event, e.Updated) and before.incident):
        return False
    new = {each.name for each in event.alerts if each.status == "firing"}
    new -= {each.name for each in before.incident.having("firing")}
    return before.incident.status == "firing" and not (event.material or event.stale or event.muted or new)


def _start_thread(outbox: Posts, alert: e.Triggered) -> None:
    if not (alert.place.thread or ROOT in outbox.posts):  # Another bot's message has a thread of its own.
        outbox.add(Post("incident", alert.title, alert.place, Origin.trigger(alert.trigger)), ROOT)
