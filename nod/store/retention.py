"""Removing conversations."""

from contextlib import suppress

from nod.conversation.calls import Status
from nod.conversation.events import Finished, NewerFormat
from nod.conversation.fold import Fold
from nod.conversation.state import State
from nod.conversation.values import SIDES
from nod.errors import Damaged
from nod.store import audit, incidents, journal, keys
from nod.store.connection import FULL, Store
from nod.store.effects import effects_of, unlisted
from nod.store.lease import Conversation
from nod.store.ledger import left_behind
from nod.store.server import trouble

LOOK_AT_LEAST_EVERY = 86400  # so that a shortened setting reaches old conversations
REMEMBER_REMOVED = 30 * 86400  # for the workers that keep their workspaces


def retire(conversation: Conversation, retention: float) -> float | None:
    """Remove a finished conversation whose time has come. Otherwise, return when to look again."""
    state, now = conversation.state, conversation.now
    if any(card.awaits_review for card in state.approvals.values()):
        return now + LOOK_AT_LEAST_EVERY
    if (left := state.last_at + retention - now) > 0:
        return now + min(left, LOOK_AT_LEAST_EVERY)
    if purge(conversation.store, conversation.id, state, if_unchanged=True):
        return None
    return now + min(retention, 3600)


def make_room(store: Store, retention: float) -> None:
    """A full Redis grants no lease and takes no job, so retention then goes on without either."""
    if trouble(store) != FULL:
        return
    now, _ = store.command("TIME")
    quarantined = journal.all_quarantined(store)
    for id, at in journal.last_active(store).items():
        if at + retention <= now and id not in quarantined:
            with suppress(Damaged, NewerFormat):  # reported by whoever next works on it
                state = Fold().read(journal.stored_events(store, id)).state
                if not (state.current or state.arrivals) and state.last_at + retention <= now:
                    purge(store, id, state, if_unchanged=True)


def was_removed(store: Store, conversation: str) -> bool:
    """Whether this Redis removed it. A conversation that is merely absent may live in another."""
    return store.command("ZSCORE", keys.REMOVED, conversation) is not None


def purge(store: Store, conversation: str, state: State, if_unchanged: bool = False) -> bool:
    """Its leases go with it, so whoever holds one can store nothing more, not even a call's outcome."""
    cut = (
        Finished(call=call.id, outcome="unknown", text="")
        for call in state.calls.values()
        if call.status in (Status.RUNNING, Status.STEPPING, Status.CHECKING, Status.ON_HOLD)
    )
    place = journal.thread_of(store, conversation)
    unfinished = {id for id, card in state.approvals.items() if not (card.replaced or card.call.result)}
    unfinished |= {call.id for call in state.calls.values() if call.is_question and not call.result}
    options = {
        "id": conversation,
        "read": state.length if if_unchanged else None,
        "journal": keys.journal(conversation),
        "bot_due": keys.due("bot"),
        "owned_keys": keys.owned_keys(conversation),
        "prompts": keys.prompts_of(conversation),
        "prompt": keys.prompt(""),
        "prompt_users": keys.prompt_users(""),
        "removed": keys.REMOVED,
        "remember": REMEMBER_REMOVED,
        "others": [
            keys.told_of_quarantine(conversation),
            keys.delivery(conversation),
            keys.spent(conversation),
            *(keys.lease(side, conversation) for side in SIDES),
        ],
        "commands": [
            ["HDEL", keys.QUARANTINED, conversation],
            *([["ZREM", keys.history(place.channel), conversation]] if place else []),
            *(
                ["ZREM", keys.REVIEWS, f"{conversation}:{id}"]
                for id, card in state.approvals.items()
                if card.glass
            ),
            *(["ZREM", keys.due(side), conversation] for side in SIDES),
            *(each for approval in state.approvals.values() for each in unlisted(conversation, approval)),
            *(each for event in cut for each in effects_of(conversation, state, event, state.last_at)),
            *audit.keeping_thread(store, conversation, state, place),
            *left_behind(store, conversation, unfinished),
            *incidents.forgotten(conversation, state),
        ],
    }
    return bool(store.script("purge", options))


def unlist_all(store: Store, conversation: str) -> None:
    """A damaged journal cannot say which indexes hold its cards, so all of them are searched."""
    for index in (keys.WAITING, *store.redis.scan_iter(keys.waiting_for("*"), count=1000)):
        for member, _ in store.redis.zscan_iter(index, f"{conversation}:*", count=1000):
            store.command("ZREM", index, member)
