"""When an incident needs a person, who has been told, and who owns it. The bot climbs the tiers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import takewhile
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
MODEL_PATIENCE = 60
DOUBT_WAITS = 60  # The sender of a late delivery may yet follow it with the resolution.
ANSWER_LASTS = 7200  # By then its giver may be asleep or off call, so bad news goes to the tiers again.
LIST_RESTS = 300  # after a page, before a storm's list begins another climb
SLOW = "The investigation has not ended."
NO_MODEL = "The model is not answering."
FROZEN = "Its run is held, because Nod is frozen."
ENDED = "The investigation has ended."
WAITS = "A card waits for a decision."
UNFIXED = "A change was approved, and it has not resolved."
UNRESOLVED = "It has not resolved in the ten minutes since its run ended."
DOUBTED = (
    "It was reported as firing just after it had resolved. "
    "I cannot tell whether it is back or that report was late, so check its source."
)
LISTED = "An alert of a top severity is firing, and was not investigated."


class Climb(Enum):
    OPEN = auto()  # The tiers are told from `needed_at` on.
    ANSWERED = auto()  # Someone has acted, and only news begins another climb.
    APPROVED = auto()  # They let a change run and may think all is well, so this holds until `needed_at`.


@dataclass
class Escalation:
    climb: Climb = Climb.OPEN
    needed_at: float = inf  # It may lie ahead.
    why: str = ""
    pages: list[e.Paged] = field(default_factory=list)  # of this climb
    # by tier, in earlier episodes that nobody answered
    first_told: dict[int, float] = field(default_factory=dict)
    owner: Person | None = None
    acknowledged: bool = False  # The owner has taken the incident, so a climb begins with them.
    answered_at: float = 0  # when the owner last acted
    muted_from: float = 0
    muted_until: float = 0  # While this is set, nothing is sent of its alerts, not even a resolution.
    cards: set[str] = field(default_factory=set)  # those of the alert's own runs
    subagents: set[str] = field(default_factory=set)  # the calls of those whose card waits
    rests_until: float = 0  # A list's climb begins no sooner.

    @property
    def answered(self) -> bool:
        return self.climb is not Climb.OPEN

    @property
    def keeper(self) -> Person | None:
        """Whoever has acknowledged it, while nothing is left for them to answer."""
        return self.owner if self.acknowledged and self.needed_at == inf else None

    @property
    def tier_pages(self) -> list[e.Paged]:
        return self.pages[1:] if self.acknowledged else self.pages

    def need(self, why: str, at: float) -> None:
        if at < self.needed_at and not self.answered:
            self.needed_at, self.why = at, why

    def put_off(self, why: str, at: float) -> None:
        """Replaces a deadline that was set only in case the run got no further."""
        if self.why in (SLOW, NO_MODEL, FROZEN) and not self.pages:
            self.needed_at = inf
        self.need(why, at)

    def has_lapsed(self, at: float) -> bool:
        return self.answered and at > self.answered_at + ANSWER_LASTS

    def answer(self, person: Person, at: float) -> None:
        self._release_owner(at)
        if not (self.acknowledged and self.owner and self.owner.id != person.id):
            self.owner, self.answered_at = person, at
        self.climb, self.needed_at, self.first_told = Climb.ANSWERED, inf, {}

    def acknowledge(self, person: Person, at: float) -> None:
        """It answers the need that stands. A fix that still has time to work has raised none yet."""
        awaits_fix = self.climb is Climb.APPROVED or self.why in (UNFIXED, UNRESOLVED)
        if not (awaits_fix and at < self.needed_at):
            self.answer(person, at)
        self.owner, self.answered_at, self.acknowledged = person, at, True

    def _release_owner(self, at: float) -> None:
        """An owner who has long been idle, or has let a page pass to the tiers, no longer comes first."""
        if at > self.answered_at + ANSWER_LASTS or (self.tier_pages and not self.answered):
            self.acknowledged = False

    def await_fix(self, at: float) -> None:
        """After an approval, the run may be held, asleep, without a worker, or waiting for its next card."""
        if not self.muted_until:
            self._release_owner(at)
            self.climb, self.needed_at, self.why, self.pages = Climb.APPROVED, at + RUN_PATIENCE, UNFIXED, []

    def start_over(self, why: str, at: float) -> None:
        self._release_owner(at)
        self.climb, self.needed_at, self.why, self.pages = Climb.OPEN, at, why, []

    def need_again(self, why: str, at: float) -> None:
        """Whoever acted on an earlier card may have gone back to bed."""
        (self.start_over if self.answered else self.need)(why, at)

    def worsen(self, why: str, at: float) -> None:
        """Whoever has been reached knew less than this, so the climb begins again at once."""
        self.muted_until = 0
        if self.pages or self.answered or self.acknowledged:
            self.start_over(why, at)

    def of_next_episode(self, state: State, at: float) -> Escalation:
        """A subagent's card may outlast an episode, and is not announced again."""
        following = Escalation(subagents=self.subagents)
        if not self.answered:  # Or an alert that flaps faster than a tier's time would never pass that tier.
            following.first_told = dict(enumerate(page.at for page in self.tier_pages)) | self.first_told
        if self.subagent_waits(state) and not self.answered:
            following.need(WAITS, at)
        if state.request and self.why == SLOW and not self.answered:
            following.need(SLOW, self.needed_at)  # Or a fix that brings its alert back would repeat unseen.
        turn = state.request.turn if state.request else ()
        if (
            any(isinstance(call.innermost.obstacle, e.Held) and not call.result for call in turn)
            and not self.answered
        ):
            following.need(FROZEN, at)  # The new episode waits behind that call.
        return following

    def card_waits(self, state: State) -> bool:
        return any(state.approvals[id].open for id in self.cards) or self.subagent_waits(state)

    def subagent_waits(self, state: State) -> bool:
        return any(not (state.calls[call].answer or state.calls[call].result) for call in self.subagents)


def needs_person(state: State) -> bool:
    """Whether the tiers are to be climbed, from `needed_at` on."""
    escalation, incident = state.escalation, state.incident
    if escalation.needed_at == inf:
        return False
    if not incident:
        return any(each.urgent and each.may_fire for each in state.listed.values())
    card_waits = escalation.card_waits(state)
    return bool(incident.stale_after) and (card_waits or not incident.resolved_at or bool(incident.doubted))


def still_calls(state: State, page: e.Paged) -> bool:
    return needs_person(state) and page in state.escalation.pages


def may_end_climb(before: State, event: e.Event) -> bool:
    ending = e.Owned | e.Resolved | e.Triggered | e.Listed | e.Finished
    settled = isinstance(event, e.Updated) and (event.muted or event.doubted == ())
    ends = isinstance(event, ending) or actor(event) or approves(event) or settled
    return bool(before.escalation.pages and needs_person(before) and ends)


def fold(state: State, event: e.EscalationEvent) -> None:
    escalation = state.escalation
    match event:
        case e.Paged():
            escalation.pages.append(event)
            if escalation.climb is Climb.APPROVED:
                escalation.climb = Climb.OPEN
        case e.Owned():
            (escalation.acknowledge if event.of else escalation.answer)(event.person, event.at)
        case e.SubagentAsked():
            escalation.subagents.add(event.call)
            escalation.need_again(WAITS, event.at)


def observe(state: State, request: Request | None, event: e.Event) -> None:
    """Follows an incident's run. `state` has folded the event, and `request` was in hand before it."""
    escalation, incident = state.escalation, state.incident
    if not incident or incident.alert.scheduled:
        return
    stops_other = isinstance(event, e.Stopped) and not (request and request.first.unattended)
    if (person := decider(state, event)) and not stops_other:
        escalation.answer(person, event.at)
    elif isinstance(event, e.Finished) and event.said and (repliers := state.calls[event.call].edit_authors):
        escalation.answer(repliers[-1], event.at)
    if approves(event) or (isinstance(event, e.Owned) and event.approves):
        escalation.await_fix(event.at)
    if incident.in_doubt:
        _doubt(state, event)
    if not request:
        return
    if escalation.climb is Climb.APPROVED:
        escalation.why = WAITS if escalation.card_waits(state) else UNFIXED
        if not state.request and (incident.in_doubt or not incident.alert.resolves):
            escalation.needed_at = inf  # No resolution is to be waited for.
    busy = request.turn or not request.first.unattended  # The model hears of no alert in a person's request.
    if busy and isinstance(event, e.Updated | e.Triggered) and _is_worse(state, request, event):
        escalation.need("A worse alert has come while its run is busy.", event.at)
    if not request.first.unattended:
        _follow_person(state, event)
        return
    for id, card in state.approvals.items():
        if card.open and id not in escalation.cards:
            escalation.cards.add(id)
            if not follows_edit(card.asked, card.call):
                escalation.need_again(WAITS, event.at)
    match event:
        case e.Suspended() if event.text and not event.child:
            escalation.need_again("The investigation has a question.", event.at)
        case e.Held():
            escalation.need(FROZEN, event.at)
        case e.SideAnswer() if (found := incident.conclusion) and found.position == state.length:
            if not (found.noise or found.fixed):
                escalation.need("The investigation says so, and its run is busy.", event.at)
        case e.Retried(cause="transient"):
            escalation.need(NO_MODEL, event.at + MODEL_PATIENCE)
        case e.Replied() if escalation.why == NO_MODEL:
            escalation.put_off(SLOW, request.first.at + RUN_PATIENCE)
    if not (incident.in_doubt or state.request or any(message.unattended for message in state.inbox)):
        _after_run(state, request, event)


def _is_worse(state: State, request: Request, event: e.Updated | e.Triggered) -> bool:
    """A warning may resolve as it turns critical, and the new episode then waits behind the warning's run."""
    assert state.incident
    if isinstance(event, e.Updated):
        return event.worse
    spans = state.incident.spans.values()
    known = [span.alert.rank for span in spans if span.start < event.at and span.end >= request.first.at]
    return any(alert.rank < min(known, default=0) for alert in event.alerts)


def _follow_person(state: State, event: e.Event) -> None:
    """A fix that someone asks for in the thread must end the alert too."""
    assert state.incident
    if state.escalation.climb is Climb.APPROVED and state.incident.alert.resolves and not actor(event):
        asks = isinstance(event, e.Suspended) and event.text and not event.child
        if asks or not state.request or any(card.open for card in state.approvals.values()):
            state.escalation.start_over(UNFIXED, event.at + FIX_TAKES)


def _doubt(state: State, event: e.Event) -> None:
    """Whoever was reached believes that it is over, so the climb begins again. Nothing is run on a doubt."""
    assert state.incident
    escalation = state.escalation
    if state.incident.held and state.incident.alert.storm:  # Its list calls for a person.
        return
    if (isinstance(event, e.Updated) and event.doubted) or (
        isinstance(event, e.Resolved) and not event.relayed
    ):
        escalation.acknowledged, escalation.first_told = False, {}
        escalation.start_over(DOUBTED, event.at + DOUBT_WAITS)
    elif isinstance(event, e.Investigated):  # If a list had called for a person, it no longer does.
        escalation.need(DOUBTED, event.at + DOUBT_WAITS)


def call_for_list(state: State, listed: e.Listed, at: float) -> None:
    """A list's alerts share one climb, and its climbs lie apart, so a storm never pages once for each alert."""
    last = state.escalation
    others = (each for id, each in state.listed.items() if id != listed.conversation)
    if last.answered or not any(each.urgent and each.may_fire for each in others):
        state.escalation = last.of_next_episode(state, at)
        state.escalation.rests_until = last.pages[-1].at + LIST_RESTS if last.pages else last.rests_until
    escalation = state.escalation
    if listed.status == "firing":
        escalation.need(LISTED, max(at, escalation.rests_until))
        escalation.why = LISTED
    else:
        escalation.need(DOUBTED, max(at + DOUBT_WAITS, escalation.rests_until))


def _after_run(state: State, request: Request, last: e.Event) -> None:
    assert state.incident
    escalation, conclusion, runbook = state.escalation, state.incident.conclusion, request.runbook_alone
    resolves = state.incident.alert.resolves  # If its sender never says so, there is nothing to wait for.
    verified = any(call.result and call.result.verified for call in request.calls)
    if escalation.answered:
        approved, failed = escalation.climb is Climb.APPROVED, fell_short(request, last)
        asked = any(call.shown_on or call.child for call in request.calls)
        seems_fixed = (approved or verified or asked) and not failed
        # Whoever has acknowledged a page during this run knows that the alert fires.
        known = escalation.acknowledged and escalation.pages and escalation.answered_at >= request.first.at
        if (approved if failed else resolves and (seems_fixed or not known)) and not escalation.muted_until:
            escalation.start_over(UNRESOLVED if seems_fixed else ENDED, last.at + FIX_TAKES)
    elif runbook and verified:
        escalation.put_off(UNRESOLVED, last.at + FIX_TAKES if resolves else inf)
    elif runbook and runbook.succeeded:
        escalation.need("Its runbook has run, and nothing verified the change.", last.at)
    elif not (isinstance(last, e.Replied) and conclusion):
        escalation.need("The investigation ended without a conclusion.", last.at)
    elif conclusion.noise and conclusion.position == state.length:
        escalation.put_off("It was taken for noise an hour ago.", last.at + NOISE_WAITS)
    elif conclusion.fixed and verified and not fell_short(request, last):
        escalation.put_off(UNRESOLVED, last.at + FIX_TAKES if resolves else inf)
    else:
        escalation.need(ENDED, last.at)
    if escalation.pages:  # Later tiers must not be told of a card or a question that has gone.
        escalation.why = ENDED


def fell_short(request: Request, last: e.Event) -> bool:
    """Whether a run that ends with this event has failed, or has had a card whose call did not succeed.

    A verified change makes up for the attempts before it.
    """
    latest_first = reversed([each for call in request.calls for each in (call, *call.made)])
    calls = takewhile(lambda call: not (call.result and call.result.verified), latest_first)
    gave_up = isinstance(last, e.Ended) and not (request.runbook_alone and request.runbook_alone.succeeded)
    return gave_up or any(call.halts_turn for call in calls if call.shown_on or call.child)


def follows_edit(card: e.Card, call: Call) -> bool:
    """Such a card needs nobody to be fetched, since its editor is there."""
    return isinstance(card, e.Asked) and bool(call.edits)


def actor(event: e.Event) -> Person | None:
    """Whoever acts on a card, answers a question or stops the run has been reached."""
    if isinstance(event, e.Voted):
        return None if event.refusal else event.person
    return event.person if isinstance(event, e.Stopped | e.HoldDecided | e.Chose) else None


def decider(state: State, event: e.Event) -> Person | None:
    """An act that leaves its call waiting decides nothing. An edit may approve the card that follows it."""
    if isinstance(event, e.Asked) and event.approved:
        return state.calls[event.call].edits[-1].person
    return None if lacks_quorum(state, event) else actor(event)


def lacks_quorum(state: State, event: e.Event) -> bool:
    """Whether this is a vote that leaves its call waiting. `state` may or may not have folded it."""
    if not isinstance(event, e.Voted) or event.approves:
        return False
    counted = (vote.tap for card in state.approvals.values() for vote in (*card.votes, card.edit) if vote)
    tap = state.arrivals.get(event.of) or next((tap for tap in counted if tap.id == event.of), None)
    return isinstance(tap, e.Tapped) and tap.action in ("approve", "grant", "edit")


def approves(event: e.Event) -> bool:
    if isinstance(event, e.Asked):
        return event.approved
    return isinstance(event, e.HoldDecided) or (isinstance(event, e.Voted) and event.approves)


def from_subagent(state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    """A subagent's cards are in its own journal, so its parent is told of them."""
    if (task := state.parent) and (task.in_incident or task.origin.kind == "trigger") and not state.undoes:
        if isinstance(event, e.Asked | e.OnHold) and not follows_edit(event, state.calls[event.call]):
            if task.origin.kind == "trigger":  # Otherwise whoever asked is there.
                yield task.conversation, e.SubagentAsked(call=task.call)
        elif person := decider(state, event):
            yield task.conversation, e.Owned(person=person, approves=approves(event))
