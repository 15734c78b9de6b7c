"""Small things put into words: shortened text, times, and a call in brief."""

import json
from datetime import UTC, datetime

from nod.data import Json, spelled

HOUR = 3600
UNITS = {"s": 1, "m": 60, "h": HOUR, "d": 86400}


def shorten(text: str, limit: int) -> str:
    """Mask the text first if it may hold a secret, since half of one is no longer recognised."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def on_one_line(text: str, limit: int) -> str:
    return shorten(" ".join(text.split()), limit)


def period(seconds: float) -> str:
    """Writes a set length of time as the config does: 90s, 5m."""
    unit = next((unit for unit, size in reversed(UNITS.items()) if seconds % size == 0), "s")
    return f"{seconds / UNITS[unit]:g}{unit}"


def duration(seconds: float) -> str:
    """Writes a measured length of time, rounded: 1.5 s, 12 min."""
    if seconds < 90:
        return f"{max(seconds, 0):.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def utc(at: float, seconds: bool = False) -> str:
    return datetime.fromtimestamp(at, UTC).strftime(f"%Y-%m-%d %H:%M{':%S' * seconds} UTC")


def brief_value(value: object) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 80)


def brief_call(tool: str, arguments: Json) -> str:
    listed = ", ".join(f"{name}={brief_value(value)}" for name, value in arguments.items())
    return f"{tool}({shorten(listed, 200)})"


def call_in_words(tool: str, arguments: Json) -> str:
    """Names a call for a sentence: restart (name: api). A value that is long or has parts is left out whole."""
    texts = (
        (name, spelled(value)) for name, value in arguments.items() if not isinstance(value, dict | list)
    )
    shown = [f"{name}: {text}" for name, text in texts if len(name + text) <= 70 and text.isprintable()][:5]
    listed = ", ".join(shown + ["…"] * (len(shown) < len(arguments)))
    return f"{tool} ({listed})" if listed else tool
