"""Making a history fit the model's window. The journal keeps everything."""

from collections.abc import Sequence
from itertools import accumulate

from workers.journal.events import Compacted
from workers.journal.state import State
from workers.models.types import Reply, ToolResult, Turn

CALLS_LISTED = 20


def compact(state: State) -> Compacted:
    count = older_part(state.history)
    finished = [call for call in state.calls.values() if call.result][-CALLS_LISTED:]
    lines = [
        "[Nod] The earlier part of this conversation was too long to keep here.",
        *(f"Call already made: {call.summary}" for call in finished),
        f"The request in hand: {state.under_way.instruction.text[:2000]}",
    ]
    return Compacted(count=count, summary="\n".join(lines))


def older_part(history: Sequence[Turn]) -> int:
    """How many turns make up the first two thirds. A call stays with its result."""
    sizes = list(accumulate(map(size, history)))
    count = next(index + 1 for index, total in enumerate(sizes) if total >= sizes[-1] * 2 / 3)
    while count < len(history) and isinstance(history[count], ToolResult):
        count += 1
    return count


def size(turn: Turn) -> int:
    calls = turn.calls if isinstance(turn, Reply) else ()
    return len(turn.text) + sum(len(str(call.arguments)) for call in calls)
