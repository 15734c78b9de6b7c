"""Reading metrics from Prometheus, or from any server with its HTTP API."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field

from nod.config.tools import PrometheusConfig
from nod.data import Json
from nod.masking import mask
from workers.tools.files import Files
from workers.tools.tool import Result
from workers.toolsets.arguments import Span, readable_by, span_seconds
from workers.toolsets.series import Series, Window, number, summary
from workers.toolsets.server import Server
from workers.toolsets.toolset import RequestFailed, as_result, listing

POINTS = 240  # of each series; about as many as a phone can show
MAX_DRAWN, MAX_SUMMARISED, MAX_VALUES, MAX_NAMES = 8, 20, 50, 100
LARGEST_DRAWN = 1e300  # an axis with its margins must still fit in a float
NO_DATA = "No series matched. prometheus_metrics and prometheus_labels show what there is."


def moment(written: str) -> datetime | None:
    if written.strip().lower() in ("", "now"):
        return None
    with suppress(ValueError):
        if 1970 < (at := datetime.fromisoformat(written.strip().upper())).year < 3000:
            return at
    raise ValueError('write a time such as "2026-03-01T14:30:00Z", or leave it out for now')


Query = Annotated[str, Field(min_length=1, max_length=8000, description="PromQL")]
Moment = Annotated[str, readable_by(moment), Field(description="ISO 8601. Default: now.")]
Length = Annotated[Span, Field(description='How far back from the end, such as "30m", "6h" or "7d".')]


class Prometheus(Server[PrometheusConfig]):
    name = "prometheus"
    reads = ("query", "range", "graph", "metrics", "labels")

    def query(self, query: Query, at: Moment = "now") -> Result:
        """Evaluate PromQL at one instant. The JSON has count and series, and also value if exactly one series
        matched, so a plan's check can be `result.value < 0.01`."""
        data, remarks = self.get(
            "query", {"query": query} | ({"time": self.seconds(at)} if moment(at) else {})
        )
        kind, found = data["resultType"], data["result"]
        if kind == "matrix":
            return Result("failed", "That gives a range. Leave out the last […], and use prometheus_range.")
        if kind == "string":
            return as_result({"value": found[1]})
        series = [
            {"labels": each["metric"], "value": value_in(each)}
            for each in (found if kind == "vector" else [{"metric": {}, "value": found}])
        ]
        only = {"value": series[0]["value"]} if len(series) == 1 else {}
        return as_result(only | listing("series", series, MAX_VALUES) | remarks)

    def range(self, query: Query, window: Length = "1h", end: Moment = "now") -> Result:
        """Summarise PromQL over a time window. For each series, highest peak first: its first, last, min, mean
        and max, when it changed most, and its trend, which is its mean in each twelfth of the window."""
        return as_result(described(*self.over(query, window, end), MAX_SUMMARISED))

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
        series, period, remarks = self.over(query, window, end)
        told = described(series, period, remarks, MAX_DRAWN)
        if not (drawn := [each for each in series[:MAX_DRAWN] if each.finite]):
            return as_result(told | {"graph": "None was posted: there is no finite value to draw."})
        if drawn[0].peak > LARGEST_DRAWN:
            return as_result(told | {"graph": "None was posted: the values are too large to draw."})
        notes = []
        if len(drawn) < len(series):
            notes.append(f"Showing {len(drawn)} of {len(series):,} series, by highest peak")
        if any(len(each.finite) < len(each.samples) for each in drawn):
            notes.append("NaN and infinite values are left as gaps")
        from workers.toolsets.graph import draw  # matplotlib takes a second to import

        files, title = Files("graph"), title.strip() or query
        told["graph"] = files.add(
            draw(drawn, period, title, unit.strip() or unit_in(query), notes), title=title
        )
        return replace(as_result(told), files=tuple(files.kept))

    def metrics(self, search: str = "") -> Result:
        """Find metric names, each with its type and help text where the server knows them.

        Args:
            search: Words that must all be in the name, in any letter case.
        """
        names, _ = self.get("label/__name__/values", {})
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
        return as_result(listing("metrics", lines, MAX_NAMES))

    def labels(
        self, metric: Annotated[str, Field(min_length=1, max_length=8000)], window: Length = "1h"
    ) -> Result:
        """List the labels of a metric, each with its values.

        Args:
            metric: A name, or a selector such as up{job="api"}.
        """
        now = time.time()
        found, remarks = self.get(
            "series", {"match[]": metric, "start": now - span_seconds(window), "end": now}
        )
        names = sorted({name for labels in found for name in labels})
        values = {name: sorted({labels[name] for labels in found if name in labels}) for name in names}
        listed = {name: listing("values", each, MAX_VALUES) for name, each in values.items()}
        return as_result({"series": len(found), "labels": listed} | remarks)

    def version(self) -> str:
        """A query comes first, as the only part of the API that every compatible server has."""
        self.get("query", {"query": "1"})
        with suppress(RequestFailed):
            return str(self.get("status/buildinfo", {})[0]["version"])
        return "unknown"

    def get(self, path: str, query: Json) -> tuple[Any, Json]:
        """The data, and what the model should know about them."""
        answer = self.request("GET", f"/api/v1/{path}", query)
        data = answer["data"]
        remarks = {key: answer[key][:5] for key in ("warnings", "infos") if answer.get(key)}
        empty = not (data.get("result", data) if isinstance(data, dict) else data)
        return data, remarks | ({"note": NO_DATA} if empty else {})

    def seconds(self, written: str) -> float:
        at = moment(written)
        return (
            at.replace(tzinfo=at.tzinfo or ZoneInfo(self.config.timezone)).timestamp() if at else time.time()
        )

    def over(self, query: str, length: str, end: str) -> tuple[list[Series], Window, Json]:
        seconds = span_seconds(length)
        step = math.ceil(seconds / POINTS)
        steps = math.ceil(seconds / step)
        window = Window(int(self.seconds(end)) - step * steps, step, steps, ZoneInfo(self.config.timezone))
        asked = {"query": query, "start": window.start, "end": window.end, "step": step}
        data, remarks = self.get("query_range", asked)
        series = [Series.read(each).within(window) for each in data["result"]]
        return sorted(series, key=lambda each: -each.peak), window, remarks


def value_in(sample: Json) -> object:
    return number(float(sample["value"][1])) if "value" in sample else sample["histogram"][1]


def described(series: list[Series], window: Window, remarks: Json, most: int) -> Json:
    period = {
        "from": window.written(window.start),
        "to": window.written(window.end),
        "step": f"{window.step}s",
    }
    told = listing("series", series, most)
    return period | told | {"series": [summary(each, window) for each in told["series"]]} | remarks


def unit_in(query: str) -> str:
    """By Prometheus's naming convention, and only for a bare metric: a function may change the unit."""
    name, _, rest = query.strip().partition("{")
    unit = name.removesuffix("_total").rpartition("_")[2]
    bare = name.replace(":", "_").isidentifier() and not rest.partition("}")[2]
    return unit if bare and unit in ("seconds", "bytes", "ratio", "percent", "celsius") else ""
