"""What a trigger begins: an alert's incident, a schedule's run, and the list of a storm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.origin import Origin
from nod.conversation.posts import ROOT, Post, Posts
from nod.conversation.request import Message
from nod.conversation.values import Person, Place, Reading
from nod.masking import mask

if TYPE_CHECKING:
    from nod.conversation.state import State


@dataclass
class Incident:
    alert: e.Triggered  # the latest
    count: int
    deliveries: int = 1
    flaps: int = 0
    resolved_at: float = 0
    held: bool = False

    def message(self, position: int, at: float) -> Message:
        alert, origin = self.alert, Origin.trigger(self.alert.trigger)
        return Message(
            origin,
            Person(id=origin, name="a schedule" if alert.scheduled else "an alert"),
            alert.place,
            alert.prompt,
            position,
            at,
            mask(alert.material),  # A worker may know more secrets than the bot.
            sources=("trigger",) if alert.material else (),
            tools=alert.tools,
            behind=alert.people,
        )


def alerts_reading(state: State) -> Reading:
    """What an `until_resolved` check finds."""
    if not (incident := state.incident) or incident.alert.scheduled:
        return Reading(verdict="unknown", text="This thread has no alert.", malformed=True)
    if incident.resolved_at:
        return Reading(verdict="true", text="resolved")
    return Reading(verdict="false", text=f"{incident.count} firing")


def fold(state: State, event: e.TriggerEvent) -> None:
    incident = state.incident
    match event:
        case e.Triggered():
            flaps = incident.flaps + 1 if incident else 0
            state.incident = Incident(event, event.count, flaps=flaps, held=bool(event.held))
            state.inbox = [message for message in state.inbox if not message.unattended]
            if not event.held:
                state.inbox.append(state.incident.message(state.length, event.at))
        case e.Investigated() if incident:
            incident.held = False
            state.inbox.append(incident.message(state.length, event.at))
        case e.Repeated() if incident:
            incident.count, incident.resolved_at = event.count, 0
            incident.deliveries += 1
            if state.request:
                state.request.resolved = None
        case e.Resolved():
            if incident and not event.relayed:
                incident.resolved_at = event.at
            if (request := state.request) and not request.first.undoes:
                request.resolved = event
                for call in (each.innermost for each in request.turn):
                    card = call.approval
                    call.stopped |= bool(card and card.open and not (card.votes or call.of_plan))
        case e.Listed():
            known = None if event.title else state.listed.get(event.conversation)
            if not known:
                state.listed[event.conversation] = event
            elif known.status != "investigated":  # Its own thread tells the rest.
                state.listed[event.conversation] = known.model_copy(update={"status": event.status})


def post(outbox: Posts, before: State, event: e.TriggerEvent) -> None:
    incident, root = before.incident, outbox.posts.get(ROOT)
    match event:
        case e.Investigated():
            if incident:
                _start_thread(outbox, incident.alert)
            return
        case e.Skipped():
            outbox.add(Post("notice", event.text, event.place, Origin.trigger(event.trigger)))
        case e.Listed() if not root:
            outbox.add(Post("storm", "", Place(channel=event.channel), Origin.trigger(event.trigger)), ROOT)
        case e.Triggered() if root and incident:
            outbox.add(Post("fired", "It is firing again.", root.place, root.owner))
        case e.Triggered() if not event.held:
            _start_thread(outbox, event)
        case e.Resolved() if not event.relayed:
            outbox.touch_turn(before.request)
            if root and incident:
                outbox.add(Post("resolved", "The alert has resolved.", root.place, root.owner))
    if root:
        only_counts = isinstance(event, e.Repeated) and incident and not incident.resolved_at
        only_counts = only_counts or (isinstance(event, e.Listed) and event.status != "investigated")
        root.can_wait_since = (root.can_wait_since or root.changed) if only_counts else 0
        outbox.touch(ROOT)


def _start_thread(outbox: Posts, alert: e.Triggered) -> None:
    if not (alert.place.thread or ROOT in outbox.posts):  # Another bot's message has a thread of its own.
        outbox.add(Post("incident", alert.title, alert.place, Origin.trigger(alert.trigger)), ROOT)
