"""A request: from an instruction to its answer, and who stands behind its calls."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, get_args

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.values import Facts, Invocation, Person, Picture, Place
from nod.masking import mask

Phase = Literal["model", "tools", "people"]  # the three loops


@dataclass
class Cost:
    seconds: dict[Phase, float] = field(default_factory=lambda: dict.fromkeys(get_args(Phase), 0.0))
    tokens: int = 0


@dataclass(frozen=True)
class Message:
    origin: str
    person: Person
    place: Place
    text: str
    position: int  # in the journal
    at: float
    material: str = ""
    pictures: tuple[Picture, ...] = ()
    by_approver: bool = False
    call: Invocation | None = None  # if it is a ready call, and not text for the model
    undoes: Approval | None = None
    tools: tuple[str, ...] = ("*",)  # that its request may use, besides Nod's own
    behind: tuple[Person, ...] = ()  # who else shaped it

    @property
    def sources(self) -> set[str]:
        """Only Nod writes at the start of a line of material."""
        if self.person.is_nobody:
            return {"trigger"} if self.material else set()
        entries = re.findall(r"(?m)^(File|Message from) ", self.material)
        files = {"file"} if "File" in entries or self.pictures else set()
        return files | ({"thread"} if "Message from" in entries or (self.material and not files) else set())


@dataclass
class Incident:
    alert: e.Triggered  # the latest
    count: int
    deliveries: int = 1
    flaps: int = 0
    resolved_at: float = 0
    held: bool = False

    def message(self, position: int, at: float) -> Message:
        alert, origin = self.alert, f"trigger:{self.alert.trigger}"
        nobody = Person(id=origin, name="a schedule" if alert.scheduled else "an alert")
        return Message(
            origin,
            nobody,
            alert.place,
            alert.prompt,
            position,
            at,
            mask(alert.material),  # a worker may know more secrets than the bot
            tools=alert.tools,
            behind=alert.people,
        )


@dataclass
class Request:
    first: Message
    instruction: Message  # the latest one
    direct: bool = False  # one call that a person typed, with no model
    hooked: bool = False
    sources: set[str] = field(default_factory=set)  # what the conversation has read; it only grows
    message_authors: dict[str, Person] = field(default_factory=dict)  # whose messages the model has read
    edit_authors: dict[str, Person] = field(
        default_factory=dict
    )  # whose edits, notes and answers it has read
    inherited: list[Person] = field(default_factory=list)  # who shaped the last few requests
    pending_authors: list[Person] = field(
        default_factory=list
    )  # spoke while the turn waits; message_authors at its end
    retries: list[e.Retried] = field(default_factory=list)  # since the last reply
    fell_back: bool = False  # the fallback model has taken it over
    calls: list[Call] = field(default_factory=list)
    turn: list[Call] = field(default_factory=list)  # until each has its result
    explanation: str = ""
    side_turn: list[Call] = field(default_factory=list)  # the latest calls made to answer a bystander
    side_sources: set[str] = field(
        default_factory=set
    )  # read for pending_authors; sources too when the turn ends
    asker: Message | None = None  # the bystander's message that they answer
    denied: list[Invocation] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    stopped_by: Person | None = None
    resolved: e.Resolved | None = None  # its alert is over, and no person has spoken since
    cost: Cost = field(default_factory=Cost)

    def requesters(self, call: Call) -> tuple[Person, ...]:
        """Whoever's words or edits could have shaped the call. Every one's rules apply to it."""
        script = call.outermost
        earlier = (each for each in (script, *script.made) if each is not call and not call.of_plan)
        authors = [
            self.instruction.person,
            *self.message_authors.values(),
            *(edit.person for edit in call.edits),
        ]
        unique = {person.id: person for person in authors}  # each with their groups as last verified
        for person in chain(
            *(each.edit_authors for each in earlier), self.edit_authors.values(), self.inherited
        ):
            unique.setdefault(person.id, person)
        if call.for_side_question and self.asker:
            unique = (
                {self.asker.person.id: self.asker.person}
                | {person.id: person for person in self.pending_authors}
                | unique
            )
        return tuple(unique.values())

    def facts(self, call: Call, now: float, edit: Vote | None = None) -> Facts:
        """With an edit, of the call as that would make it."""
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
        )

    @property
    def in_hand(self) -> Call | None:
        return next((call.innermost for call in (*self.side_turn, *self.turn) if not call.result), None)

    @property
    def phase(self) -> Phase:
        if not (call := self.in_hand):
            return "model"
        waits_for_vote = call.status in (Status.ASKED, Status.EDITED)
        return (
            "people" if waits_for_vote or call.held_by or (call.is_question and not call.answer) else "tools"
        )

    @property
    def working(self) -> bool:
        call = self.in_hand
        return self.phase != "people" and not (
            call and (call.suspension or call.queued or call.status is Status.CHECKING)
        )

    def is_typed(self, call: Call) -> bool:
        return self.direct and not (call.outer or call.for_side_question)

    def deny(self, calls: Iterable[Invocation]) -> None:
        """A subagent reports back the denials that it was given, so drop doubles. In JSON, 1 is not true."""
        self.denied = list({call.model_dump_json(): call for call in (*self.denied, *calls)}.values())

    def account(self) -> str:
        finished = [call for call in self.calls if call.result]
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
