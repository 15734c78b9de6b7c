"""A conversation as its journal has it so far. `fold` builds this."""

from dataclasses import dataclass, field

from workers.approvals.terms import Person
from workers.journal import events as e
from workers.journal.calls import Approval, Call
from workers.journal.posts import Post, Text
from workers.models.types import Reply, Turn

ROOT = "root"  # the key of the post that starts a slash command's thread


@dataclass(frozen=True)
class Message:
    person: Person
    text: str
    place: e.Place


@dataclass
class Request:
    """From an instruction to its answer."""

    instruction: Message  # the latest one
    direct: bool = False  # one call that a person typed, with no model
    people: dict[str, Person] = field(default_factory=dict)  # all who have instructed or steered it
    steps: int = 0
    retries: list[e.Retried] = field(default_factory=list)  # since the last reply
    turn: list[Call] = field(default_factory=list)  # until each has its result
    explanation: str = ""
    denied: list[Call] = field(default_factory=list)

    def requesters(self, call: Call) -> list[Person]:
        everyone = [self.instruction.person, *self.people.values(), *(edit.person for edit in call.edits)]
        return list({person.id: person for person in everyone}.values())


@dataclass
class State:
    length: int = 0
    last_at: float = 0
    arrivals: dict[str, e.Arrival] = field(default_factory=dict)  # awaiting verification
    inbox: list[Message] = field(default_factory=list)  # verified, not yet heard by the model
    prompt: str = ""
    history: list[Turn] = field(default_factory=list)
    request: Request | None = None
    calls: dict[str, Call] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    posts: dict[str, Post] = field(default_factory=dict)

    @property
    def under_way(self) -> Request:
        assert self.request, "this event belongs to a request, and none is under way"
        return self.request

    def show(self, content: Text | Approval, key: str = "") -> None:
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

    def drop_reasoning(self) -> None:
        """A thinking block is signed for all that precedes it, so none survives a change to that."""
        self.history = [
            turn.model_copy(update={"raw": None}) if isinstance(turn, Reply) and turn.raw else turn
            for turn in self.history
        ]
