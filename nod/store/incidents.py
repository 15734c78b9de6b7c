"""What incidents share: each key's alerts, the room for runs, what is open, and how earlier episodes ended."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.outbox import last_word
from nod.conversation.state import State
from nod.conversation.values import Guard, Place
from nod.data import Data, Json
from nod.errors import Damaged
from nod.store import journal, keys
from nod.store.connection import Store, new_id
from nod.text import HOUR

Command = list[str]

OPEN_FOR = 7 * 86400  # A key of which nothing is heard for this long is forgotten.
STALE_SHOWN_FOR = 86400
REMEMBERED_FOR = 90 * 86400
EPISODES = 3
PARTS = ("resolved", "ending")  # of an episode's summary, which are written apart
RANK_WEIGHT = 10**10  # in the queue of held incidents, whose scores are a rank and then a time


class Pointer(Data):
    """What format 2 knew of a sender's group."""

    conversation: str
    firing: bool = True
    members: tuple[str, ...] = ()  # a digest of each, with its start
    earlier: tuple[str, ...] = ()  # the members of the episode before
    storm: str = ""  # the conversation that lists it, if it was not investigated


class Brief(Data):
    """What other runs may know of an open incident."""

    channel: str
    title: str


@dataclass(frozen=True)
class Known:
    """What is stored about one key. It is acted on only under the guards on what was read."""

    trigger: str
    key: str
    now: float
    seen: bool
    tracker: str  # as JSON
    format2: Pointer | None
    format2_at: float
    runs: int  # of its trigger, in the past hour
    storm: str
    in_thread: str  # the conversation that its own Slack thread has already
    guard: Guard
    run_guards: tuple[Guard, ...]  # on what only a new run relies on


def read(store: Store, trigger: str, key: str, delivery: str, place: Place) -> Known:
    guards = [
        Guard(subject="incident", name=f"{trigger}:{key}"),
        Guard(subject="storm", name=trigger),
        Guard(subject="thread", name=f"{place.channel}:{place.thread}"),
        Guard(subject="runs", name=trigger),
    ]
    (seconds, micro), seen, (tracker, pointer, at), starts, *found = store.together(
        ["TIME"],
        ["EXISTS", keys.seen(delivery)],
        ["HMGET", keys.incident(guards[0].name), "alerts", "pointer", "at"],
        ["LRANGE", keys.runs(trigger), 0, -1],
        *map(keys.guarded, guards),
    )
    now, values = seconds + micro / 1e6, [(each or b"").decode() for each in found]
    guards = [each.model_copy(update={"expected": value}) for each, value in zip(guards, values, strict=True)]
    return Known(
        trigger,
        key,
        now,
        bool(delivery and seen),
        (tracker or b"").decode(),
        Pointer.model_validate_json(pointer) if pointer else None,
        float(at or 0),
        sum(float(start) > now - HOUR for start in starts),
        values[1],
        values[2],
        guards[0],
        tuple(guards[1:]),
    )


def is_usable(store: Store, conversation: str) -> bool:
    """An alert must not go to a conversation that has been removed or set aside."""
    exists, aside = store.together(
        ["EXISTS", keys.journal(conversation)], ["HEXISTS", keys.QUARANTINED, conversation]
    )
    return bool(exists and not aside)


def recording(known: Known, tracker: str, delivery: str) -> tuple[list[Guard], list[Command]]:
    """The guards and commands that go with every delivery. A guard fails if another delivery was first."""
    key, guards = keys.incident(known.guard.name), [known.guard]
    commands = [["HSET", key, "alerts", tracker, "version", new_id()], ["EXPIRE", key, str(OPEN_FOR)]]
    if delivery:
        guards.append(Guard(subject="seen", name=delivery, expected="0"))
        commands.append(["SET", keys.seen(delivery), "", "EX", str(journal.REMEMBER_ARRIVALS)])
    return guards, commands


def grouping(known: Known, group_by: tuple[str, ...]) -> list[Command]:
    key = keys.groupings(known.trigger)
    return [
        ["ZADD", key, str(known.now), json.dumps(group_by)],
        ["ZREMRANGEBYSCORE", key, "-inf", str(known.now - OPEN_FOR)],
        ["EXPIRE", key, str(OPEN_FOR)],
    ] * bool(group_by)


def groupings(store: Store, trigger: str) -> list[list[str]]:
    return [json.loads(each) for each in store.command("ZRANGE", keys.groupings(trigger), 0, -1)]


# The room for runs, and the incidents that wait for it


def counting_run(known: Known, limit: int) -> list[Command]:
    key = keys.runs(known.trigger)
    return [["LPUSH", key, str(known.now)], ["LTRIM", key, "0", str(limit - 1)], ["EXPIRE", key, str(HOUR)]]


def opening_list(known: Known, storm: str) -> list[Command]:
    return [["SET", keys.storm(known.trigger), storm, "EX", str(HOUR)]] if storm != known.storm else []


def holding(known: Known, conversation: str, rank: int) -> list[Command]:
    key = keys.held(known.trigger)
    return [
        ["ZADD", key, "LT", str(rank * RANK_WEIGHT + known.now), conversation],
        ["EXPIRE", key, str(OPEN_FOR)],
    ]


def first_held(store: Store, trigger: str) -> tuple[str, int] | None:
    """Returns the conversation and rank of the worst, and of those the oldest."""
    found = store.command("ZRANGE", keys.held(trigger), 0, 0, "WITHSCORES", withscores=True)
    return next(((id.decode(), int(float(score) // RANK_WEIGHT)) for id, score in found), None)


def no_longer_held(trigger: str, conversation: str) -> list[Command]:
    return [["ZREM", keys.held(trigger), conversation]]


def taken_off_list(conversation: str, state: State) -> Iterator[tuple[str, e.Event]]:
    if state.incident and state.incident.held and (alert := state.incident.alert).storm:
        about = {"trigger": alert.trigger, "channel": alert.place.channel, "conversation": conversation}
        yield alert.storm, e.Listed.model_validate(about | {"status": "investigated"})


# What is open, and what has just been changed


def still_open(conversation: str, brief: Brief, stale_at: float) -> list[Command]:
    return [
        ["ZADD", keys.INCIDENTS, f"{stale_at:.3f}", conversation],
        ["HSET", keys.BRIEFS, conversation, brief.model_dump_json()],
    ]


def closed(conversation: str) -> list[Command]:
    return [["ZREM", keys.INCIDENTS, conversation], ["HDEL", keys.BRIEFS, conversation]]


def resolved(known: Known, conversation: str, topic: str) -> list[Command]:
    ended = remember(f"{known.trigger}:{topic}", f"{conversation}:resolved", known.now)
    return [*closed(conversation), *no_longer_held(known.trigger, conversation), *ended]


def open_since(store: Store, since: float, limit: int) -> dict[str, Brief]:
    """Returns the open incidents that were not yet stale at that time, the latest heard of first."""
    ids = store.command("ZREVRANGEBYSCORE", keys.INCIDENTS, "+inf", since, "LIMIT", 0, limit)
    briefs = store.command("HMGET", keys.BRIEFS, *ids) if ids else []
    return {
        id.decode(): Brief.model_validate_json(each) for id, each in zip(ids, briefs, strict=True) if each
    }


def brief_of(store: Store, conversation: str) -> Brief | None:
    """Returns None unless it is an open incident."""
    stored = store.command("HGET", keys.BRIEFS, conversation)
    return Brief.model_validate_json(stored) if stored else None


def note_change(conversation: str, state: State, event: e.Event, now: float) -> Iterator[Command]:
    """A call that may have changed something is remembered for an hour, for the runs of alerts."""
    if isinstance(event, e.Finished) and not event.read_only:
        call = state.calls[event.call]
        if call.starts and not (call.plan or call.inner or call.suspension):
            yield ["ZADD", keys.CHANGES, f"{now:.3f}", f"{conversation}:{call.id}"]
            yield ["ZREMRANGEBYSCORE", keys.CHANGES, "-inf", f"{now - HOUR:.3f}"]


def recent_changes(store: Store, now: float, limit: int, but_in: str) -> Iterator[tuple[set[str], Call]]:
    """Yields the latest first, each with the channels whose words may have shaped it."""
    found = store.command("ZREVRANGEBYSCORE", keys.CHANGES, "+inf", now - HOUR, "LIMIT", 0, limit)
    states: dict[str, State] = {}
    for conversation, _, id in (each.decode().partition(":") for each in found):
        with suppress(Damaged, e.NewerFormat):
            if conversation != but_in and conversation not in states:
                states[conversation] = journal.read(store, conversation).state
            if (state := states.get(conversation)) and (call := state.calls.get(id)):
                places = (
                    journal.thread_of(store, state.home(conversation)),
                    state.parent and state.parent.place,
                )
                yield {place.channel for place in places if place} | state.heard_in, call


# Earlier episodes


def episodes(store: Store, trigger: str, topic: str) -> list[Json]:
    """The last few, oldest first. Older ones are dropped."""
    key = keys.episodes(f"{trigger}:{topic}")
    stored = {name.decode(): json.loads(value) for name, value in store.command("HGETALL", key).items()}
    ids = sorted((name for name in stored if ":" not in name), key=lambda id: stored[id]["at"])[-EPISODES:]
    if old := [name for name in stored if name.partition(":")[0] not in ids]:
        store.command("HDEL", key, *old)
    return [stored[id] | {part: stored.get(f"{id}:{part}", "") for part in PARTS} for id in ids]


def remember(topic: str, field: str, value: object) -> Iterator[list[str]]:
    yield ["HSET", keys.episodes(topic), field, json.dumps(value)]
    yield ["EXPIRE", keys.episodes(topic), str(REMEMBERED_FOR)]


def episode_summary(conversation: str, state: State, event: e.Event) -> Iterator[list[str]]:
    """Each request in an alert's thread brings that episode's summary up to date."""
    alert = state.incident and state.incident.alert
    if (
        alert
        and alert.topic
        and state.heard_in <= {alert.place.channel}  # Words from a direct message stay there.
        and isinstance(event, e.Replied | e.Ended | e.Finished)
        and state.ends_request(event)
    ):
        changes = [
            call.summary
            for call in state.calls.values()
            if call.result and not (call.result.read_only or call.plan or call.inner)
        ]
        topic = f"{alert.trigger}:{alert.topic}"
        if isinstance(event, e.Finished):  # a typed call, whose result is not folded yet
            changes.append(state.calls[event.call].summary.rpartition(": ")[0] + f": {event.outcome}")
        else:
            yield from remember(topic, f"{conversation}:ending", last_word(event)[:1000])
        yield from remember(topic, conversation, {"at": alert.at, "calls": changes[-20:]})


def forgotten(conversation: str, state: State) -> Iterator[Command]:
    yield from (
        ["ZREM", keys.CHANGES, f"{conversation}:{id}"] for id, call in state.calls.items() if call.starts
    )
    if state.incident and (alert := state.incident.alert).topic:
        yield from (*closed(conversation), *no_longer_held(alert.trigger, conversation))
        fields = [conversation, *(f"{conversation}:{part}" for part in PARTS)]
        yield ["HDEL", keys.episodes(f"{alert.trigger}:{alert.topic}"), *fields]
