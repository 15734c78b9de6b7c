"""What a channel keeps beyond its conversations: notes, schedules, and an index of its requests."""

from collections.abc import Iterator

from nod.audit.records import removed
from nod.conversation import events as e
from nod.conversation.state import State
from nod.conversation.values import ChannelItem, Guard, Note, Schedule
from nod.store import audit, keys
from nod.store.connection import Store

INDEXED = 2000  # conversations of one channel


def none_added(store: Store) -> Guard:
    """Take this before counting notes or schedules. The count is then never too low while it holds."""
    return Guard(subject="items", expected=(store.command("GET", keys.ITEMS_ADDED) or b"").decode())


def notes(store: Store, channel: str) -> list[Note]:
    stored = store.command("HVALS", keys.notes(channel))
    return sorted(map(Note.model_validate_json, stored), key=lambda note: note.at)


def schedules(store: Store) -> list[Schedule]:
    stored = store.command("HVALS", keys.SCHEDULES)
    return sorted(map(Schedule.model_validate_json, stored), key=lambda schedule: schedule.at)


def conversations_in(store: Store, channel: str, since: float, skip: int, count: int) -> list[str]:
    """They are sorted by their latest request, newest first."""
    found = store.command("ZREVRANGEBYSCORE", keys.history(channel), "+inf", since, "LIMIT", skip, count)
    return [id.decode() for id in found]


def item_changes(conversation: str, state: State, event: e.Event, now: float) -> Iterator[list[str]]:
    match event:
        case e.Finished() if event.keeps:
            yield ["HSET", home_of(event.keeps), event.keeps.id, event.keeps.model_dump_json()]
            yield ["INCR", keys.ITEMS_ADDED]
        case e.Removed():
            yield from removal(event.item)
        case e.Heard() | e.Commanded() if state.inbox and not (
            state.request or state.parent or state.client_call
        ):
            index = keys.history(state.inbox[0].place.channel)
            yield ["ZADD", index, f"{now:.3f}", conversation]
            yield ["ZREMRANGEBYRANK", index, "0", str(-INDEXED - 1)]


def removal(item: ChannelItem) -> list[list[str]]:
    return [["HDEL", home_of(item), item.id], ["HDEL", keys.TICKS, item.id]]


def remove_as_operator(store: Store, item: ChannelItem) -> None:
    store.together(audit.adding("", removed(item, "operator")), *removal(item))


def home_of(item: ChannelItem) -> str:
    return keys.notes(item.channel) if isinstance(item, Note) else keys.SCHEDULES
