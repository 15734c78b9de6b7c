"""Whose turn it is to take a lock. The call that first had to wait goes first."""

from collections.abc import Sequence
from math import inf

from pydantic import TypeAdapter

from nod.conversation.calls import Call
from nod.conversation.events import Queued
from nod.conversation.values import CallRef, Guard, Place, Waiter

WAITERS = Guard(subject="waiters")
PLACE_LASTS = 30  # seconds, which is twice the longest pause between a waiter's looks
QUEUE = TypeAdapter(list[Waiter])


def ahead_of(call: Call, conversation: str, locks: Sequence[str], waiters: str) -> Queued | None:
    """All calls are in one order, whatever their locks, so no two can wait for each other."""
    for waiter in sorted(
        QUEUE.validate_json(waiters), key=lambda each: (each.call.at, each.call.conversation)
    ):
        if (waiter.call.at, waiter.call.conversation) >= (call.queued_at or inf, conversation):
            break
        if waiter.call.conversation != conversation and (wanted := set(locks) & set(waiter.locks)):
            return Queued(call=call.id, lock=min(wanted), holder=waiter.call)
    return None


def is_news(queued: Queued, known: Queued | None) -> bool:
    """The moment between two holders is not worth an event, or a redrawn card, for every waiter."""
    if not known or queued.lock != known.lock:
        return True
    between_holders = queued.holder.status == "waiting" and not known.holder.releasable
    return queued.holder != known.holder and not between_holders


def waiter(call: Call, conversation: str, place: Place, locks: Sequence[str], now: float) -> Waiter:
    """It queues for all its locks, unless it waits for a person, which may take days."""
    assert call.queued
    ref = CallRef(
        conversation=conversation,
        call=call.id,
        tool=call.name,
        place=place,
        at=call.queued_at,
        status="waiting",
    )
    wanted = [call.queued.lock] if call.queued.holder.releasable else locks
    return Waiter(call=ref, locks=tuple(wanted), until=now + PLACE_LASTS)
