"""Reading logs from Loki."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field

from nod.config.tools import LokiConfig
from nod.data import Json
from workers.tools.tool import Result
from workers.toolsets.arguments import Length, Moment, seconds_at, span_seconds
from workers.toolsets.log_entries import LAST_WORDS, LEVELS, Severity
from workers.toolsets.log_patterns import Line, patterns
from workers.toolsets.series import POINTS, Range, Window
from workers.toolsets.server import Server, gaps_in
from workers.toolsets.toolset import RequestFailed, as_result

MAX_SUMMARISED = 20
OLDER_ROOM = 700  # characters
# It finds each line that patterns rank as fatal. The last two are klog's mark and pino's number.
FATAL_LEVELS = "|".join(word for word, level in LEVELS.items() if level == Severity.FATAL and len(word) > 1)
FATAL = "|".join(["panic", *LAST_WORDS, f"(^|[^a-z])({FATAL_LEVELS})[^a-z]", "^F[0-9]{4} ", "level.: ?60"])
FATAL_FILTER = f'\n|~ "(?i){FATAL}"'  # on a line of its own, since a query may end in a comment
NO_DATA = "Nothing matched. The labels may be wrong, or the logs may not have arrived."

Query = Annotated[
    str, Field(min_length=1, max_length=8000, description='LogQL, such as {app="api"} |= "timeout"')
]


class Loki(Server[LokiConfig]):
    name = "loki"
    reads = ("query",)

    def query(self, query: Query, window: Length = "1h", end: Moment = "now") -> Result:
        """Read logs as patterns, each with its count, first and last time and an example; worst first. The JSON
        has count and patterns. A metric query gives a summary of each series instead."""
        until, seconds = seconds_at(end, UTC), span_seconds(window)
        period = Window.ending(until + 1, seconds, POINTS, UTC)  # Loki leaves out the end itself
        data, gaps = self.read(query, period, period.end)
        gaps += [] if data["result"] else [NO_DATA]
        if data["resultType"] == "matrix":
            found = Range.read(data["result"], period)
            return as_result(found.described(MAX_SUMMARISED), *gaps, *found.gaps)
        lines = lines_in(data)
        told = {"count": len(lines), "patterns": patterns(lines).split("\n") if lines else []}
        if len(lines) < self.config.max_lines:  # Loki does not say when it stops at the limit
            return as_result(told, *gaps)
        oldest = lines[0].at or 0
        gaps.append(
            f"Only the newest {len(lines):,} lines were read, back to {period.written(oldest)}, so the counts "
            "are of those. Filter the query, or set end."
        )
        return as_result(told | {"older_fatal_lines": self.fatal_before(query, period, oldest)}, *gaps)

    def fatal_before(self, query: str, period: Window, end: float) -> list[str]:
        """The line that explains a flood of errors often comes before it."""
        try:
            data, gaps = self.read(query + FATAL_FILTER, period, end + 0.001)
        except RequestFailed as failure:
            return [f"They could not be read: {str(failure)[:200]}"]
        lines = lines_in(data)
        gaps += ["There are more than these."] if len(lines) >= self.config.max_lines else []
        return gaps + (patterns(lines, OLDER_ROOM).split("\n") if lines else [])

    def read(self, query: str, period: Window, end: float) -> tuple[Json, list[str]]:
        times = {"start": rfc3339(period.start), "end": rfc3339(end), "step": period.step}
        asked = {"query": query, "limit": self.config.max_lines, "direction": "backward"} | times
        answer = self.query_api("/loki/api/v1/query_range", asked)
        return answer["data"], gaps_in(answer)

    def version(self) -> str:
        """Listing labels comes first, since it needs the tenant and credentials that a query needs."""
        self.query_api("/loki/api/v1/labels", {})
        try:
            return str(self.request("GET", "/loki/api/v1/status/buildinfo")["version"])
        except RequestFailed:
            return "unknown"


def rfc3339(at: float) -> str:
    """Loki guesses the unit of a number from its length."""
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def lines_in(data: Json) -> list[Line]:
    """Merges the streams, each of which comes newest first."""
    streams = data["result"]
    shared = set.intersection(*(set(each["stream"].items()) for each in streams)) if streams else set()
    stamped = []
    for each in streams:
        source = source_of(
            {name: value for name, value in each["stream"].items() if (name, value) not in shared}
        )
        stamped += [(int(at), text, source) for at, text, *_ in reversed(each["values"])]
    return [Line(text, at / 1e9, source) for at, text, source in sorted(stamped, key=lambda each: each[0])]


def source_of(labels: dict[str, str]) -> str:
    """Names the writer. Loki also makes labels of each line's level and fields, which would split a stack trace."""
    writers = ("namespace", "app", "service_name", "job", "host", "instance", "pod", "container", "filename")
    return "/".join([labels[name] for name in writers if name in labels][-2:])
