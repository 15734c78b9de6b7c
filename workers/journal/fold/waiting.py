"""Questions, timers and subagents: calls whose result comes from outside."""

from workers.journal import events as e
from workers.journal.posts import Text
from workers.journal.state import Message, State
from workers.models.types import UserText


def suspended(state: State, event: e.Suspended) -> None:
    call = state.calls[event.call]
    call.suspension = event
    if call.is_question:
        state.show(call, call.id)


def chose(state: State, event: e.Chose) -> None:
    tap = state.arrivals.pop(event.of)
    assert isinstance(tap, e.Tapped)
    call = state.calls[tap.approval]
    if call.answer or call.result:
        state.tell_privately(tap, "This question is already settled, so your tap changed nothing.")
        return
    assert call.suspension
    choice = call.suspension.choices[int(tap.note)]
    call.answer = e.Returned(call=call.id, ok=True, text=f"{event.person.name} chose: {choice}")
    state.under_way.bystanders.append(event.person)


def delegated(state: State, event: e.Delegated) -> None:
    state.parent = event
    state.inbox.append(Message(event.people[0], event.text, event.place, state.length, event.at))


def returned(state: State, event: e.Returned) -> None:
    state.calls[event.call].answer = event
    if state.request:
        state.request.cost.tokens += event.tokens
        state.request.deny(event.denied)


def aside(state: State, event: e.Aside) -> None:
    if state.set_aside(event.said):
        state.under_way.asides.append(UserText(f"[Nod] While the calls waited, you answered: {event.text}"))
        state.show(Text("answer", event.text))
