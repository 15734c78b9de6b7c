"""What a dialect must provide, and the parts that all dialects share."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from typing import Any, Protocol

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, Reply, ToolCall, ToolResult, Turn, UserText
from nod.data import TOO_DEEP, Json, parse_json, too_deep

PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")
CONTINUE = UserText("Continue.")
NO_OUTPUT = "(no output)"


class Reader(Protocol):
    """Assembles one streamed reply."""

    finished: bool  # the stream's closing event has arrived

    def feed(self, event: str, data: str) -> str:
        """Returns what the event adds to the answer's text."""

    def reply(self, ids: "CallIds") -> Reply: ...


class Dialect(Protocol):
    path: str
    history_field: str  # the list that holds the messages
    resumes: str | None = None  # its name, if it goes on from a reply of its own that was paused
    no_tools: Json | str = "none"  # the tool_choice that forbids calls

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, config: ModelConfig, prompt: Prompt, max_tokens: int) -> Json:
        """Without the history."""

    def messages(self, config: ModelConfig, turns: Iterable[Turn]) -> list[Json]:
        """Those from a reply onwards must not depend on the turns before it."""

    def mark_end(self, config: ModelConfig, messages: list[Json]) -> list[Json]:
        """Returns a request's last messages, with any mark that asks the provider to cache up to there."""
        return messages

    def reader(self) -> Reader: ...


def clean(value: Any) -> Any:
    """Replaces lone surrogates, which cannot be stored or sent, in any JSON value."""
    if isinstance(value, str):
        if value.isascii():
            return value
        # Going through UTF-16 also rejoins a pair that arrived in two fragments.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item) for item in value]
    return value


class CallIds:
    """Keeps ids unique within a conversation, and valid in every dialect."""

    def __init__(self, earlier: Set[str]) -> None:
        self._earlier = earlier
        self._claimed: set[str] = set()

    def is_new(self, call_id: str) -> bool:
        return call_id not in self._claimed and call_id not in self._earlier

    def claim(self, offered: object) -> str:
        chosen = offered = offered if isinstance(offered, str) else ""
        while not (PORTABLE_ID.fullmatch(chosen) and self.is_new(chosen)):
            chosen = secrets.token_hex(5)[:9]  # Mistral takes only nine letters or digits
        self._claimed |= {offered, chosen}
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


def sendable(history: Sequence[Turn], resumes: str | None, models_turn: bool) -> Iterator[Turn]:
    """Yields no empty turn, and has the user speak before each reply and at the end.

    Only a reply that was paused in the dialect `resumes` needs no such prompting. What is yielded
    for a turn never depends on later ones, since signatures and the cache need a stable prefix.
    """
    for turn in history:
        if isinstance(turn, Reply):
            paused = turn.stop == "pause" and turn.dialect == resumes and turn.raw is not None
            if paused or turn.calls or not is_blank(turn.text):
                if not models_turn:
                    yield CONTINUE
                yield turn
                models_turn = paused
        elif not is_blank(turn.text) or (isinstance(turn, UserText) and turn.images):
            yield turn
            models_turn = True
        elif isinstance(turn, ToolResult):
            yield replace(turn, text=NO_OUTPUT)
            models_turn = True
    if not models_turn:
        yield CONTINUE


def is_blank(text: str) -> bool:
    return not text or text.isspace()
