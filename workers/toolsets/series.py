"""A time series, and the few numbers that tell a model what it did."""

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import pairwise

from nod.data import Json
from workers.toolsets.toolset import listing

TREND_PARTS = 12
POINTS = 240  # of each series in a first look
FINEST_STEP = 15  # seconds; few servers scrape more often
COARSE_STEP = 60  # seconds; beyond this, an outage can fall between two points
MOST_POINTS = 10_800  # of one series; Prometheus and Loki refuse over 11,000
MOST_SAMPLES = 300_000  # of one answer, which is then about 10 MB
HISTOGRAMS = "Only the count of a native histogram is given. For its values, use histogram_quantile."


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    samples: list[tuple[float, float]]  # time and value
    is_histogram: bool = False  # if so, the samples are its counts

    @classmethod
    def read(cls, given: Json, window: "Window") -> "Series":
        """Leaves out samples beyond the window, which a caching front end may round outwards."""
        counts = [(at, histogram["count"]) for at, histogram in given.get("histograms", ())]
        samples = sorted((float(at), float(value)) for at, value in (*given.get("values", ()), *counts))
        inside = [each for each in samples if 0 <= window.index(each[0]) <= window.steps]
        return cls(given["metric"], inside, bool(counts))

    @cached_property
    def finite(self) -> list[tuple[float, float]]:
        return [(at, value) for at, value in self.samples if math.isfinite(value)]

    @property
    def peak(self) -> float:
        return max((abs(value) for _, value in self.finite), default=-1)

    @property
    def trough(self) -> float:
        return min((value for _, value in self.finite), default=math.inf)


@dataclass(frozen=True)
class Window:
    start: int
    step: int
    steps: int
    zone: tzinfo

    @classmethod
    def ending(cls, end: float, seconds: float, points: int, zone: tzinfo) -> "Window":
        step = math.ceil(seconds / points)
        steps = math.ceil(seconds / step)
        return cls(int(end) - step * steps, step, steps, zone)

    @property
    def end(self) -> int:
        return self.start + self.step * self.steps

    def index(self, at: float) -> int:
        return round((at - self.start) / self.step)

    def written(self, at: float) -> str:
        return datetime.fromtimestamp(at, self.zone).isoformat(timespec="seconds")


def number(value: float) -> float | str:
    """JSON has no NaN or infinity, so those are spelled as Prometheus spells them."""
    return value if math.isfinite(value) else "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"


def rounded(value: float) -> float | str:
    """Large values keep every whole digit, so that a counter or a timestamp is still seen to move."""
    return number(round(value, 0) if abs(value) >= 1000 else float(f"{value:.4g}"))


def mean(values: list[float]) -> float | str | None:
    return rounded(sum(value / len(values) for value in values)) if values else None


def summary(series: Series, window: Window) -> Json:
    finite = series.finite
    flaws = {
        "missing_points": window.steps + 1 - len(series.samples),
        "nan_or_inf_points": len(series.samples) - len(finite),
    }
    told: Json = {"labels": series.labels} | {name: count for name, count in flaws.items() if count}
    if not finite:
        return told
    values = [value for _, value in finite]
    parts: list[list[float]] = [[] for _ in range(min(TREND_PARTS, window.steps + 1))]
    for at, value in finite:
        parts[window.index(at) * len(parts) // (window.steps + 1)].append(value)
    told["first"] = rounded(values[0])
    if window.index(finite[-1][0]) >= window.steps - 1:  # A front end may round the end down by a step.
        told["last"] = rounded(values[-1])
    else:  # A check must not take an old value for the present one.
        told["ended"] = {"at": window.written(finite[-1][0]), "with": rounded(values[-1])}
    told |= {"min": rounded(min(values)), "mean": mean(values), "max": rounded(max(values))}
    if min(values) < max(values):
        (_, before), (at, after) = max(pairwise(finite), key=lambda pair: abs(pair[1][1] - pair[0][1]))
        told["max_at"] = window.written(finite[values.index(max(values))][0])
        told["largest_change"] = {"at": window.written(at), "from": rounded(before), "to": rounded(after)}
        told["trend"] = [mean(part) for part in parts]
    return told


@dataclass(frozen=True)
class Range:
    """The answer to a query over a window."""

    series: list[Series]  # highest peak first; of equals, as with `up`, the one that fell furthest
    window: Window

    @classmethod
    def read(cls, matrix: list[Json], window: Window) -> "Range":
        series = (Series.read(each, window) for each in matrix)
        return cls(sorted(series, key=lambda each: (-each.peak, each.trough)), window)

    @property
    def gaps(self) -> list[str]:
        step = self.window.step
        coarse = (
            f"Values were read every {step}s, so anything shorter may be missed. Use a shorter window, "
            f"fewer series, or min_over_time and max_over_time with [{step}s]."
        )
        histograms = any(each.is_histogram for each in self.series)
        blank = not all(each.finite for each in self.series)
        gaps = {coarse: step > COARSE_STEP, HISTOGRAMS: histograms, "A series has no finite value.": blank}
        return [gap for gap, found in gaps.items() if found]

    def described(self, most: int) -> Json:
        window, told = self.window, listing("series", self.series, most)
        period = {
            "from": window.written(window.start),
            "to": window.written(window.end),
            "step": f"{window.step}s",
        }
        told["series"] = [summary(each, window) for each in told["series"]]
        lowest = min(self.series, key=lambda each: each.trough, default=None)
        if lowest and lowest not in self.series[:most]:  # An outage must not hide behind the peaks.
            told["lowest_of_the_rest"] = summary(lowest, window)
        return period | told


def points_for(seconds: float, series: int) -> int:
    """The most points that are worth reading from each of this many series."""
    return min(MOST_POINTS, MOST_SAMPLES // max(series, 1), math.ceil(seconds / FINEST_STEP))
