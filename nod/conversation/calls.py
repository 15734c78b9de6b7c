"""A tool call and its approval, as the journal has them so far.

Whatever else changes, a call that was asked about runs only from APPROVED, nothing runs after DENIED,
nothing is asked once it has started, and every call is FINISHED exactly once.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING

from nod.conversation.events import (
    Asked,
    Checked,
    Finished,
    Objected,
    Obstacle,
    Queued,
    Returned,
    Started,
    Suspended,
    Tapped,
)
from nod.conversation.origin import Origin
from nod.conversation.values import Definition, Person, Place, Shown, Step, Terms
from nod.data import Json

if TYPE_CHECKING:
    from nod.conversation.client_calls import ClientCall
    from nod.conversation.grants import Grant
    from nod.conversation.plans import Plan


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
    FINISHED = auto()


MOVES = {
    Status.NEW: {Status.ASKED, Status.RUNNING, Status.FINISHED},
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
        Status.FINISHED,
    },
    Status.PAUSED: {Status.PAUSED, Status.FINISHED},
    Status.SUSPENDED: {Status.FINISHED},
    Status.STEPPING: {Status.FINISHED},
    Status.CHECKING: {Status.RUNNING, Status.FINISHED},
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
    restored: bool = False  # its request is from a backup, so it may have run since

    # Before it starts
    objection: Objected | None = None
    approval: Approval | None = None
    edits: list[Vote] = field(default_factory=list)
    dry_runs: int = 0  # begun, and not ended
    stopped: bool = False  # a worker has yet to withdraw it
    obstacle: Obstacle | None = None  # what last kept it from starting

    # From then on
    starts: list[Started] = field(default_factory=list)
    suspension: Suspended | None = None
    answer: Returned | None = None  # what ends the suspension
    result: Finished | None = None
    edit_authors: list[Person] = field(default_factory=list)  # whose edit, note or answer is in the result

    # Scripts and plans
    plan: Plan | None = None
    check: Step | None = None  # if this step is one
    checks: list[Checked] = field(default_factory=list)
    outer: Call | None = field(default=None, repr=False)  # the script or plan that makes this call
    inner: Call | None = None  # the call at which this script last paused
    made: list[Call] = field(default_factory=list, repr=False)  # by this script and those that it called

    def move(self, to: Status) -> None:
        if to not in MOVES[self.status]:
            raise IllegalMove(f"Call {self.id} cannot go from {self.status.name} to {to.name}.")
        self.status = to
        self.obstacle = None

    @property
    def queued(self) -> Queued | None:
        return self.obstacle if isinstance(self.obstacle, Queued) else None

    @property
    def run_by_client(self) -> bool:
        return bool(self.client_call and self.client_call.called.client.run_by == "client")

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
        if self.plan and self.status is Status.STEPPING:
            return self.plan.next_call or self
        return self.inner.innermost if self.inner and not self.inner.result else self

    @property
    def of_plan(self) -> Plan | None:
        return self.outer.plan if self.outer else None

    @property
    def is_undo(self) -> bool:
        return bool(self.of_plan and self.of_plan.is_undo(self))

    @property
    def card(self) -> Approval | None:
        """The call's own card, or else its plan's."""
        return self.approval or (self.outer.approval if self.outer and self.outer.plan else None)

    @property
    def tries(self) -> int:
        """Starts that have not ended."""
        return len(self.starts) - len(self.checks)

    @property
    def locks(self) -> tuple[str, ...]:
        return tuple(lock for start in self.starts if start.permit for lock in start.permit.locks)

    @property
    def start_by(self) -> float:
        """When its approval lapses. The clock stands while it waits behind calls of its own turn or plan."""
        plan = self.outer if self.of_plan else None
        ahead = plan.made if plan else self.earlier
        if not (card := self.card) or not all(call.result for call in ahead) or (plan and not plan.starts):
            return inf
        ended = [call.result.at for call in ahead if call.result] + ([plan.starts[0].at] if plan else [])
        return max([card.approved_at, *ended]) + card.terms.start_within

    @property
    def outermost(self) -> Call:
        return self.outer.outermost if self.outer else self

    @property
    def summary(self) -> str:
        arguments = json.dumps(self.arguments, ensure_ascii=False)[:200]
        return f"{self.name} {arguments}: {self.result.outcome if self.result else 'not finished'}"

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
    def halts_turn(self) -> bool:
        """A script or a subagent that gets past the failure of a call does not make that call have happened."""
        if not self.result:
            return False
        within = any(call.halts_turn for call in self.made) or bool(self.answer and self.answer.halts_turn)
        return within or not (self.succeeded or self.result.read_only)


@dataclass(eq=False)
class Approval:
    """One card. The journal says how each vote came out; `nod.policy.votes` judges a new one."""

    asked: Asked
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

    def shown(self, call: Call) -> tuple[Definition, Shown]:
        """What the card shows of its own call, or of a step of its plan."""
        asked = self.asked
        if call is self.call:
            return asked.definition, Shown(
                call=call.id, rendered=asked.rendered, preview=asked.preview, elsewhere=asked.elsewhere
            )
        definition = next(each for each in asked.step_tools if each.spec.name == call.name)
        return definition, next(each for each in asked.steps if each.call == call.id)

    @property
    def replaced(self) -> bool:
        return self.call.approval is not self

    @property
    def open(self) -> bool:
        return self.call.status is Status.ASKED and not (self.replaced or self.void or self.call.stopped)

    @property
    def settlement(self) -> str:
        if self.approved or self.covered or self.denial:
            return "denied" if self.denial else "approved"
        return "replaced" if self.replaced else self.call.result.outcome if self.call.result else ""
