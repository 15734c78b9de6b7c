"""The connection to Redis. It waits out an outage, so that no caller has to remember to."""

import copy
import json
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from typing import Any, Self, TypeVar

import redis
import structlog
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from nod.conversation.values import SIDES, Side
from nod.data import Json
from nod.errors import StoreUnavailable
from nod.store import keys

log = structlog.get_logger()
T = TypeVar("T")
Command = Sequence[str | bytes | float]

TIMEOUT = 2  # a listener must know within Slack's three seconds whether it stored something
SILENT_FOR = 5  # seconds without a sweep, after which a process counts as gone
PULSE_GAP = 1.25  # a longer silence from all sweepers counts as an outage
REPLICA_WAIT_MS = 1000  # within TIMEOUT
SWEEP_BATCH = 200
JOB_LIFE = 3600  # so that the job of a killed process does not stay for good

UNREACHABLE = "Redis is unreachable"
FULL = "Redis is full. Raise its maxmemory, run `nod audit archive`, or shorten limits.retention and restart a worker."
REPLICA = "Redis is a replica, which takes no writes. Point REDIS_URL at the primary."
REFUSALS = {
    "OOM": FULL,
    "READONLY": REPLICA,
    "MASTERDOWN": REPLICA,
    "UNBLOCKED": REPLICA,
    "NOREPLICAS": "Redis has fewer replicas than min-replicas-to-write, so it takes no writes. Bring one back.",
    "MISCONF": "Redis cannot write to its disk, so it takes no writes. Free some space there.",
    "BUSY": "Redis is busy with a script that has not ended.",
}


def connect(url: str) -> redis.Redis:
    # One immediate retry replaces a connection that a restart closed. All of Nod's writes can be repeated.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    # The threads bound the pool. Past the library's own bound of 100, a full pool would look like an outage.
    return redis.Redis.from_url(
        url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=retry, max_connections=sys.maxsize
    )


def reconnect(client: redis.Redis) -> None:
    """A demoted primary keeps its clients. Only a new connection reaches the one that took over."""
    client.connection_pool.update_active_connections_for_reconnect()
    client.connection_pool.disconnect(inuse_connections=False)


def outage(error: BaseException | None) -> str:
    """Its cause in plain words, if the error is one that waiting can cure."""
    if isinstance(error, StoreUnavailable):
        return outage(error.__cause__) or UNREACHABLE
    if isinstance(error, NoScriptError):  # The library has just loaded it, so Redis has restarted since.
        return UNREACHABLE
    if isinstance(error, redis.ResponseError):
        # Redis 6 puts the code of a script's error in the middle of the message.
        codes = [error.status_code, *re.findall(r"(?<= -)[A-Z]+", str(error))]
        return next((REFUSALS[code] for code in codes if code in REFUSALS), "")
    return UNREACHABLE if isinstance(error, redis.ConnectionError | redis.TimeoutError) else ""


def script_arguments(options: Json, events: Iterable[bytes]) -> list[str | bytes]:
    return [json.dumps({key: value for key, value in options.items() if value is not None}), *events]


def new_id() -> str:
    return secrets.token_hex(8)


class Store:
    """Other packages hand this to the functions of `nod.store`, which alone know the keys."""

    def __init__(self, url: str) -> None:
        self.url, self.patient = url, True
        self.redis = connect(url)
        self.shortcuts: dict[Side, Callable[[str], bool]] = {}  # to an idle thread of this very process
        self.queues = {side: Queue(keys.queue(side), self.redis, serializer=JSONSerializer) for side in SIDES}
        sources = {file.name: file.read_text() for file in (files(__package__) / "lua").iterdir()}
        shared = sources.pop("shared.lua")
        self._scripts = {name: self.redis.register_script(shared + text) for name, text in sources.items()}

    @property
    def impatient(self) -> Self:
        """The same, but it raises StoreUnavailable. For whoever must answer now, or can do without."""
        twin = copy.copy(self)
        twin.patient = False
        return twin

    def command(self, *words: str | bytes | float, **options: bool) -> Any:
        return self.attempt(lambda: self.redis.execute_command(*words, **options))  # type: ignore[no-untyped-call]

    def together(self, *commands: Command) -> Any:
        def transaction() -> Any:
            with self.redis.pipeline() as pipeline:
                for command in commands:
                    pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
                return pipeline.execute()

        return self.attempt(transaction)

    def script(self, name: str, options: Json, events: Iterable[bytes] = ()) -> Any:
        given = script_arguments(options, events)
        return self.attempt(lambda: self._scripts[f"{name}.lua"](args=given))

    def replicated(
        self, replicas: int, name: str, options: Json, events: Iterable[bytes] = ()
    ) -> tuple[Any, bool]:
        """A script's answer, and whether so many replicas hold all that Redis has stored up to its end."""
        if not replicas:
            return self.script(name, options, events), True
        given = script_arguments(options, events)

        def on_one_connection() -> Any:
            with self.redis.pipeline(transaction=False) as pipeline:
                self._scripts[f"{name}.lua"](args=given, client=pipeline)
                # WAIT covers this connection's own writes, and a script that is repeated makes none.
                pipeline.set(keys.REPLICATED, 1)
                pipeline.wait(replicas, REPLICA_WAIT_MS)
                return pipeline.execute()

        answer, _, acknowledged = self.attempt(on_one_connection)
        return answer, acknowledged >= replicas

    def attempt(self, operation: Callable[[], T]) -> T:
        warned = False
        while True:
            try:
                return operation()
            except redis.RedisError as error:
                if not (cause := outage(error)):
                    raise
                if cause == REPLICA:
                    reconnect(self.redis)
                if not self.patient:
                    raise StoreUnavailable(str(error)) from error
                if not warned:
                    log.warning("waiting for Redis", error=str(error))
                warned = True
                time.sleep(0.2)

    def wake(self, woken: Iterable[tuple[bytes, bytes]]) -> None:
        for side, conversation in woken:
            name: Side = "bot" if side == b"bot" else "worker"
            if not (name in self.shortcuts and self.shortcuts[name](conversation.decode())):
                self.enqueue(name, [conversation.decode()])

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

    def sweep(self, side: Side, process: str, loaded: str) -> None:
        """Note that this process lives, and wake what is due."""
        options = {"due": keys.due(side), "queue": self.queues[side].key, "batch": SWEEP_BATCH}
        options |= {"alive": keys.alive(side), "process": process, "pulse": keys.PULSE, "gap": PULSE_GAP}
        options |= {"side_pulse": keys.pulse(side), "side_gap": SILENT_FOR}
        options |= {"loaded": keys.loaded(side, process), "digest": loaded}
        self.enqueue(side, (conversation.decode() for conversation in self.script("sweep", options)))

    def sign_off(self, side: Side, process: str) -> None:
        self.command("ZREM", keys.alive(side), process)
