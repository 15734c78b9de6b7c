"""A failover can lose a vote that Slack already shows. That card would wait, with no buttons to decide it."""

from nod.conversation.events import Redraw
from nod.store import keys
from nod.store.commit import receive
from nod.store.connection import Store

MOST_REDRAWN = 100  # Slack allows about 50 updates a minute, and new cards need theirs


def redraw_after_failover(store: Store) -> None:
    former = str(store.command("INFO", "replication").get("master_replid2", 0))
    if not former.strip("0") or store.command("GET", keys.FORMER_PRIMARY) == former.encode():
        return
    for card in map(bytes.decode, store.command("ZREVRANGE", keys.WAITING, 0, MOST_REDRAWN - 1)):
        conversation, _, approval = card.partition(":")
        receive(store, Redraw(message=approval), f"failover:{former}:{card}", conversation)
    store.command("SET", keys.FORMER_PRIMARY, former)
