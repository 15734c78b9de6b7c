"""Removing conversations."""

from workers.journal import keys
from workers.journal.conversation import Conversation
from workers.journal.store import Store, patiently

LOOK_AT_LEAST_EVERY = 86400  # so that a shortened setting reaches old conversations


def retire(conversation: Conversation, retention: float) -> float | None:
    """Remove a finished conversation whose time has come. Otherwise, return when to look again."""
    state, now = conversation.state, conversation.now
    if (left := state.last_at + retention - now) > 0:
        return now + min(left, LOOK_AT_LEAST_EVERY)
    if patiently(lambda: purge(conversation.store, conversation.id, if_length=state.length)):
        return None
    return now + min(retention, 3600)


def purge(store: Store, conversation: str, if_length: int | None = None) -> bool:
    """Its leases go with it, so whoever holds one can store nothing more."""
    options = {
        "id": conversation,
        "read": if_length,
        "journal": keys.journal(conversation),
        "bot_due": keys.due("bot"),
        "belongings": keys.belongings(conversation),
        "others": [keys.delivery(conversation), *(keys.lease(side, conversation) for side in keys.SIDES)],
        "indexes": [keys.due(side) for side in keys.SIDES],
    }
    return bool(store.script("purge", options))
