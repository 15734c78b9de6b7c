"""One side's hold on a conversation: its lease, its state, and the right to append."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import structlog

from nod.conversation import events as e
from nod.conversation.fold import Fold
from nod.conversation.state import State
from nod.conversation.values import Guard, Side
from nod.data import Json
from nod.store import hearing, keys
from nod.store.commit import Holder, LeaseLost, commit, unchanged
from nod.store.connection import PULSE_GAP, Store, new_id
from nod.store.effects import FOR_GOOD

log = structlog.get_logger()

OUTAGE_GRACE = 2
REMEMBER_FAULTS = 600
LOGGED = {"id", "call", "outcome", "cause", "detail", "frozen"}  # never what people or tools wrote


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
        self.catching_up = False  # Slack's history may still hold a stop or a freeze.
        self.spent = (0, 0)  # steps and tokens of the request in hand, its subagents included
        self.model_pauses: dict[str, float] = {}  # when each may be asked again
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
        """`frozen_by` is only as new as the last append. Only an approver's freeze may cut a call short."""
        by_approver = ["ZCOUNT", keys.FREEZES_ASKED, str(FOR_GOOD), "+inf"]
        return any(self.store.together(["EXISTS", keys.FREEZE], by_approver))

    def freeze_last_asked(self) -> float:
        return float(self.store.command("GET", keys.FREEZE_ASKED_AT) or 0)

    def release(self, until: float | None) -> None:
        """Let go. The conversation is next due at `until`, or at once if unread events concern this side."""
        options = self.lease | {"until": until, "read": self.state.length}
        if self.store.script("release", options):
            self.store.enqueue(self.side, [self.id])

    def catch_up(self) -> None:
        self.append()

    def append(self, *events: e.Event, if_unchanged: bool = False) -> bool:
        """Commits the events, and returns whether they were stored."""
        return not self.commit(*events, if_unchanged=if_unchanged)

    def commit(self, *events: e.Event, if_unchanged: bool = False) -> Guard | None:
        """Stores the events and folds all that is new. Returns the guard that failed, if one did.

        `if_unchanged` guards against any event that has not been read.
        """
        self._appends += 1
        holder = Holder(
            self.side, self.state, self.now, self.lease | self._reading() | {"number": self._appends}
        )
        guards = [unchanged(self.id, self.state)] if if_unchanged else []
        done = commit(self.store, ((self.id, event) for event in events), guards, holder=holder)
        for event in () if done.failed else events:
            log_event(event)
        self._take_in(*done.snapshot)
        if not (done.failed or done.replicated):
            raise NotReplicated
        return done.failed

    def write(self, *commands: Sequence[str], replicas: int = 0) -> bool:
        """Runs Redis commands together while the lease holds. Returns whether so many replicas answered."""
        held, replicated = self.store.replicated(replicas, "write", self.lease | {"commands": commands})
        if not held:
            raise LeaseLost
        return replicated

    def count_fault(self) -> int:
        """How often this side has lately failed at this very point of the journal."""
        key = keys.faults(self.side, self.id, self.state.length)
        return int(self.store.together(["INCR", key], ["EXPIRE", key, REMEMBER_FAULTS])[0])

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """A shutdown should not come between an effect on the world and the record of it."""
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
            "freeze": [keys.FREEZE, keys.FREEZES_ASKED],
            "hearing": hearing.OPTIONS,
            "spent": keys.spent(budget),
            "pauses": keys.MODEL_PAUSES,
        }

    def _take_in(
        self,
        now: bytes,
        frozen_by: bytes,
        catching_up: int,
        steps: bytes,
        tokens: bytes,
        pauses: list[bytes],
        unread: list[bytes],
    ) -> None:
        self._clock_offset = float(now) - time.monotonic()
        self.frozen_by, self.spent = frozen_by.decode(), (int(steps), int(tokens))
        self.catching_up = bool(catching_up)
        self.model_pauses = {
            model.decode(): float(at) for model, at in zip(pauses[::2], pauses[1::2], strict=True)
        }
        self.fold.read(unread)


def renew(store: Store, held: Sequence[Conversation]) -> None:
    store.script("renew", {"leases": [conversation.lease for conversation in held]})


def note_stops(store: Store, held: Sequence[Conversation]) -> None:
    positions = store.command("MGET", *(keys.stop(conversation.id) for conversation in held))
    for conversation, position in zip(held, positions, strict=True):
        conversation.stop_at = int(position or 0)


def log_event(event: e.Event) -> None:
    """Logs only the turning points. `nod runs show` has every step."""
    match event:
        case e.Ended(model_failed=True):
            log.error(event.type, detail=event.text)
        case e.Stalled(on="slack"):
            log.warning("waiting for the bot or for Slack to verify the requesters again", call=event.call)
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
