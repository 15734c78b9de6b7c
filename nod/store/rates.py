"""Short-lived state that all processes share: rate limits, and the progress that gives way to them."""

import math
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from nod.conversation.events import Received
from nod.errors import StoreUnavailable
from nod.store import keys
from nod.store.connection import Store

STRAINED_FOR = 10_000  # ms after a throttle in which progress leaves the method to cards and answers
STREAMED_FOR = 60
QUEUED_AFTER = 1  # seconds without a worker
FOLLOWED_WITHIN = 90  # A conversation that is due later only waits for an incident's timer.
HOME_KEPT_FRESH = 86400


def recent_requests(store: Store, received: Received) -> int:
    """A person's, in the minute up to this one. Counted by id, so that verifying a message twice counts it once."""
    key, at = keys.requests(received.user), received.at
    *_, count = store.together(
        ["ZADD", key, at, received.id],
        ["ZREMRANGEBYSCORE", key, "-inf", at - 600],
        ["EXPIRE", key, 600],
        ["ZCOUNT", key, at - 60, at],
    )
    return int(count)


def tokens_today(store: Store, now: float) -> int:
    return int(store.command("GET", keys.spent_on(now)) or 0)


def throttled_for(store: Store, method: str, channel: str = "") -> float:
    return max(int(store.command("PTTL", keys.throttle(method, channel))), 0) / 1000


def throttle(store: Store, method: str, seconds: float, channel: str = "") -> None:
    """With a channel, only that one waits. Progress gives way everywhere, in case the limit was the workspace's."""
    milliseconds = math.ceil(seconds * 1000)
    store.command("SET", keys.throttle(method, channel), "", "PX", milliseconds)
    store.command("SET", keys.strained(method), "", "PX", milliseconds + STRAINED_FOR)


def pause_model(store: Store, model: str, until: float) -> None:
    """Every lease's holder learns of it with its next commit."""
    store.command("ZADD", keys.MODEL_PAUSES, "GT", until, model)


def note_reload(store: Store) -> None:
    """Call this often while the reload lasts."""
    with suppress(StoreUnavailable):
        store.impatient.command("SET", keys.RELOADING, "", "EX", 1)


def is_reloading(store: Store) -> bool:
    return bool(store.command("EXISTS", keys.RELOADING))


def count(store: Store, metric: str) -> None:
    with suppress(StoreUnavailable):
        store.impatient.command("HINCRBY", keys.TOTALS, metric, 1)


def stream(store: Store, conversation: str, turns: int, text: str) -> None:
    """The end of a reply so far, which may be dropped. The history's length says which reply it is."""
    value = f"{turns} {text}".encode(errors="replace")
    with suppress(StoreUnavailable):
        store.impatient.command("SET", keys.progress(conversation), value, "EX", STREAMED_FOR)


def streamed(store: Store, conversation: str, turns: int) -> str:
    belongs_to, _, text = (store.command("GET", keys.progress(conversation)) or b"").decode().partition(" ")
    return text if belongs_to == str(turns) else ""


class Load(NamedTuple):
    strained: bool  # one of the methods was throttled lately
    backlog: int  # of the bots' jobs
    active: int  # conversations that the bots follow


def load(store: Store, *methods: str) -> Load:
    return Load(
        *store.together(
            ["EXISTS", *map(keys.strained, methods)],
            ["LLEN", store.queues["bot"].key],
            ["ZCOUNT", keys.due("bot"), "-inf", time.time() + FOLLOWED_WITHIN],
        )
    )


def overdue(store: Store, conversation: str, now: float) -> float:
    """Says how long the conversation has had work that no worker has taken."""
    due = store.command("ZSCORE", keys.due("worker"), conversation)
    return max(now - float(due), 0) if due else 0


def note_home_visit(store: Store, user: str) -> None:
    store.command("SET", keys.home_visit(user), "", "EX", HOME_KEPT_FRESH)


def home_visitors(store: Store, users: Collection[str]) -> set[str]:
    """Returns those users who have opened the App Home lately."""
    visits = store.command("MGET", *map(keys.home_visit, users)) if users else []
    return {user for user, visit in zip(users, visits, strict=True) if visit is not None}


def progress_updates(store: Store, now: float, kind: str = "") -> int:
    """Count one more in this minute."""
    key = keys.progress_updates(now) + kind
    return int(store.together(["INCR", key], ["EXPIRE", key, 120])[0])


def jobs_waiting(store: Store) -> int:
    return int(store.command("LLEN", store.queues["worker"].key))
