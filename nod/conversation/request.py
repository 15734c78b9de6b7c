"""A request: from an instruction to its answer, and who stands behind its calls."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain
from math import inf
from typing import Literal, get_args

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, Vote
from nod.conversation.origin import Origin
from nod.conversation.reverification import Verification
from nod.conversation.status import WaitsFor, waits_for
from nod.conversation.turns import Usage
from nod.conversation.values import Facts, Invocation, Person, Picture, Place

Phase = Literal["model", "tools", "people"]
ON_PEOPLE = (WaitsFor.APPROVAL, WaitsFor.DECISION, WaitsFor.EDIT_CHECK, WaitsFor.UNFREEZE, WaitsFor.ANSWER)
ON_THE_WORLD = (
    *(WaitsFor.LOCK, WaitsFor.REPLICAS, WaitsFor.SLACK),
    *(WaitsFor.NEXT_TRY, WaitsFor.SUBAGENT, WaitsFor.TIME),
)


@dataclass
class Cost:
    seconds: dict[Phase, float] = field(default_factory=lambda: dict.fromkeys(get_args(Phase), 0.0))
    tokens: int = 0  # Those of its subagents are included.
    replies: list[Usage] = field(default_factory=list)


@dataclass(frozen=True)
class Message:
    origin: Origin
    person: Person
    place: Place
    text: str
    position: int  # in the journal
    at: float
    material: str = ""
    pictures: tuple[Picture, ...] = ()
    by_approver: bool = False
    sources: tuple[str, ...] = ()  # the kinds of its material
    call: Invocation | None = None  # if it is a ready call, and not text for the model
    undoes: Approval | None = None
    tools: tuple[str, ...] = ("*",)  # that its request may use, besides Nod's own
    behind: tuple[Person, ...] = ()  # who else shaped it
    sent_at: float = 0  # if Slack dated it
    news: bool = False  # It tells of alerts that have joined an open incident.

    @property
    def unattended(self) -> bool:
        return self.person.origin.unattended

    def may_join(self, first: "Message") -> bool:
        """A person may steer any request. A trigger's message must not borrow another's origin and tools."""
        return not self.unattended or (self.origin, self.tools) == (first.origin, first.tools)

    def is_side_question(self, first: "Message") -> bool:
        """Whether it is answered while a call waits."""
        return not self.call and (not self.unattended or (self.news and self.may_join(first)))


@dataclass
class Request:
    first: Message
    instruction: Message  # the latest one
    verification: Verification
    direct: bool = False  # one call that a person typed, with no model
    hooked: bool = False
    sources: set[str] = field(default_factory=set)  # what the conversation has read; it only grows
    message_authors: dict[str, Person] = field(default_factory=dict)  # whose messages the model has read
    # whose edits, notes and answers it has read
    edit_authors: dict[str, Person] = field(default_factory=dict)
    behind: list[Person] = field(default_factory=list)  # who made its schedule, or the plan that it undoes
    inherited: list[Person] = field(default_factory=list)  # who shaped the last few requests
    pending_authors: list[Person] = field(default_factory=list)  # who wrote while the turn waits
    pending_since: float = inf  # when the first of them wrote
    retries: list[e.Retried] = field(default_factory=list)  # since the last reply
    fell_back: bool = False  # the fallback model has taken it over
    calls: list[Call] = field(default_factory=list)
    turn: list[Call] = field(default_factory=list)  # until each has its result
    explanation: str = ""
    side_turn: list[Call] = field(default_factory=list)  # the latest calls made to answer a side question
    side_sources: set[str] = field(default_factory=set)  # They join `sources` when the turn ends.
    asker: Message | None = None  # the side question that they answer
    denied: list[Invocation] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    stopped_by: Person | None = None
    resolved: e.Resolved | None = None  # its alert is over, and no person has spoken since
    alert: dict[str, str] = field(default_factory=dict)  # the labels that its firing alerts share
    prepared: list[str] = field(default_factory=list)  # the purposes of the calls that Nod made itself
    runbook_at: float = 0  # when its alerts began a runbook
    unheard: bool = False  # The model has been sent nothing since those calls.
    replied: bool = False
    cost: Cost = field(default_factory=Cost)

    def requesters(self, call: Call) -> tuple[Person, ...]:
        """Whoever's words or edits could have shaped the call. Every one's rules apply to it."""
        if call.of_plan and call.outer and not call.edits:
            return self.requesters(call.outer)
        script = call.outermost
        earlier = (each for each in (script, *script.made) if each is not call and not each.of_plan)
        authors = [
            self.instruction.person,
            *self.message_authors.values(),
            *(edit.person for edit in call.edits),
        ]
        unique = {person.id: person for person in authors}  # each with their groups as last verified
        for person in chain(
            *(each.edit_authors for each in earlier), self.edit_authors.values(), self.inherited, self.behind
        ):
            unique.setdefault(person.id, person)
        if call.for_side_question and self.asker:
            unique = (
                {self.asker.person.id: self.asker.person}
                | {person.id: person for person in self.pending_authors}
                | unique
            )
        return tuple(map(self.verification.latest_of, unique.values()))

    def card_for(self, asked: e.Card, call: Call) -> Approval:
        origin, place = self.first.origin, self.instruction.place
        return Approval(asked, call, origin, place, self.explanation, self.hooked, plan=call.plan)

    def facts(self, call: Call, now: float, edit: Vote | None = None) -> Facts:
        """With an edit, the facts are those of the edited call."""
        return Facts(
            tool=call.name,
            arguments=edit.tap.arguments if edit else call.arguments,
            requesters=self.requesters(call) + ((edit.person,) if edit else ()),
            channel=self.instruction.place.channel,
            origin=self.first.origin,
            at=now,
            sources=tuple(
                sorted(self.sources | self.side_sources if call.for_side_question else self.sources)
            ),
            runbook=call.of_plan.runbook if call.of_plan else "",
            alert=call.outer.alert if call.of_plan and call.outer and call.outer.starts else self.alert,
            unknown=tuple(call.later.arguments) if call.later else (),
        )

    @property
    def runbook_alone(self) -> Call | None:
        """The runbook that an alert began, while the model has had no part in the request."""
        return self.calls[0] if self.prepared == ["runbook"] and self.unheard else None

    @property
    def in_hand(self) -> Call | None:
        return next((call.innermost for call in (*self.side_turn, *self.turn) if not call.result), None)

    @property
    def phase(self) -> Phase:
        if not (call := self.in_hand):
            return "model"
        return "people" if waits_for(call) in ON_PEOPLE else "tools"

    @property
    def working(self) -> bool:
        return not (call := self.in_hand) or waits_for(call) not in (*ON_PEOPLE, *ON_THE_WORLD)

    def is_typed(self, call: Call) -> bool:
        return self.direct and not (call.outer or call.for_side_question)

    def account(self, but: Collection[Call] = ()) -> str:
        finished = [call for call in self.calls if call.result and not call.of_plan and call not in but]
        parts = {
            "Done": [c for c in finished if c.succeeded],
            "Not done, or not known to be": [c for c in finished if not c.succeeded],
        }
        lines = (f"{label}: {tally(calls)}." for label, calls in parts.items() if calls)
        return "\n".join(lines) or "No tool ran."


def tally(calls: list[Call]) -> str:
    counts = Counter(call.summary for call in calls)
    listed = [summary + (f" ({count} times)" if count > 1 else "") for summary, count in counts.items()]
    return "; ".join(listed[-15:]) + (f"; and {len(listed) - 15} earlier calls" if len(listed) > 15 else "")
