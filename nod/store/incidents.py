"""Which conversation each open alert belongs to, and how a trigger's earlier episodes ended."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from nod.conversation import events as e
from nod.conversation.outbox import last_word
from nod.conversation.state import State
from nod.conversation.values import Guard, Place
from nod.data import Data, Json
from nod.store import journal, keys
from nod.store.connection import Store

HOUR = 3600
OPEN_FOR = 7 * 86400  # an alert of which nothing is heard for this long counts as over
REMEMBERED_FOR = 90 * 86400
EPISODES = 3
PARTS = ("resolved", "ending")  # of an episode's summary, which are written apart


class Pointer(Data):
    conversation: str
    firing: bool = True
    members: tuple[str, ...] = ()  # a digest of each, with its start
    earlier: tuple[str, ...] = ()  # the members of the episode before
    storm: str = ""  # the conversation that lists it, if it was not investigated


@dataclass(frozen=True)
class AlertState:
    """What is known of one alert. It is acted on only under the guards on what was read."""

    trigger: str
    key: str
    now: float
    seen: bool
    pointer: Pointer | None
    heard_at: float
    runs: int  # of its trigger, in the past hour
    storm: str
    in_thread: str  # the conversation that its own Slack thread has already
    guards: tuple[Guard, ...]  # on the pointer, then on what only a new run relies on


def alert_state(store: Store, trigger: str, key: str, delivery: str, place: Place) -> AlertState:
    guards = [
        Guard(subject="incident", name=f"{trigger}:{key}"),
        Guard(subject="storm", name=trigger),
        Guard(subject="thread", name=f"{place.channel}:{place.thread}"),
        Guard(subject="runs", name=trigger),
    ]
    (seconds, micro), seen, heard_at, starts, *found = store.together(
        ["TIME"],
        ["EXISTS", keys.seen(delivery)],
        ["HGET", keys.incident(guards[0].name), "at"],
        ["LRANGE", keys.runs(trigger), 0, -1],
        *map(keys.guarded, guards),
    )
    now, read = seconds + micro / 1e6, [(each or b"").decode() for each in found]
    pointer = Pointer.model_validate_json(read[0]) if read[0] else None
    return AlertState(
        trigger,
        key,
        now,
        bool(delivery and seen),
        pointer if pointer and journal.exists(store, pointer.conversation) else None,
        float(heard_at or 0),
        sum(float(start) > now - HOUR for start in starts),
        read[1],
        read[2],
        tuple(
            guard.model_copy(update={"expected": value}) for guard, value in zip(guards, read, strict=True)
        ),
    )


def recording(
    known: AlertState,
    pointer: Pointer,
    posts: list[tuple[str, e.Event]],
    delivery: str,
    topic: str,
    limit: int,
) -> tuple[tuple[Guard, ...], list[list[str]]]:
    """The guards and commands that go with a delivery's events. A guard fails if another delivery was first."""
    incident, trigger, guards = keys.incident(f"{known.trigger}:{known.key}"), known.trigger, known.guards[:1]
    commands = [
        ["HSET", incident, "pointer", pointer.model_dump_json(), "at", str(known.now)],
        ["EXPIRE", incident, str(OPEN_FOR)],
    ]
    if delivery:
        guards += (Guard(subject="seen", name=delivery, expected="0"),)
        commands.append(["SET", keys.seen(delivery), "", "EX", str(journal.REMEMBER_ARRIVALS)])
    for _, event in posts:
        if isinstance(event, e.Resolved):
            commands += remember(f"{trigger}:{topic}", f"{pointer.conversation}:resolved", known.now)
        if not isinstance(event, e.Triggered):
            continue
        guards += known.guards[1:]
        if not event.held:
            commands += [
                ["LPUSH", keys.runs(trigger), str(known.now)],
                ["LTRIM", keys.runs(trigger), "0", str(limit - 1)],
            ]
            commands.append(["EXPIRE", keys.runs(trigger), str(HOUR)])
        elif pointer.storm != known.storm:
            commands.append(["SET", keys.storm(trigger), pointer.storm, "EX", str(HOUR)])
    return guards, commands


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


def forgotten(conversation: str, state: State) -> Iterator[list[str]]:
    if state.incident and (alert := state.incident.alert).topic:
        yield [
            "HDEL",
            keys.episodes(f"{alert.trigger}:{alert.topic}"),
            conversation,
            *(f"{conversation}:{part}" for part in PARTS),
        ]
