"""What any process may do with journals without a lease: read, find and quarantine them."""

import re
from collections.abc import Iterable
from contextlib import suppress

from redis import ResponseError

from nod.conversation.events import NewerFormat
from nod.conversation.fold import Fold
from nod.conversation.values import SIDES, UNKNOWN_SOURCES, Place, Side
from nod.data import Json
from nod.errors import Damaged
from nod.store import keys
from nod.store.connection import Store

REMEMBER_ARRIVALS = 2 * 86400  # Slack can retry for a day


def wake_options(conversation: str, wake: Iterable[Side]) -> Json:
    return {
        "id": conversation,
        "journal": keys.journal(conversation),
        "wake": [{"name": s, "due": keys.due(s), "lease": keys.lease(s, conversation)} for s in wake],
    }


def stored_events(store: Store, conversation: str, skip: int = 0) -> list[bytes]:
    """A key that is no list counts as one entry that cannot be read."""
    try:
        return list(store.command("LRANGE", keys.journal(conversation), skip, -1))
    except ResponseError as error:
        if "WRONGTYPE" not in str(error):
            raise
        return [f"{keys.journal(conversation)} is not a list".encode()]


def read(store: Store, conversation: str, so_far: Fold | None = None) -> Fold:
    fold = so_far or Fold()
    try:
        return fold.read(stored_events(store, conversation, fold.state.length))
    except Damaged as damage:
        quarantine(store, conversation, str(damage))
        raise Damaged(f"Conversation {conversation} is damaged. {damage}") from damage


def sources_of(store: Store, conversation: str) -> set[str]:
    """Its posts may repeat whatever it or its subagents read, so rules must know of that wherever they are quoted."""
    with suppress(Damaged, NewerFormat):
        if (state := read(store, conversation).state).length:
            # A subagent's journal may be removed first, but then it has returned what it read.
            subagents = (
                each.child for each in state.calls.values() if each.child and exists(store, each.child)
            )
            return state.sources_shown.union(*(sources_of(store, each) for each in subagents))
    return {UNKNOWN_SOURCES}


def quarantine(store: Store, conversation: str, cause: str) -> None:
    """Neither side works on it until an operator brings it back. A bot tells its people."""
    _change_quarantine(store, conversation, cause)


def bring_back(store: Store, conversation: str) -> bool:
    return _change_quarantine(store, conversation, None)


def _change_quarantine(store: Store, conversation: str, cause: str | None) -> bool:
    options = {"cause": cause, "quarantined": keys.QUARANTINED, "told": keys.told_of_quarantine(conversation)}
    return bool(store.script("quarantine", wake_options(conversation, SIDES) | options))


def why_quarantined(store: Store, conversation: str) -> str:
    return str((store.command("HGET", keys.QUARANTINED, conversation) or b"").decode())


def all_quarantined(store: Store) -> dict[str, str]:
    return {id.decode(): cause.decode() for id, cause in store.command("HGETALL", keys.QUARANTINED).items()}


def told_of_quarantine(store: Store, conversation: str) -> int:
    return int(store.command("GET", keys.told_of_quarantine(conversation)) or 0)


def note_told_of_quarantine(store: Store, conversation: str, length: int) -> None:
    store.command("SET", keys.told_of_quarantine(conversation), length)


def thread_of(store: Store, conversation: str) -> Place | None:
    """It is found without the journal or the delivery record, either of which may be damaged."""
    for key in store.command("SMEMBERS", keys.owned_keys(conversation)):
        if found := re.fullmatch(keys.thread("(.+)", "(.+)"), key.decode()):
            return Place(channel=found[1], thread=found[2])
    return None


def exists(store: Store, conversation: str) -> bool:
    return bool(store.command("EXISTS", keys.journal(conversation)))


def of_thread(store: Store, channel: str, ts: str) -> str:
    return str((store.command("GET", keys.thread(channel, ts)) or b"").decode())


def run_shown(store: Store, place: Place) -> tuple[str, str]:
    """The conversation and call that the thread's first message shows, if it shows one from another place."""
    stored = store.command("GET", keys.run_shown(place.channel, place.thread)) or b""
    conversation, _, call = stored.decode().partition(":")
    return conversation, call


def posting_in(store: Store, place: Place) -> set[str]:
    """The conversations whose posts a thread holds."""
    return {of_thread(store, place.channel, place.thread), run_shown(store, place)[0]} - {""}


def waiting_for(store: Store, approvers: Iterable[str], limit: int) -> list[tuple[str, str]]:
    """The conversation and id of each one's oldest cards, oldest first."""
    asked_at: dict[bytes, float] = {}
    for id in approvers:
        asked_at.update(
            store.command("ZRANGE", keys.waiting_for(id), 0, limit, "WITHSCORES", withscores=True)
        )
    entries = (
        entry.decode().partition(":") for entry in sorted(asked_at, key=lambda each: float(asked_at[each]))
    )
    return [(conversation, approval) for conversation, _, approval in entries]


def newest_first(store: Store, only_open: bool) -> list[str]:
    times = last_active(store, only_open)
    return sorted(times, key=times.__getitem__, reverse=True)


def last_active(store: Store, only_open: bool = False) -> dict[str, float]:
    options = {"journal": keys.journal(""), "lease": keys.lease("worker", ""), "due": keys.due("worker")}
    times: dict[str, float] = {}
    cursor = None
    while cursor != b"0":
        cursor, lines = store.script("list", options | {"cursor": (cursor or b"0").decode()})
        for line in lines.decode().splitlines():
            at, ended, id = line.split(" ", 2)
            if not (only_open and ended == "1"):
                times[id] = float(at)
    return times


def granted(store: Store, now: float, limit: int) -> list[tuple[str, str]]:
    """The conversation and card of each grant whose time is not up. It may have ended otherwise."""
    return _cards(store.command("ZRANGEBYSCORE", keys.GRANTS, now, "+inf", "LIMIT", 0, limit))


def awaiting_review(store: Store, limit: int) -> list[tuple[str, str]]:
    return _cards(store.command("ZRANGE", keys.REVIEWS, 0, limit))


def _cards(entries: Iterable[bytes]) -> list[tuple[str, str]]:
    return [
        (conversation, card) for conversation, _, card in (each.decode().partition(":") for each in entries)
    ]
