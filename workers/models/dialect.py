"""What the client needs from a wire format."""

from collections.abc import Sequence
from typing import Protocol

from workers.base import Json
from workers.config.model import ModelConfig
from workers.models.calls import CallIds
from workers.models.types import Prompt, Reply, Turn


class Reader(Protocol):
    """Assembles one streamed reply."""

    finished: bool  # the stream's closing event has arrived

    def feed(self, event: str, data: str) -> str:
        """Returns what the event adds to the answer's text."""

    def reply(self, ids: CallIds) -> Reply: ...


class Dialect(Protocol):
    path: str
    no_tools: Json | str  # the tool_choice that forbids calls

    def headers(self, key: str) -> dict[str, str]: ...

    def body(self, config: ModelConfig, prompt: Prompt, history: Sequence[Turn], max_tokens: int) -> Json: ...

    def reader(self) -> Reader: ...
