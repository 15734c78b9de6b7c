"""Begins a run when a schedule ticks. Every bot looks, and one of them wins each tick."""

import structlog

from nod.config.schema import Config
from nod.conversation.events import NewerFormat, Triggered
from nod.conversation.fold import Fold
from nod.conversation.values import Person, Place, Schedule
from nod.cron import Cron, next_tick
from nod.errors import Damaged
from nod.store import channel_items, journal, ticks
from nod.store.connection import Store
from nod.store.ticks import Tick

log = structlog.get_logger()

LOOK_EVERY = 1
LATE_AFTER = 10  # seconds
MAX_TITLE = 150


def configured(config: Config) -> dict[str, Schedule]:
    """By the trigger's name. With other times it is another schedule, which has missed nothing."""
    return {
        name: Schedule(
            id=f"{name} {trigger.cron} {trigger.timezone}",
            channel=trigger.channel,
            text=trigger.prompt,
            author=Person(id=f"trigger:{name}"),
            at=0,
            cron=trigger.cron,
            timezone=trigger.timezone,
            tools=trigger.tools,
        )
        for name, trigger in config.triggers.items()
        if trigger.cron
    }


def made_in_chat(config: Config, store: Store) -> dict[str, Schedule]:
    """Those that may run. One in a channel that [access] has since closed could not be cancelled there."""
    access = config.access

    def is_open(channel: str) -> bool:
        return (
            access.direct_messages if channel.startswith("D") else channel in (access.channels or [channel])
        )

    return {f"chat-{each.id}": each for each in channel_items.schedules(store) if is_open(each.channel)}


class Ticker:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store, self.configured = config, store, configured(config)
        self.awaited: dict[str, Fold] = {}  # the runs that hold up a tick, as far as they have been read

    def look(self) -> None:
        now, latest = ticks.latest(self.store)
        self.awaited = {
            tick.conversation: self.awaited[tick.conversation]
            for tick in latest.values()
            if tick.conversation in self.awaited
        }
        for name, schedule in (made_in_chat(self.config, self.store) | self.configured).items():
            if name in self.configured and schedule.id not in latest:
                ticks.begin(self.store, schedule.id, now)
                continue
            try:
                self._tick(name, schedule, latest.get(schedule.id), now)
            except (Damaged, NewerFormat) as error:  # of its last run; the other schedules go on
                log.error(str(error), schedule=name)

    def _tick(self, name: str, schedule: Schedule, last: Tick | None, now: float) -> None:
        cron, since = Cron(schedule.cron, schedule.timezone), last.due if last else schedule.at
        if next_tick(cron, since) > now or (last and self._still_runs(name, last.conversation)):
            return
        due = cron.latest(since, now)
        assert due
        late = now - due > LATE_AFTER or due > next_tick(cron, since)
        words = " ".join(schedule.text.split())
        event = Triggered(
            trigger=name,
            place=Place(channel=schedule.channel),
            prompt=schedule.text + f"\n[Nod] This run is late. It was due {cron.local(due)}." * late,
            title=words if len(words) <= MAX_TITLE else words[: MAX_TITLE - 1] + "…",
            tools=schedule.tools,
            due=due,
            late=late,
            people=schedule.people,
        )
        if ticks.fire(self.store, schedule, last, event, in_config=name in self.configured):
            log.info("tick", schedule=name, late=late)

    def _still_runs(self, name: str, conversation: str) -> bool:
        """What people go on to ask in its thread does not count."""
        if not journal.exists(self.store, conversation) or journal.why_quarantined(self.store, conversation):
            return False
        fold = journal.read(self.store, conversation, self.awaited.get(conversation))
        runs = bool(fold.state.current and fold.state.current.person.is_nobody)
        if runs and conversation not in self.awaited:
            log.warning("a tick waits for the last run to end", schedule=name, conversation=conversation)
            self.awaited[conversation] = fold
        return runs
