"""The fold: a conversation's events, taken in order, give its state. No I/O, no clock, no config."""

from collections.abc import Callable, Iterable
from typing import Any

from workers.journal import events as e
from workers.journal.fold import approving, calling, talking, waiting
from workers.journal.state import State

FOLDS: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.Received: talking.arrived,
    e.Tapped: talking.arrived,
    e.Said: talking.said,
    e.Dismissed: talking.dismissed,
    e.Switched: talking.switched,
    e.Redraw: talking.redraw,
    e.Stopped: talking.stopped,
    e.Announced: talking.announced,
    e.Heard: talking.heard,
    e.Retried: talking.retried,
    e.Compacted: talking.compacted,
    e.Ended: talking.ended,
    e.Replied: calling.replied,
    e.Commanded: calling.commanded,
    e.Held: calling.held,
    e.Started: calling.started,
    e.Paused: calling.paused,
    e.Finished: calling.finished,
    e.Previewing: approving.previewing,
    e.Previewed: approving.previewed,
    e.Asked: approving.asked,
    e.Voted: approving.voted,
    e.Escalated: approving.escalated,
    e.Edited: approving.edited,
    e.Posted: approving.posted,
    e.Objected: approving.objected,
    e.Suspended: waiting.suspended,
    e.Chose: waiting.chose,
    e.Delegated: waiting.delegated,
    e.Returned: waiting.returned,
    e.Aside: waiting.aside,
}


def apply(state: State, event: e.Event) -> None:
    if request := state.request:
        request.cost.seconds[request.phase] += max(event.at - state.last_at, 0)
        request.cost.tokens += event.usage.total if isinstance(event, e.Spending) else 0
    state.length += 1
    state.last_at = event.at
    FOLDS[type(event)](state, event)


def fold(state: State, stored: Iterable[bytes]) -> State:
    for event in stored:
        apply(state, e.decode(event))
        state.size += len(event)
    return state
