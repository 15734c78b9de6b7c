"""The fold: a conversation's events, taken in order, give its state and its projections."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from nod.conversation import format1, format2
from nod.conversation.events import Event, NewerFormat, decode
from nod.conversation.history import History
from nod.conversation.hook_queue import HookQueue
from nod.conversation.outbox import Outbox
from nod.conversation.state import State
from nod.errors import Damaged


@dataclass
class Fold:
    state: State = field(default_factory=State)
    history: History = field(default_factory=History)
    outbox: Outbox = field(default_factory=Outbox)
    hooks: HookQueue = field(default_factory=HookQueue)
    size: int = 0  # of the journal, in bytes

    def apply(self, event: Event) -> None:
        state, request = self.state, self.state.request
        event = format1.upgraded(state, event) if event.v == 1 else event
        event = format2.upgraded(event) if event.v <= 2 else event
        self.history.apply(state, event)
        self.outbox.apply(state, event)
        state.apply(event)
        self.hooks.apply(state, request, event)

    def read(self, stored: Iterable[bytes]) -> Self:
        for event in stored:
            number = self.state.length + 1
            try:
                self.apply(decode(event))
            except NewerFormat:
                raise
            except Exception as error:
                raise Damaged(f"Event {number} cannot be read: {type(error).__name__}.") from error
            self.size += len(event)
        return self
