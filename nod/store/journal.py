"""What any process may do with journals without a lease: append from outside, read, and find."""

import json
import re
from collections.abc import Iterable, Iterator

from redis import ResponseError

from nod.audit.records import audit_records
from nod.conversation.events import (
    FORMAT_VERSION,
    Called,
    Event,
    Listed,
    NewerFormat,
    Repeated,
    Triggered,
    encode,
    masked,
)
from nod.conversation.fold import Fold
from nod.conversation.state import State
from nod.conversation.values import SIDES, Guard, Place, Side
from nod.data import Json
from nod.errors import Damaged
from nod.store import clients, keys
from nod.store.connection import Store, new_id

REMEMBER_ARRIVALS = 2 * 86400  # Slack can retry for a day
COUNTS_WAIT = 2  # seconds, so that one update shows many deliveries


def receive(
    store: Store,
    event: Event,
    once: str,
    conversation: str = "",
    thread: Place | None = None,
    may_open: bool = True,
) -> str | None:
    """Store an event from outside, unless one named `once` was stored before.

    It joins the named conversation, or else the thread's, which it may open if need be. Returns the
    conversation, or None if there is none.
    """
    target = conversation or new_id()
    while True:
        options = append_options(target, ["bot"]) | {
            "seen": keys.seen(once),
            "remember": REMEMBER_ARRIVALS,
            "may_open": may_open and not conversation,
            "thread": keys.thread(thread.channel, thread.thread) if thread and thread.thread else None,
            "owned_keys": keys.owned_keys(target),
        }
        status, detail = store.script("receive", options, [encode(masked(event))])
        if status == b"newer":
            raise NewerFormat(detail)
        if status != b"elsewhere":
            store.wake(detail)
            return target if status == b"stored" else None
        target = detail.decode()


def post(
    store: Store,
    posts: Iterable[tuple[str, Event]],
    guards: Iterable[Guard] = (),
    commands: Iterable[list[str]] = (),
    wake: tuple[Side, ...] = SIDES,
) -> bool:
    """Store trusted events from outside, each in its conversation, with the commands. False if a guard did not hold."""
    options, commands = [], list(commands)
    for conversation, raw in posts:
        event = masked(raw)
        opens = isinstance(event, Triggered | Called) or (isinstance(event, Listed) and bool(event.title))
        sides: Iterable[Side] = ["bot"] if isinstance(event, Repeated) else wake
        delay = {"wake_in": COUNTS_WAIT} if isinstance(event, Repeated | Listed) else {}
        options.append(
            append_options(conversation, sides) | delay | {"event": encode(event).decode(), "opens": opens}
        )
        commands += audited(conversation, State(), event)
        commands += clients.commands_with(conversation, State(), event)
        if isinstance(event, Triggered) and event.place.thread:
            thread = keys.thread(event.place.channel, event.place.thread)
            commands += [["SET", thread, conversation], ["SADD", keys.owned_keys(conversation), thread]]
    if not (
        answer := store.script(
            "post", {"posts": options, "guards": guard_options(guards), "commands": commands}
        )
    ):
        return False
    if answer[0] == b"newer":
        raise NewerFormat(answer[1])
    store.wake(answer[1])
    return True


def audited(conversation: str, state: State, event: Event) -> Iterator[list[str]]:
    for record in audit_records(state, event):
        given = {name: value for name, value in record.items() if value not in ("", (), None)}
        yield [
            "XADD",
            keys.AUDIT,
            "*",
            "r",
            json.dumps({"conversation": conversation} | given, separators=(",", ":")),
        ]


def guard_options(guards: Iterable[Guard]) -> list[Json]:
    return [{"read": keys.guarded(guard), "expected": guard.expected} for guard in guards]


def append_options(conversation: str, wake: Iterable[Side]) -> Json:
    return {
        "id": conversation,
        "journal": keys.journal(conversation),
        "version": FORMAT_VERSION,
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


def quarantine(store: Store, conversation: str, cause: str) -> None:
    """Neither side works on it until an operator brings it back. A bot tells its people."""
    _change_quarantine(store, conversation, cause)


def bring_back(store: Store, conversation: str) -> bool:
    return _change_quarantine(store, conversation, None)


def _change_quarantine(store: Store, conversation: str, cause: str | None) -> bool:
    options = {"cause": cause, "quarantined": keys.QUARANTINED, "told": keys.told_of_quarantine(conversation)}
    return bool(store.script("quarantine", append_options(conversation, SIDES) | options))


def why_quarantined(store: Store, conversation: str) -> str:
    return str((store.command("HGET", keys.QUARANTINED, conversation) or b"").decode())


def all_quarantined(store: Store) -> dict[str, str]:
    return {id.decode(): cause.decode() for id, cause in store.command("HGETALL", keys.QUARANTINED).items()}


def told_of_quarantine(store: Store, conversation: str) -> int:
    return int(store.command("GET", keys.told_of_quarantine(conversation)) or 0)


def note_told_of_quarantine(store: Store, conversation: str, length: int) -> None:
    store.command("SET", keys.told_of_quarantine(conversation), length)


def thread_of(store: Store, conversation: str) -> Place | None:
    """Found without the journal or the delivery record, either of which may be damaged."""
    for key in store.command("SMEMBERS", keys.owned_keys(conversation)):
        if found := re.fullmatch(keys.thread("(.+)", "(.+)"), key.decode()):
            return Place(channel=found[1], thread=found[2])
    return None


def exists(store: Store, conversation: str) -> bool:
    return bool(store.command("EXISTS", keys.journal(conversation)))


def of_thread(store: Store, channel: str, ts: str) -> str:
    return str((store.command("GET", keys.thread(channel, ts)) or b"").decode())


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
