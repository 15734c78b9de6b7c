"""Removing conversations."""

from nod.conversation.calls import Status
from nod.conversation.events import Finished
from nod.conversation.state import State
from nod.conversation.values import SIDES
from nod.store import keys
from nod.store.connection import Store
from nod.store.effects import commands_with, unlisted
from nod.store.lease import Conversation

LOOK_AT_LEAST_EVERY = 86400  # so that a shortened setting reaches old conversations


def retire(conversation: Conversation, retention: float) -> float | None:
    """Remove a finished conversation whose time has come. Otherwise, return when to look again."""
    state, now = conversation.state, conversation.now
    if (left := state.last_at + retention - now) > 0:
        return now + min(left, LOOK_AT_LEAST_EVERY)
    if purge(conversation.store, conversation.id, state, if_unchanged=True):
        return None
    return now + min(retention, 3600)


def purge(store: Store, conversation: str, state: State, if_unchanged: bool = False) -> bool:
    """Its leases go with it, so whoever holds one can store nothing more, not even a call's outcome."""
    cut = (
        Finished(call=call.id, outcome="unknown", text="")
        for call in state.calls.values()
        if call.status is Status.RUNNING
    )
    options = {
        "id": conversation,
        "read": state.length if if_unchanged else None,
        "journal": keys.journal(conversation),
        "bot_due": keys.due("bot"),
        "owned_keys": keys.owned_keys(conversation),
        "others": [
            keys.delivery(conversation),
            keys.spent(conversation),
            *(keys.lease(side, conversation) for side in SIDES),
        ],
        "commands": [
            *(["ZREM", keys.due(side), conversation] for side in SIDES),
            *(each for approval in state.approvals.values() for each in unlisted(conversation, approval)),
            *(each for event in cut for each in commands_with(conversation, state, event, state.last_at)),
        ],
    }
    return bool(store.script("purge", options))


def unlist_all(store: Store, conversation: str) -> None:
    """A damaged journal cannot say which indexes hold its cards, so all of them are searched."""
    for index in (keys.WAITING, *store.redis.scan_iter(keys.waiting_for("*"), count=1000)):
        for member, _ in store.redis.zscan_iter(index, f"{conversation}:*", count=1000):
            store.command("ZREM", index, member)
