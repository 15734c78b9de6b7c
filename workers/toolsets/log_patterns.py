"""Any number of log lines as a few patterns, with the ones that may explain a fault first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from nod.masking import mask
from workers.toolsets.log_entries import Entry, Line, Severity, entries, severity_in

__all__ = ["Line", "patterns"]

ROOM = 2800  # characters, which is under 1,000 tokens even of text as dense as a log
EXAMPLE = 200  # characters
MAX_WORDS = 60  # the rest of a longer line counts as one word
RARE, BATCH = 3, 100
# How many different words make a place in a line a variable. Errors need more, so that a rare one stays apart.
VARIABLE_FROM = {Severity.OTHER: 5, Severity.WARNING: 8, Severity.ERROR: 12, Severity.FATAL: 12}

NUMBER_OR_ID = re.compile(
    r"\b(?=\w)(?:[a-zA-Z]*+[0-9]|[a-f]{8}-)[a-zA-Z0-9]*+(?:[.-][a-z0-9]++|:[0-9][a-z0-9]*+)*+", re.ASCII
)
# A status or an exit code says what happened, so it is no variable.
# Each branch begins with a plain letter, which lets the search skip most of a line.
REQUESTS = "|".join(rf"{method} \S{{1,300}}" for method in ("GET", "POST", "PUT", "PATCH", "DELETE"))
CODE = re.compile(
    rf'(?:tatus|Code|code|errno|signal|HTTP(?:/\S{{1,3}})?|{REQUESTS})["=: ]{{1,3}}(\d{{1,3}})\b'
)


@dataclass(slots=True)
class Pattern:
    severity: Severity
    shape: str  # its text, with # for each number or id
    first: Entry
    last: Entry
    count: int = 0
    variants: int = 1  # how many wordings were merged into it
    sources: frozenset[str] = frozenset()


def patterns(lines: Iterable[str | Line], room: int = ROOM) -> str:
    """Describes lines, given oldest first, in about `room` characters at most. It says what it leaves out."""
    found = [each for alike in wordings(lines).values() for each in merged(alike)]
    return Report(found).text(room) if found else "There are no lines."


def wordings(lines: Iterable[str | Line]) -> dict[object, list[Pattern]]:
    """Counts the entries that differ only in numbers and ids, and sorts those into groups that may merge."""
    counted: dict[tuple[str, str, Severity | None, bool], Pattern] = {}
    groups: dict[object, list[Pattern]] = defaultdict(list)
    for entry in entries(lines):
        text = f"{entry.text} {entry.cause}" if entry.cause else entry.text
        shape = NUMBER_OR_ID.sub("#", text)
        code = found[1] if (found := CODE.search(text)) else ""
        stated = Severity.FATAL if "FATAL" in text else entry.severity
        key = shape, code, stated, bool(entry.frame)
        if (pattern := counted.get(key)) is None:
            pattern = counted[key] = Pattern(severity_of(*key), shape, entry, entry)
            groups[pattern.severity, code, len(shape.split(None, MAX_WORDS))].append(pattern)
        pattern.count += 1
        if entry.source and entry.source not in pattern.sources:
            pattern.sources |= {entry.source}
        if entry.number > pattern.last.number:
            pattern.last = entry
        elif entry.number < pattern.first.number:
            pattern.first = entry
    return groups


def severity_of(shape: str, code: str, stated: Severity | None, has_trace: bool) -> Severity:
    severity = severity_in(shape) if stated is None else stated
    failed = has_trace or (len(code) == 3 and code[0] == "5")
    return max(severity, Severity.ERROR) if failed else severity


def merged(alike: list[Pattern]) -> Iterator[Pattern]:
    """Splits wordings of one length by their least varied word, until only variables tell them apart."""
    if len(alike) < (enough := VARIABLE_FROM[alike[0].severity]):
        yield from alike
        return
    columns = words_by_place([each.shape for each in alike])
    varying = sorted((len(column), place) for place, column in enumerate(columns) if len(column) > 1)
    fixed = sum(len(column) == 1 and any(map(str.isalpha, min(column))) for column in columns)
    if not varying or (varying[0][0] >= enough and fixed > len(varying)):
        yield as_one(alike)
        return
    parts = defaultdict(list)
    for each in alike:
        parts[each.shape.split(None, MAX_WORDS)[varying[0][1]]].append(each)
    for part in parts.values():
        yield from merged(part)


def words_by_place(shapes: list[str]) -> list[set[str]]:
    """Splits a batch at a time, since keeping every word of a long log is slow."""
    columns: list[set[str]] = [set() for _ in shapes[0].split(None, MAX_WORDS)]
    for start in range(0, len(shapes), BATCH):
        rows = [shape.split(None, MAX_WORDS) for shape in shapes[start : start + BATCH]]
        for column, words in zip(columns, zip(*rows, strict=True), strict=True):
            column.update(words)
    return columns


def as_one(some: list[Pattern]) -> Pattern:
    whole = some[0]
    for each in some[1:]:
        whole.count += each.count
        if each.first.number < whole.first.number:
            whole.first = each.first
        if each.last.number > whole.last.number:
            whole.last = each.last
    whole.variants, whole.sources = len(some), frozenset().union(*(each.sources for each in some))
    return whole


class Report:
    def __init__(self, found: list[Pattern]) -> None:
        self.first = min((each.first for each in found), key=lambda entry: entry.number)
        self.final = max(found, key=lambda each: each.last.number)
        self.has_sources = len({source for each in found for source in each.sources}) > 1
        self.ranked = sorted(found, key=self.rank)

    def is_new(self, pattern: Pattern) -> bool:
        """It recurs, but not in the first third of the log."""
        return pattern.count > RARE and pattern.first.number * 3 > self.final.last.number

    def rank(self, pattern: Pattern) -> tuple[int, bool, int, int]:
        return -pattern.severity, not self.is_new(pattern), pattern.count, -pattern.last.number

    def by_need(self) -> list[Pattern]:
        """Rare lines must not crowd out the most common ones, nor the last, which may be a crash's."""
        fatal = [each for each in self.ranked if each.severity == Severity.FATAL]
        errors = [each for each in self.ranked if each.severity >= Severity.ERROR]
        common = [max(some, key=lambda each: each.count) for some in (errors, self.ranked) if some]
        return list({id(each): each for each in (*fatal[:3], *common, self.final, *self.ranked)}.values())

    def text(self, room: int) -> str:
        total = sum(each.count for each in self.ranked)
        heading = (
            f"{total:,} entries in {len(self.ranked):,} patterns, {self.period(self.first, self.final.last)}. "
            "Worst first, then new and rare; each with its latest example."
        )
        room -= len(heading) + 150  # for the closing line
        shown: dict[int, str] = {}
        for pattern in self.by_need():
            line = self.line(pattern)
            if (room := room - len(line) - 1) < 0 and shown:
                break
            shown[id(pattern)] = line
        lines = [shown[id(each)] for each in self.ranked if id(each) in shown]
        if rest := [each for each in self.ranked if id(each) not in shown]:
            kinds = Counter(each.severity.name.lower() for each in rest)
            counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
            left = sum(each.count for each in rest)
            lines.append(
                f"Not shown: {left:,} entries in {len(rest):,} patterns ({counts}). Filter to see them."
            )
        return "\n".join([heading, *lines])

    def line(self, pattern: Pattern) -> str:
        entry = pattern.last
        facts = [f"{pattern.count:,}x", pattern.severity.name if pattern.severity else ""]
        facts += ["new" if self.is_new(pattern) else "", self.period(pattern.first, entry, brief=True)]
        if pattern.variants > 1:
            facts.append(f"({pattern.variants:,} wordings)")
        if self.has_sources:
            others = f" +{len(pattern.sources) - 1}" if len(pattern.sources) > 1 else ""
            facts.append(f"in {excerpt(entry.source, 70)}{others}")
        parts = (excerpt(each, EXAMPLE) for each in (entry.example(), entry.cause, entry.frame) if each)
        return f"{' '.join(filter(None, facts))} | {' | '.join(parts)}"

    def period(self, first: Entry, last: Entry, *, brief: bool = False) -> str:
        start, end, opening, closing = map(written, (first, last, self.first, self.final.last))
        if brief and re.match(r"\d{4}", opening) and {start[:11], end[:11], closing[:11]} == {opening[:11]}:
            start, end = start[11:19], end[11:19]  # the heading gives the day and the zone
        return start if start == end else f"{start} to {end}"


def written(entry: Entry) -> str:
    if isinstance(time := entry.time, int | float):
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return time or f"line {entry.number}"


def excerpt(text: str, most: int) -> str:
    """Masks before it cuts, so that no half of a secret is left. A FATAL far along the line is kept."""
    text = " ".join(mask(text).split())
    if len(text) <= most:
        return text
    head = most * 2 // 3
    start = fatal if (fatal := text.find("FATAL")) > head - len("FATAL") else len(text)
    start = min(start, len(text) - (most - head))
    end = start + most - head
    return f"{text[:head]}…{text[start:end]}{'…' * (end < len(text))}"
