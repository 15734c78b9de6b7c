"""A tool call and its approval, as the journal has them so far."""

import json
from dataclasses import dataclass, field

from nod.conversation.events import Asked, Finished, Objected, Returned, Started, Suspended, Tapped
from nod.conversation.values import Person, Terms
from nod.data import Json


@dataclass(frozen=True)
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
    turn: list["Call"] = field(repr=False)  # the calls of the same reply, in order, this one included
    provider_id: str = ""
    unreadable: str = ""
    proposed: Json = field(default_factory=dict)  # the arguments before any edit
    edits: list[Vote] = field(default_factory=list)
    approval: "Approval | None" = None
    dry_runs: int = 0  # begun, and not ended
    stopped: bool = False  # a worker has yet to withdraw it
    held_by: str = ""  # who turned on the freeze that it waits for
    starts: list[Started] = field(default_factory=list)
    result: Finished | None = None
    objection: Objected | None = None
    suspension: Suspended | None = None
    answer: Returned | None = None  # what ends the suspension
    outer: "Call | None" = field(default=None, repr=False)  # the script that makes this call
    inner: "Call | None" = None  # the call at which this script last paused
    made: list["Call"] = field(default_factory=list, repr=False)  # by this script and those that it called

    @property
    def child(self) -> str:
        return self.suspension.child if self.suspension else ""

    @property
    def is_question(self) -> bool:
        return bool(self.suspension and self.suspension.text and not self.child)

    @property
    def innermost(self) -> "Call":
        return self.inner.innermost if self.inner and not self.inner.result else self

    @property
    def outermost(self) -> "Call":
        return self.outer.outermost if self.outer else self

    @property
    def summary(self) -> str:
        arguments = json.dumps(self.arguments, ensure_ascii=False)[:200]
        return f"{self.name} {arguments}: {self.result.outcome if self.result else 'not finished'}"

    @property
    def waits_for(self) -> list["Call"]:
        return [call for call in self.turn[: self.turn.index(self)] if not call.result]

    @property
    def running(self) -> bool:
        """Its tool has begun. A script or a wait has no effects of its own."""
        return bool(self.starts) and not (self.result or self.inner or self.suspension)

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
    asked: Asked
    call: Call = field(repr=False)
    requesters: list[Person]  # the author of the latest instruction first
    explanation: str  # what the model said in that turn
    approvals: list[Vote] = field(default_factory=list)
    denial: Vote | None = None
    edit: Vote | None = None  # until a worker has judged it; for good if it was accepted
    escalated: bool = False
    hooked: bool = False
    link: str | None = None
    noted: set[str] = field(default_factory=set)  # the stages that the hooks know of

    @property
    def terms(self) -> Terms:
        return self.asked.terms

    @property
    def deciders(self) -> tuple[str, ...]:
        return self.terms.deciders(self.escalated)

    @property
    def expires_at(self) -> float:
        return self.asked.at + self.terms.expires

    @property
    def granted(self) -> bool:
        return len(self.approvals) >= self.terms.quorum

    @property
    def replaced(self) -> bool:
        return self.call.approval is not self

    @property
    def open(self) -> bool:
        return not (
            self.granted or self.denial or self.edit or self.replaced or self.call.result or self.call.stopped
        )

    @property
    def settlement(self) -> str:
        if self.granted or self.denial:
            return "denied" if self.denial else "approved"
        return "replaced" if self.replaced else self.call.result.outcome if self.call.result else ""

    def details(self) -> Json:
        """For a hook."""
        return {
            "approval": self.asked.id,
            "link": self.link,
            "tool": self.call.name,
            "arguments": self.asked.arguments,
            "requester": self.requesters[0].id,
            "approvers": list(self.deciders),
            "outcome": self.settlement,
            "decided_by": [vote.person.id for vote in ([self.denial] if self.denial else self.approvals)],
        }

    def barred(self, terms: Terms) -> set[str]:
        return set() if terms.self_approve else {person.id for person in self.requesters}

    def would_meet(self, terms: Terms) -> bool:
        """Whether the votes given would be enough under other terms."""
        voters = (vote.person for vote in self.approvals if vote.person.id not in self.barred(terms))
        return sum(voter.among(terms.deciders(self.escalated)) for voter in voters) >= terms.quorum

    def refusal(self, vote: Vote) -> str:
        """Why this tap does not count, or nothing if it does."""
        if not vote.person.among(self.deciders):
            return "You are not an approver for this call, so nothing has changed. The card says who is."
        if vote.at >= self.expires_at and not (self.granted or self.denial):
            return "This card has expired, so your tap ran nothing."
        edit_unjudged = self.edit and not (self.replaced or self.denial or self.call.result)
        if not (self.open or (edit_unjudged and vote.tap.action == "deny")):
            return "This card is already settled, so your tap changed nothing."
        return self.objection(vote.person) if vote.tap.action == "approve" else ""

    def objection(self, approver: Person) -> str:
        if approver.id in self.barred(self.terms):
            return "You requested, steered or edited this call, so someone else must approve it."
        if any(vote.person.id == approver.id for vote in self.approvals):
            return "You have approved this call already. It needs another approver."
        return ""
