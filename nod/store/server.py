"""The Redis server itself: whether it will do, and the figures that it holds."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import redis
import structlog
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from nod.conversation.events import FORMAT_VERSION, NewerFormat
from nod.conversation.values import SIDES, Side
from nod.data import Json
from nod.errors import SetupError, StoreUnavailable
from nod.store import keys
from nod.store.connection import SILENT_FOR, Store, outage

log = structlog.get_logger()

ACL = "~nod:* ~rq:* resetchannels +@all -@dangerous +info"
NOT_DURABLE = (
    "Redis keeps no append-only file, so a restart of Redis loses waiting approvals. "
    "Set `appendonly yes` and `appendfsync always` in its configuration."
)
EVICTION_UNKNOWN = (
    "Redis does not say whether it evicts keys, which would lose approvals. "
    "Check in your provider's settings that the eviction policy is noeviction."
)
DURABILITY_UNKNOWN = (
    "Redis does not say whether it keeps an append-only file, without which a restart loses waiting approvals. "
    "Check in your provider's settings that every write is saved."
)


def open_store(url: str | None) -> Store:
    """Opens Redis for a bot or a worker. From here on, no process of an older format can start."""
    store, info = reach(url)
    if problem := unsuitable(info):
        raise SetupError(problem)
    if "maxmemory_policy" not in info:
        log.warning(EVICTION_UNKNOWN)
    if not info.get("aof_enabled"):
        log.warning(NOT_DURABLE if "aof_enabled" in info else DURABILITY_UNKNOWN)
    if store.command("EXISTS", keys.RESTORING):
        raise SetupError("A restore of this Redis has not finished. Run `nod restore --in-place`.")
    store.patient = True
    if stored_format(store) < FORMAT_VERSION:
        store.command("SET", keys.FORMAT, FORMAT_VERSION)
    return store


def stored_format(store: Store) -> int:
    if (stored := int(store.command("GET", keys.FORMAT) or 0)) > FORMAT_VERSION:
        raise NewerFormat(stored)
    return stored


def reach(url: str | None) -> tuple[Store, Json]:
    """An impatient store, and what the server says of itself."""
    if not url:
        raise SetupError("REDIS_URL is not set. Set it, or use `nod up`, which starts a private Redis.")
    try:
        store = Store(url).impatient
        while (info := store.command("INFO")).get("loading"):
            time.sleep(0.2)
        if "maxmemory_policy" not in info and (policy := setting(store, "maxmemory-policy")):
            info["maxmemory_policy"] = policy
    except NoPermissionError as error:
        raise SetupError(
            f"Redis answers, but its ACL forbids what Nod needs: {error}. Give Nod's user the rules `{ACL}`."
        ) from None
    except (ValueError, TypeError):  # not quoted: what follows a "?" may be part of a password
        raise SetupError(
            "REDIS_URL has an option that is not valid. Write it as redis://127.0.0.1:6379/0, "
            "with any password percent-encoded."
        ) from None
    except (redis.RedisError, StoreUnavailable) as error:
        address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
        if isinstance(error.__cause__ or error, redis.AuthenticationError):
            raise SetupError(
                f"Redis at {address} answers, but refuses the user or password in REDIS_URL. Correct them."
            ) from None
        raise SetupError(
            f"Cannot reach Redis at {address}: {error} Start it, or correct REDIS_URL."
        ) from None
    return store, info


def unsuitable(info: Json) -> str:
    if tuple(map(int, str(info["redis_version"]).split(".")[:2])) < (6, 2):
        return f"Redis {info['redis_version']} is too old. Use Redis 6.2 or newer, or Valkey."
    if info.get("cluster_enabled"):
        return "Redis is in cluster mode, where a script cannot reach all keys. Use a single primary."
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        return (
            f"Redis may evict keys (maxmemory-policy {policy}), which loses approvals. Set it to noeviction."
        )
    return ""


def memory(info: Json) -> tuple[int, int]:
    """The bytes that Redis uses, and may use: its maxmemory, or else its machine's. 0 if it does not say."""
    return info.get("used_memory", 0), info.get("maxmemory") or info.get("total_system_memory", 0)


def setting(store: Store, name: str) -> str | None:
    try:
        return store.redis.config_get(name).get(name)
    except redis.ResponseError:  # hosted services often withhold CONFIG
        return None


def trouble(store: Store) -> str:
    """Why Nod cannot write, if it cannot. Redis judges the probe as a write, though it stores nothing."""
    try:
        store.impatient.command("SET", keys.PROBE, "", "XX")
    except (StoreUnavailable, redis.RedisError) as error:
        return outage(error) or f"Redis refuses writes: {error}"
    return ""


def claim_for_app(store: Store, bot_user: str) -> None:
    """Any bot delivers any conversation, so a second app would post the first one's cards."""
    if not store.command("EXISTS", keys.SLACK_APP):  # a bot can start while Redis is full
        store.command("SET", keys.SLACK_APP, bot_user, "NX")
    check_app(store, bot_user)


def check_app(store: Store, bot_user: str) -> None:
    if (owner := (store.command("GET", keys.SLACK_APP) or b"").decode()) not in ("", bot_user):
        raise SetupError(
            f"This Redis database serves another Slack app: its bot user is {owner}, and SLACK_BOT_TOKEN's "
            f"is {bot_user}. Give each app its own REDIS_URL or NOD_DATA_DIR. If this app replaces that one, "
            f"stop its bots and run `DEL {keys.SLACK_APP}` in Redis."
        )


def live_processes(store: Store, side: Side) -> int:
    now, _ = store.command("TIME")
    return int(store.command("ZCOUNT", keys.alive(side), now - SILENT_FOR, "+inf"))


def was_up(store: Store, side: Side, start: float, end: float) -> bool:
    """Whether that side had a live process for all of that time."""
    since, last = store.command("HMGET", keys.pulse(side), "since", "last")
    return bool(last) and float(since) <= start and end <= float(last) + SILENT_FOR


def loaded_digests(store: Store, side: Side) -> dict[str, str]:
    """Maps each live process to the digest of its config."""
    now, _ = store.command("TIME")
    names = map(bytes.decode, store.command("ZRANGEBYSCORE", keys.alive(side), now - SILENT_FOR, "+inf"))
    return {name: (store.command("GET", keys.loaded(side, name)) or b"").decode() for name in names}


@dataclass(frozen=True)
class Figures:
    totals: dict[str, float]  # by a counter's name and its labels' values, with spaces between
    waiting: int
    oldest_waiting: float
    frozen: bool
    set_aside: int
    queue_delay: dict[Side, float]
    processes: dict[Side, int]
    memory: tuple[int, int]
    audit_records: int
    abandoned: int


def figures(store: Store) -> Figures:
    seconds, microseconds = store.command("TIME")
    now = seconds + microseconds / 1e6

    def age_of_first(key: str) -> float:
        first = store.command("ZRANGE", key, 0, 0)
        return max(now - float(store.command("ZSCORE", key, first[0]) or now), 0) if first else 0

    return Figures(
        {field.decode(): float(value) for field, value in store.command("HGETALL", keys.TOTALS).items()},
        store.command("ZCARD", keys.WAITING),
        age_of_first(keys.WAITING),
        bool(store.command("EXISTS", keys.FREEZE)),
        store.command("HLEN", keys.QUARANTINED),
        {side: age_of_first(keys.due(side)) for side in SIDES},
        {side: live_processes(store, side) for side in SIDES},
        memory(store.command("INFO", "memory")),
        store.command("XLEN", keys.AUDIT),
        sum(
            int(count)
            for worker, count in store.command("HGETALL", keys.ABANDONED).items()
            if store.command("ZSCORE", keys.alive("worker"), worker)
        ),
    )


def note_abandoned(store: Store, worker: str, count: int) -> None:
    if count:
        store.together(["HSET", keys.ABANDONED, worker, count], ["EXPIRE", keys.ABANDONED, 60])
    else:
        store.command("HDEL", keys.ABANDONED, worker)


def answers(socket: Path, command: str = "PING") -> bool:
    """Whether the server on a Unix socket answers."""
    client = redis.Redis(unix_socket_path=str(socket), socket_timeout=5, retry=Retry(NoBackoff(), 0))
    with client, suppress(redis.RedisError):
        return bool(client.execute_command(command))  # type: ignore[no-untyped-call]
    return False
