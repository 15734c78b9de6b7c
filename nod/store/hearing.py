"""When the bots could last hear Slack and store what they heard, and the gap that is still to be read."""

from typing import NamedTuple

from nod.conversation.values import Place
from nod.store import journal, keys
from nod.store.connection import PULSE_GAP, Store

GAP = 2  # seconds
MARGIN = 360  # A socket dies before that is noticed, and Slack's last retry may have fallen in the gap.
MOST_LIVE = 200  # of each kind
HOLD_FOR = 20  # seconds at most that changes and missed requests wait, so as not to overtake a stop
OPTIONS = {"key": keys.HEARING, "gap": GAP, "hold": HOLD_FOR, "pulse": keys.PULSE, "pulse_gap": PULSE_GAP}


class Gap(NamedTuple):
    since: float
    ended: str


def hear(store: Store, process: str, read: Gap | None, interrupted: bool) -> Gap | None:
    """Returns the gap that this process should read. The one that it has `read` is closed, unless it has grown."""
    options = OPTIONS | {"process": process, "margin": MARGIN}
    found = store.script("hear", options | {"read": read and read.ended, "interrupted": interrupted})
    return Gap(float(found[0]), found[1].decode()) if any(found) else None


def live_threads(store: Store) -> list[Place]:
    """Those with a run, a waiting card or an open incident. The run that goes on soonest is first."""
    indexes = store.together(
        ["ZRANGE", keys.due("worker"), 0, MOST_LIVE - 1],
        ["ZREVRANGE", keys.WAITING, 0, MOST_LIVE - 1],
        ["ZREVRANGE", keys.INCIDENTS, 0, MOST_LIVE - 1],
    )
    ids = dict.fromkeys(entry.decode().partition(":")[0] for index in indexes for entry in index)
    return [place for id in ids if (place := journal.thread_of(store, id))]


def note_ignored(store: Store, trigger: str, message: str) -> None:
    """The history shows a message as it now stands, and may not say that a bot has edited it."""
    store.command("SET", keys.seen(f"ignored:{trigger}:{message}"), "", "EX", journal.REMEMBER_ARRIVALS)


def was_ignored(store: Store, trigger: str, message: str) -> bool:
    return bool(store.command("EXISTS", keys.seen(f"ignored:{trigger}:{message}")))
