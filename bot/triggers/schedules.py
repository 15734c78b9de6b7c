"""Begins a run when a schedule ticks. Every bot looks, and one of them wins each tick."""

from collections.abc import Callable

import structlog

from nod.config.schema import Config
from nod.conversation.events import NewerFormat, Skipped, Triggered
from nod.conversation.fold import Fold
from nod.conversation.origin import FROM_CHAT, Origin
from nod.conversation.values import Person, Place, Schedule
from nod.cron import Cron, next_tick
from nod.errors import Damaged, NotServed, Unavailable
from nod.store import channel_items, journal, ticks, trust
from nod.store.commit import receive
from nod.store.connection import Store
from nod.store.ticks import Tick
from nod.text import HOUR, on_one_line

log = structlog.get_logger()

LOOK_EVERY = 1
LATE_AFTER = 10  # seconds
MAX_TITLE = 150


def is_schedule(config: Config, trigger: str) -> bool:
    return trigger.startswith(FROM_CHAT) or trigger in configured(config)


def configured(config: Config) -> dict[str, Schedule]:
    """The key is the trigger's name. With other times it is another schedule, which has missed nothing."""
    return {
        name: Schedule(
            id=f"{name} {trigger.cron} {trigger.timezone}",
            channel=trigger.channel,
            text=trigger.prompt,
            author=Person(id=Origin.trigger(name)),
            at=0,
            cron=trigger.cron,
            timezone=trigger.timezone,
            tools=trigger.tools,
        )
        for name, trigger in config.triggers.items()
        if trigger.cron
    }


def made_in_chat(store: Store) -> dict[str, Schedule]:
    return {FROM_CHAT + each.id: each for each in channel_items.schedules(store)}


class Ticker:
    def __init__(self, config: Config, store: Store, admit: Callable[[Person, Place], Person]) -> None:
        self.store, self.configured, self.admit = store, configured(config), admit
        self.awaited: dict[str, Fold] = {}  # the runs that hold up a tick, as far as they have been read
        self.told: dict[str, int] = {}  # the number of the latest notice about each of those
        self.approvers = config.approvals.approvers
        self.first_look = True

    def _follow_config(self) -> None:
        """A schedule that is put back has missed nothing.

        After the first look, it is absent only from another bot's config, as during a deploy, and so goes on.
        """
        now, latest = ticks.latest(self.store)
        own = {schedule.id for schedule in self.configured.values()}
        absent = {id for id in latest if " " in id} - own  # The id of one from chat has no space.
        for id in ticks.note_absences(self.store, own, absent):
            tick = latest[id].model_copy(update={"due": now}) if self.first_look and id in latest else None
            ticks.put_back(self.store, id, tick)
        self.first_look = False

    def look(self) -> None:
        self._follow_config()
        now, latest = ticks.latest(self.store)
        self.awaited = {
            tick.conversation: self.awaited[tick.conversation]
            for tick in latest.values()
            if tick.conversation in self.awaited
        }
        self.told = {id: notice for id, notice in self.told.items() if id in self.awaited}
        for name, schedule in (made_in_chat(self.store) | self.configured).items():
            if name in self.configured and schedule.id not in latest:
                ticks.begin(self.store, schedule.id, now)
                continue
            try:
                self._tick(name, schedule, latest.get(schedule.id), now)
            except (Damaged, NewerFormat, Unavailable) as error:  # The other schedules go on.
                log.error(str(error), schedule=name)

    def _tick(self, name: str, schedule: Schedule, last: Tick | None, now: float) -> None:
        cron, since = Cron(schedule.cron, schedule.timezone), last.due if last else schedule.at
        if (first := next_tick(cron, since)) > now:
            return
        if first <= (restored_at := trust.restored_at(self.store)):
            self._skip_past(name, schedule, last, cron.local(first), restored_at)
            return
        if last and self._still_runs(name, schedule, last.conversation, now - first):
            return
        due = cron.latest(since, now)
        assert due
        late = now - due > LATE_AFTER or due > first
        place, in_config = Place(channel=schedule.channel), name in self.configured
        event: Triggered | Skipped | None
        try:
            people = () if in_config else self._admitted(schedule, place)
            event = Triggered(
                trigger=name,
                place=place,
                prompt=schedule.text + f"\n[Nod] This run is late. It was due {cron.local(due)}." * late,
                title=on_one_line(schedule.text, MAX_TITLE),
                tools=schedule.tools,
                due=due,
                late=late,
                people=people,
                sources=schedule.sources,
            )
        except NotServed as refusal:
            text = (
                f"A schedule ({cron.in_words}) did not run, and will not while this lasts. {refusal} "
                f"To cancel it, use /nod schedules in its channel, or `nod schedules cancel {schedule.id}`."
            )
            event = (
                None if last and self._was_skipped(last) else Skipped(trigger=name, place=place, text=text)
            )
        if ticks.fire(self.store, schedule, last, due, event, in_config):
            log.info("tick", schedule=name, late=late, skipped=not isinstance(event, Triggered))

    def _skip_past(self, name: str, schedule: Schedule, last: Tick | None, first: str, until: float) -> None:
        """Any tick up to a restore may have fired, so none is run."""
        text = (
            f'Nod was restored from a backup, so I cannot tell whether the schedule "{on_one_line(schedule.text, 80)}" '
            f"ran when it was due, from {first} on. I will not make up for that, so check it."
        )
        self._tell(name, schedule, text, once=f"restored:{name}:{until}")
        ticks.fire(self.store, schedule, last, until, None, name in self.configured)

    def _tell(self, name: str, schedule: Schedule, text: str, once: str) -> None:
        to = self.approvers if Origin.of(schedule.author.id).unattended else (schedule.author.id,)
        receive(
            self.store,
            Skipped(trigger=name, place=Place(channel=schedule.channel), text=text, to=to),
            once=once,
        )

    def _admitted(self, schedule: Schedule, place: Place) -> tuple[Person, ...]:
        """A schedule acts for the people who made it, and only while each of them could ask for it there."""
        people = []
        for person in schedule.people or [schedule.author]:
            try:
                people.append(self.admit(person, place))
            except NotServed as refusal:
                why = f"the answer would be: {refusal}" if str(refusal) else "their account is gone."
                raise NotServed(f"It acts for {person.name or person.id}, and {why}") from None
        return tuple(people)

    def _was_skipped(self, last: Tick) -> bool:
        state = journal.read(self.store, last.conversation).state
        return bool(state.length and not state.incident)

    def _still_runs(self, name: str, schedule: Schedule, conversation: str, waited: float) -> bool:
        """What people go on to ask in its thread does not count."""
        if not journal.exists(self.store, conversation) or journal.why_quarantined(self.store, conversation):
            return False
        fold = journal.read(self.store, conversation, self.awaited.get(conversation))
        runs = bool(fold.state.current and fold.state.current.unattended)
        if runs and conversation not in self.awaited:
            log.warning("a tick waits for the last run to end", schedule=name, conversation=conversation)
            self.awaited[conversation] = fold
        if runs and (waited >= HOUR or (fold.state.request and not fold.state.request.working)):
            self._tell_of_wait(name, schedule, conversation, waited)
        return runs

    def _tell_of_wait(self, name: str, schedule: Schedule, conversation: str, waited: float) -> None:
        """Its channel is told at once, and again after one hour, two, four and so on."""
        if self.told.get(conversation) == (number := int(waited // HOUR).bit_length()):
            return
        due = f"has been due for {int(waited // HOUR)}h" if number else "is due"
        text = (
            f'The schedule "{on_one_line(schedule.text, 80)}" {due}, but its last run still waits, as for an '
            "answer to a card. It will not run again until that one ends. Answer it, or say `stop` in its thread."
        )
        self._tell(name, schedule, text, once=f"held-up:{conversation}:{number}")
        self.told[conversation] = number
