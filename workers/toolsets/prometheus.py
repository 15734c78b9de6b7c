"""Reading metrics from Prometheus, or from any server with its HTTP API."""

import json
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field

from nod.config.tools import PrometheusConfig
from nod.data import Json
from nod.masking import mask
from nod.policy.checks import Doubts
from nod.text import period
from workers.tools.files import Files
from workers.tools.tool import Result
from workers.toolsets.arguments import Length, Moment, moment, seconds_at, span_seconds
from workers.toolsets.promql import gone_down, not_sampled, paused, pending, too_new, unproven
from workers.toolsets.query_inputs import Recording, inputs_of, recordings_in
from workers.toolsets.series import COARSE_STEP, POINTS, Range, Window, number, points_for
from workers.toolsets.server import Server, gaps_in
from workers.toolsets.toolset import WRONG_SHAPE, RequestFailed, as_result, listing

MAX_DRAWN, MAX_SUMMARISED, MAX_VALUES, MAX_NAMES = 8, 20, 50, 100
LARGEST_DRAWN = 1e300  # an axis with its margins must still fit in a float
NO_DATA = "No series matched. prometheus_metrics and prometheus_labels show what there is."


Query = Annotated[str, Field(min_length=1, max_length=8000, description="PromQL")]


class Prometheus(Server[PrometheusConfig]):
    name = "prometheus"
    reads = ("query", "range", "graph", "metrics", "labels")

    def query(self, query: Query, at: Moment = "now") -> Result:
        """Evaluate PromQL at one instant. The JSON has count and series, and also value if exactly one series
        matched, so a plan's check can be `result.value < 0.01`."""
        return self.vetted(query, at, lambda: self.instant(query, at))

    def instant(self, query: str, at: str) -> Result:
        when = {"time": seconds_at(at, ZoneInfo(self.config.timezone))} if moment(at) else {}
        data, remarks, gaps = self.get("query", {"query": query} | when)
        kind, found = data["resultType"], data["result"]
        if kind == "matrix":
            return Result("failed", "That gives a range. Leave out the last […], and use prometheus_range.")
        if kind == "string":
            return as_result({"value": found[1]}, *gaps)
        series = [
            {"labels": each["metric"], "value": value_in(each)}
            for each in (found if kind == "vector" else [{"metric": {}, "value": found}])
        ]
        only = {"value": series[0]["value"]} if len(series) == 1 else {}
        if any(each["value"] == "NaN" for each in series):
            gaps.append("A value is NaN, as when nothing is divided by nothing.")
        return as_result(only | listing("series", series, MAX_VALUES) | remarks, *gaps)

    def range(self, query: Query, window: Length = "1h", end: Moment = "now") -> Result:
        """Summarise PromQL over a time window. For each series, highest peak first: its first, last, min, mean
        and max, when it changed most, and its trend, which is its mean in each twelfth of the window."""
        return self.vetted(query, end, lambda: self.summarised(query, window, end))

    def summarised(self, query: str, window: str, end: str) -> Result:
        found, remarks, gaps = self.over(query, window, end)
        return as_result(found.described(MAX_SUMMARISED) | remarks, *gaps, *found.gaps)

    def graph(
        self,
        query: Query,
        window: Length = "1h",
        title: Annotated[str, Field(max_length=100)] = "",
        unit: Annotated[str, Field(max_length=28)] = "",
        end: Moment = "now",
    ) -> Result:
        """Post a graph of PromQL in the thread, and get the same summary as from prometheus_range. It draws
        the 8 series with the highest peaks, so aggregate first.

        Args:
            title: What it shows, in plain words. Default: the query.
            unit: Of the values, such as "seconds", "bytes" or "requests/s". "ratio" draws 0.05 as 5%.
        """
        return self.vetted(query, end, lambda: self.drawn(query, window, title, unit, end))

    def drawn(self, query: str, window: str, title: str, unit: str, end: str) -> Result:
        found, remarks, gaps = self.over(query, window, end)
        series, told = found.series, found.described(MAX_DRAWN) | remarks
        notes = ["The server's answer may be partial"] if gaps else []
        gaps += found.gaps
        if not (drawn := [each for each in series[:MAX_DRAWN] if each.finite]):
            return as_result(told | {"graph": "None was posted: there is no finite value to draw."}, *gaps)
        if drawn[0].peak > LARGEST_DRAWN:
            return as_result(told | {"graph": "None was posted: the values are too large to draw."}, *gaps)
        if found.window.step > COARSE_STEP:
            notes.append(f"Read every {found.window.step / 60:.3g} min; shorter events may be missed")
        if any(each.is_histogram for each in drawn):
            notes.append("Native histograms are drawn as their counts")
        if len(drawn) < len(series):
            notes.append(f"Showing {len(drawn)} of {len(series):,} series, by highest peak")
        if any(len(each.finite) < len(each.samples) for each in drawn):
            notes.append("NaN and infinite values are left as gaps")
        from workers.toolsets.graph import draw  # matplotlib takes a second to import

        files, title = Files("graph"), title.strip() or query
        told["graph"] = files.add(
            draw(drawn, found.window, title, unit.strip() or unit_in(query), notes), title=title
        )
        return replace(as_result(told, *gaps), files=tuple(files.kept))

    def metrics(self, search: str = "") -> Result:
        """Find metric names, each with its type and help text where the server knows them.

        Args:
            search: Words that must all be in the name, in any letter case.
        """
        names, _, gaps = self.get("label/__name__/values", {})
        found = [name for name in names if all(word in name.lower() for word in search.lower().split())]
        known: Json = {}
        with suppress(RequestFailed):  # some compatible servers keep no metadata
            known = self.get("metadata", {})[0]
        lines = [
            f"{name} ({about[0]['type']}): {mask(about[0]['help'])[:120]}"
            if (about := known.get(name))
            else name
            for name in found
        ]
        return as_result(listing("metrics", lines, MAX_NAMES), *gaps)

    def labels(
        self, metric: Annotated[str, Field(min_length=1, max_length=8000)], window: Length = "1h"
    ) -> Result:
        """List the labels of a metric, each with its values.

        Args:
            metric: A name, or a selector such as up{job="api"}.
        """
        now = time.time()
        if re.fullmatch(r"[\w:]+([./-][\w:]+)+", metric.strip()):  # OpenTelemetry's names need quotes
            metric = f"{{__name__={json.dumps(metric.strip(), ensure_ascii=False)}}}"
        found, remarks, gaps = self.get(
            "series", {"match[]": metric, "start": now - span_seconds(window), "end": now}
        )
        names = sorted({name for labels in found for name in labels})
        values = {name: sorted({labels[name] for labels in found if name in labels}) for name in names}
        listed = {name: listing("values", each, MAX_VALUES) for name, each in values.items()}
        gaps += [f"Not all values of {name} are listed." for name, each in listed.items() if "note" in each]
        return as_result({"series": len(found), "labels": listed} | remarks, *gaps)

    def version(self) -> str:
        """A query comes first, as the only part of the API that every compatible server has."""
        self.get("query", {"query": "1"})
        with suppress(RequestFailed):
            return str(self.get("status/buildinfo", {})[0]["version"])
        return "unknown"

    def vetted(self, query: str, at: str, read: Callable[[], Result]) -> Result:
        """For a check, it also asks about what fed the answer. In this order, a scrape in between hides nothing."""
        if not self.context.changed or moment(at):
            return read()
        (began, ended), now = self.context.changed, time.monotonic
        inputs = inputs_of(query, self.recordings())
        old = self.targets_in(not_sampled(each, now() - ended) for each in inputs)
        thin = self.targets_in(map(too_new, inputs))
        read_at, result = now(), read()
        down = self.targets_in(gone_down(each, now() - began + 1) for each in inputs)
        young = self.targets_in(unproven(each, now() - began + 1, now() - read_at) for each in inputs)
        again = self.targets_in(map(pending, inputs))
        lagging, reach = "", max((each.reach for each in inputs), default=0)
        if 2 * reach > now() - ended:  # A change takes effect some time after its step, as a rollout does.
            lagging = f"Its window of {period(reach)} reaches back to about the time of the change."
        elif any(each.is_opaque for each in inputs):
            lagging = "The server does not list its recording rule, whose window may predate the change."
        doubts = Doubts(
            stale=(old and f"Prometheus has no sample since the change from {old}.")
            or (thin and f"Prometheus has too few samples for a rate or a rule from {thin}."),
            lost=(down and f"A target is down or gone since the change, so the answer lacks it: {down}.")
            or (young and f"A new target has had too few scrapes to show a rate: {young}.")
            or (again and f"The alert is pending again for {again}."),
            lagging=lagging,
        )
        return replace(result, doubts=doubts)

    def recordings(self) -> dict[str, list[Recording]]:
        """Some servers list none, and their rules are then taken at their worst."""
        with suppress(RequestFailed, *WRONG_SHAPE):
            return recordings_in(self.get("rules", {"exclude_alerts": "true"})[0]["groups"])
        return {}

    def has_paused(self, seconds: float) -> bool:
        return bool(self.targets_in([paused(seconds)]))

    def targets_in(self, queries: Iterable[str]) -> str:
        """Names a few from the first query that finds any."""
        for query in filter(None, queries):
            if found := self.series_in(f"topk(3, count by (job, instance) ({query}))"):
                return mask(", ".join(" ".join(each.values()) or "a series" for each in found))
        return ""

    def series_in(self, query: str) -> list[dict[str, str]]:
        """The labels of each. A server that lacks this PromQL finds none."""
        try:
            answer = self.query_api("/api/v1/query", {"query": query})
        except RequestFailed as failure:
            if failure.result.rejected:
                return []
            raise
        if not (found := answer["data"]["result"]) and (gaps := gaps_in(answer)):
            raise RequestFailed(Result("failed", " ".join(gaps)))
        return [each["metric"] for each in found]

    def get(self, path: str, query: Json) -> tuple[Any, Json, list[str]]:
        """Returns the data, the server's remarks on them, and what they lack."""
        answer = self.query_api(f"/api/v1/{path}", query)
        data = answer["data"]
        remarks = {key: answer[key][:5] for key in ("warnings", "infos") if answer.get(key)}
        empty = not (data.get("result", data) if isinstance(data, dict) else data)
        return data, remarks, gaps_in(answer) + ([NO_DATA] if empty else [])

    def over(self, query: str, length: str, end: str) -> tuple[Range, Json, list[str]]:
        """A first look counts the series, and a second reads them as finely as their number allows."""
        zone, seconds = ZoneInfo(self.config.timezone), span_seconds(length)
        until = seconds_at(end, zone)

        def read(points: int) -> tuple[Range, Json, list[str]]:
            window = Window.ending(until, seconds, points, zone)
            asked = {"query": query, "start": window.start, "end": window.end, "step": window.step}
            data, remarks, gaps = self.get("query_range", asked)
            return Range.read(data["result"], window), remarks, gaps

        first = read(POINTS)
        if (points := points_for(seconds, len(first[0].series))) > POINTS:
            with suppress(RequestFailed):  # the first look then stands, and says how coarse it is
                return read(points)
        return first


def value_in(sample: Json) -> object:
    return number(float(sample["value"][1])) if "value" in sample else sample["histogram"][1]


def unit_in(query: str) -> str:
    """By Prometheus's naming convention, and only for a bare metric: a function may change the unit."""
    name, _, rest = query.strip().partition("{")
    unit = name.removesuffix("_total").rpartition("_")[2]
    bare = name.replace(":", "_").isidentifier() and not rest.partition("}")[2]
    return unit if bare and unit in ("seconds", "bytes", "ratio", "percent", "celsius") else ""
