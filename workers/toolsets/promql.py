"""What feeds a PromQL query, and the queries that ask whether it can be trusted after a change.

The server's own parser is not used, since only Prometheus 3 offers it. Times are relative, since clocks differ.
"""

import json
import re
from dataclasses import dataclass

from nod.conversation.alerts import Alert, pattern_of, subject_of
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


@dataclass(frozen=True)
class Inputs:
    """It leaves out what has an `offset` or an `@`, which is meant to be old."""

    selectors: list[str]
    window: float  # the longest, in seconds
    rated: list[tuple[str, str]]  # each selector that needs two samples in its window, and that window

    @classmethod
    def of(cls, query: str) -> "Inputs":
        bare = re.sub(rf"({TEXT})|#.*", lambda found: found[1] or "", query)
        present = [each for each in TOKEN.finditer(bare) if not each["past"]]
        selectors = dict.fromkeys(each["selector"].strip() for each in present if each["selector"])
        spans = (re.findall(r"(\d+)(ms|[smhdwy]?)", (each["window"] or "").split(":")[0]) for each in present)
        longest = max((sum(int(n) * UNITS[unit] for n, unit in s) for s in spans), default=0)
        rated = dict.fromkeys(
            (each["selector"].strip(), each["window"])
            for each in present
            if each["selector"] and each["window"] and RATE.search(bare, 0, each.start())
        )
        return cls(list(selectors), longest, list(rated))


def span(seconds: float) -> str:
    return f"{max(int(seconds * 1000), 1)}ms"


def behind_rule(selector: str) -> str:
    """A recording rule's series has no instance, so each target of its job may have fed it."""
    return f"on (job) ({selector} and on (instance) vector(1))"


def not_sampled(selector: str, seconds: float) -> str:
    """The series that the server still serves, though they got no sample in the last seconds.

    After a long outage it serves none at all until the first scrape, so those that it had stand for them.
    """
    own, up = (f"({each} unless last_over_time({each}[{span(seconds)}]))" for each in (selector, "up"))
    return f"{own} or ({up} and {behind_rule(selector)}) or (up offset {span(seconds)} unless on () up)"


def without_rate(selector: str, window: str) -> str:
    """The targets that a rate leaves out, as it does just after the server has been away for the window."""
    return f"{selector} unless on (job, instance) (count_over_time({selector}[{window}]) > 1)"


def gone_down(selector: str, seconds: float) -> str:
    """The targets that went down in the last seconds, where one like them has stopped feeding the selector.

    So a new pod that is down answers for the one that it replaced, and a target that was only removed is no loss.
    """
    then, target = f"offset {span(seconds)}", "on (job, instance)"
    lost = f"(up {then} and {target} {selector} {then} unless {target} {selector})"
    suspects = f"({lost} or (up {then} and {behind_rule(f'{selector} {then}')}))"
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
