"""The runs that the audit trail tells of, put together from its records for the report."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from nod.audit.chain import Entry
from nod.conversation.origin import Origin
from nod.conversation.undo_requests import RUN_PLAN, UNDO_PLAN
from nod.data import Json

USAGE = ("replies", "uncounted", "input", "output", "cache_read", "cache_write")


@dataclass
class Card:
    asked_at: float
    answer: str = ""  # approved, denied, expired or closed; empty while it waits
    waited: float = 0

    def settle(self, answer: str, at: float) -> None:
        if not self.answer:
            self.answer, self.waited = answer, at - self.asked_at


@dataclass(eq=False)
class Change:
    """A call that had a card, or a plan."""

    is_plan: bool = False
    runbook: str = ""
    cards: list[Card] = field(default_factory=list)
    ran: bool = False
    verified_at: float | None = None
    undone: bool = False
    undoes: "Change | None" = None  # It came from a tap on that plan's Undo.


@dataclass
class Run:
    """An incident's episode with all that people asked during it, a schedule's tick, or one request."""

    channel: str = ""
    trigger: str = ""
    began_at: float = 0  # It is 0 if the run began before the period.
    is_incident: bool = False
    resolved: bool = False
    older: bool = False  # Its records are from before format 3, and have neither tokens nor `verified`.
    requests: int = 0
    alerts: set[str] = field(default_factory=set)
    noise: bool = False
    changes: list[Change] = field(default_factory=list)
    ratings: dict[str, bool] = field(default_factory=dict)  # the latest, by conclusion
    usage: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by model


class Trail:
    """Takes the records oldest first. An older record does not say whether its trigger is a schedule."""

    def __init__(self, is_schedule: Callable[[str], bool]) -> None:
        self.is_schedule = is_schedule
        self.runs: list[Run] = []
        self.unreadable = 0
        self._latest: dict[str, Run] = {}  # by thread
        self._episodes: dict[str, Run] = {}  # likewise
        self._changes: dict[tuple[str, str], Change] = {}  # by conversation and call
        self._cards: dict[str, Card] = {}
        self._undoing: dict[str, list[Change]] = defaultdict(list)  # by thread: taps whose plan is to come

    def read(self, entry: Entry) -> None:
        record = entry.fields
        try:
            if conversation := record.get("conversation"):
                self._take(record, record.get("parent") or conversation, entry.time.timestamp())
            self.unreadable += record.get("kind") == "unreadable"
        except (LookupError, TypeError, ValueError, AttributeError):
            self.unreadable += 1

    def _take(self, record: Json, thread: str, at: float) -> None:
        match record.get("kind"):
            case "trigger":
                self._trigger(record, thread, at)
            case "request":
                run = self._episodes.get(thread)
                if not run or run.resolved or run.channel != record.get("channel"):
                    run = self._begin(record, thread, at)
                self._latest[thread] = run
                run.requests += 1
            case "joined" if thread in self._episodes:
                self._episodes[thread].alerts.update(record["alerts"])
            case "resolved" if thread in self._episodes:
                self._episodes[thread].resolved = True
            case "rating":
                run = self._episodes.get(thread) or self._run(record, thread)
                run.ratings[record["conclusion"]] = record["decision"] == "right"
            case "usage":
                run, counts = self._run(record, thread), {name: int(record.get(name, 0)) for name in USAGE}
                run.usage[str(record["model"])].update(counts)
                run.noise = record.get("noise", run.noise)
            case "verdict" | "start" | "outcome" | "hold":
                self._call(record, thread, at)
            case "vote" | "break_glass" | "edit" | "keep" | "retry" | "undo":
                self._tap(record, thread, at)

    def _begin(self, record: Json, thread: str, at: float) -> Run:
        origin = Origin(record.get("origin", ""))
        run = self._latest[thread] = Run(str(record.get("channel", "")), began_at=at)
        run.trigger = origin.name if origin.kind == "trigger" else ""
        run.older = "format" not in record and origin.kind != "client"  # A client's call uses no model.
        self.runs.append(run)
        return run

    def _trigger(self, record: Json, thread: str, at: float) -> None:
        run = self._begin(record, thread, at)
        run.is_incident = not (self.is_schedule(run.trigger) if run.older else record.get("scheduled"))
        if run.is_incident:
            self._episodes[thread] = run
            run.alerts.update(record.get("alerts") or [str(record.get("text", ""))])

    def _run(self, record: Json, thread: str) -> Run:
        """For a run that began before the period, its later records say where it is."""
        run = self._latest.get(thread) or self._begin({"format": 0}, thread, 0)
        if not run.began_at:
            link = re.search(r"/archives/(\w+)/", record.get("thread", ""))
            run.channel = run.channel or str(record.get("channel", link[1] if link else ""))
            origin = Origin(record.get("origin", ""))
            run.trigger = origin.name if origin.kind == "trigger" else run.trigger
        return run

    def _call(self, record: Json, thread: str, at: float) -> None:
        kind, step = record["kind"], record.get("step_of")
        key, approval = (record["conversation"], step or record["call"]), record.get("approval", "")
        asks = kind == "hold" or (kind == "verdict" and record["verdict"] == "ask")
        if key not in self._changes and (record.get("plan") or asks):
            self._changes[key] = new = Change(is_plan=bool(record.get("plan") or step))
            self._run(record, thread).changes.append(new)
            if self._undoing.get(thread) and record["tool"] in (RUN_PLAN, UNDO_PLAN) and is_undo(record):
                new.undoes = self._undoing[thread].pop(0)
        if not (change := self._changes.get(key)):
            return
        change.runbook = change.runbook or str(record.get("runbook", ""))
        latest = change.cards[-1] if change.cards else Card(at)
        if asks and approval not in self._cards:
            latest.settle("closed", at)
            change.cards.append(self._cards.setdefault(approval, Card(at)))
        elif kind == "start" and not step:
            change.ran = True
            latest.settle("approved" if record.get("approved_by") else "closed", at)
        elif kind == "start" and record.get("permit") == "votes":  # The step had a card of its own.
            latest.settle("approved", at)
        elif kind == "outcome" and not step:
            change.verified_at = at if record.get("verified") else None
            latest.settle("expired" if record["outcome"] == "expired" else "closed", at)
        elif (
            kind == "outcome"
            and record["outcome"] == "ok"
            and (change.undoes or record["call"].endswith("u"))
        ):
            (change.undoes or change).undone = True

    def _tap(self, record: Json, thread: str, at: float) -> None:
        kind, card = record["kind"], self._cards.get(record["approval"])
        if kind == "undo" and not (card and not card.answer):  # An open card with Undo is a hold.
            self._undoing[thread].append(
                self._changes.get((record["conversation"], record["call"]), Change())
            )
        elif card and record["decision"] == "deny":
            card.settle("denied", at)
        elif card and (kind == "break_glass" or record.get("approves")):
            card.settle("approved", at)
        elif card and kind in ("keep", "retry", "undo"):
            card.settle("closed", at)


def is_undo(record: Json) -> bool:
    return str(record.get("arguments", {}).get("title")).startswith("Undo: ")
