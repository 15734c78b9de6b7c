"""Events that a parent and its subagents put in each other's journals, atomically with their own."""

from collections.abc import Iterator

from workers.journal import events as e
from workers.journal.state import Request, State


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
                denied=tuple(request.denied),
            )
            yield event.child, task
        case e.Finished() if (call := state.calls[event.call]).child and not call.answer:
            yield (
                call.child,
                e.Stopped(person=state.under_way.stopped_by or state.under_way.instruction.person),
            )
        case e.Replied() if state.parent and event.reply.stop in ("done", "cut"):
            yield report(state.parent, state.under_way, True, event.reply.text, event.usage.total)
        case e.Ended() if state.parent:
            yield report(state.parent, state.under_way, False, event.text or "Stopped.", event.usage.total)


def report(task: e.Delegated, request: Request, ok: bool, text: str, tokens: int) -> tuple[str, e.Event]:
    return task.conversation, e.Returned(
        call=task.call,
        ok=ok,
        text=text,
        tokens=request.cost.tokens + tokens,
        denied=tuple(request.denied),
        halts_turn=any(call.halts_turn for call in request.calls),
    )
