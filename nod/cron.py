"""When a schedule ticks: a cron expression in a real time zone."""

import re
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
NICKNAMES = {
    "HOURLY": "0 * * * *",
    "DAILY": "0 0 * * *",
    "MIDNIGHT": "0 0 * * *",
    "WEEKLY": "0 0 * * SUN",
    "MONTHLY": "0 0 1 * *",
    "YEARLY": "0 0 1 1 *",
    "ANNUALLY": "0 0 1 1 *",
}
LONG_NAME = re.compile(
    r"\b(?:(?:MON|TUES|WEDNES|THURS|FRI|SATUR|SUN)DAY|TUES|THURS?|JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY"
    r"|AUGUST|SEPT|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER)\b"
)
# People mean a place by these. The database either lacks them, or has a zone that ignores summer time.
ABBREVIATIONS = {
    **dict.fromkeys(("est", "edt", "et"), '"America/New_York"'),
    **dict.fromkeys(("cst", "cdt", "ct"), '"America/Chicago"'),
    **dict.fromkeys(("mst", "mdt", "mt"), '"America/Denver" or "America/Phoenix"'),
    **dict.fromkeys(("pst", "pdt", "pt"), '"America/Los_Angeles"'),
    **dict.fromkeys(("gmt", "bst"), '"Europe/London", or "UTC"'),
}


def clean_cron(written: str) -> str:
    cron = _standard(written)
    try:
        next(CronSim(cron, ANY_DAY))
    except (CronSimError, StopIteration) as error:
        raise ValueError(
            f'"{written[:100]}" is not a usable cron expression ({str(error) or "It never ticks"}). '
            'Give the minute, hour, day, month and weekday, such as "0 9 * * MON-FRI"'
        ) from None
    return cron


def _standard(written: str) -> str:
    """Rewrites the spellings of other schedulers, and what an editor does to a pasted line."""
    cron = " ".join(written.upper().strip().strip("`'\"\u2018\u2019\u201c\u201d").split())
    cron = re.sub(" ?, ?", ",", re.sub(" ?[-\u2010-\u2015] ?", "-", cron))
    if cron.startswith(("TZ=", "CRON_TZ=")):
        raise ValueError("give the time zone as timezone, and not in the cron expression")
    if "?" in cron and len(cron.split()) > 5:
        raise ValueError(
            "Quartz and AWS order the fields and number the weekdays in their own ways. "
            'Give only the minute, hour, day, month and weekday, such as "0 9 * * MON-FRI"'
        )
    if every := re.fullmatch(r"@?EVERY ([1-9][0-9]?) ?([MH])", cron):
        count, cycle = int(every[1]), 60 if every[2] == "M" else 24
        if cycle % count == 0:  # cron starts again each hour or day, so another step would be uneven
            step = "0" if count == cycle else f"*/{count}"
            return f"{step} * * * *" if every[2] == "M" else f"0 {step} * * *"
    cron = LONG_NAME.sub(lambda name: name[0][:3], cron.replace("?", "*"))
    cron = re.sub(r"(?<!SUN)-SUN\b", "-7", cron)  # as in SAT-SUN
    return NICKNAMES.get(cron.removeprefix("@"), cron)


def clean_timezone(written: str) -> str:
    if place := ABBREVIATIONS.get(written.strip().lower()):
        raise ValueError(
            f'"{written.strip()}" does not say whether summer time applies. Give a place, such as {place}'
        )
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
