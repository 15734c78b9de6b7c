"""How each alert stands, as a pure fold of the deliveries. They may come late, twice or out of order."""

from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256

from pydantic import BaseModel

from nod.conversation.alerts import Alert, AlertStatus
from nod.conversation.format2 import WHOLE_GROUP
from nod.data import UNRANKED

# Alertmanager resolves an alert that Prometheus has stopped sending. If that comes back, it keeps its start, and
# so looks like a late retry. Nod cannot tell which it is, and after this many seconds takes it to fire.
RETRIES_END = 60
REMEMBER_OPEN, REMEMBER_RESOLVED, MOST_RESOLVED = 7 * 86400, 2 * 86400, 500
LEFT_OUT = "its sender has left it out, as after a silence"


def digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Report:
    """What one delivery says of one alert."""

    alert: Alert  # Its id is the same for every episode, until `episode` adds the start.
    details: object  # what the model reads
    summary: str = ""
    until: float = 0  # when it ended
    group: str = ""  # the sender's, which a delivery lists whole
    format2_id: str = ""
    wanted: bool = True  # by the trigger's `when`
    doubt: str = ""  # why `when` could not be evaluated

    @property
    def episode(self) -> Alert:
        return self.alert.model_copy(update={"id": f"{self.alert.id}@{self.alert.since:.3f}"})

    @property
    def kind(self) -> str:
        return digest(f"{self.alert.name} {self.alert.labels.get('cluster')}")[:8]

    def is_worse_than(self, track: "Track") -> bool:
        return self.kind == track.kind and self.alert.rank < track.rank


@dataclass(frozen=True)
class Delivery:
    key: str  # the same for every delivery about one incident
    topic: str  # the same for every episode of it
    reports: tuple[Report, ...]
    event: object  # what `when` sees
    scope: str = ""  # what its alerts have in common, for the title
    sender: str = ""
    truncated: int = 0  # how many alerts the sender cut off
    repeats: bool = False  # Its sender goes on telling of what fires.
    resolves: bool = True
    id: str = ""  # if the sender numbers them
    thread: str = ""  # if it is a Slack message
    late: bool = False  # That message was missed or delayed, so it may be out of date.


class Track(BaseModel):
    status: AlertStatus
    heard: float  # by Nod's clock
    since: float = 0
    until: float = 0
    senders: set[str] = set()
    conversation: str = ""
    name: str = ""
    kind: str = ""
    group: str = ""
    rank: int = UNRANKED
    doubted: bool = False  # It was said to fire just after it had resolved.


@dataclass
class Change:
    """What a delivery changes among the alerts that an incident has already."""

    alerts: list[Alert] = field(default_factory=list)
    heard: list[str] = field(default_factory=list)
    resolved: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    note: str = ""


class Tracker(BaseModel):
    """The alerts that have one key. It outlasts their threads, so that a late delivery opens no new one."""

    tracks: dict[str, Track] = {}
    conversation: str = ""  # the latest
    heard: float = 0
    storms: dict[str, str] = {}  # the conversation that lists an incident, by the incident's
    runs: list[float] = []  # when its episodes were investigated, in the past hour
    wakes: int = 0  # of the model, by alerts that joined this episode
    format2_firing: list[str] | None = None  # the members that format 2 knew, until one is heard of
    format2_over: list[str] = []

    def open_in(self, conversation: str) -> list[Track]:
        return [t for t in self.tracks.values() if t.conversation == conversation and t.status != "resolved"]

    def knows(self, report: Report) -> bool:
        """A resolution may come with another start, and format 2 knew a group only as a whole."""
        if report.episode.id in self.tracks or report.format2_id in (self.format2_firing or ()):
            return True
        unresolved = (id for id, track in self.tracks.items() if track.status != "resolved")
        return any(id.partition("@")[0] == report.alert.id for id in unresolved)

    def doubts(self) -> dict[str, set[str]]:
        """Returns the names of the resolved alerts that may be firing, by conversation."""
        names = defaultdict(set)
        for track in self.tracks.values():
            if track.doubted and track.status == "resolved":
                names[track.conversation or self.conversation].add(track.name)
        return names

    def take(self, delivery: Delivery, now: float) -> tuple[dict[str, Change], list[Report]]:
        """Returns the changes by conversation, and the alerts that have begun to fire, which have none yet."""
        changes: dict[str, Change] = defaultdict(Change)
        self._adopt(delivery, changes)
        episodes = defaultdict(list)
        for id in self.tracks:
            episodes[id.partition("@")[0]].append(id)
        begun = {
            report.episode.id: report
            for report in delivery.reports
            if self._take(report, delivery, episodes[report.alert.id], changes, now)
        }
        if not delivery.truncated:
            self._miss(delivery, changes)
        changes.pop("", None)
        return changes, [report for id, report in begun.items() if self.tracks[id].status == "firing"]

    def _take(
        self, report: Report, delivery: Delivery, episodes: list[str], changes: dict[str, Change], now: float
    ) -> bool:
        alert, firing = report.episode, report.alert.status == "firing"
        track = self.tracks.get(alert.id)
        if firing and not report.wanted and not (track and track.status != "resolved"):
            return False
        others = {id: self.tracks[id] for id in episodes if id != alert.id}
        begins = firing and not track
        # Each of a pair of Prometheus servers has its own start, so any start may be that of what fires now.
        may_be_back = firing and delivery.repeats and all(o.status == "resolved" for o in others.values())
        if not track:
            track = self.tracks[alert.id] = Track(status="firing" if firing else "resolved", heard=now)
            episodes.append(alert.id)
        elif firing and track.status == "resolved":
            latest = all(other.since < alert.since for other in others.values())
            if alert.since and not (delivery.repeats and latest and now > track.heard + RETRIES_END):
                track.senders.add(delivery.sender)
                track.doubted = may_be_back or (delivery.repeats and latest)
                self._end_earlier(track, others, delivery.sender, alert, changes)
                return False
            begins, track.status, track.conversation, track.until = True, "firing", "", 0
        elif firing and track.name and track.status == "firing":
            changes[track.conversation].heard.append(alert.id)
        elif firing:
            track.status = "firing"
            changes[track.conversation].alerts.append(alert)
        else:
            self._end(alert.id, alert.status, alert.note, changes)
        track.senders.add(delivery.sender)
        track.heard, track.since, track.until = now, alert.since, max(track.until, report.until)
        track.name, track.kind, track.group, track.rank = alert.name, report.kind, report.group, alert.rank
        self._end_earlier(track, others, delivery.sender, alert, changes)
        own = (each for each in others.values() if delivery.sender in each.senders)
        if alert.since and any(alert.since < max(each.since, each.until) for each in own):
            self._end(alert.id, "resolved", "", changes)
            track.doubted = may_be_back
        return begins

    def _end_earlier(
        self, track: Track, others: dict[str, Track], sender: str, alert: Alert, changes: dict[str, Change]
    ) -> None:
        """A later start, or an end, shows that the sender's earlier episodes are over.

        The starts need not match, since Grafana may change one in a resolution.
        """
        for id, other in others.items():
            if sender in other.senders and other.since < max(track.since, track.until):
                self._end(id, "stale" if alert.status == "stale" else "resolved", alert.note, changes)

    def _end(self, id: str, status: AlertStatus, note: str, changes: dict[str, Change]) -> None:
        track = self.tracks[id]
        track.doubted = False
        if track.status not in ("resolved", status):
            track.status, change = status, changes[track.conversation]
            (change.stale if status == "stale" else change.resolved).append(id)
            change.note = note or change.note

    def _miss(self, delivery: Delivery, changes: dict[str, Change]) -> None:
        """A whole delivery lists all that fires in its group, unless it is older than the alert."""
        listed = {report.episode.id for report in delivery.reports}
        groups = {report.group for report in delivery.reports if report.group}
        written = max((max(each.alert.since, each.until) for each in delivery.reports), default=0)
        for id, track in self.tracks.items():
            if track.group in groups and delivery.sender in track.senders and id not in listed:
                if id.startswith("truncated"):
                    if track.status != "resolved" and track.since <= written:
                        track.status = "resolved"
                        changes[track.conversation].replaced.append(id)
                elif track.since < written:
                    self._end(id, "stale", LEFT_OUT, changes)

    def note_truncation(self, delivery: Delivery, conversation: str, now: float) -> Alert:
        """The alerts that were cut off count as one stale alert, until a whole delivery comes."""
        group = delivery.reports[0].group
        id = f"truncated-{digest(conversation + group)}"
        written = max(max(each.alert.since, each.until) for each in delivery.reports)
        self.tracks[id] = Track(
            status="stale",
            heard=now,
            since=written,
            senders={delivery.sender},
            conversation=conversation,
            group=group,
        )
        return Alert(
            id=id,
            name=f"{delivery.truncated} more",
            status="stale",
            note="the sender cut them off (max_alerts)",
        )

    def age(self, now: float, stale_after: float) -> None:
        """Marks what has not been heard of for long, and forgets what is old."""
        over = sorted((t.heard for t in self.tracks.values() if t.status == "resolved"), reverse=True)
        oldest = max([now - REMEMBER_RESOLVED, *over[MOST_RESOLVED : MOST_RESOLVED + 1]])
        for id, track in list(self.tracks.items()):
            if track.heard < (
                oldest if track.status == "resolved" else now - max(REMEMBER_OPEN, stale_after)
            ):
                del self.tracks[id]
            elif track.status == "firing" and track.heard + stale_after <= now:
                track.status = "stale"
        current = {self.conversation, *(track.conversation for track in self.tracks.values())}
        self.storms = {id: storm for id, storm in self.storms.items() if id in current}

    def abandon(self, conversation: str) -> None:
        """Whatever still fires in it will open another incident, when it is next heard of."""
        self.tracks = {
            id: t for id, t in self.tracks.items() if t.conversation != conversation or t.status == "resolved"
        }
        if conversation == self.conversation:
            self.conversation, self.format2_firing = "", None

    def _adopt(self, delivery: Delivery, changes: dict[str, Change]) -> None:
        """Format 2 knew a group as a whole. Its alerts take its place as they are heard of."""
        known, whole = self.format2_firing, self.tracks.get(WHOLE_GROUP.id)
        for report in delivery.reports if whole or self.format2_over else ():
            alert = report.episode
            if alert.id in self.tracks:
                continue
            if whole and known is not None and (not known or report.format2_id in known):
                self.tracks[alert.id] = whole.model_copy(deep=True)
                changes[whole.conversation].alerts.append(alert.model_copy(update={"status": "firing"}))
                if self.tracks.pop(WHOLE_GROUP.id, None):
                    changes[whole.conversation].replaced.append(WHOLE_GROUP.id)
            elif report.format2_id in self.format2_over and alert.since:
                self.tracks[alert.id] = Track(status="resolved", heard=self.heard, since=alert.since)
