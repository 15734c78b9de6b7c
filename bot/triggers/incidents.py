"""From a delivery of any source to its incidents: which thread each alert joins, and whether the model wakes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from bot.triggers.material import cut, material
from bot.triggers.tracking import Change, Delivery, Report, Track, Tracker, digest
from nod.config.conditions import ConditionFailed, holds
from nod.config.schema import Config
from nod.config.triggers import TriggerConfig
from nod.conversation import events as e
from nod.conversation.alerts import Alert
from nod.conversation.format2 import WHOLE_GROUP
from nod.conversation.incidents import late_note
from nod.conversation.values import Guard, Place
from nod.data import UNRANKED
from nod.errors import Damaged
from nod.store import incidents, journal
from nod.store.commit import commit, unchanged
from nod.store.connection import Store, new_id
from nod.store.incidents import Brief, Known
from nod.text import HOUR

Labels = tuple[tuple[str, str], ...]

MAX_TITLE, MAX_SUMMARY = 150, 600
MOST_WAKES = 5  # of the model in one episode, by new kinds of alert; a worse one wakes it unless it flaps
MOST_FLAPS = 20  # that are investigated in an hour, unless `runs_per_hour` is more
OUTCOMES = ("started", "listed", "resolved", "repeated", "ignored")  # The first that applies is the answer.


def one_off(
    key: str, topic: str, title: str, event: object, details: str, id: str, thread: str = ""
) -> Delivery:
    """An event whose sender never says that it is over."""
    alert = Alert(id=digest(key), name=cut(" ".join(title.split()), MAX_TITLE) or "An event")
    return Delivery(key, topic, (Report(alert, details),), event, resolves=False, id=id, thread=thread)


def deliver(store: Store, config: Config, name: str, delivery: Delivery) -> str:
    """Stores it, and returns what became of it."""
    trigger = config.triggers[name]
    parts = split(store, name, trigger, replace(delivery, reports=tuple(judged(trigger, delivery))))
    return min((deliver_part(store, config, name, part) for part in parts), key=OUTCOMES.index)


def judged(trigger: TriggerConfig, delivery: Delivery) -> Iterator[Report]:
    """Ranks each alert, and asks `when`. The labels that a mixed group has in common say little of any one."""

    def ask(event: object) -> tuple[bool, str]:
        try:
            return not trigger.when or holds(trigger.when, {"event": event}, over="event"), ""
        except ConditionFailed as failure:
            return True, f"the trigger's `when` could not be evaluated: {failure}"

    event, when = delivery.event, trigger.when or ""
    of_all, narrowed = ask(event), None
    if of_all != (True, "") and delivery.reports[1:] and isinstance(event, dict) and "common" in when:
        narrowed = {key: value for key, value in event.items() if key != "alerts" or key in when}
    for report in delivery.reports:
        alert, (wanted, doubt) = report.alert, of_all
        if narrowed and alert.status == "firing":
            wanted, doubt = ask(
                narrowed | {"commonLabels": alert.labels, "commonAnnotations": report.details}
            )
        priority = alert.labels.get("priority", "")
        severity = priority if trigger.rank(priority) < UNRANKED else alert.severity
        ranked = alert.model_copy(update={"severity": severity, "rank": trigger.rank(severity)})
        yield replace(report, alert=ranked, wanted=wanted, doubt=doubt)


def split(store: Store, name: str, trigger: TriggerConfig, delivery: Delivery) -> Iterator[Delivery]:
    """Yields a part for each incident, the worst first. An alert with no label of `group_by` keeps its group.

    An alert that an earlier `group_by` put in an incident stays there until it resolves.
    """

    def part_for(shared: Labels) -> Delivery:
        key = json.dumps(sorted(shared))
        scope = " ".join(f"{label}={value}" for label, value in shared if label != "alertname")
        return replace(delivery, key=key, topic=key, scope=scope) if shared else delivery

    @cache
    def tracker_for(shared: Labels) -> Tracker:
        key = digest(part_for(shared).key)
        return tracker_of(incidents.read(store, name, key, "", Place(channel=trigger.channel)))

    parts, earlier = defaultdict(list), incidents.groupings(store, name)
    for report in sorted(delivery.reports, key=lambda each: each.alert.rank):
        labels = report.alert.labels
        own, *others = (
            tuple((label, labels[label]) for label in group_by if labels.get(label))
            for group_by in (trigger.group_by, *earlier, ())
        )
        homes = (each for each in others if each != own and tracker_for(each).knows(report))
        parts[next(homes, own)].append(report)
    return (replace(part_for(shared), reports=tuple(reports)) for shared, reports in parts.items())


def deliver_part(store: Store, config: Config, name: str, delivery: Delivery) -> str:
    place = Place(channel=config.triggers[name].channel, thread=delivery.thread)
    once = delivery.id and f"trigger:{name}:{digest(delivery.id)}"
    while True:
        known = incidents.read(store, name, digest(delivery.key), once, place)
        if known.seen:
            return "repeated"
        routing = Routing(store, config, delivery, known, place, tracker_of(known))
        outcome, tracker = routing.decide(), routing.tracker
        if not (tracker.tracks or routing.events):
            return outcome
        guards, commands = incidents.recording(known, tracker.model_dump_json(exclude_defaults=True), once)
        commands += incidents.grouping(known, routing.trigger.group_by)
        if not commit(store, routing.events, (*guards, *routing.guards), commands + routing.commands).failed:
            return outcome


def tracker_of(known: Known) -> Tracker:
    if known.tracker or not (old := known.format2):
        return Tracker.model_validate_json(known.tracker or "{}")
    whole = Track(status="firing", heard=known.format2_at, conversation=old.conversation)
    return Tracker(
        tracks={WHOLE_GROUP.id: whole} if old.firing else {},
        conversation=old.conversation,
        heard=known.format2_at,
        storms={old.conversation: old.storm} if old.storm else {},
        format2_firing=list(old.members) if old.firing else None,
        format2_over=[*old.earlier, *(() if old.firing else old.members)],
    )


@dataclass
class Routing:
    """Works out the events of one delivery, with the guards and commands that go with them."""

    store: Store
    config: Config
    delivery: Delivery
    known: Known
    place: Place
    tracker: Tracker
    events: list[tuple[str, e.Event]] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)

    @property
    def trigger(self) -> TriggerConfig:
        return self.config.triggers[self.known.trigger]

    def decide(self) -> str:
        tracker, delivery, now = self.tracker, self.delivery, self.known.now
        recent = now < tracker.heard + self.trigger.flap_window
        tracker.age(now, self.trigger.stale_after)
        in_use = {
            tracker.conversation,
            *(t.conversation for t in tracker.tracks.values() if t.status != "resolved"),
        }
        for conversation in filter(None, in_use):
            if not ((delivery.resolves or recent) and incidents.is_usable(self.store, conversation)):
                tracker.abandon(conversation)
        doubts = tracker.doubts()
        changes, begun = tracker.take(delivery, now)
        current, outcomes = tracker.conversation, ["ignored"]
        unresolved = tracker.open_in(current) if current else []
        firing = [track for track in unresolved if track.status == "firing"]
        # Alertmanager's usual inhibit rule leaves a warning out as it turns critical, in the same outage.
        left_out = (tracker.tracks[id] for id in changes.get(current, Change()).stale)
        firing = firing or [t for t in left_out if any(each.is_worse_than(t) for each in begun)]
        # A stale alert holds back no later one, which gets a thread of its own.
        target = current if current and (firing or (recent and not unresolved)) else ""
        news = self.join(begun, firing, changes.setdefault(current, Change())) if begun and firing else {}
        if delivery.truncated and unresolved and not (begun and not firing):
            changes.setdefault(current, Change())
        for conversation, change in changes.items():
            goes_on = conversation == current and bool(begun) and bool(target)
            outcomes.append(self.update(conversation, change, news if goes_on else {}, goes_on))
        if begun and not firing:
            outcomes.append(self.begin(begun, target))
        if self.events:
            tracker.heard = now
        for conversation in sorted({*doubts, *(left := tracker.doubts())}):
            if left[conversation] != doubts[conversation] and incidents.is_usable(self.store, conversation):
                self.events.append((conversation, e.Updated(doubted=tuple(sorted(left[conversation])))))
                self.tell_list(conversation, status="resolved", doubted=bool(left[conversation]))
        return min(outcomes, key=OUTCOMES.index)

    def join(self, begun: list[Report], firing: list[Track], change: Change) -> dict[str, object]:
        """Adds alerts to the open incident. Returns the fields that say so, if they are news."""
        tracker, conversation = self.tracker, self.tracker.conversation
        since, worst = self.known.now - self.trigger.flap_window, min(track.rank for track in firing)
        own = (track for track in tracker.tracks.values() if track.conversation == conversation)
        flaps = {(track.kind, track.rank) for track in own if track.heard > since}
        worse = any(each.alert.rank < worst and (each.kind, each.alert.rank) not in flaps for each in begun)
        kinds, groups = {track.kind for track in firing}, {track.group for track in firing}
        alone = not (change.heard or change.alerts)  # So it is from another sender that uses the same group.
        new = any(each.kind not in kinds or (alone and each.group and each.group in groups) for each in begun)
        new |= any(each.alert.rank < worst for each in begun)  # A warning may turn critical once more.
        for report in begun:
            tracker.tracks[report.episode.id].conversation = conversation
            change.alerts.append(report.episode)
        if not (worse or (new and tracker.wakes < MOST_WAKES)):
            unheard = {each.kind for each in begun} - kinds - {kind for kind, _ in flaps}
            return {"unheard": True} if unheard else {}
        tracker.wakes += 1
        if conversation in tracker.storms:
            self.queue(conversation, begun, why="")
        return {"material": material(begun), "worse": worse}

    def update(self, conversation: str, change: Change, news: dict[str, object], goes_on: bool) -> str:
        delivery, tracker, now = self.delivery, self.tracker, self.known.now
        if delivery.truncated:
            change.alerts.append(tracker.note_truncation(delivery, conversation, now))
        over = {id: tracker.tracks[id] for id in change.resolved}
        lasted = {
            id: track.until - track.since for id, track in over.items() if 0 < track.since < track.until
        }
        fields = vars(change) | news | {"stale_after": self.trigger.stale_after, "lasted": lasted}
        self.events.append((conversation, e.Updated.model_validate(fields)))
        if tracker.open_in(conversation):
            self.index(conversation)
        elif not goes_on:
            self.events.append((conversation, e.Resolved()))
            self.tell_list(conversation, status="resolved")
            self.commands += incidents.resolved(self.known, conversation, digest(delivery.topic))
            return "resolved"
        return "started" if "material" in news else "repeated"

    def begin(self, begun: list[Report], thread: str) -> str:
        """Begins an episode, in the thread of the last one if that is given."""
        tracker, known, trigger, delivery = self.tracker, self.known, self.trigger, self.delivery
        conversation, worst = thread or known.in_thread or new_id(), begun[0]
        tracker.runs = [at for at in tracker.runs if at > known.now - HOUR]
        doubt = worst.doubt if all(report.doubt for report in begun) else ""
        full = not (tracker.runs or trigger.has_room(known.runs, worst.alert.rank))  # Its flaps count once.
        why_listed = doubt or f"past the limit of {trigger.runs_per_hour} runs an hour" * full
        flapping = len(tracker.runs) >= max(MOST_FLAPS, trigger.runs_per_hour)
        held = why_listed or f"it has fired {len(tracker.runs)} times in an hour" * flapping
        self.guards += known.run_guards
        if not held:
            self.commands += [] if tracker.runs else incidents.counting_run(known, trigger.runs_per_hour)
            tracker.runs.append(known.now)
        storm = (known.storm or new_id()) if why_listed else ""
        if tracker.storms.get(conversation) != storm:
            self.tell_list(conversation, status="investigated")
            tracker.storms.pop(conversation, None)
        tracker.conversation, tracker.wakes = conversation, 0
        for report in begun:
            tracker.tracks[report.episode.id].conversation = conversation
        cut_off = [tracker.note_truncation(delivery, conversation, known.now)] if delivery.truncated else []
        episodes = incidents.episodes(self.store, known.trigger, digest(delivery.topic))
        age = late_note(float(delivery.thread), known.now) if delivery.late else ""
        triggered = e.Triggered(
            trigger=known.trigger,
            place=self.place,
            prompt=trigger.prompt + f"\n[Nod] {age}" * delivery.late,
            tools=trigger.tools,
            title=self.title([worst.alert.name]),
            summary=cut(worst.summary.strip(), MAX_SUMMARY),
            material=material(begun, delivery.truncated, episodes),
            topic=digest(delivery.topic),
            alerts=(*(report.episode for report in begun), *cut_off),
            stale_after=trigger.stale_after,
            can_silence=trigger.source == "alertmanager" and bool(self.config.tools.alertmanager),
            resolves=delivery.resolves,
            held=held,
            storm=storm,
            late=delivery.late,
        )
        self.events.append((conversation, triggered))
        self.index(conversation)
        if storm:
            tracker.storms[conversation] = storm
            self.commands += incidents.opening_list(known, storm)
            self.queue(conversation, begun, why_listed)
        return "listed" if held else "started"

    def queue(self, conversation: str, begun: list[Report], why: str) -> None:
        """Lists the incident, and has it wait for room unless `when` could judge none of its alerts."""
        tracks = self.tracker.open_in(conversation)
        rank = min(track.rank for track in tracks)
        title = self.title(self.names(conversation))
        self.tell_list(conversation, title=title, why=why, rank=rank, urgent=self.trigger.is_top(rank))
        if not all(report.doubt for report in begun):
            self.commands += incidents.holding(self.known, conversation, rank)

    def tell_list(self, conversation: str, **news: object) -> None:
        if storm := self.tracker.storms.get(conversation):
            about = {
                "trigger": self.known.trigger,
                "channel": self.place.channel,
                "conversation": conversation,
            }
            self.events.append((storm, e.Listed.model_validate(about | news)))

    def index(self, conversation: str) -> None:
        brief = Brief(channel=self.place.channel, title=self.title(self.names(conversation)))
        self.commands += incidents.still_open(conversation, brief, self.known.now + self.trigger.stale_after)

    def names(self, conversation: str) -> list[str]:
        tracks = sorted(self.tracker.open_in(conversation), key=lambda track: track.rank)
        return list(dict.fromkeys(track.name for track in tracks if track.name))

    def title(self, names: list[str]) -> str:
        return cut(" ".join(f"{', '.join(names)} {self.delivery.scope}".split()), MAX_TITLE)


def admit_held(store: Store, config: Config) -> None:
    """Begins the run of each listed incident for which there is room, the worst first."""
    for name, trigger in config.triggers.items():
        while not trigger.cron and (first := incidents.first_held(store, name)):
            conversation, rank = first
            known = incidents.read(store, name, "", "", Place(channel=trigger.channel))
            if not trigger.has_room(known.runs, rank):
                break
            try:
                state = journal.read(store, conversation).state
            except Damaged:
                state = None
            commands, events = incidents.no_longer_held(name, conversation), list[tuple[str, e.Event]]()
            if state and (incident := state.incident) and incident.held and not incident.resolved_at:
                events = [(conversation, e.Admitted()), *incidents.taken_off_list(conversation, state)]
                commands += incidents.counting_run(known, trigger.runs_per_hour)
            commit(
                store,
                events,
                [*known.run_guards, *([unchanged(conversation, state)] if state else [])],
                commands,
            )
