"""When a schedule ticks: a cron expression in a real time zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import islice, pairwise, takewhile
from math import inf
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

LOOK_BACK = (60, 3600, 86400, 32 * 86400, inf)  # so that a long outage is not walked tick by tick
ANY_DAY = datetime(2001, 1, 1, tzinfo=UTC)


def clean_cron(written: str) -> str:
    cron = " ".join(written.upper().split())
    try:
        next(CronSim(cron, ANY_DAY))
    except (CronSimError, StopIteration) as error:
        raise ValueError(
            f'"{written[:100]}" is not a usable cron expression ({str(error) or "It never ticks"}). '
            'Give the minute, hour, day, month and weekday, such as "0 9 * * MON-FRI"'
        ) from None
    return cron


def clean_timezone(written: str) -> str:
    if not (name := _zones().get("_".join(written.lower().split()))):
        raise ValueError(f'"{written[:100]}" is not a time zone. Give its name, such as "Europe/Berlin"')
    return name


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}  # which differs by machine


@dataclass(frozen=True)
class Cron:
    expression: str
    timezone: str

    @classmethod
    def read(cls, expression: str, timezone: str) -> Self:
        return cls(clean_cron(expression), clean_timezone(timezone))

    @property
    def in_words(self) -> str:
        return f"{CronSim(self.expression, ANY_DAY).explain()}, {self.timezone} time"

    @property
    def shortest_gap(self) -> float:
        """In seconds, were it to tick every day."""
        daily = Cron(" ".join([*self.expression.split()[:-3], "* * *"]), "UTC")
        return min(later - earlier for earlier, later in pairwise(islice(daily.after(0), 200)))

    def local(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, ZoneInfo(self.timezone)):%a %Y-%m-%d %H:%M %Z}"

    def after(self, start: float) -> Iterator[float]:
        """Only forwards, and by the minute: only so does cronsim fire once in an hour that is repeated."""
        seconds = sorted(CronSim(self.expression, ANY_DAY).seconds)
        by_minute = " ".join(self.expression.split()[-5:])
        latest = start
        for minute in CronSim(by_minute, datetime.fromtimestamp(start - 60, ZoneInfo(self.timezone))):
            for second in seconds:
                if (tick := minute.timestamp() + second) > latest:
                    yield (latest := tick)

    def latest(self, start: float, now: float) -> float | None:
        """The last tick after `start` that is not in the future."""
        for span in LOOK_BACK if next_tick(self, start) <= now else ():
            if ticks := list(takewhile(lambda tick: tick <= now, self.after(max(start, now - span)))):
                return ticks[-1]
        return None


@lru_cache(maxsize=1024)
def next_tick(cron: Cron, start: float) -> float:
    return next(cron.after(start), inf)
