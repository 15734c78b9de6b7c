"""One side at work: RQ threads that take conversations, the sweeper, and the renewal of leases."""

import gc
import os
import random
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import structlog
from cachetools import LRUCache

from nod.conversation.events import NewerFormat
from nod.conversation.fold import Fold
from nod.conversation.values import Side
from nod.errors import Damaged, StoreUnavailable
from nod.runtime.rq_thread import ThreadWorker
from nod.runtime.succession import RETIRE
from nod.store.audit import extend_chain
from nod.store.commit import LeaseLost
from nod.store.connection import TIMEOUT, Store, connect, outage, reconnect
from nod.store.journal import quarantine
from nod.store.lease import Conversation, Quarantined, note_stops, renew

log = structlog.get_logger()

SWEEP_EVERY = 0.5
RETRY_AFTER_FAULTS = (1, 5, 30)  # seconds; one more fault sets the conversation aside
RETRY_LATER = 30
NEARBY_THREADS, POLLING_THREADS = 4, 8
CACHED_BYTES, CACHED_FOLDS = 4_000_000, 250

# Does what is due in a conversation, and returns when to look again, if ever.
Work = Callable[[Conversation], float | None]


class Service:
    def __init__(
        self, store: Store, side: Side, work: Work, lease: float, tell_quarantined: Work | None = None
    ) -> None:
        self.tell_quarantined = tell_quarantined
        self.store, self.side, self.work, self.lease = store, side, work, lease
        self.stopping = threading.Event()
        self.in_a_hurry = False  # It was told to stop, and not only to retire.
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.recent: LRUCache[str, Fold] = LRUCache(CACHED_BYTES, weight)  # a job folds only what is new
        self.recent_lock = threading.Lock()
        self.held: set[Conversation] = set()
        self.nearby, self.idle = ThreadPoolExecutor(NEARBY_THREADS), threading.Semaphore(NEARBY_THREADS)

    def start(self, threads: int, loaded: str = "") -> None:
        """`loaded` is the digest of its config, for `nod doctor`."""
        gc.freeze()  # what start-up loaded stays, so no collection need walk it again
        for number in (signal.SIGTERM, signal.SIGINT, RETIRE):
            signal.signal(number, self.on_signal)
        queue_connection = connect(self.store.url)  # RQ lengthens the timeouts of the one that it is given
        queue, turns = self.store.queues[self.side].name, threading.Semaphore(POLLING_THREADS)

        def take_jobs() -> None:
            try:
                ThreadWorker(queue, queue_connection, self.look, self.stopping, turns).work()
            finally:  # RQ gives up when Redis refuses a command
                reconnect(queue_connection)

        for _ in range(threads):
            repeat(take_jobs, 1, self.stopping)
        if self.side == "bot":  # what a listener has just stored need not go round through RQ
            self.store.shortcuts[self.side] = self.look_at_once
        store = self.store.impatient
        repeat(lambda: store.sweep(self.side, self.name, loaded), SWEEP_EVERY, self.stopping)
        repeat(lambda: extend_chain(store), 1, self.stopping)
        if self.side == "worker":
            repeat(lambda: self.for_all_held(note_stops), 0.25, threading.Event())
        repeat(lambda: self.for_all_held(renew), min(self.lease / 4, 1), threading.Event())

    def on_signal(self, number: int, _frame: object) -> None:
        self.in_a_hurry |= number != RETIRE
        self.stopping.set()

    def wait_for_signal(self) -> None:
        """Any thread may be handed the signal, but its handler runs only once the main thread wakes."""
        while not self.stopping.is_set():
            time.sleep(0.1)

    def look_at_once(self, conversation_id: str) -> bool:
        """Returns False if no thread is idle. If this process dies first, the conversation is still due."""
        if idle := self.idle.acquire(blocking=False):
            self.nearby.submit(self.look, conversation_id).add_done_callback(lambda _: self.idle.release())
        return idle

    def look(self, conversation_id: str) -> None:
        if self.stopping.is_set():
            self.store.enqueue(self.side, [conversation_id])
            return
        with self.recent_lock:
            fold = self.recent.pop(conversation_id, None) or Fold()
        conversation = Conversation(self.store, self.side, conversation_id, self.lease, fold)
        self.held.add(conversation)
        with structlog.contextvars.bound_contextvars(conversation=conversation_id):
            try:
                self.attend(conversation)
            except LeaseLost:
                log.info("another process has this conversation now")
                conversation.release(0)
            except NewerFormat as error:
                log.error(str(error))
                conversation.release(conversation.now + RETRY_LATER)
            except Exception as error:
                self.after_fault(conversation, error)
            finally:
                self.held.discard(conversation)

    def attend(self, conversation: Conversation) -> None:
        try:
            held = conversation.acquire([each for each in list(self.held) if each.id == conversation.id])
            until = self.work(conversation) if held and not self.stopping.is_set() else 0
        except Quarantined:
            conversation.release(self.tell_quarantined(conversation) if self.tell_quarantined else None)
            return
        # The next job may begin as soon as the lease is free, and should find the fold.
        with self.recent_lock:
            if conversation.state.length:
                self.recent.setdefault(conversation.id, conversation.fold)
        if held:
            conversation.release(until)

    def after_fault(self, conversation: Conversation, error: Exception) -> None:
        if isinstance(error, Damaged):
            cause = str(error)
        elif (count := conversation.count_fault()) <= len(RETRY_AFTER_FAULTS):
            log.exception("fault in Nod; this conversation will be tried again")
            conversation.release(conversation.now + RETRY_AFTER_FAULTS[count - 1])
            return
        else:
            cause = f"A {self.side} failed on it {count} times: {type(error).__name__}. Its log has more."
        log.exception("fault in a conversation; it is set aside", cause=cause)
        quarantine(self.store, conversation.id, cause)
        conversation.release(conversation.now + RETRY_LATER)

    def for_all_held(self, task: Callable[[Store, list[Conversation]], None]) -> None:
        if held := list(self.held):
            task(self.store.impatient, held)

    def hand_over(self, grace: float) -> None:
        """Give up every conversation, each as soon as it is not in the middle of an effect."""
        if not self.in_a_hurry:
            threads = self.begin_hand_over(threading.TIMEOUT_MAX)
            while not self.in_a_hurry and any(thread.is_alive() for thread in threads):
                time.sleep(0.1)
        deadline = time.monotonic() + grace + TIMEOUT  # with Redis away, the leases just run out
        threads = self.begin_hand_over(grace)
        for thread in threads:
            thread.join(deadline - time.monotonic())
        with suppress(StoreUnavailable):
            self.store.impatient.sign_off(self.side, self.name)

    def begin_hand_over(self, grace: float) -> list[threading.Thread]:
        threads = [
            threading.Thread(target=each.hand_over, args=[grace], daemon=True) for each in list(self.held)
        ]
        for thread in threads:
            thread.start()
        return threads


def weight(fold: Fold) -> int:
    return min(max(fold.size, CACHED_BYTES // CACHED_FOLDS), CACHED_BYTES)


def repeat(task: Callable[[], None], pause: float, until: threading.Event) -> None:
    def keep_going() -> None:
        while not until.is_set():
            try:
                task()
            except Exception as error:
                if not outage(error):  # /healthz tells of that
                    log.exception("fault in a background task; it will run again")
            until.wait(pause * random.uniform(0.8, 1))  # In lockstep, one process would always be first.

    threading.Thread(target=keep_going, daemon=True).start()
