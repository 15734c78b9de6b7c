"""One side at work: RQ threads that take conversations, the sweeper, and the renewal of leases."""

import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog
from redis import RedisError

from nod.audit.chain import extend_chain
from nod.conversation.events import NewerFormat
from nod.conversation.state import State
from nod.runtime.rq_thread import ThreadWorker
from nod.store import keys
from nod.store.journal import TIMEOUT, Store, connect, is_outage
from nod.store.keys import Side
from nod.store.lease import Conversation, LeaseLost

log = structlog.get_logger()

SWEEP_EVERY = 0.5
RETRY_AFTER_FAULT = 30

# Does what is due in a conversation, and returns when to look again, if ever.
Work = Callable[[Conversation], float | None]


class Service:
    def __init__(self, store: Store, side: Side, work: Work, lease: float) -> None:
        self.store, self.side, self.work, self.lease = store, side, work, lease
        self.stopping = threading.Event()
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.recent = RecentStates()
        self.held: set[Conversation] = set()

    def start(self, threads: int) -> None:
        gc.freeze()  # what start-up loaded stays, so no collection need walk it again
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())
        queue_connection = connect(self.store.url)  # RQ lengthens the timeouts of the one that it is given

        def take_jobs() -> None:
            ThreadWorker(keys.queue(self.side), queue_connection, self.look, self.stopping).work()

        for _ in range(threads):
            repeat(take_jobs, 1, self.stopping)
        repeat(lambda: self.store.sweep(self.side, self.name), SWEEP_EVERY, self.stopping)
        repeat(lambda: extend_chain(self.store), 1, self.stopping)
        if self.side == "worker":
            repeat(self.watch_for_stops, 0.25, threading.Event())
        repeat(self.renew_leases, min(self.lease / 4, 1), threading.Event())

    def look(self, conversation_id: str) -> None:
        if self.stopping.is_set():
            self.store.enqueue(self.side, [conversation_id])
            return
        conversation = Conversation(
            self.store, self.side, conversation_id, self.lease, self.recent.take(conversation_id)
        )
        self.held.add(conversation)
        with structlog.contextvars.bound_contextvars(conversation=conversation_id):
            try:
                if conversation.acquire():
                    conversation.release(0 if self.stopping.is_set() else self.work(conversation))
                self.recent.keep(conversation_id, conversation.state)
            except LeaseLost:
                log.info("another process has this conversation now")
                conversation.release(0)
            except NewerFormat as error:
                log.error(str(error))
                conversation.release(conversation.now + RETRY_AFTER_FAULT)
            except Exception:
                log.exception("fault in Nod; this conversation will be tried again")
                conversation.release(conversation.now + RETRY_AFTER_FAULT)
            finally:
                self.held.discard(conversation)

    def renew_leases(self) -> None:
        if held := list(self.held):
            self.store.script("renew", {"leases": [conversation.lease for conversation in held]})

    def watch_for_stops(self) -> None:
        if held := list(self.held):
            positions = self.store.command("MGET", *(keys.stop(conversation.id) for conversation in held))
            for conversation, position in zip(held, positions, strict=True):
                conversation.stop_at = int(position or 0)

    def hand_over(self, grace: float) -> None:
        """Give up every conversation, each as soon as it is not in the middle of an effect."""
        deadline = time.monotonic() + grace + TIMEOUT  # with Redis away, the leases just run out
        threads = [
            threading.Thread(target=each.hand_over, args=[grace], daemon=True) for each in list(self.held)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(deadline - time.monotonic())
        with suppress(RedisError):
            self.store.command("ZREM", keys.alive(self.side), self.name)


def repeat(task: Callable[[], None], pause: float, until: threading.Event) -> None:
    def keep_going() -> None:
        while not until.is_set():
            try:
                task()
            except Exception as error:
                if not is_outage(error):  # /healthz tells of that
                    log.exception("fault in a background task; it will run again")
            until.wait(pause)

    threading.Thread(target=keep_going, daemon=True).start()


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
