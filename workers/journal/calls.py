"""A tool call and its approval, as the journal has them so far."""

from dataclasses import dataclass, field

from workers.approvals.terms import Person
from workers.base import Json
from workers.journal.events import Asked, Finished, Started


@dataclass(eq=False)
class Call:
    id: str  # Nod's own; a provider's id is not unique enough to hang an approval on
    name: str
    arguments: Json
    turn: list["Call"] = field(repr=False)  # the calls of the same reply, in order, this one included
    provider_id: str = ""
    unreadable: str = ""
    approval: "Approval | None" = None
    starts: list[Started] = field(default_factory=list)
    result: Finished | None = None

    @property
    def waits_for(self) -> list["Call"]:
        return [call for call in self.turn[: self.turn.index(self)] if not call.result]

    @property
    def halts_turn(self) -> bool:
        return self.result is not None and self.result.outcome != "ok" and not self.result.read_only


@dataclass(frozen=True)
class Vote:
    person: Person
    approve: bool
    at: float


@dataclass(eq=False)
class Approval:
    asked: Asked
    call: Call = field(repr=False)
    requester: Person
    explanation: str  # what the model said in that turn
    votes: list[Vote] = field(default_factory=list)

    @property
    def denial(self) -> Vote | None:
        return next((vote for vote in self.votes if not vote.approve), None)

    @property
    def granted(self) -> bool:
        return bool(self.votes) and not self.denial

    @property
    def replaced(self) -> bool:
        return self.call.approval is not self

    @property
    def open(self) -> bool:
        return not (self.votes or self.replaced or self.call.result)

    def refusal(self, vote: Vote) -> str:
        """Why this vote does not count, or nothing if it does."""
        if not vote.person.among(self.asked.terms.approvers):
            return "You are not an approver for this call, so nothing has changed. The card says who is."
        if not self.open:
            return "This call is already settled, so your tap changed nothing."
        return ""
