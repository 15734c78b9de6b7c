"""The fold: a conversation's events, taken in order, give its state. No I/O, no clock, no config."""

from dataclasses import dataclass, field
from typing import assert_never

from workers.approvals.terms import Person
from workers.journal import events as e
from workers.journal.calls import Approval, Call, Vote
from workers.journal.posts import Post, Text
from workers.models.types import Reply, ToolResult, Turn, UserText

ROOT = "root"  # the key of the post that starts a slash command's thread
CUT_OFF = "The answer above was cut off at the model's output limit (model.max_tokens). Ask me to go on."


@dataclass(frozen=True)
class Message:
    person: Person
    text: str
    place: e.Place


@dataclass
class Request:
    """From an instruction to its answer."""

    instruction: Message  # the latest one
    steps: int = 0
    retries: list[e.Retried] = field(default_factory=list)  # since the last reply
    turn: list[Call] = field(default_factory=list)  # until each has its result
    explanation: str = ""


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

    def apply(self, event: e.Event) -> None:
        self.length += 1
        self.last_at = event.at
        match event:
            case e.Received() | e.Tapped():
                self.arrivals[event.id] = event
            case e.Said():
                self._said(event)
            case e.Voted():
                self._voted(event)
            case e.Dismissed():
                self._tell_privately(self.arrivals.pop(event.of), event.answer)
            case e.Redraw():
                if post := self.posts.get(event.message):
                    post.changed, post.redraws = self.length, post.redraws + 1
            case e.Heard():
                self._heard(event)
            case e.Replied():
                self._replied(event.reply)
            case e.Retried():
                self._retried(event)
            case e.Compacted():
                self.history[: event.count] = [UserText(event.summary)]
                self._drop_reasoning()
            case e.Asked():
                self._asked(event)
            case e.Started():
                self.calls[event.call].starts.append(event)
                self._touch_cards(self.calls[event.call])
            case e.Finished():
                self._finished(event)
            case e.Ended():
                self._show(Text("notice", event.text))
                self.request = None
            case _:
                assert_never(event)

    def _said(self, event: e.Said) -> None:
        place = self.arrivals.pop(event.of).place
        if not place.thread:
            self.posts[ROOT] = Post(Text("request", event.text), place, event.person.id, self.length)
        self.inbox.append(Message(event.person, event.text, place))

    def _voted(self, event: e.Voted) -> None:
        tap = self.arrivals.pop(event.of)
        assert isinstance(tap, e.Tapped)
        approval, vote = self.approvals[tap.approval], Vote(event.person, tap.approve, tap.at)
        if refusal := approval.refusal(vote):
            self._tell_privately(tap, refusal)
        else:
            approval.votes.append(vote)
            self._touch_cards(approval.call)

    def _heard(self, event: e.Heard) -> None:
        if event.prompt != self.prompt:
            self._drop_reasoning()
            self.prompt = event.prompt
        messages, self.inbox = self.inbox[: event.count], self.inbox[event.count :]
        self.history += [UserText(f"{m.person.name} ({m.person.id}): {m.text}") for m in messages]
        self.request = self.request or Request(messages[-1])
        self.request.instruction = messages[-1]

    def _replied(self, reply: Reply) -> None:
        request = self.under_way
        request.steps += 1
        request.retries = []
        request.explanation = reply.text
        self.history.append(reply)
        for position, asked_for in enumerate(reply.calls):
            call = Call(f"{self.length}.{position}", asked_for.name, asked_for.arguments, request.turn)
            call.provider_id, call.unreadable = asked_for.id, asked_for.error
            self.calls[call.id] = call
            request.turn.append(call)
        if reply.stop in ("done", "cut"):
            self._show(Text("answer", reply.text))
            if reply.stop == "cut":
                self._show(Text("notice", CUT_OFF), f"{self.length}-cut")
            self.request = None

    def _retried(self, event: e.Retried) -> None:
        self.under_way.retries.append(event)
        if event.notice:
            self._show(Text("notice", event.notice))
        if event.cause == "correction":
            self.history.append(UserText(f"[Nod] {event.detail} Try again: call a tool, or answer."))
        elif event.cause == "reasoning":
            self._drop_reasoning()

    def _asked(self, event: e.Asked) -> None:
        call, request = self.calls[event.call], self.under_way
        self._touch_cards(call)
        call.approval = Approval(event, call, request.instruction.person, request.explanation)
        self.approvals[event.id] = call.approval
        self._show(call.approval, event.id)

    def _finished(self, event: e.Finished) -> None:
        call, request = self.calls[event.call], self.under_way
        call.result = event
        self._touch_cards(call)
        if event.outcome == "unknown":
            self._show(Text("notice", f"{call.name}: {event.text}"))
        if all(each.result for each in request.turn):
            self.history += [
                ToolResult(each.provider_id, each.result.text, each.result.outcome != "ok")
                for each in request.turn
                if each.result
            ]
            request.turn = []

    def _drop_reasoning(self) -> None:
        """A thinking block is signed for all that precedes it, so none survives a change to that."""
        self.history = [
            turn.model_copy(update={"raw": None}) if isinstance(turn, Reply) else turn
            for turn in self.history
        ]

    def _show(self, content: Text | Approval, key: str = "") -> None:
        instruction = self.under_way.instruction
        self.posts[key or str(self.length)] = Post(
            content, instruction.place, instruction.person.id, self.length
        )

    def _tell_privately(self, arrival: e.Arrival, text: str) -> None:
        if text:
            # Slack hides a private message in a thread that has no replies yet.
            starts_thread = isinstance(arrival, e.Received) and arrival.ts == arrival.place.thread
            place = e.Place(channel=arrival.place.channel) if starts_thread else arrival.place
            self.posts[str(self.length)] = Post(Text("private", text), place, arrival.user, self.length)

    def _touch_cards(self, call: Call) -> None:
        """A card also says what its call waits for, so a change to one call concerns the whole turn."""
        for each in call.turn:
            if each.approval:
                self.posts[each.approval.asked.id].changed = self.length
