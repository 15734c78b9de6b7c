"""Events that a parent and its subagents put in each other's journals, atomically with their own."""

from collections.abc import Iterator

from workers.journal import events as e
from workers.journal.state import State


def letters_with(conversation: str, state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    match event:
        case e.Suspended() if event.child:
            request = state.under_way
            people, place = tuple(request.requesters(state.calls[event.call])), request.instruction.place
            task = e.Delegated(
                conversation=conversation,
                call=event.call,
                role=event.role,
                text=event.text,
                people=people,
                place=place,
            )
            yield event.child, task
        case e.Finished() if (call := state.calls[event.call]).child and not call.answer:
            yield (
                call.child,
                e.Stopped(person=state.under_way.stopped_by or state.under_way.instruction.person),
            )
        case e.Replied() if state.parent and event.reply.stop in ("done", "cut"):
            tokens = state.under_way.cost.tokens + event.usage.total
            yield (
                state.parent.conversation,
                e.Returned(call=state.parent.call, ok=True, text=event.reply.text, tokens=tokens),
            )
        case e.Ended() if state.parent:
            tokens = state.under_way.cost.tokens + event.usage.total
            yield (
                state.parent.conversation,
                e.Returned(call=state.parent.call, ok=False, text=event.text or "Stopped.", tokens=tokens),
            )
