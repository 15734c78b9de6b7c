"""A conversation as its journal has it so far. `fold` builds this."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.posts import Content, Cost, Phase, Post, Text
from nod.conversation.turns import Reply, Turn, UserText
from nod.conversation.values import Person
from nod.data import Json

ROOT = "root"  # the key of the post that starts a slash command's thread


@dataclass(frozen=True)
class Pictured(UserText):
    """Its images lie beside the journal."""

    pictures: tuple[e.Picture, ...] = ()


@dataclass(frozen=True)
class Message:
    person: Person
    text: str
    place: e.Place
    position: int  # in the journal
    at: float
    material: str = ""
    pictures: tuple[e.Picture, ...] = ()

    @property
    def turn(self) -> UserText:
        when = datetime.fromtimestamp(self.at, UTC)
        words = f"Message from {self.person.name} (Slack user {self.person.id}) at {when:%Y-%m-%d %H:%M} UTC: {self.text}"
        text = f"{self.material}\n\n{words}" if self.material else words
        return Pictured(text, pictures=self.pictures) if self.pictures else UserText(text)


@dataclass
class Request:
    """From an instruction to its answer."""

    first: Message
    instruction: Message  # the latest one
    direct: bool = False  # one call that a person typed, with no model
    hooked: bool = False
    people: dict[str, Person] = field(default_factory=dict)  # all who have instructed or steered it
    retries: list[e.Retried] = field(default_factory=list)  # since the last reply
    calls: list[Call] = field(default_factory=list)
    turn: list[Call] = field(default_factory=list)  # until each has its result
    explanation: str = ""
    # What is said while the turn waits joins the history, and its speakers the people, when the turn ends.
    asides: list[Turn] = field(default_factory=list)
    bystanders: list[Person] = field(default_factory=list)
    denied: list[e.Denial] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    stopped_by: Person | None = None
    cost: Cost = field(default_factory=Cost)

    @property
    def in_hand(self) -> Call | None:
        return next((call.innermost for call in self.turn if not call.result), None)

    @property
    def phase(self) -> Phase:
        if not (call := self.in_hand):
            return "model"
        waits_for_vote = call.approval and not (call.approval.granted or call.approval.denial)
        return (
            "people" if waits_for_vote or call.held_by or (call.is_question and not call.answer) else "tools"
        )

    @property
    def working(self) -> bool:
        call = self.in_hand
        return self.phase != "people" and not (call and call.suspension)

    def requesters(self, call: Call) -> list[Person]:
        everyone = [self.instruction.person, *self.people.values(), *(edit.person for edit in call.edits)]
        return list({person.id: person for person in everyone}.values())

    def deny(self, calls: Iterable[e.Denial]) -> None:
        """Each once, since a subagent reports those that it was given. As JSON, in which 1 is not true."""
        self.denied = list({call.model_dump_json(): call for call in (*self.denied, *calls)}.values())

    def details(self, call: Call | None = None) -> Json:
        """For a hook."""
        about = {"tool": call.name, "arguments": call.arguments} if call else {}
        return {"requester": self.instruction.person.id, "channel": self.instruction.place.channel} | about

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


@dataclass
class State:
    length: int = 0
    size: int = 0  # of the journal, in bytes
    last_at: float = 0
    parent: e.Delegated | None = None
    arrivals: dict[str, e.Arrival] = field(default_factory=dict)  # awaiting verification
    from_requesters: set[str] = field(default_factory=set)  # plain replies, as things stood when they came
    said_at: list[str] = field(default_factory=list)  # Slack's ts of each message that was served
    inbox: list[Message] = field(default_factory=list)  # verified, not yet heard by the model
    prompt: str = ""
    history: list[Turn] = field(default_factory=list)
    measured: tuple[int, int] = (0, 0)  # by the provider: this many tokens in that many turns
    request: Request | None = None
    calls: dict[str, Call] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    posts: dict[str, Post] = field(default_factory=dict)
    happenings: list[tuple[str, Json]] = field(default_factory=list)  # that the hooks have yet to be told

    @property
    def under_way(self) -> Request:
        assert self.request, "this event belongs to a request, and none is under way"
        return self.request

    @property
    def current(self) -> Message | None:
        """The message that began the request in hand, or that is about to begin one."""
        return self.request.first if self.request else next(iter(self.inbox), None)

    @property
    def stopping(self) -> bool:
        return bool(self.request and self.request.stopped_by)

    def is_requester(self, user: str) -> bool:
        return bool(
            self.current
            and (user == self.current.person.id or (self.request and user in self.request.people))
        )

    def set_aside(self, position: int) -> Message | None:
        """Take a message out of the inbox, to join the history when the turn ends. A stop may have dropped it."""
        message = next((each for each in self.inbox if each.position == position), None)
        if message:
            self.inbox.remove(message)
            self.under_way.asides.append(message.turn)
            self.under_way.bystanders.append(message.person)
        return message

    def begin(self, first: Message, hooked: bool, direct: bool = False) -> None:
        self.request = Request(first, first, direct, hooked)
        if self.parent:
            self.request.people = {person.id: person for person in self.parent.people}
            self.request.denied = list(self.parent.denied)

    def end(self, outcome: str, last_word: Text) -> None:
        request = self.under_way
        if last_word.text and not self.parent:  # a subagent reports to its parent instead
            self.show(last_word)
        if request.hooked:
            self.happenings.append(
                ("run_ended", request.details() | {"outcome": outcome, "text": last_word.text})
            )
        self.request = None

    def show(self, content: Content, key: str = "") -> None:
        place, person = self.under_way.instruction.place, self.under_way.instruction.person
        self.posts[key or str(self.length)] = Post(content, place, person.id, self.length)

    def tell_privately(self, arrival: e.Arrival, text: str) -> None:
        # Slack hides a private message in a thread that has no replies yet.
        starts_thread = isinstance(arrival, e.Received) and arrival.ts == arrival.place.thread
        place = e.Place(channel=arrival.place.channel) if starts_thread else arrival.place
        self.posts[str(self.length)] = Post(Text("private", text), place, arrival.user, self.length)

    def touch_cards(self, call: Call) -> None:
        """A card also says what its call waits for, so a change to one call concerns the whole turn."""
        for each in call.turn:
            if each.approval:
                self.posts[each.approval.asked.id].changed = self.length

    def note_card(self, approval: Approval) -> None:
        """For the hooks: each stage once, and none before the card has a link."""
        if approval.link is None:
            return
        stages = {
            "card_posted": True,
            "card_escalated": approval.escalated,
            "card_settled": bool(approval.settlement),
        }
        for stage in [stage for stage, reached in stages.items() if reached and stage not in approval.noted]:
            approval.noted.add(stage)
            self.happenings.append(
                (stage, approval.details() | {"channel": self.posts[approval.asked.id].place.channel})
            )

    def drop_reasoning(self) -> None:
        """A thinking block is signed for all that precedes it, so none survives a change to that."""
        self.history = [
            turn.model_copy(update={"raw": None}) if isinstance(turn, Reply) and turn.raw else turn
            for turn in self.history
        ]
