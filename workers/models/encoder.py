"""A request as JSON. Each step sends the whole history, but encodes only its end."""

import re
from collections.abc import Sequence

from pydantic_core import PydanticSerializationError, to_json

from nod.config.schema import ModelConfig
from nod.conversation.turns import Reply, ToolResult, Turn
from nod.data import Json
from workers.models.dialect import Dialect, clean, sendable

ID = re.compile(rb'id":"([^"]*)"')


class Encoder:
    """For one run of one model. A history that has changed, and not just grown, is encoded afresh."""

    def __init__(self, config: ModelConfig, dialect: Dialect) -> None:
        self.config, self.dialect = config, dialect
        self.ids: set[str] = set()  # every one that has been sent
        self._turns: list[Turn] = []
        self._encoded = bytearray()  # of those turns, with a comma after each message

    def request(self, body: Json, history: Sequence[Turn]) -> bytes:
        if list(history[: len(self._turns)]) != self._turns or not can_part(history, len(self._turns)):
            self._turns, self._encoded = [], bytearray()
        known = len(self._turns)
        settled = next((at for at in range(len(history) - 1, known, -1) if can_part(history, at)), known)
        if settled > known:
            self._encoded += self._messages(history[known:settled]) + b","
            self._turns += history[known:settled]
        first = body.pop(self.dialect.history_field, [])
        head = encode(body | {self.dialect.history_field: first}).removesuffix(b"]}")
        return b"".join(
            (head, b"," if first else b"", self._encoded, self._messages(history[settled:], last=True), b"]}")
        )

    def _messages(self, turns: Sequence[Turn], *, last: bool = False) -> bytes:
        spoken = sendable(turns, self.dialect.resumes, models_turn=bool(self._turns))
        messages = self.dialect.messages(self.config, spoken)
        encoded = encode(self.dialect.mark_end(self.config, messages) if last else messages)[1:-1]
        self.ids.update(id.decode() for id in ID.findall(encoded))
        return encoded


def can_part(history: Sequence[Turn], at: int) -> bool:
    """Between a result and the next calls, where no dialect merges or adds a message."""
    before, after = history[at - 1 : at + 1] if 0 < at < len(history) else (None, None)
    return isinstance(before, ToolResult) and isinstance(after, Reply) and bool(after.calls)


def encode(value: Json | list[Json]) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:  # a lone surrogate: too rare to walk every history for
        return to_json(clean(value))
