"""What feeds a PromQL query, and the queries that ask whether it can be trusted after a change.

The server's own parser is not used, since only Prometheus 3 offers it. Times are relative, since clocks differ.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from nod.conversation.alerts import Alert, pattern_of, subject_of
from nod.data import Json
from nod.policy.checks import LASTING_LABELS
from workers.toolsets.arguments import SPAN_UNITS

TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
GROUPING = r"(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)"
KEYWORD = r"(?:and|or|unless|bool|offset|atan2|group_left|group_right|inf|nan)(?![\w:])"
NAME, MATCHERS = r"[a-z_:][\w:]*+", rf"\{{(?:{TEXT}|[^}}\"'`])*+\}}"
TOKEN = re.compile(
    rf"{TEXT}|{GROUPING}|{KEYWORD}|\d[\w.]*|{NAME}\s*(?=\(|{GROUPING})"
    rf"|(?=[a-z_:{{\[])(?P<selector>(?:{NAME})?\s*(?:{MATCHERS})?)\s*"
    r"(?:\[(?P<window>[^\]]*)\])?(?P<past>\s*(?:offset\b|@))?",
    re.I,
)
RATE = re.compile(r"\b(?:i?rate|increase|i?delta|deriv|predict_linear|changes|resets)\s*\(\s*\Z", re.I)
UNITS = {"ms": 0.001, "y": 365 * 86400, "": 1} | SPAN_UNITS
METRIC = re.compile(r"""(?:\{.*?__name__\s*=\s*["'`]|\{\s*["'`])?([\w:.]*)""", re.S)
MATCHER = re.compile(rf"(\w+)\s*(=~|=|!=|!~)\s*({TEXT})")


@dataclass(frozen=True)
class Recording:
    """A recording rule."""

    query: str
    labels: Json  # those that it adds
    interval: float

    def may_record(self, selector: str) -> bool:
        """Many rules can share a name, and differ in the labels that they add."""
        wanted = ((name, text[1:-1]) for name, sign, text in MATCHER.findall(selector) if sign == "=")
        return all(self.labels.get(name, value) == value or "\\" in value for name, value in wanted)

    def narrowing(self, selector: str) -> str:
        """The matchers of a selector of its series that hold for its inputs too, where those have the label."""
        return "".join(
            f"{name}=~{text[:-1]}|{text[-1]},"
            for name, sign, text in MATCHER.findall(selector)
            if sign == "=~" or (sign == "=" and re.fullmatch(r"[\w.:/ -]+", text[1:-1]))
            if name not in (*self.labels, "__name__") and not re.search(rf"[\"'`]{name}[\"'`]", self.query)
        )


def recordings_in(groups: list[Json]) -> dict[str, list[Recording]]:
    found: dict[str, list[Recording]] = {}
    for group in groups:
        for rule in (each for each in group["rules"] if each["type"] == "recording"):
            recording = Recording(rule["query"], rule.get("labels") or {}, group.get("interval", 0))
            found.setdefault(rule["name"], []).append(recording)
    return found


@dataclass(frozen=True)
class Input:
    selector: str
    reach: float  # how many seconds back the answer depends on it
    rated: str  # the window in which it needs two samples, if any
    traced: bool  # A known rule records it, and that rule's inputs are listed too.

    @property
    def is_opaque(self) -> bool:
        """By convention, only a recording rule's name has a colon."""
        return ":" in metric_of(self.selector) and not self.traced


def metric_of(selector: str) -> str:
    return "".join(METRIC.findall(selector)[:1])


def inputs_of(
    query: str, rules: Mapping[str, list[Recording]], matchers: str = "", reach: float = 0
) -> list[Input]:
    """Follows each recording rule to what it reads. What has an `offset` or an `@` is meant to be old."""
    bare = re.sub(rf"({TEXT})|#.*", lambda found: found[1] or "", query)
    present = [each for each in TOKEN.finditer(bare) if not each["past"]]
    spans = (re.findall(r"(\d+)(ms|[smhdwy]?)", (each["window"] or "").split(":")[0]) for each in present)
    reach += max((sum(int(n) * UNITS[unit] for n, unit in s) for s in spans), default=0)
    found = []
    for each in (each for each in present if each["selector"]):
        name, _, rest = (selector := each["selector"].strip()).partition("{")
        selector, metric = f"{name}{{{matchers}{rest or '}'}" if matchers else selector, metric_of(selector)
        rated = each["window"] if each["window"] and RATE.search(bare, 0, each.start()) else ""
        behind_it = [rule for rule in rules.get(metric, ()) if rule.may_record(selector)]
        found.append(Input(selector, reach, rated, bool(behind_it) or rules.get(metric) == []))
        others = {**rules, metric: []}  # A rule may read its own series.
        for rule in behind_it:
            found += inputs_of(rule.query, others, rule.narrowing(selector), reach + rule.interval)
    return list(dict.fromkeys(found))


def span(seconds: float) -> str:
    return f"{max(int(seconds * 1000), 1)}ms"


def behind(source: Input, targets: str, then: str = "") -> str:
    """Those of the targets that may have fed a series with no instance: the ones of its job, or with no job all."""
    if source.traced:
        return ""
    series = f"{source.selector} {then}"
    return (
        f" or ({targets} and on (job) ({series} and on (instance) vector(1)))"
        f" or ({targets} and on () ({series} and on (job, instance) vector(1)))"
    )


def not_sampled(source: Input, seconds: float) -> str:
    """The series that the server still serves, though they got no sample in the last seconds.

    After a long outage it serves none at all until the first scrape, so those that it had stand for them.
    """
    own, up = (f"({each} unless last_over_time({each}[{span(seconds)}]))" for each in (source.selector, "up"))
    return f"{own}{behind(source, up)} or (up offset {span(seconds)} unless on () up)"


def without_rate(selector: str, window: str) -> str:
    """The targets that a rate leaves out, as it does just after the server has been away for the window."""
    return f"{selector} unless on (job, instance) (count_over_time({selector}[{window}]) > 1)"


def gone_down(source: Input, seconds: float) -> str:
    """The targets that went down in the last seconds, where one like them has stopped feeding the selector.

    So a new pod that is down answers for the one that it replaced, and a target that was only removed is no loss.
    """
    selector, then, target = source.selector, f"offset {span(seconds)}", "on (job, instance)"
    lost = f"(up {then} and {target} {selector} {then} unless {target} {selector})"
    suspects = f"({lost}{behind(source, f'up {then}', then)})"
    return f"(up == 0 unless up {then} == 0) and on ({', '.join(LASTING_LABELS)}) {suspects}"


def paused(seconds: float) -> str:
    """Finds something if the server stopped scraping in the last seconds, for long enough that alerts expire."""
    before, after = (f"count(last_over_time(up[90s]{then}))" for then in (" offset 90s", ""))
    return f"max_over_time(({before} unless {after})[{span(seconds)}:15s])"


def active(alert: Alert) -> str:
    """The alert or its successor, which waits out its `for` anew after a restart of its pod or of the server.

    A label may be missing, since the server adds its external ones only as it sends.
    """
    patterns = {
        name: pattern_of(value) for name, value in sorted(subject_of(alert)[1]) if name.isidentifier()
    }
    matchers = (
        f"{name}=~{json.dumps(pattern + '|' * (name != 'alertname'), ensure_ascii=False)}"
        for name, pattern in patterns.items()
    )
    return f"ALERTS{{{', '.join(matchers)}}}"
