"""When an incident needs a person, who has been told, and who owns it. The bot climbs the tiers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.request import Request
from nod.conversation.values import Person

if TYPE_CHECKING:
    from nod.conversation.state import State

RUN_PATIENCE = 900  # A run that has come to no end by then may be stuck, or have no worker.
NOISE_WAITS = 3600
FIX_TAKES = 600  # An alert resolves some time after its fix.
SLOW = "The investigation has not ended."
WAITS = "A card waits for a decision."
LISTED = "An alert of a top severity is firing, and was not investigated."


@dataclass
class Escalation:
    needed_at: float = inf  # It may lie ahead.
    why: str = ""
    pages: list[e.Paged] = field(default_factory=list)  # of this climb
    owner: Person | None = None
    answered: bool = False  # This climb is over, because someone has acted.
    acknowledged: bool = False  # The owner has taken the whole incident, so no other climb begins.
    cards: set[str] = field(default_factory=set)  # those that have been taken into account
    subagents: set[str] = field(default_factory=set)  # the calls of those whose card waits

    def need(self, why: str, at: float) -> None:
        if at < self.needed_at:
            self.needed_at, self.why = at, why

    def answer(self, person: Person, acknowledged: bool = False) -> None:
        self.owner = self.owner if self.acknowledged and not acknowledged else person
        self.answered, self.acknowledged = True, self.acknowledged or acknowledged

    def start_over(self) -> None:
        if not self.acknowledged:
            self.needed_at, self.pages, self.answered = inf, [], False

    def need_again(self, why: str, at: float) -> None:
        """Whoever acted on an earlier card may have gone back to bed."""
        if self.answered:
            self.start_over()
        self.need(why, at)


def needs_person(state: State) -> bool:
    """Whether the tiers are to be climbed, from `needed_at` on."""
    escalation, incident = state.escalation, state.incident
    if escalation.answered or escalation.needed_at == inf:
        return False
    if not incident:
        return any(each.urgent and each.status == "firing" for each in state.listed.values())
    card_waits = any(card.open for card in state.approvals.values()) or any(
        not (state.calls[call].answer or state.calls[call].result) for call in escalation.subagents
    )
    return bool(incident.stale_after) and (card_waits or not incident.resolved_at)


def fold(state: State, event: e.EscalationEvent) -> None:
    escalation = state.escalation
    match event:
        case e.Paged():
            escalation.pages.append(event)
        case e.Owned():
            escalation.answer(event.person, acknowledged=bool(event.of))
        case e.SubagentAsked():
            escalation.subagents.add(event.call)
            escalation.need_again(WAITS, event.at)


def observe(state: State, request: Request | None, event: e.Event) -> None:
    """Follows an incident's run. `state` has folded the event, and `request` was in hand before it."""
    escalation, incident = state.escalation, state.incident
    if not incident or incident.alert.scheduled:
        return
    if person := actor(event):
        escalation.answer(person)
    if not (request and request.first.unattended):
        return
    for id, card in state.approvals.items():
        if card.open and id not in escalation.cards:
            escalation.cards.add(id)
            if not follows_edit(card.asked, card.call):
                escalation.need_again(WAITS, event.at)
    if isinstance(event, e.Suspended) and event.text and not event.child:
        escalation.need("The investigation has a question.", event.at)
    elif state.request or any(message.unattended for message in state.inbox):
        return  # The model has more to do.
    elif escalation.answered and not fell_short(request, event):
        escalation.need_again(
            "It has not resolved in the ten minutes since its run ended.", event.at + FIX_TAKES
        )
    elif (runbook := request.runbook_alone) and runbook.result and runbook.result.verified:
        if escalation.why == SLOW and not escalation.pages:
            escalation.needed_at = inf
        escalation.need("It has not resolved in the ten minutes since its runbook ran.", event.at + FIX_TAKES)
    elif not (isinstance(event, e.Replied) and incident.conclusion):
        escalation.need("The investigation ended without a conclusion.", event.at)
    elif incident.conclusion.noise and incident.conclusion.position == state.length:
        if escalation.why == SLOW and not escalation.pages:
            escalation.needed_at = inf
        escalation.need("It was taken for noise an hour ago.", event.at + NOISE_WAITS)
    else:
        escalation.need("The investigation has ended.", event.at)


def fell_short(request: Request, last: e.Event) -> bool:
    """Whether a run that ends with this event has failed, or has had a card whose call did not succeed."""
    calls = (each for call in request.calls for each in (call, *call.made))
    gave_up = isinstance(last, e.Ended) and not (request.runbook_alone and request.runbook_alone.succeeded)
    return gave_up or any(call.halts_turn for call in calls if call.shown_on or call.child)


def follows_edit(card: e.Card, call: Call) -> bool:
    """Such a card needs nobody to be fetched, since its editor is there."""
    return isinstance(card, e.Asked) and bool(call.edits)


def actor(event: e.Event) -> Person | None:
    """Whoever acts on a card, or stops the run, has been reached."""
    acts = isinstance(event, e.Stopped | e.HoldDecided) or (isinstance(event, e.Voted) and not event.refusal)
    return event.person if acts and isinstance(event, e.Verified) else None


def from_subagent(state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    """A subagent's cards are in its own journal, so its parent is told of them."""
    if (task := state.parent) and task.origin.kind == "trigger" and not state.undoes:
        if isinstance(event, e.Asked | e.OnHold) and not follows_edit(event, state.calls[event.call]):
            yield task.conversation, e.SubagentAsked(call=task.call)
        elif person := actor(event):
            yield task.conversation, e.Owned(person=person)
