"""Locks, and the queue of calls that wait for them."""

from nod.conversation.values import Waiter
from nod.store import keys
from nod.store.connection import Store

CONVERSATIONS = {"journal": keys.journal(""), "quarantined": keys.QUARANTINED}


def holder(store: Store, lock: str) -> bytes:
    return bytes(store.script("lock", CONVERSATIONS | {"lock": keys.lock(lock)}))


def waiters(store: Store) -> bytes:
    return bytes(store.script("waiters", CONVERSATIONS | {"waiters": keys.LOCK_WAITERS}))


def freed(lock: str, conversation: str) -> list[str]:
    """An approver may have released it meanwhile, and another call taken it."""
    return ["IF_HELD_BY", conversation, "DEL", keys.lock(lock)]


def kept(lock: str, conversation: str, call_ref: str) -> list[str]:
    return ["IF_HELD_BY", conversation, "SET", keys.lock(lock), call_ref]


def keep_place(store: Store, waiter: Waiter) -> None:
    store.command("HSET", keys.LOCK_WAITERS, waiter.call.conversation, waiter.model_dump_json())


def place_left(conversation: str) -> list[str]:
    return ["HDEL", keys.LOCK_WAITERS, conversation]
