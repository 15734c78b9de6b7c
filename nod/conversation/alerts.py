"""An alert as the journal knows it, and the conclusion that a run comes to about it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, Self

from nod.conversation.values import Id, Masked
from nod.data import UNRANKED, Data
from nod.masking import MARKER
from nod.patterns import Matcher, PatternError
from nod.text import on_one_line

AlertStatus = Literal["firing", "resolved", "stale"]  # Of a stale alert, Nod cannot tell whether it fires.
Selection = tuple[tuple[str, str, str], ...]  # of alerts, by each label's name, operator and value
Subject = tuple[str, frozenset[tuple[str, str]]]  # an alert's name and some of its labels
DISPUTED = "(several)"
MAX_LABELS = 40  # that are kept of an alert
GRADES = {"severity", "priority"}  # These labels say how bad an alert is, and not what it is about.
OF_A_POD = {"pod", "uid", "instance", "node", "container_id"}  # They change when a pod is replaced.
GENERATED = "[b-df-hj-np-tv-z0-9]"  # The parts of a pod's name that its controller makes up have no vowels.
POD_SUFFIX = re.compile(rf"(-{GENERATED}{{5,10}})?-{GENERATED}{{5}}$")
CONCLUDING_LINE = re.compile(r"(?im)^[ \t*_#-]*(cause|confidence|verdict)[*_ ]*:[*_ ]*(.*)")


class Alert(Data):
    """One alert, from its start to its resolution. When it fires again, it has another id."""

    id: Id
    name: Masked[str] = ""
    status: AlertStatus = "firing"
    labels: Masked[dict[str, str]] = {}  # noqa: RUF012 (pydantic copies it)
    severity: Masked[str] = ""
    rank: int = UNRANKED  # its severity's place in the trigger's list, from 0 for the worst
    since: float = 0  # by its sender's clock, if that says
    expression: Masked[str] = ""
    runbook: Masked[str] = ""
    source: Masked[str] = ""  # a link to where it came from
    note: Masked[str] = ""  # why it is stale


class Silence(Data):
    """What a call has muted, as its tool reports it. One of no length says that a silence may have been lifted."""

    seconds: float
    matchers: Masked[Selection] = ()

    def muted_of(self, alerts: list[Alert]) -> list[Alert]:
        """Those that it is known to match. None is, if a matcher is negative."""
        patterns = Matcher(seconds=0.1)

        def matches(alert: Alert, label: str, operator: str, wanted: str) -> bool:
            if (value := alert.labels.get(label)) is None or operator not in ("=", "=~"):
                return False
            return value == wanted if operator == "=" else patterns.search(rf"\A(?:{wanted})\Z", value)

        try:
            return [a for a in alerts if self.matchers and all(matches(a, *each) for each in self.matchers)]
        except PatternError:
            return []


LIFTED = Silence(seconds=0)


def is_whole(value: str) -> bool:
    """A label's value may have been cut or masked, and then differs from its sender's."""
    return not (value.endswith("…") or MARKER in value)


def pattern_of(value: str) -> str:
    """Matches a label's value as its sender has it, in Python and in Alertmanager."""
    start = value.removesuffix("…").partition(MARKER)[0]
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", start) + ("" if is_whole(value) else "(?s:.*)")


def grade_of(labels: dict[str, str]) -> str:
    return " ".join(labels[name] for name in sorted(GRADES & labels.keys()))


def identity_of(alert: Alert) -> Subject:
    """It stays the same when the alert fires again, gets worse or eases."""
    return alert.name, frozenset(each for each in alert.labels.items() if each[0] not in GRADES)


def subject_of(alert: Alert) -> Subject:
    """What it is about. That also stays the same when the alert passes to the pod that replaces its own."""
    name, labels = identity_of(alert)
    if not (pod := alert.labels.get("pod")):
        return name, labels
    suffix = POD_SUFFIX.search(pod)
    of_node = {"node", "instance"} if suffix and not suffix[1] else set()  # as a DaemonSet's pod is
    lasting = {each for each in labels if each[0] not in OF_A_POD - of_node}
    return name, frozenset({*lasting, ("pod", pod[: suffix.start()] if suffix else pod)})


def unfamiliar(alerts: Iterable[Alert], known: Collection[Alert]) -> list[Alert]:
    """Those that are about something else. An exporter's one pod reports on many hosts, and replaces none."""
    identities, subjects = set(map(identity_of, known)), set(map(subject_of, known))
    pods = {(subject_of(each), each.labels.get("pod")) for each in known}
    others = ((each, subject_of(each)) for each in alerts if identity_of(each) not in identities)
    return [each for each, at in others if at not in subjects or (at, each.labels.get("pod")) in pods]


def worst_of(alerts: Iterable[Alert]) -> dict[Subject, int]:
    """The worst rank of each identity."""
    return {identity_of(alert): alert.rank for alert in sorted(alerts, key=lambda each: -each.rank)}


def told_apart(alerts: list[Alert], others: list[Alert]) -> str:
    """Lists their names, each with the labels in which it differs from any namesake among the others."""

    def named(alert: Alert) -> str:
        namesakes = [each.labels for each in others if each.name == alert.name]
        own = (f"{k}={v}" for k, v in alert.labels.items() if any(each.get(k) != v for each in namesakes))
        return " ".join([alert.name, *own])

    return on_one_line(", ".join(dict.fromkeys(map(named, alerts))), 200)


def shared_labels(alerts: Iterable[Alert]) -> dict[str, str]:
    first, *rest = [alert.labels for alert in alerts] or [{}]
    return {name: value for name, value in first.items() if all(each.get(name) == value for each in rest)}


def labels_for_rules(alerts: list[Alert]) -> dict[str, str]:
    """A label on which they disagree is marked, or it would pass for one that none of them has."""
    return {name: DISPUTED for alert in alerts for name in alert.labels} | shared_labels(alerts)


def undisputed(labels: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if value != DISPUTED}


def names_of(alerts: Iterable[Alert]) -> list[str]:
    """Lists each name once, the worst first."""
    return list(dict.fromkeys(each.name for each in sorted(alerts, key=lambda a: a.rank) if each.name))


@dataclass(frozen=True)
class Conclusion:
    """The last lines of the model's answer. The instructions of an alert's run ask for them."""

    cause: str
    confidence: str  # high, medium or low; empty if the model did not say
    noise: bool
    position: int  # of the reply, whose post has this as its key
    fixed: bool = False  # So the model says.

    @property
    def label(self) -> str:
        return f"Cause ({self.confidence} confidence): " if self.confidence else "Cause: "

    @classmethod
    def read(cls, answer: str, position: int) -> Self | None:
        """Models add bullets and bold type. A quoted line is not the model's own, and does not count."""
        found = {name.lower(): value.strip(" \t\r*_") for name, value in CONCLUDING_LINE.findall(answer)}
        if not found.get("cause"):
            return None
        confidence = re.match(r"high|medium|low", found.get("confidence", "").lower())
        cause, verdict = on_one_line(found["cause"], 300), found.get("verdict", "").lower().rstrip(".")
        return cls(
            cause, confidence[0] if confidence else "", verdict == "noise", position, verdict == "fixed"
        )


def for_a_card(explanation: str) -> str:
    """The three lines become one. The verdict is for Nod, and says nothing to an approver."""
    if not (conclusion := Conclusion.read(explanation, 0)):
        return explanation
    return f"{CONCLUDING_LINE.sub('', explanation).strip()}\n\n{conclusion.label}{conclusion.cause}".strip()
