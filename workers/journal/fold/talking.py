"""Messages on their way from a person to the model's history."""

from workers.journal import events as e
from workers.journal.posts import Post, Text
from workers.journal.state import ROOT, Message, Pictured, State
from workers.masking import mask
from workers.models.types import UserText

FROZEN = "Nod is frozen: only read-only calls will start, anywhere, until an approver says /nod unfreeze."
UNFROZEN = "Nod is no longer frozen. Held calls go on."


def arrived(state: State, event: e.Arrival) -> None:
    if isinstance(event, e.Received) and not event.addressed:
        about_to_begin = any(
            isinstance(each, e.Received) and each.addressed for each in state.arrivals.values()
        )
        if not (state.current or about_to_begin):
            return  # outside a run, a plain reply is not for Nod
        if state.is_requester(event.user):
            state.from_requesters.add(event.id)
    state.arrivals[event.id] = event


def said(state: State, event: e.Said) -> None:
    received = state.arrivals.pop(event.of)
    assert isinstance(received, e.Received)
    place = received.place
    state.said_at.append(received.ts)
    if not place.thread:
        state.posts[ROOT] = Post(Text("request", event.text), place, event.person.id, state.length)
    # A worker may know secrets that the bot, which stored this, does not.
    state.inbox.append(
        Message(
            event.person,
            mask(event.text),
            place,
            state.length,
            received.at,
            mask(event.material),
            event.pictures,
        )
    )


def stopped(state: State, event: e.Stopped) -> None:
    if arrival := state.arrivals.pop(event.of, None):
        effect = "No further tool will start." if state.current else "Nothing was running."
        text = f"Stopped by {event.person.name}. {effect}"
        state.posts[str(state.length)] = Post(
            Text("notice", text), arrival.place, event.person.id, state.length
        )
    state.inbox = []
    if state.request:
        state.request.stopped_by = event.person
        for call in state.request.turn:
            call.innermost.stopped = True


def announced(state: State, event: e.Announced) -> None:
    del state.happenings[: event.count]


def dismissed(state: State, event: e.Dismissed) -> None:
    arrival = state.arrivals.pop(event.of)
    if event.answer:
        state.tell_privately(arrival, event.answer)


def switched(state: State, event: e.Switched) -> None:
    place = state.arrivals.pop(event.of).place
    text = Text("notice", f"{event.person.name}: {FROZEN if event.frozen else UNFROZEN}")
    state.posts[str(state.length)] = Post(text, place, event.person.id, state.length)


def redraw(state: State, event: e.Redraw) -> None:
    if post := state.posts.get(event.message):
        post.changed, post.redraws = state.length, post.redraws + 1


def heard(state: State, event: e.Heard) -> None:
    if event.prompt != state.prompt:
        state.drop_reasoning()
        state.prompt = event.prompt
    messages, state.inbox = state.inbox[: event.count], state.inbox[event.count :]
    if not state.request:
        state.begin(messages[0], event.hooked)
    for message in messages:
        state.history.append(message.turn)
        state.under_way.instruction = message
        state.under_way.people[message.person.id] = message.person


def retried(state: State, event: e.Retried) -> None:
    state.under_way.retries.append(event)
    if event.notice:
        state.show(Text("notice", event.notice))
    if event.cause == "correction":
        state.history.append(UserText(f"[Nod] {event.detail} Try again: call a tool, or answer."))
    elif event.cause == "pictures":
        note = "\n[Nod] The attached images are left out, because the model refused the request with them."
        state.history = [
            UserText(turn.text + note) if isinstance(turn, Pictured) else turn for turn in state.history
        ]
        state.drop_reasoning()
    elif event.cause == "reasoning":
        state.drop_reasoning()


def compacted(state: State, event: e.Compacted) -> None:
    state.history[: event.count] = [UserText(event.summary)]
    state.measured = (0, 0)
    state.drop_reasoning()


def ended(state: State, event: e.Ended) -> None:
    state.end("stopped" if state.stopping else "failed", Text("notice", event.text))
