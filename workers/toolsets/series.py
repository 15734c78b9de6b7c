"""A time series, and the few numbers that tell a model what it did."""

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import pairwise

from nod.data import Json

TREND_PARTS = 12


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    samples: list[tuple[float, float]]  # time and value

    @classmethod
    def read(cls, given: Json) -> "Series":
        return cls(given["metric"], [(float(at), float(value)) for at, value in given.get("values", ())])

    def within(self, window: "Window") -> "Series":
        """A caching front end may round the window outwards."""
        return Series(
            self.labels, [each for each in self.samples if 0 <= window.index(each[0]) <= window.steps]
        )

    @property
    def finite(self) -> list[tuple[float, float]]:
        return [(at, value) for at, value in self.samples if math.isfinite(value)]

    @property
    def peak(self) -> float:
        return max((abs(value) for _, value in self.finite), default=-1)


@dataclass(frozen=True)
class Window:
    start: int
    step: int
    steps: int
    zone: tzinfo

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
    told |= {"first": rounded(values[0]), "last": rounded(values[-1])}
    if window.index(finite[-1][0]) < window.steps:
        told["last_at"] = window.written(finite[-1][0])
    told |= {"min": rounded(min(values)), "mean": mean(values), "max": rounded(max(values))}
    if min(values) < max(values):
        (_, before), (at, after) = max(pairwise(finite), key=lambda pair: abs(pair[1][1] - pair[0][1]))
        told["max_at"] = window.written(finite[values.index(max(values))][0])
        told["largest_change"] = {"at": window.written(at), "from": rounded(before), "to": rounded(after)}
        told["trend"] = [mean(part) for part in parts]
    return told
