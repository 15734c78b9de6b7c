"""What feeds a PromQL query, through the server's rules. Only Prometheus 3 offers its parser, so that is not used."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from nod.data import Json
from workers.toolsets.arguments import SPAN_UNITS

TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
GROUPING = r"(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)"
KEYWORD = r"(?:and|or|unless|bool|offset|atan2|group_left|group_right|inf|nan)(?![\w:])"
NAME, MATCHERS = r"[a-z_:][\w:]*+", rf"\{{(?:{TEXT}|[^}}\"'`])*+\}}"
TOKEN = re.compile(
    rf"{TEXT}|{GROUPING}|{KEYWORD}|\d[\w.]*|{NAME}\s*(?=\(|{GROUPING})"
    rf"|(?=[a-z_:{{\[])(?P<selector>(?:{NAME})?\s*(?:{MATCHERS})?)\s*"
    r"(?:\[(?P<window>[^\]]*)\])?\s*(?:offset\b\s*(?P<offset>\w*)|(?P<at>@))?",
    re.I,
)
RATE = re.compile(r"\b(?:i?rate|increase|i?delta|deriv|predict_linear|changes|resets)\s*\(\s*\Z", re.I)
METRIC = re.compile(r"""(?:\{.*?__name__\s*=\s*["'`]|\{\s*["'`])?([\w:.]*)""", re.S)
MATCHER = re.compile(rf"(\w+)\s*(=~|=|!=|!~)\s*({TEXT})")
JOIN = re.compile(r"\b(on|ignoring|scalar)\s*\(([^)]*)", re.I)
UNITS = {"ms": 0.001, "y": 365 * 86400, "": 1} | SPAN_UNITS
MOST_INPUTS = 200  # Past these, no rule is followed.


@dataclass(frozen=True, eq=False)
class Recording:
    """A recording rule, or an alerting rule, which records `ALERTS`."""

    query: str
    labels: Json  # those that it adds
    lag: float  # how long its series may outlast what it read

    def may_record(self, selector: str) -> bool:
        """Many rules can share a name, and differ in the labels that they add."""
        wanted = ((name, text[1:-1]) for name, sign, text in MATCHER.findall(selector) if sign == "=")
        added = ((self.labels.get(name, value), value) for name, value in wanted)
        return all(own == value or "{{" in own or "\\" in value for own, value in added)

    def keeps(self, label: str) -> bool:
        """Whether each input that has this label has it with the value that is recorded."""
        is_set = label in (*self.labels, "__name__", "alertstate") or re.search(
            rf"[\"'`]{label}[\"'`]", self.query
        )
        joins = (
            (kind.lower(), label in re.findall(r"\w+", names)) for kind, names in JOIN.findall(self.query)
        )
        return not is_set and all(each in (("on", True), ("ignoring", False)) for each in joins)

    def narrowing(self, selector: str) -> str:
        """The matchers of a selector of its series that hold for its inputs too, where those have the label."""
        return "".join(
            f"{name}=~{text[:-1]}|{text[-1]},"
            for name, sign, text in MATCHER.findall(selector)
            if self.keeps(name)
            and (sign == "=~" or (sign == "=" and re.fullmatch(r"[\w.:/ -]+", text[1:-1])))
        )


def recordings_in(groups: list[Json]) -> dict[str, list[Recording]]:
    found: dict[str, list[Recording]] = {}
    for group in groups:
        for rule in group["rules"]:
            name, labels = rule["name"], rule.get("labels") or {}
            if rule["type"] == "alerting":
                name, labels = "ALERTS", labels | {"alertname": name}
            lag = group.get("interval", 0) + rule.get("keepFiringFor", 0)
            found.setdefault(name, []).append(Recording(rule["query"], labels, lag))
    return found


@dataclass(frozen=True)
class Input:
    selector: str
    reach: float  # how many seconds back the answer depends on it
    rated: str  # the window in which it needs two samples, if any
    lag: float  # how long ago the rules between it and the answer may have read it
    traced: bool = False  # A known rule records it, and that rule's inputs are listed too.

    @property
    def metric(self) -> str:
        return "".join(METRIC.findall(self.selector)[:1])

    @property
    def is_opaque(self) -> bool:
        """By convention, only a recording rule's name has a colon."""
        return ":" in self.metric and not self.traced


def inputs_of(query: str, rules: Mapping[str, list[Recording]]) -> list[Input]:
    """Follows each rule to what it reads, but not round a circle, since a rule may read its own series."""
    found: list[Input] = []
    pending: list[tuple[Input, tuple[Recording, ...]]] = [(each, ()) for each in read_by(query, "", 0, 0)]
    for each, path in pending:
        behind = [rule for rule in rules.get(each.metric, ()) if rule.may_record(each.selector)]
        traced = bool(behind) and len(pending) + len(behind) <= MOST_INPUTS
        found.append(replace(each, traced=traced))
        for rule in behind:
            if traced and rule not in path:
                matchers = rule.narrowing(each.selector)
                read = read_by(rule.query, matchers, each.reach + rule.lag, each.lag + rule.lag)
                pending += [(source, (*path, rule)) for source in read]
    return list(dict.fromkeys(found))


def read_by(query: str, matchers: str, reach: float, lag: float) -> Iterator[Input]:
    """What lies further back than the query's newest selector is there for comparison, and meant to be old."""
    bare = re.sub(rf"({TEXT})|#.*", lambda found: found[1] or "", query)
    ages = {each: UNITS["y"] if each["at"] else seconds_in(each["offset"]) for each in TOKEN.finditer(bare)}
    newest = min((age for each, age in ages.items() if each["selector"]), default=0)
    present = [each for each, age in ages.items() if age <= newest]
    reach += newest + max((seconds_in(each["window"]) for each in present), default=0)
    for each in present:
        if selector := (each["selector"] or "").strip():
            name, _, rest = selector.partition("{")
            rated = each["window"] if each["window"] and RATE.search(bare, 0, each.start()) else ""
            yield Input(f"{name}{{{matchers}{rest or '}'}" if matchers else selector, reach, rated, lag)


def seconds_in(length: str | None) -> float:
    """A subquery's step is left out."""
    parts = re.findall(r"(\d+)(ms|[smhdwy]?)", (length or "").split(":")[0])
    return sum(int(number) * UNITS[unit] for number, unit in parts)
