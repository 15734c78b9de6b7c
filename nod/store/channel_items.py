"""What a channel keeps beyond its conversations: notes, schedules, and an index of its requests."""

from collections.abc import Iterator

from nod.conversation import events as e
from nod.conversation.state import State
from nod.conversation.values import ChannelItem, Note, Schedule
from nod.store import keys
from nod.store.connection import Store

INDEXED = 2000  # conversations of one channel


def notes(store: Store, channel: str) -> list[Note]:
    stored = store.command("HVALS", keys.notes(channel))
    return sorted(map(Note.model_validate_json, stored), key=lambda note: note.at)


def schedules(store: Store) -> list[Schedule]:
    stored = store.command("HVALS", keys.SCHEDULES)
    return sorted(map(Schedule.model_validate_json, stored), key=lambda schedule: schedule.at)


def conversations_in(store: Store, channel: str, since: float, skip: int, count: int) -> list[str]:
    """By their latest request, newest first."""
    found = store.command("ZREVRANGEBYSCORE", keys.history(channel), "+inf", since, "LIMIT", skip, count)
    return [id.decode() for id in found]


def commands_with(conversation: str, state: State, event: e.Event, now: float) -> Iterator[list[str]]:
    match event:
        case e.Finished() if event.keeps:
            yield ["HSET", home_of(event.keeps), event.keeps.id, event.keeps.model_dump_json()]
        case e.Removed():
            yield ["HDEL", home_of(event.item), event.item.id]
            yield ["HDEL", keys.TICKS, event.item.id]
        case e.Heard() | e.Commanded() if state.inbox and not (
            state.request or state.parent or state.client_call
        ):
            index = keys.history(state.inbox[0].place.channel)
            yield ["ZADD", index, f"{now:.3f}", conversation]
            yield ["ZREMRANGEBYRANK", index, "0", str(-INDEXED - 1)]


def home_of(item: ChannelItem) -> str:
    return keys.notes(item.channel) if isinstance(item, Note) else keys.SCHEDULES
