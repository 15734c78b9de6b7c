"""Turns what a model streamed into calls that are safe to store and to send back."""

import re
import secrets

from workers.base import TOO_DEEP, Json, too_deep
from workers.json_text import parse_json
from workers.models.types import ToolCall
from workers.models.unicode import clean

PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


class CallIds:
    """Keeps ids unique within a conversation, and valid in every dialect."""

    def __init__(self, request: bytes) -> None:
        self._request = request  # it holds every earlier id, and is far quicker to search than the history
        self._claimed: set[str] = set()

    def claim(self, offered: object) -> str:
        chosen = offered if isinstance(offered, str) else ""
        while (
            not PORTABLE_ID.fullmatch(chosen)
            or chosen in self._claimed
            or f'"{chosen}"'.encode() in self._request
        ):
            chosen = secrets.token_hex(5)[:9]  # Mistral takes only nine letters or digits
        self._claimed.add(chosen)
        return chosen


def read_call(call_id: str, name: str, written: str) -> ToolCall:
    name = clean(name)
    try:
        return ToolCall(id=call_id, name=name, arguments=parse_arguments(written))
    except ValueError as error:
        return ToolCall(id=call_id, name=name, error=str(error))


def parse_arguments(written: str) -> Json:
    try:
        value = parse_json(written.strip() or "{}")
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise ValueError("The arguments must be a JSON object.")
    if too_deep(value):
        raise ValueError(TOO_DEEP)
    arguments: Json = clean(value)
    return arguments


def wire_name(name: str) -> str:
    """An invented tool's name must not make the provider reject every later request."""
    return NOT_IN_NAMES.sub("_", name)[:64] or "unnamed"
