"""What an event adds to the budgets and to the totals behind /metrics."""

from collections.abc import Iterator

from workers.journal import events as e
from workers.journal import keys
from workers.journal.state import State


def counted(conversation: str, state: State, event: e.Event, now: float) -> Iterator[list[str]]:
    budget = keys.spent(state.parent.conversation if state.parent else conversation)
    if isinstance(event, e.Heard | e.Commanded) and not (state.request or state.parent):
        yield ["DEL", budget]
    if isinstance(event, e.Replied):
        yield ["HINCRBY", budget, "steps", "1"]
    if isinstance(event, e.Spending) and (tokens := event.usage.total):
        yield ["HINCRBY", budget, "tokens", str(tokens)]
        yield ["INCRBY", keys.spent_on(now), str(tokens)]
        yield ["EXPIRE", keys.spent_on(now), str(2 * 86400)]
    for field, amount in totals(state, event, now):
        yield ["HINCRBYFLOAT", keys.TOTALS, field, f"{amount:.3f}"]


def totals(state: State, event: e.Event, now: float) -> Iterator[tuple[str, float]]:
    if isinstance(event, e.Spending) and event.usage.total:
        yield from (("tokens input", event.usage.input), ("tokens output", event.usage.output))
    match event:
        case e.Finished():
            yield f"calls {event.outcome}", 1
        case e.Retried():
            yield f"model_errors {event.cause}", 1
        case e.Ended() if event.model_failed:
            yield "model_errors final", 1
    if ends_request(state, event) and not state.parent:
        request = state.under_way
        for phase, seconds in request.cost.seconds.items():
            yield (
                f"loop_seconds {phase}",
                seconds + (max(now - state.last_at, 0) if phase == request.phase else 0),
            )


def ends_request(state: State, event: e.Event) -> bool:
    if isinstance(event, e.Finished):
        return state.under_way.direct and not state.calls[event.call].outer
    return isinstance(event, e.Ended) or (
        isinstance(event, e.Replied) and event.reply.stop in ("done", "cut")
    )
