"""Log lines as entries: a stack trace is one entry, and a JSON line is read for its message."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from nod.data import Json, spelled
from nod.terminal import without_escapes


class Line(NamedTuple):
    text: str
    at: float | None = None  # Unix seconds, if the server says when it was written
    source: str = ""  # such as a pod; a stack trace is joined only within one source


class Severity(IntEnum):
    OTHER, WARNING, ERROR, FATAL = range(4)


LEVELS = {
    **dict.fromkeys(("trace", "debug", "dbg", "info", "inf", "notice", "i"), Severity.OTHER),
    **dict.fromkeys(("warn", "warning", "wrn", "w"), Severity.WARNING),
    **dict.fromkeys(("error", "err", "erro", "severe", "e"), Severity.ERROR),
    **dict.fromkeys(("fatal", "fata", "ftl", "panic", "crit", "critical", "emerg", "f"), Severity.FATAL),
}
NUMBERED_LEVELS = {10: "trace", 20: "debug", 30: "info", 40: "warn", 50: "error", 60: "fatal"}  # pino, bunyan
LEVEL_WORDS = "|".join(word for word in LEVELS if len(word) > 1)

# ISO 8601 and its relatives, syslog's stamp, or klog's, which begins with a level.
STAMP = re.compile(
    r"\[?(\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d)"
    r"(?:[.,]\d+)?(Z|[+-]\d\d:?\d\d)?\]? ?"
)
STAMPS = re.compile(f"{STAMP.pattern}(?:{STAMP.pattern})?")  # The runtime's may stand before the program's.
KLOG = re.compile(r"([IWEF])(\d{4} \d\d:\d\d:\d\d)\.\d+ +\d+ ")

# The lines of a stack trace, as Python, Java, JavaScript, .NET, Ruby and Go write them.
TRACE_PART = re.compile(
    r'(?P<frame>\s+(?:at \S|File "|from \S+:\d|/\S+\.go:\d))'
    r"|(?P<opening>Traceback \(most recent call last\)|goroutine \d+ \[)"
    r"|(?P<link>During handling of the above|The above exception was|\[signal )"
    r"|(?P<cause>Caused by: )"
    r"|(?P<exception>[\w.$]{0,200}(?:Error|Exception)(?::|$))"
)
KEY_START = re.compile(r".{0,200}?-----BEGIN [A-Z ]*PRIVATE KEY")
TRACE_FILLER = re.compile(rf"\s++(?!\W?(?:{LEVEL_WORDS.upper()})\b|\d)|created by |[\w./-]++\(.*\)$")
KEY_BODY = re.compile(r"\s*(?:[A-Za-z0-9+/=]+$|-----END )")

DECODER = json.JSONDecoder()
MESSAGE_KEYS = ("msg", "message", "event", "log", "@message")
LEVEL_KEYS = ("level", "severity", "lvl", "levelname", "log.level", "@level")
TIME_KEYS = ("time", "ts", "timestamp", "@timestamp")
DETAIL_KEYS = frozenset(("error", "err", "exception", "exc_info", "reason", "status", "status_code", "code"))


@dataclass(slots=True)
class Entry:
    number: int  # of its first line, from 1
    when: float | str | None  # Unix seconds, or the stamp as the log wrote it
    source: str
    text: str  # the part that decides its pattern
    severity: Severity | None = None  # None unless a field or a stack trace says
    fields: Json | None = None  # the rest of a JSON line
    stamp: object = None  # a JSON line's time, which is read only if it is shown
    cause: str = ""  # the last exception that its stack trace names
    frame: str = ""  # where that was raised
    inside: str = ""  # the kind of the last line that was joined to it

    def join(self, text: str, kind: str) -> bool:
        """Takes in the line if it continues this entry."""
        if self.inside == "key":
            return bool(KEY_BODY.match(text))  # masking would not know a lone line of a private key
        if kind in ("opening", "exception") and not self.expects(kind):
            return False
        if kind in ("", "key"):
            if self.inside and TRACE_FILLER.match(text) and "FATAL" not in text:
                return True
            if not (self.inside == "frame" and self.frame.startswith('File "') and is_raised(text)):
                return False
            kind = "exception"
        if kind in ("cause", "exception"):
            self.cause = text
            if not self.frame.startswith('File "'):
                self.frame = ""
        # Python prints the innermost frame last, and the others print it first.
        elif kind == "frame" and (not self.frame or text.lstrip().startswith('File "')):
            self.frame = text.strip()
        self.inside = kind
        return True

    def expects(self, kind: str) -> bool:
        """Whether a trace that starts here belongs to this entry, and not just after it."""
        if kind == "exception" and self.inside:
            return self.inside == "frame" and self.frame.startswith('File "')
        if self.inside:
            return self.inside == "link"
        return bool(self.severity or severity_in(self.text))

    @property
    def time(self) -> float | str | None:
        return stamp_in(self.stamp) if self.when is None else self.when

    def example(self) -> str:
        return " ".join([self.text, *(f"{key}={spelled(each)}" for key, each in (self.fields or {}).items())])


def is_raised(text: str) -> bool:
    """Whether this is the last line of a Python traceback, whose exception can have any name."""
    return bool(re.match(r"[\w.]*[A-Z][a-z]\w*(?::|$)", text))


LEVEL = re.compile(
    rf"\b({LEVEL_WORDS.upper()})\b|(?i:(?:\b(?:level|lvl|severity)\W{{1,3}}|\[|^\s*|\t)({LEVEL_WORDS})\b)",
    re.ASCII,
)
LEVEL_WITHIN = 100  # characters from the start of the line
LAST_WORDS = ("fatal", "out of memory", "segmentation fault", "oomkilled")
TROUBLE = ("error", "exception", "failed", "refused", "denied", "timed out", "killed", "traceback")
# One of those words, but not within a name or path, nor in "no error" or "error=nil".
SAID = re.compile(
    rf"(?<![-/_])(?<!\bno )({'|'.join(LAST_WORDS + TROUBLE)})\b(?![-/]|\W{{1,4}}(?:nil|null|none)\b)"
)


def severity_in(text: str) -> Severity:
    """The level that a line states, or else the one that its words suggest."""
    if "FATAL" in text or "PANIC" in text:
        return Severity.FATAL
    if level := LEVEL.search(text, 0, LEVEL_WITHIN):
        return LEVELS[(level[1] or level[2]).lower()]
    if not any(map((text := text.lower()).__contains__, LAST_WORDS + TROUBLE)):
        return Severity.OTHER
    said = SAID.findall(text)
    if any(word in LAST_WORDS for word in said):
        return Severity.FATAL
    return Severity.ERROR if said else Severity.OTHER


def lines_of(value: object) -> Iterator[str]:
    """The lines of a text, or of JSON that holds a log as one text or as a list of lines or records."""
    if isinstance(value, list):
        for item in value:
            yield from lines_of(item)
    elif isinstance(value, dict):
        is_record = not value.keys().isdisjoint(LEVEL_KEYS)
        inner = {key: each for key, each in value.items() if not is_record and holds_lines(each)}
        if rest := {key: each for key, each in value.items() if key not in inner}:
            yield spelled(rest)
        yield from lines_of(list(inner.values()))
    else:
        yield from spelled(value).split("\n")


def holds_lines(value: object) -> bool:
    return isinstance(value, list | dict) or (isinstance(value, str) and "\n" in value.strip())


def entries(lines: Iterable[str | Line]) -> Iterator[Entry]:
    unfinished: dict[str, Entry] = {}
    for number, given in enumerate(lines, 1):
        whole, at, source = (given, None, "") if isinstance(given, str) else given
        when: float | str | None = at
        for text in (without_escapes(whole) if "\x1b" in whole else whole).split("\n"):
            if stamp := STAMPS.match(text):
                when, text = when or stamp[1] + (stamp[2] or ""), text[stamp.end() :]
            if not (text := text.rstrip()):
                continue
            part = TRACE_PART.match(text)
            kind = part.lastgroup or "" if part else ""
            if not kind and "-----BEGIN" in text and KEY_START.match(text):
                kind = "key"
            if last := unfinished.get(source):
                if (kind or last.inside) and last.join(text, kind):
                    continue
                yield last
            entry = unfinished[source] = Entry(number, when, source, text)
            if kind in ("opening", "key"):
                entry.inside = kind
            elif text[0] == "{":
                read_json(entry)
            elif klog := KLOG.match(text):
                entry.when, entry.severity = when or klog[2], LEVELS[klog[1].lower()]
                entry.text = text[klog.end() :]
    yield from unfinished.values()


def read_json(entry: Entry) -> None:
    try:
        fields, end = DECODER.raw_decode(entry.text)
    except (ValueError, RecursionError):
        return
    if end < len(entry.text):
        return
    level, message = taken(fields, LEVEL_KEYS), taken(fields, MESSAGE_KEYS)
    entry.stamp = taken(fields, TIME_KEYS)
    level = NUMBERED_LEVELS.get(level, level) if isinstance(level, int) else level
    entry.severity = LEVELS.get(str(level).strip().lower())
    words = [] if level is None else [spelled(level)]
    if message is not None:
        words.append(spelled(message))
    for key in list(fields):
        if message is None or key in DETAIL_KEYS:
            words.append(f"{key}={spelled(fields.pop(key))}")
    entry.text, entry.fields = " ".join(words) or entry.text, fields


def taken(fields: Json, keys: tuple[str, ...]) -> object:
    for key in keys:
        if key in fields:
            return fields.pop(key)
    return None


def stamp_in(value: object) -> float | str | None:
    if isinstance(value, int | float):  # Unix time, in seconds or a smaller unit
        return next((value / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 * unit < value < 1e10 * unit), None)
    stamp = STAMP.match(value) if isinstance(value, str) else None
    return stamp[1] + (stamp[2] or "") if stamp else None
