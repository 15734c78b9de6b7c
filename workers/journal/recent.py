"""The states that this process folded lately, so that its next look folds only what is new."""

import threading

from workers.journal.state import State

ROOM = 4_000_000  # bytes of journal
MOST = 250


class RecentStates:
    def __init__(self) -> None:
        self._states: dict[str, State] = {}
        self._size = 0
        self._lock = threading.Lock()

    def take(self, conversation: str) -> State:
        with self._lock:
            state = self._states.pop(conversation, None) or State()
            self._size -= state.size
            return state

    def keep(self, conversation: str, state: State) -> None:
        with self._lock:
            if not state.length or conversation in self._states:
                return
            self._states[conversation] = state
            self._size += state.size
            while len(self._states) > 1 and (self._size > ROOM or len(self._states) > MOST):
                self._size -= self._states.pop(next(iter(self._states))).size
