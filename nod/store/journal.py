"""The connection to Redis, and what any process may do there without a lease."""

import json
import secrets
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, TypeVar

import redis
import structlog
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from nod.conversation.events import FORMAT_VERSION, Event, NewerFormat, Place, encode
from nod.conversation.fold import fold
from nod.conversation.redaction import redacted
from nod.conversation.state import State
from nod.conversation.turns import Prompt
from nod.data import Json
from nod.store import keys
from nod.store.keys import Side

log = structlog.get_logger()
T = TypeVar("T")

TIMEOUT = 2  # a listener must know within Slack's three seconds whether it stored something
REMEMBER_ARRIVALS = 2 * 86400  # Slack can retry for a day
PULSE_GAP = 1.25  # a longer silence from all sweepers counts as an outage
SWEEP_BATCH = 200
SILENT_FOR = 5  # seconds without a sweep, after which a process counts as gone
JOB_LIFE = 3600  # so that the job of a killed process does not stay for good
PASSING_FAULTS = ("OOM", "maxmemory", "MISCONF", "BUSY", "READONLY", "read only")


def connect(url: str) -> redis.Redis:
    # One immediate retry replaces a connection that a restart closed. All of Nod's writes can be repeated.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    return redis.Redis.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=retry)


def is_outage(error: Exception) -> bool:
    if isinstance(error, redis.ResponseError):
        return any(fault in str(error) for fault in PASSING_FAULTS)
    return isinstance(error, redis.ConnectionError | redis.TimeoutError)


def patiently(operation: Callable[[], T]) -> T:
    """Repeat an operation for as long as Redis is away or full."""
    warned = False
    while True:
        try:
            return operation()
        except redis.RedisError as error:
            if not is_outage(error):
                raise
            if not warned:
                log.warning("waiting for Redis", error=str(error))
            warned = True
            time.sleep(0.2)


def new_id() -> str:
    return secrets.token_hex(8)


class Store:
    def __init__(self, url: str) -> None:
        self.url = url
        self.redis = connect(url)
        self.queues = {
            side: Queue(keys.queue(side), self.redis, serializer=JSONSerializer) for side in keys.SIDES
        }
        sources = {file.name: file.read_text() for file in (files(__package__) / "lua").iterdir()}
        shared = sources.pop("shared.lua")
        self._scripts = {name: self.redis.register_script(shared + text) for name, text in sources.items()}

    def script(self, name: str, options: Json, events: Iterable[Event] = ()) -> Any:
        given = {key: value for key, value in options.items() if value is not None}
        return self._scripts[f"{name}.lua"](args=[json.dumps(given), *map(encode, events)])

    def receive(
        self,
        event: Event,
        once: str,
        conversation: str = "",
        thread: Place | None = None,
        may_open: bool = True,
    ) -> str | None:
        """Store an event from outside, unless one named `once` was stored before.

        It joins the named conversation, or else the thread's, which it may open if need be. Returns the
        conversation, or None if there is none.
        """
        target = conversation or new_id()
        while True:
            options = append_options(target, ["bot"]) | {
                "seen": keys.seen(once),
                "remember": REMEMBER_ARRIVALS,
                "may_open": may_open and not conversation,
                "thread": keys.thread(thread.channel, thread.thread) if thread and thread.thread else None,
                "belongings": keys.belongings(target),
            }
            status, detail = self.script("receive", options, [redacted(event)])
            if status == b"newer":
                raise NewerFormat(detail)
            if status != b"elsewhere":
                self.wake(detail)
                return target if status == b"stored" else None
            target = detail.decode()

    def state(self, conversation: str, so_far: State | None = None) -> State:
        state = so_far or State()
        return fold(state, self.command("LRANGE", keys.journal(conversation), state.length, -1))

    def command(self, *words: str | bytes | float) -> Any:
        return self.redis.execute_command(*words)  # type: ignore[no-untyped-call]

    def wake(self, woken: Iterable[tuple[bytes, bytes]]) -> None:
        for side, conversation in woken:
            self.enqueue("bot" if side == b"bot" else "worker", [conversation.decode()])

    def enqueue(self, side: Side, conversations: Iterable[str]) -> None:
        """A job only saves time: the sweeper finds whatever is due without one."""
        try:
            with self.redis.pipeline() as pipeline:
                for conversation in conversations:
                    self.queues[side].enqueue_call(
                        "look", (conversation,), timeout=-1, ttl=JOB_LIFE, pipeline=pipeline
                    )
                pipeline.execute()
        except redis.RedisError as error:
            log.warning("could not enqueue; the sweeper will", error=str(error))

    def live_processes(self, side: Side) -> int:
        now, _ = self.command("TIME")
        return int(self.command("ZCOUNT", keys.alive(side), now - SILENT_FOR, "+inf"))

    def sweep(self, side: Side, process: str) -> None:
        options = {"due": keys.due(side), "queue": self.queues[side].key, "batch": SWEEP_BATCH}
        due = self.script(
            "sweep",
            options | {"alive": keys.alive(side), "process": process, "pulse": keys.PULSE, "gap": PULSE_GAP},
        )
        self.enqueue(side, (conversation.decode() for conversation in due))


def append_options(conversation: str, wake: Iterable[Side]) -> Json:
    return {
        "id": conversation,
        "journal": keys.journal(conversation),
        "version": FORMAT_VERSION,
        "wake": [{"name": s, "due": keys.due(s), "lease": keys.lease(s, conversation)} for s in wake],
    }


def save_prompt(store: Store, prompt: Prompt) -> str:
    text = prompt.model_dump_json()
    digest = sha256(text.encode()).hexdigest()[:32]
    patiently(lambda: store.command("SET", keys.prompt(digest), text, "NX"))
    return digest


@lru_cache(maxsize=32)
def load_prompt(store: Store, digest: str) -> Prompt:
    return Prompt.model_validate_json(patiently(lambda: store.command("GET", keys.prompt(digest))))
