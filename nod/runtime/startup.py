"""What must be true of Redis before a process takes work."""

import time
from urllib.parse import urlsplit

import redis
import structlog

from nod.config.environment import Environment
from nod.conversation.events import FORMAT_VERSION, NewerFormat
from nod.data import Json
from nod.errors import SetupError
from nod.store import keys
from nod.store.journal import Store, patiently

log = structlog.get_logger()

NOT_DURABLE = (
    "Redis keeps no append-only file, so a restart of Redis loses waiting approvals. "
    "Set `appendonly yes` and `appendfsync always` in its configuration."
)


def open_store(environment: Environment) -> Store:
    store, info = reach(environment.redis_url)
    if problem := unsuitable(info):
        raise SetupError(problem)
    if not info.get("aof_enabled"):
        log.warning(NOT_DURABLE)
    stored = store.command("GET", keys.FORMAT)
    if stored is None:
        patiently(lambda: store.command("SET", keys.FORMAT, FORMAT_VERSION, "NX"))
    elif int(stored) > FORMAT_VERSION:
        raise NewerFormat(int(stored))
    return store


def reach(url: str | None) -> tuple[Store, Json]:
    if not url:
        raise SetupError("REDIS_URL is not set. Set it, or use `nod up`, which starts a private Redis.")
    try:
        store = Store(url)
        while (info := store.command("INFO")).get("loading"):
            time.sleep(0.2)
    except ValueError as error:
        raise SetupError(f"REDIS_URL is not a Redis URL such as redis://127.0.0.1:6379/0: {error}") from None
    except redis.RedisError as error:
        address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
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
