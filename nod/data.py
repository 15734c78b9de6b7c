"""JSON and immutable values, as every part of Nod passes them around."""

import json
import math
from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]

MAX_DEPTH = 32  # far below the depth at which a stored event could no longer be read
UNRANKED = 99  # the rank of a severity that its trigger does not list
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."


def too_deep(value: object, levels: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(too_deep(item, levels - 1) for item in items)


class Data(BaseModel):
    """An immutable value that can be stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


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
