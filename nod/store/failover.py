"""A failover can lose a tap that Slack already shows. That card would be left without its buttons."""

import time
from collections.abc import Iterator
from contextlib import suppress

from nod.conversation.events import NewerFormat, Redraw
from nod.conversation.undo_requests import UNDO_FOR
from nod.errors import Damaged
from nod.store import journal, keys
from nod.store.commit import receive
from nod.store.connection import Store

MOST_REDRAWN = 100  # Slack allows about 50 updates a minute, and new cards need theirs


def redraw_after_failover(store: Store) -> None:
    former = str(store.command("INFO", "replication").get("master_replid2", 0))
    if not former.strip("0") or store.command("GET", keys.FORMER_PRIMARY) == former.encode():
        return
    waiting = map(bytes.decode, store.command("ZREVRANGE", keys.WAITING, 0, MOST_REDRAWN - 1))
    for card in (*waiting, *offering_undo(store)):
        conversation, _, approval = card.partition(":")
        receive(store, Redraw(message=approval), f"failover:{former}:{card}", conversation)
    store.command("SET", keys.FORMER_PRIMARY, former)


def offering_undo(store: Store) -> Iterator[str]:
    """A conversation that offers Undo is due by the end of that offer."""
    latest = time.time() + UNDO_FOR
    due = store.command("ZREVRANGEBYSCORE", keys.due("worker"), latest, "-inf", "LIMIT", 0, MOST_REDRAWN)
    for conversation in map(bytes.decode, due):
        with suppress(Damaged, NewerFormat):
            offers = journal.read(store, conversation).state.undo_offers
            yield from (f"{conversation}:{card.asked.id}" for card in offers)
