"""Kinds of argument that several toolsets take."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator

from nod.config.values import UNITS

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
