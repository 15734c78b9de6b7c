"""One side's hold on a conversation: its lease, its state, and the right to append."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import structlog

from nod.conversation import events as e
from nod.conversation.fold import Fold
from nod.conversation.state import State
from nod.conversation.values import SIDES, Guard, Side
from nod.data import Json
from nod.store import keys
from nod.store.connection import PULSE_GAP, Store, new_id
from nod.store.effects import commands_with, cross_posts, sides_to_wake
from nod.store.journal import append_options, guard_options

log = structlog.get_logger()

OUTAGE_GRACE = 2
REPLICA_TRIES = 5
REMEMBER_FAULTS = 600
LOGGED = {"id", "call", "outcome", "cause", "detail", "frozen"}  # never what people or tools wrote


class LeaseLost(BaseException):
    """Another process has the conversation now. Not an Exception, so that nothing swallows it."""


class Quarantined(Exception):
    """The lease is held, but nothing was read: the conversation waits for an operator."""


class NotReplicated(Exception):
    """A start is stored, but too few replicas hold it, so its tool must not run."""


class Conversation:
    def __init__(self, store: Store, side: Side, id: str, seconds: float, fold: Fold) -> None:
        self.store, self.side, self.id = store, side, id
        self.fold = fold
        self._clock_offset = time.time() - time.monotonic()  # until Redis tells its own time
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
    def state(self) -> State:
        return self.fold.state

    @property
    def now(self) -> float:
        """The time by Redis's clock, which stamps the events and fires the timers."""
        return time.monotonic() + self._clock_offset

    def acquire(self, neighbours: Sequence["Conversation"] = ()) -> bool:
        """Take the lease and fold what is new, or everything if the state is no longer true to the journal.

        It is never taken from `neighbours`, which are at work in this process.
        """
        options = self.lease | self._reading() | {"last_at": self.state.last_at}
        options |= {"pulse": keys.PULSE, "gap": PULSE_GAP, "grace": OUTAGE_GRACE}
        options |= {
            "quarantined": keys.QUARANTINED,
            "neighbours": [each.lease["token"] for each in neighbours],
        }
        answer = self.store.script("acquire", options)
        if isinstance(answer, bytes):
            self._clock_offset = float(answer) - time.monotonic()
            raise Quarantined
        if answer:
            known, snapshot = answer
            self.fold = self.fold if known else Fold()
            self._take_in(*snapshot)
        return bool(answer)

    def stop_requested(self) -> bool:
        return self.stop_at > self.state.length or self.state.stopping

    def frozen_now(self) -> bool:
        """`frozen_by` is only as new as the last append."""
        return bool(self.store.command("EXISTS", keys.FREEZE))

    def release(self, until: float | None) -> None:
        """Let go. The conversation is next due at `until`, or at once if unread events concern this side."""
        options = self.lease | {"until": until, "read": self.state.length}
        if self.store.script("release", options):
            self.store.enqueue(self.side, [self.id])

    def catch_up(self) -> None:
        self.append()

    def append(self, *events: e.Event, if_unchanged: bool = False) -> bool:
        """Store the events and fold all that is new. False if a guard did not hold.

        `if_unchanged` guards against any event that has not been read. So does a permit, besides its own guards.
        """
        self._appends += 1
        events, state = tuple(map(e.masked, events)), self.state
        permits = [event.permit for event in events if isinstance(event, e.Started) and event.permit]
        guards = {guard for permit in permits for guard in permit.guards}
        released = (event for event in events if isinstance(event, e.Released))
        guards |= {
            Guard(subject="lock", name=each.lock, expected=each.holder.model_dump_json()) for each in released
        }
        if if_unchanged or permits:
            guards.add(Guard(subject="journal", name=self.id, expected=str(state.length)))
        wake = {side for event in events for side in sides_to_wake(state, event, self.now)} - {self.side}
        options = append_options(self.id, wake) | self._reading()
        options |= {
            "number": self._appends,
            "guards": guard_options(guards),
            "deadline": min((permit.until for permit in permits if permit.until), default=None),
            "cross_posts": [
                append_options(
                    to,
                    SIDES if isinstance(post, e.Stopped | e.Covered | e.Resolved | e.Listed) else ["worker"],
                )
                | {"event": e.encode(post).decode(), "opens": isinstance(post, e.Delegated)}
                for event in events
                for to, post in cross_posts(self.id, state, event)
            ],
            "commands": [each for event in events for each in commands_with(self.id, state, event, self.now)],
        }
        replicas = max((event.replicas for event in events if isinstance(event, e.Started)), default=0)
        for _ in range(REPLICA_TRIES):  # under one number, so it is stored once on whichever Redis is primary
            (stored, woken, snapshot), replicated = self._fenced("append", options, events, replicas)
            self.store.wake(woken)
            if replicated or not stored:
                break
        for event in events if stored else ():
            log_event(event)
        self._take_in(*snapshot)
        if stored and not replicated:
            raise NotReplicated
        return bool(stored)

    def replicas_answer(self, replicas: int) -> bool:
        return self._fenced("write", {"commands": []}, replicas=replicas)[1]

    def write(self, *commands: Sequence[str]) -> None:
        """Run Redis commands together, provided that the lease still holds."""
        self._fenced("write", {"commands": commands})

    def count_fault(self) -> int:
        """How often this side has lately failed at this very point of the journal."""
        key = keys.faults(self.side, self.id, self.state.length)
        return int(self.store.together(["INCR", key], ["EXPIRE", key, REMEMBER_FAULTS])[0])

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
        self.fold.read(unread)

    def _fenced(
        self, script: str, options: Json, events: Sequence[e.Event] = (), replicas: int = 0
    ) -> tuple[Any, bool]:
        """The script's answer, and whether so many replicas hold what it wrote."""
        given = script, self.lease | options, map(e.encode, events)
        answer, replicated = (
            self.store.replicated(replicas, *given) if replicas else (self.store.script(*given), True)
        )
        if not answer:
            raise LeaseLost
        return answer, replicated


def renew(store: Store, held: Sequence[Conversation]) -> None:
    store.script("renew", {"leases": [conversation.lease for conversation in held]})


def note_stops(store: Store, held: Sequence[Conversation]) -> None:
    positions = store.command("MGET", *(keys.stop(conversation.id) for conversation in held))
    for conversation, position in zip(held, positions, strict=True):
        conversation.stop_at = int(position or 0)


def log_event(event: e.Event) -> None:
    """Only the turning points. `nod runs show` has every step."""
    match event:
        case e.Ended(model_failed=True):
            log.error(event.type, detail=event.text)
        case e.Stalled():
            log.warning("waiting for Redis's replicas (workers.replicas)", call=event.call)
        case e.Finished(outcome="ok"):
            pass
        case e.Finished(outcome="unknown"):
            log.warning(event.type, call=event.call, outcome=event.outcome)
        case (
            e.Said()
            | e.Asked()
            | e.Voted()
            | e.Finished()
            | e.FreezeChanged()
            | e.Stopped()
            | e.Retried()
            | e.Ended()
        ):
            log.info(event.type, **event.model_dump(include=LOGGED, exclude_defaults=True))
