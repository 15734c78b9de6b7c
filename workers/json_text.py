"""JSON as text, without the NaN and Infinity that Python would let in."""

import json
import math
from typing import Any


def parse_json(text: str) -> Any:
    return json.loads(text, parse_constant=finite, parse_float=finite)


def is_json(text: str) -> bool:
    try:
        parse_json(text)
    except (ValueError, RecursionError):
        return False
    return True


def finite(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise ValueError("numbers must be finite")
    return number


def spelled(value: object) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
