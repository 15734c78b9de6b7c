"""One side's hold on a conversation: its lease, its state, and the right to append."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import structlog

from nod.conversation import events as e
from nod.conversation.fold import fold
from nod.conversation.redaction import redacted
from nod.conversation.state import State
from nod.data import Json
from nod.store import keys
from nod.store.effects import commands_with, concerned, letters_with
from nod.store.journal import PULSE_GAP, Store, append_options, new_id, patiently
from nod.store.keys import Side

OUTAGE_GRACE = 2


class LeaseLost(BaseException):
    """Another process has the conversation now. Not an Exception, so that nothing swallows it."""


class Conversation:
    def __init__(self, store: Store, side: Side, id: str, seconds: float, folded: State) -> None:
        self.store, self.side, self.id = store, side, id
        self.state = folded
        self._clock_offset = 0.0
        self.frozen_by = ""
        self.spent = (0, 0)  # steps and tokens of the request in hand, its subagents included
        self.stop_at = 0  # the position of the latest stop, which the service watches for
        self.leaving = False
        self._busy = threading.Lock()
        self._appends = 0
        self.lease = {
            "id": id,
            "lease": keys.lease(side, id),
            "due": keys.due(side),
            "token": new_id(),
            "seconds": seconds,
        }

    @property
    def now(self) -> float:
        """The time by Redis's clock, which stamps the events and fires the timers."""
        return time.monotonic() + self._clock_offset

    def acquire(self) -> bool:
        """Take the lease and fold what is new, or everything if the state is no longer true to the journal."""
        options = self.lease | self._reading() | {"last_at": self.state.last_at}
        options |= {"pulse": keys.PULSE, "gap": PULSE_GAP, "grace": OUTAGE_GRACE}
        if answer := patiently(lambda: self.store.script("acquire", options)):
            known, news = answer
            self.state = self.state if known else State()
            self._take_in(*news)
        return bool(answer)

    def stop_requested(self) -> bool:
        return self.stop_at > self.state.length or self.state.stopping

    def release(self, until: float | None) -> None:
        """Let go. The conversation is next due at `until`, or at once if unread events concern this side."""
        options = self.lease | {"until": until, "read": self.state.length}
        if patiently(lambda: self.store.script("release", options)):
            self.store.enqueue(self.side, [self.id])

    def catch_up(self) -> None:
        self.append()

    def append(
        self, *events: e.Event, if_unchanged: bool = False, unless_frozen: bool = False, parent_read: int = 0
    ) -> bool:
        """Store the events and fold all that is new. With `if_unchanged`, store them only if nothing is."""
        self._appends += 1
        events, state = tuple(map(redacted, events)), self.state
        wake = {side for event in events for side in concerned(state, event)} - {self.side}
        options = append_options(self.id, wake) | self._reading()
        options |= {
            "number": self._appends,
            "if_unchanged": if_unchanged,
            "unless_frozen": unless_frozen,
            "parent": keys.journal(state.parent.conversation) if parent_read and state.parent else None,
            "parent_read": parent_read,
            "letters": [
                append_options(to, ["worker"])
                | {"event": e.encode(letter).decode(), "opens": isinstance(letter, e.Delegated)}
                for event in events
                for to, letter in letters_with(self.id, state, event)
            ],
            "commands": [each for event in events for each in commands_with(self.id, state, event, self.now)],
        }
        stored, woken, news = self._fenced("append", options, events)
        self.store.wake(woken)
        for event in events if stored else ():
            log_event(event)
        self._take_in(*news)
        return bool(stored)

    def write(self, *commands: Sequence[str]) -> None:
        """Run Redis commands together, provided that the lease still holds."""
        self._fenced("write", {"commands": commands})

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """For an effect on the world and the record of it, which a shutdown should not come between."""
        with self._busy:
            if self.leaving:
                raise LeaseLost
            yield

    def hand_over(self, grace: float) -> None:
        """Called from another thread at shutdown. Whatever the holder does afterwards is not stored."""
        self.leaving = True
        if self._busy.acquire(timeout=grace):
            self._busy.release()
        self.release(until=0)

    def _reading(self) -> Json:
        budget = self.state.parent.conversation if self.state.parent else self.id
        return {
            "journal": keys.journal(self.id),
            "read": self.state.length,
            "freeze": keys.FREEZE,
            "spent": keys.spent(budget),
        }

    def _take_in(
        self, now: bytes, frozen_by: bytes, steps: bytes, tokens: bytes, unread: list[bytes]
    ) -> None:
        self._clock_offset = float(now) - time.monotonic()
        self.frozen_by, self.spent = frozen_by.decode(), (int(steps), int(tokens))
        fold(self.state, unread)

    def _fenced(self, script: str, options: Json, events: Sequence[e.Event] = ()) -> Any:
        answer = patiently(lambda: self.store.script(script, self.lease | options, events))
        if not answer:
            raise LeaseLost
        return answer


log = structlog.get_logger()

FIELDS = {"id", "call", "outcome", "cause", "detail", "frozen"}  # never what people or tools wrote


def log_event(event: e.Event) -> None:
    match event:
        case e.Ended(model_failed=True):
            log.error(event.type, detail=event.text)
        case e.Finished(outcome="ok"):
            pass
        case e.Finished(outcome="unknown"):
            log.warning(event.type, call=event.call, outcome=event.outcome)
        case (
            e.Said()
            | e.Asked()
            | e.Voted()
            | e.Finished()
            | e.Switched()
            | e.Stopped()
            | e.Retried()
            | e.Ended()
        ):
            log.info(event.type, **event.model_dump(include=FIELDS, exclude_defaults=True))
