"""Each schedule's latest tick. It changes only in the append that begins the run, so a tick fires once."""

from nod.conversation.events import Skipped, Triggered
from nod.conversation.values import Guard, Schedule
from nod.data import Data
from nod.store import keys
from nod.store.commit import commit
from nod.store.connection import Store, new_id


class Tick(Data):
    due: float
    conversation: str = ""  # of its run; empty until there has been one


def latest(store: Store) -> tuple[float, dict[str, Tick]]:
    """The time by Redis's clock, which all bots share, and the ticks by schedule."""
    (seconds, micro), stored = store.together(["TIME"], ["HGETALL", keys.TICKS])
    return seconds + micro / 1e6, {id.decode(): Tick.model_validate_json(each) for id, each in stored.items()}


def begin(store: Store, schedule: str, now: float) -> None:
    """A schedule that is new in the config has missed nothing."""
    store.command("HSETNX", keys.TICKS, schedule, Tick(due=now).model_dump_json())


def note_absences(store: Store, configured: set[str], absent: set[str]) -> set[str]:
    """Records which schedules have left the config. Returns those that are back in it."""
    noted = {id.decode() for id in store.command("SMEMBERS", keys.ABSENT_SCHEDULES)}
    if absent - noted:
        store.command("SADD", keys.ABSENT_SCHEDULES, *absent)
    return noted & configured


def put_back(store: Store, schedule: str, tick: Tick | None) -> None:
    """With a tick, the schedule goes on from that."""
    moves = [["HSET", keys.TICKS, schedule, tick.model_dump_json()]] if tick else []
    store.together(*moves, ["SREM", keys.ABSENT_SCHEDULES, schedule])


def fire(
    store: Store,
    schedule: Schedule,
    last: Tick | None,
    due: float,
    event: Triggered | Skipped | None,
    in_config: bool,
) -> bool:
    """Returns False if another bot was first, or the schedule has just been cancelled."""
    tick = Tick(due=due, conversation=last.conversation if last and not event else new_id())
    guards = [Guard(subject="tick", name=schedule.id, expected=last.model_dump_json() if last else "")]
    if not in_config:
        guards.append(Guard(subject="schedule", name=schedule.id, expected="1"))
    commands = [["HSET", keys.TICKS, schedule.id, tick.model_dump_json()]]
    return not commit(store, [(tick.conversation, event)] if event else [], guards, commands).failed
