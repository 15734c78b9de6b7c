"""Subagents: each has a journal of its own, and it and its parent write to each other's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.calls import Approval
from nod.conversation.request import Message
from nod.conversation.values import Invocation

if TYPE_CHECKING:
    from nod.conversation.state import State


def fold(state: State, event: e.SubagentEvent) -> None:
    if isinstance(event, e.SubagentDenied):
        state.deny([event.call])
        return
    if isinstance(event, e.SubagentUndoing):
        state.subagent_undos[event.journal] = event.ended
        return
    state.sources.update(event.sources)
    match event:
        case e.Delegated(people=people):
            state.parent, state.restored = event, event.restored
            task = Message(
                event.origin,
                people[0],
                event.place,
                event.text,
                state.length,
                event.at,
                tools=event.tools,
                behind=people,
            )
            if undo := event.undo:
                state.begin_typed(
                    task, e.Commanded(tool=undo.call.tool, arguments=undo.call.arguments, hooked=undo.hooked)
                )
            else:
                state.inbox.append(task)
        case e.Returned():
            (call := state.calls[event.call]).answer = event
            call.edit_authors += event.people
            if state.request:
                state.request.cost.tokens += event.tokens
            state.deny(event.denied)


def at_work(state: State) -> list[str]:
    calls = (call.innermost for call in state.request.turn) if state.request else ()
    return [call.child for call in calls if call.child and not (call.answer or call.result)]


def new_labels(state: State, parent: State | None) -> e.Updated | None:
    """Alerts may join or resolve while a subagent works, and its calls are judged as its parent's would be."""
    run = parent.request if parent and not state.undoes else None
    return e.Updated(labels=run.alert) if run and run.alert != state.under_way.alert else None


def run_of(conversation: str, state: State, card: Approval | None) -> tuple[str, str]:
    """The conversation and call to which a stop on a card goes. A subagent stops with its parent's whole run."""
    if state.parent and not state.undoes:
        return state.parent.conversation, state.parent.call
    return conversation, card.call.id if card else ""


def messages(conversation: str, state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    """Yields what an event puts in the journals of this conversation's subagents, or of its parent."""
    match event:
        case e.Suspended() if event.child:
            yield event.child, _task(conversation, state, event)
        case e.Stopped():  # It goes at once, since no worker may be free to pass it on.
            yield from ((child, e.Stopped(person=event.person)) for child in at_work(state))
        case e.Resolved():
            yield from ((child, e.Resolved()) for child in at_work(state))
        case e.Finished() if (call := state.calls[event.call]).child and not call.answer:
            request = state.under_way
            yield call.child, e.Stopped(person=request.stopped_by or request.instruction.person)
        case e.Finished(outcome="denied", rule=None) if state.parent and not state.undoes:
            call = state.calls[event.call]
            yield (
                state.parent.conversation,
                e.SubagentDenied(call=Invocation(tool=call.name, arguments=call.arguments)),
            )
        case e.Replied() | e.Ended() if state.parent and state.ends_request(event):
            yield state.parent.conversation, _report(state, state.parent, event)


def _task(conversation: str, state: State, event: e.Suspended) -> e.Delegated:
    request = state.under_way
    return e.Delegated(
        conversation=conversation,
        call=event.call,
        role=event.role,
        text=event.text,
        people=request.requesters(state.calls[event.call]),
        place=request.instruction.place,
        origin=request.first.origin,
        tools=request.first.tools,
        sources=tuple(sorted(request.sources)),
        denied=tuple(request.denied),
        alert=request.alert,
        in_incident=state.in_incident,
        restored=state.restored,
    )


def _report(state: State, task: e.Delegated, last: e.Replied | e.Ended) -> e.Returned:
    request = state.under_way
    return e.Returned(
        call=task.call,
        ok=isinstance(last, e.Replied),
        text=last.reply.text if isinstance(last, e.Replied) else last.text or "Stopped.",
        tokens=request.cost.tokens + last.usage.total,
        denied=tuple(request.denied),
        people=tuple(request.edit_authors.values()),
        sources=tuple(sorted(request.sources)),
        halts_turn=any(call.halts_turn for call in request.calls),
        changed=any(call.changed for call in request.calls),
        unknown=tuple(each for call in request.calls for each in call.unknown),
    )
