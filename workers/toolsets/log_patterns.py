"""Any number of log lines as a few patterns, with the ones that may explain a fault first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter, itemgetter

from nod.masking import mask
from workers.toolsets.log_entries import Entry, Line, Severity, entries, severity_in

__all__ = ["Line", "patterns"]

ROOM = 2800  # characters, which is under 1,000 tokens even of text as dense as a log
EXAMPLE = 200  # characters
MAX_WORDS = 60  # the rest of a longer line counts as one word
RARE = 3
# How many different words make a place in a line a variable. Errors need more, so that a rare one stays apart.
VARIABLE_FROM = {Severity.OTHER: 5, Severity.WARNING: 8, Severity.ERROR: 12, Severity.FATAL: 12}

NUMBER_OR_ID = re.compile(
    r"\b(?:[a-zA-Z]*+[0-9]|[a-f]{8}-)[a-zA-Z0-9]*+(?:[.-]?[a-z0-9]++|:[0-9]++)*+", re.ASCII
)
# A status or an exit code says what happened, so it is no variable.
CODE = re.compile(
    r'(?:tatus|[Cc]ode|errno|signal|HTTP(?:/\S{1,3})?|(?:GET|POST|PUT|PATCH|DELETE) \S{1,300})["=: ]{1,3}(\d{1,3})\b'
)


@dataclass(slots=True)
class Pattern:
    severity: Severity
    first: Entry
    last: Entry
    count: int = 0
    variants: int = 1  # how many wordings were merged into it
    sources: frozenset[str] = frozenset()


def patterns(lines: Iterable[str | Line], room: int = ROOM) -> str:
    """Describes lines, given oldest first, in about `room` characters at most. It says what it leaves out."""
    found = [each for alike in wordings(lines).values() for each in merged(alike)]
    return Report(found).text(room) if found else "There are no lines."


Wording = tuple[tuple[str, ...], Pattern]


def wordings(lines: Iterable[str | Line]) -> dict[object, list[Wording]]:
    """Counts the entries that differ only in numbers and ids, and sorts those into groups that may merge."""
    without_code: set[str] = set()  # it saves a search in most lines
    counted: dict[tuple[str, str, Severity | None, bool], Pattern] = {}
    for entry in entries(lines):
        text = f"{entry.text} {entry.cause}" if entry.cause else entry.text
        shape = NUMBER_OR_ID.sub("#", text)
        code = found[1] if shape not in without_code and (found := CODE.search(text)) else ""
        if not code:
            without_code.add(shape)
        stated = Severity.FATAL if "FATAL" in text else entry.severity
        key = shape, code, stated, bool(entry.frame)
        if (pattern := counted.get(key)) is None:
            pattern = counted[key] = Pattern(severity_of(*key), entry, entry)
        pattern.count += 1
        if entry.source and entry.source not in pattern.sources:
            pattern.sources |= {entry.source}
        if entry.number > pattern.last.number:
            pattern.last = entry
        elif entry.number < pattern.first.number:
            pattern.first = entry
    groups: dict[object, list[Wording]] = defaultdict(list)
    for (shape, code, _, _), pattern in counted.items():
        words = tuple(shape.split(maxsplit=MAX_WORDS))
        groups[pattern.severity, code, len(words)].append((words, pattern))
    return groups


def severity_of(shape: str, code: str, stated: Severity | None, has_trace: bool) -> Severity:
    severity = severity_in(shape) if stated is None else stated
    failed = has_trace or (len(code) == 3 and code[0] == "5")
    return max(severity, Severity.ERROR) if failed else severity


def merged(alike: list[Wording]) -> Iterator[Pattern]:
    """Splits wordings of one length by their least varied word, until only variables tell them apart."""
    if len(alike) < VARIABLE_FROM[alike[0][1].severity]:
        yield from (pattern for _, pattern in alike)
        return
    rows = [words for words, _ in alike]
    columns = [set(map(itemgetter(place), rows)) for place in range(len(rows[0]))]
    varying = sorted((len(column), place) for place, column in enumerate(columns) if len(column) > 1)
    fixed = sum(len(column) == 1 and any(map(str.isalpha, min(column))) for column in columns)
    if not varying or (varying[0][0] >= VARIABLE_FROM[alike[0][1].severity] and fixed > len(varying)):
        yield as_one([pattern for _, pattern in alike])
        return
    parts = defaultdict(list)
    for wording in alike:
        parts[wording[0][varying[0][1]]].append(wording)
    for part in parts.values():
        yield from merged(part)


def as_one(some: list[Pattern]) -> Pattern:
    position = attrgetter("number")
    return Pattern(
        some[0].severity,
        min((each.first for each in some), key=position),
        max((each.last for each in some), key=position),
        sum(each.count for each in some),
        len(some),
        frozenset().union(*(each.sources for each in some)),
    )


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
    if isinstance(entry.when, int | float):
        return f"{datetime.fromtimestamp(entry.when, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return entry.when or f"line {entry.number}"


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
