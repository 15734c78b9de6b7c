"""What goes to a model and what comes back, whatever the provider."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from nod.conversation.values import ToolSpec
from nod.data import Data, Json


class Prompt(Data):
    """The fixed start of every request. Thinking signatures and the prompt cache depend on it."""

    system: str
    tools: tuple[ToolSpec, ...] = ()


class ToolCall(Data):
    id: str
    name: str
    arguments: Json = Field(default_factory=dict)
    error: str = ""  # why the arguments could not be read; they are then empty

    @property
    def written(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False, separators=(",", ":"))


class Usage(Data):
    input: int = 0  # cached tokens included
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    model: str = ""  # its name in the config; empty if no model answered, or before format 3

    @property
    def total(self) -> int:
        return self.input + self.output


Stop = Literal[
    "tools",  # the only stop that comes with calls
    "done",
    "cut",  # the output cap ended the text
    "cut_call",  # the output cap ended a call: discard the reply and repeat with a larger cap
    "pause",  # keep the reply and send the history again
    "refused",
    "window",  # the context window ended the reply
    "invalid",  # any other end; the reply cannot be used
]


class Reply(Data):
    stop: Stop
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    detail: str = ""  # the provider's words for a refusal or an unusable reply
    usage: Usage = Usage()
    dialect: str = ""
    # The provider's own message, with its reasoning. Without it, or in another dialect, the turn is
    # rebuilt from the text and the calls. It is empty if it holds no more than they do.
    raw: Json | None = None

    @property
    def signed_by_gemini(self) -> bool:
        """Its signatures cover this turn alone, and it refuses a call that comes back without one."""
        raw = self.raw or {}
        return any("extra_content" in call for call in raw.get("tool_calls", ())) or any(
            str(detail.get("format")).startswith("google-gemini")
            for detail in raw.get("reasoning_details", ())
        )


@dataclass(frozen=True)
class Image:
    media_type: str
    data: str  # Base64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True)
class UserText:
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool


Turn = UserText | Reply | ToolResult
