"""Kinds of argument that several toolsets take."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Annotated

from pydantic import AfterValidator, Field

from nod.text import UNITS

SPAN_UNITS = UNITS | {"w": 7 * 86400}
SPAN_PART = r"(\d+(?:\.\d+)?)\s*([smhdw])\s*"
LONGEST_SPAN = 366 * 86400


def span_seconds(written: str) -> float:
    written = written.strip().lower()
    parts = re.findall(SPAN_PART, written) if re.fullmatch(f"(?:{SPAN_PART})+", written) else []
    total = sum(float(amount) * SPAN_UNITS[unit] for amount, unit in parts)
    if not 1 <= total <= LONGEST_SPAN:
        raise ValueError('write a duration from a second to a year, such as "15m", "1h30m" or "7d"')
    return total


def readable_by(parse: Callable[[str], object]) -> AfterValidator:
    """Refuses an argument before any card is made, and leaves a good one as it was written."""

    def check(written: str) -> str:
        if len(written) > 1000:
            raise ValueError("write at most 1,000 characters")
        parse(written)
        return written

    return AfterValidator(check)


Span = Annotated[str, readable_by(span_seconds)]


def moment(written: str) -> datetime | None:
    if written.strip().lower() in ("", "now"):
        return None
    with suppress(ValueError):
        if 1970 < (at := datetime.fromisoformat(written.strip().upper())).year < 3000:
            return at
    raise ValueError('write a time such as "2026-03-01T14:30:00Z", or leave it out for now')


def seconds_at(written: str, zone: tzinfo) -> float:
    at = moment(written)
    return at.replace(tzinfo=at.tzinfo or zone).timestamp() if at else time.time()


Moment = Annotated[str, readable_by(moment), Field(description="ISO 8601. Default: now.")]
Length = Annotated[Span, Field(description='How far back from the end, such as "30m", "6h" or "7d".')]
