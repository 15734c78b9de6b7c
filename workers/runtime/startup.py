"""What must be true of Redis before a process takes work."""

from urllib.parse import urlsplit

import redis

from workers.base import SetupError
from workers.config.environment import Environment
from workers.journal.store import Store


def open_store(environment: Environment) -> Store:
    url = environment.redis_url
    if not url:
        raise SetupError("REDIS_URL is not set. Set it, or use `nod up`, which starts a private Redis.")
    try:
        store = Store(url)
        store.command("PING")
    except ValueError as error:
        raise SetupError(f"REDIS_URL is not a Redis URL such as redis://127.0.0.1:6379/0: {error}") from None
    except redis.RedisError as error:
        address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
        raise SetupError(
            f"Cannot reach Redis at {address}: {error} Start it, or correct REDIS_URL."
        ) from None
    return store
