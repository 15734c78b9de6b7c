"""A tool call and its approval, as the journal has them so far.

Whatever else changes, a call that was asked about runs only from APPROVED, nothing runs after DENIED,
nothing is asked once it has started, and every call is FINISHED exactly once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from nod.conversation.events import (
    Card,
    Checked,
    Finished,
    Objected,
    Obstacle,
    Queued,
    Returned,
    SilenceRequested,
    Started,
    Suspended,
    Tapped,
)
from nod.conversation.origin import Origin
from nod.conversation.values import Definition, Invocation, Person, Place, Shown, Step, Templates, Terms
from nod.data import Json
from nod.text import call_in_words

if TYPE_CHECKING:
    from nod.conversation.client_calls import ClientCall
    from nod.conversation.grants import Grant
    from nod.conversation.plans import HoldCard, Plan


class Status(Enum):
    NEW = auto()
    ASKED = auto()  # its card takes votes
    EDITED = auto()  # until a worker has judged the edit
    APPROVED = auto()
    DENIED = auto()
    RUNNING = auto()
    PAUSED = auto()  # a script, at a call that it makes
    SUSPENDED = auto()  # for an answer, a subagent or a time
    STEPPING = auto()  # a plan, while its steps run
    CHECKING = auto()  # a check, between two tries
    ON_HOLD = auto()  # a check that cannot tell, until a person decides
    FINISHED = auto()


MOVES = {
    Status.NEW: {Status.ASKED, Status.RUNNING, Status.ON_HOLD, Status.FINISHED},
    Status.ASKED: {Status.ASKED, Status.EDITED, Status.APPROVED, Status.DENIED, Status.FINISHED},
    Status.EDITED: {Status.NEW, Status.ASKED, Status.DENIED, Status.FINISHED},
    Status.APPROVED: {Status.ASKED, Status.RUNNING, Status.FINISHED},
    Status.DENIED: {Status.FINISHED},
    Status.RUNNING: {
        Status.RUNNING,
        Status.PAUSED,
        Status.SUSPENDED,
        Status.STEPPING,
        Status.CHECKING,
        Status.ON_HOLD,
        Status.FINISHED,
    },
    Status.PAUSED: {Status.PAUSED, Status.FINISHED},
    Status.SUSPENDED: {Status.FINISHED},
    Status.STEPPING: {Status.FINISHED},
    Status.CHECKING: {Status.RUNNING, Status.ON_HOLD, Status.FINISHED},
    Status.ON_HOLD: {Status.NEW, Status.FINISHED},
    Status.FINISHED: set(),
}


class IllegalMove(Exception):
    pass


@dataclass(frozen=True, eq=False)  # verdicts are cached by an edit, whose arguments cannot be hashed
class Vote:
    person: Person
    tap: Tapped

    @property
    def at(self) -> float:
        """When it was acknowledged, however long verifying it took."""
        return self.tap.at


@dataclass(eq=False)
class Call:
    id: str  # Nod's own; a provider's id is not unique enough to hang an approval on
    name: str
    arguments: Json
    turn: list[Call] = field(repr=False)  # the calls of the same reply, in order, this one included
    provider_id: str = ""
    unreadable: str = ""
    proposed: Json = field(default_factory=dict)  # the arguments before any edit
    status: Status = Status.NEW
    for_side_question: bool = False  # made to answer a question while the request's own calls wait
    client_call: ClientCall | None = None  # if a client asked for this very call
    silence: SilenceRequested | None = None  # the tap that asked for it
    by_nod: bool = False  # Nod made it for an alert, so it answers no reply of the model's.
    alert: dict[str, str] = field(default_factory=dict)  # as the rules saw it when the call started
    restored: bool = False  # its request is from a backup, so it may have run since

    # Before it starts
    objection: Objected | None = None
    approval: Approval | None = None
    edits: list[Vote] = field(default_factory=list)
    dry_runs: int = 0  # begun, and not ended
    stopped: bool = False  # a worker has yet to withdraw it
    ask_again: str | None = None  # why it needs a new card, whatever the rules say
    obstacle: Obstacle | None = None  # what last kept it from starting
    queued_at: float = 0  # when it first waited for a lock, which fixes its place in the queue

    # From then on
    starts: list[Started] = field(default_factory=list)
    tries: int = 0  # starts that have not ended
    suspension: Suspended | None = None
    answer: Returned | None = None  # what ends the suspension
    result: Finished | None = None
    edit_authors: list[Person] = field(default_factory=list)  # whose edit, note or answer is in the result

    # Scripts and plans
    plan: Plan | None = None
    of_plan: Plan | None = field(default=None, repr=False)  # the plan that makes this call
    step: Step | None = None  # as that plan has it; an undo has none
    from_tool: bool = False  # It is an undo or a check that a step's tool brought.
    trial_of: Call | None = None  # the check that it tries beforehand
    round: int = 0  # how many of a check's starts came before its latest hold
    hold: HoldCard | None = None
    receipt: Approval | None = None  # It shows a plan that needed no card.
    later: Templates | None = None  # what it has yet to take from an earlier step
    until: str = ""  # its condition with those values in it
    checks: list[Checked] = field(default_factory=list)
    outer: Call | None = field(default=None, repr=False)  # the script or plan that makes this call
    inner: Call | None = None  # the call at which this script last paused
    made: list[Call] = field(default_factory=list, repr=False)  # by this script and those that it called

    def move(self, to: Status) -> None:
        if to not in MOVES[self.status]:
            raise IllegalMove(f"Call {self.id} cannot go from {self.status.name} to {to.name}.")
        self.status = to
        self.obstacle = None

    def stop(self) -> None:
        """Marks it and each call that is under way inside it, such as a script's plan and that plan's step."""
        call: Call | None = self.innermost
        while call:
            call.stopped, call = True, call.outer

    @property
    def queued(self) -> Queued | None:
        return self.obstacle if isinstance(self.obstacle, Queued) else None

    @property
    def run_by_client(self) -> bool:
        return bool(self.client_call and self.client_call.called.client.run_by == "client")

    @property
    def editable(self) -> bool:
        """An edited step would run on its plan's votes, and a client would run what it asked for."""
        return not (self.of_plan or self.run_by_client or (self.plan and not self.plan.lone))

    @property
    def finish_by(self) -> float:
        """When a call that a client has started counts as outcome unknown."""
        assert self.client_call
        return self.starts[0].at + self.client_call.called.finish_within

    @property
    def child(self) -> str:
        return self.suspension.child if self.suspension else ""

    @property
    def is_question(self) -> bool:
        return bool(self.suspension and self.suspension.text and not self.child)

    @property
    def innermost(self) -> Call:
        if self.plan:
            trials = (trial for trial in self.plan.trials if not trial.result)
            return (self.plan.next_call if self.status is Status.STEPPING else next(trials, None)) or self
        return self.inner.innermost if self.inner and not self.inner.result else self

    @property
    def check(self) -> Step | None:
        return self.step if self.step and self.step.is_check else None

    @property
    def check_by(self) -> float:
        """When the time of a check that has started runs out."""
        assert self.check
        return self.starts[self.round].at + self.check.within

    @property
    def is_undo(self) -> bool:
        return bool(self.of_plan and self.of_plan.is_undo(self))

    @property
    def card(self) -> Approval | None:
        """The call's own card, or else the one that shows it as a part: its step's, or its plan's."""
        if self.approval or not (self.of_plan and self.outer):
            return self.approval
        cards = (
            self.of_plan.step_of(self).approval if self.of_plan.recomputed else None,
            self.outer.approval,
        )
        return next((card for card in cards if card and card.shows(self)), None)

    @property
    def shown_on(self) -> Approval | None:
        return self.approval or self.receipt

    @property
    def planned_tool(self) -> Definition | None:
        """The tool of a plan's call as it was when the plan began, or for an undo computed later, its step."""
        if not (self.of_plan and self.outer and self.outer.starts):
            return None
        begun = (self.outer, self.of_plan.step_of(self))
        events = (e for call in begun for e in (*call.starts[:1], call.shown_on and call.shown_on.asked) if e)
        return next((tool for e in events for tool in e.step_tools if tool.spec.name == self.name), None)

    @property
    def locks(self) -> tuple[str, ...]:
        """A lock that a step takes, as when an earlier result names it, is its plan's until that ends."""
        if self.of_plan and not self.trial_of:
            return ()
        starts = (start for call in (self, *(self.plan.calls if self.plan else ())) for start in call.starts)
        return tuple(lock for start in starts if start.permit for lock in start.permit.locks)

    def start_by(self, start_within: float = inf, renews: Callable[[Approval], bool] = bool) -> float:
        """When its approval lapses. The clock stands while it waits behind calls of its own turn or plan.

        A plan that needed no card lapses too, after the given time. Another step's card counts if it `renews`.
        """
        card = self.card
        start_within = card.terms.start_within if card else start_within
        if self.of_plan and self.outer and not self.approval:
            return self.of_plan.attended_at(self.outer, start_within, renews) + start_within
        if not card or not all(call.result for call in self.earlier):
            return inf
        return (
            max([card.approved_at, *(call.result.at for call in self.earlier if call.result)]) + start_within
        )

    @property
    def outermost(self) -> Call:
        return self.outer.outermost if self.outer else self

    @property
    def summary(self) -> str:
        what = (
            f"the plan “{self.plan.title}”"
            if self.plan and not self.plan.lone
            else call_in_words(self.name, self.arguments)
        )
        return f"{what}: {self.result.outcome if self.result else 'not finished'}"

    @property
    def earlier(self) -> list[Call]:
        return self.turn[: self.turn.index(self)]

    @property
    def calls_ahead(self) -> list[Call]:
        """The unfinished calls of its turn that this one waits behind."""
        may_start = self.status in (Status.ASKED, Status.APPROVED) and not self.stopped
        return [each for each in self.earlier if not each.result] if may_start else []

    @property
    def succeeded(self) -> bool:
        return self.result is not None and self.result.outcome == "ok"

    @property
    def changed(self) -> bool:
        """Whether it may have begun a fix. A plan that failed has ended its own, and Nod's tools need no rule."""
        if self.plan or self.of_plan:
            return bool(self.plan and self.succeeded and self.plan.in_effect)
        if self.suspension or self.made:
            return bool(self.answer and self.answer.changed) or any(call.changed for call in self.made)
        permitted = any(start.rule or self.card for start in self.starts)
        return bool(permitted and self.result and not self.result.read_only)

    @property
    def unknown(self) -> tuple[Invocation, ...]:
        """Itself if its outcome is unknown, or its subagent's calls of which that is so."""
        if self.result and self.result.outcome == "unknown":
            return (Invocation(tool=self.name, arguments=self.arguments),)
        return self.answer.unknown if self.answer else ()

    @property
    def halts_turn(self) -> bool:
        """A script or a subagent that gets past the failure of a call does not make that call have happened."""
        if not self.result:
            return False
        within = any(call.halts_turn for call in self.made) or bool(self.answer and self.answer.halts_turn)
        return within or not (self.succeeded or self.result.read_only)


@dataclass(eq=False)
class Approval:
    """One card. The journal says how each vote came out; `nod.policy.votes` judges a new one."""

    asked: Card
    call: Call = field(repr=False)
    origin: Origin
    place: Place  # of the request
    explanation: str  # what the model said in that turn
    hooked: bool = False
    votes: list[Vote] = field(default_factory=list)  # for it
    approved: bool = False
    denial: Vote | None = None
    edit: Vote | None = None  # until a worker has judged it; for good if it was accepted
    escalated: bool = False
    link: str | None = None
    grant: Grant | None = None  # that its votes gave
    covered: bool = False  # its call started under another card's grant
    glass: Vote | None = None  # who broke it, and why
    acknowledged: Vote | None = None
    plan: Plan | None = None  # as the card shows it; a later card may have other steps
    undo_lapsed: bool = False
    drafted: bool = False  # Its plan has been posted as a runbook.
    void: bool = False  # it is from a backup, so it takes no vote and permits nothing

    @property
    def terms(self) -> Terms:
        return self.asked.terms

    @property
    def all_terms(self) -> tuple[Terms, ...]:
        return self.asked.terms, *self.asked.also

    @property
    def requester(self) -> Person:
        return self.asked.requesters[0]

    @property
    def deciders(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(id for terms in self.all_terms for id in terms.deciders(self.escalated)))

    @property
    def escalates_to(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(id for terms in self.all_terms for id in terms.escalate_to))

    @property
    def expires_at(self) -> float:
        return self.asked.at + self.terms.expires

    @property
    def approved_at(self) -> float:
        return max((vote.at for vote in self.approved_by), default=self.asked.at)

    @property
    def approved_by(self) -> list[Vote]:
        return [self.glass] if self.glass else self.votes

    @property
    def awaits_review(self) -> bool:
        return bool(self.glass and not self.acknowledged)

    @property
    def reviewers(self) -> tuple[str, ...]:
        return *self.deciders, *self.escalates_to

    def may_review(self, person: Person) -> bool:
        by_another = bool(self.glass and self.glass.person.id != person.id)
        return self.awaits_review and by_another and person.among(self.reviewers)

    @cached_property
    def _parts(self) -> dict[str, Shown]:
        return {each.call: each for each in self.asked.steps}

    def shows(self, call: Call) -> bool:
        return call is self.call or call.id in self._parts

    def shown(self, call: Call) -> tuple[Definition, Shown]:
        """What the card shows of its own call, or of a step of its plan."""
        asked = self.asked
        if call is self.call:
            return asked.definition, Shown(
                call=call.id, rendered=asked.rendered, preview=asked.preview, elsewhere=asked.elsewhere
            )
        definition = next(each for each in asked.step_tools if each.spec.name == call.name)
        return definition, self._parts[call.id]

    @property
    def replaced(self) -> bool:
        return self.call.shown_on is not self

    @property
    def open(self) -> bool:
        return self.call.status is Status.ASKED and not (self.replaced or self.void or self.call.stopped)

    @property
    def settlement(self) -> str:
        if self.approved or self.covered or self.denial:
            return "denied" if self.denial else "approved"
        return "replaced" if self.replaced else self.call.result.outcome if self.call.result else ""
