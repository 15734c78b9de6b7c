"""What the stand-in's dialects share."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from nod.data import Json
from nod_demo.model.script import Request, Say

IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
SIGNED_HERE = "standin"


@dataclass(frozen=True)
class Stream:
    content: list[str]
    ending: list[str]  # from the stop reason on


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def check_basics(body: Json, history: str = "messages") -> None:
    require(body.get("model"), "model: Field required")
    require(body.get(history), f"{history}: at least one message is required")
    require(body.get("stream") is True, "stream: this server only streams")
    require(body.get("tools") != [], "tools: [] is too short")
    require("tools" in body or "tool_choice" not in body, "tool_choice is only allowed with tools")
    for name in ("temperature", "top_p", "top_k"):
        require(name not in body, f"{name} is not supported with this model")


def check_name(name: str, longest: int) -> None:
    pattern = f"[a-zA-Z0-9_-]{{1,{longest}}}"
    require(re.fullmatch(pattern, name), f"tool name {name!r} should match pattern '^{pattern}$'")


def is_object(written: str) -> bool:
    try:
        return isinstance(json.loads(written), dict)
    except ValueError:
        return False


def texts_of(content: str | list[Json] | None) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or () if part["type"] == "text"]


def fragments(text: str) -> list[str]:
    size = max(7, len(text) // 20)
    return [text[start : start + size] for start in range(0, len(text), size)]


def image_type(url: str) -> str:
    """Of a data URL, which it checks."""
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    require(media_type in IMAGE_TYPES, f"an image's media type should be one of {IMAGE_TYPES}")
    require(base64.b64decode(data, validate=True), "an image cannot be empty")
    return media_type


def usage_of(say: Say, request: Request) -> tuple[int, int]:
    return say.usage or (tokens(request.texts + request.results), tokens(say.text))


def tokens(value: object) -> int:
    return len(str(value)) // 4 + 1


class Signer:
    """Binds a thinking block to all that came before it, as Claude does."""

    def __init__(self) -> None:
        self._prefix = hashlib.sha256()
        self._last_thought = ""

    def add(self, *parts: Any) -> None:
        self._prefix.update(json.dumps(parts, sort_keys=True).encode())

    def sign(self, thinking: str) -> str:
        return ".".join((SIGNED_HERE, _digest(thinking), self._prefix.hexdigest()[:16], self._last_thought))

    def verify(self, thinking: str, signature: str) -> None:
        require(signature, "Invalid `signature` in `thinking` block")
        if not signature.startswith(SIGNED_HERE):
            return
        _, words, prefix, thought_before = signature.split(".")
        require(words == _digest(thinking), "`thinking` or `redacted_thinking` blocks cannot be modified")
        # The oldest or newest thoughts may be left out, but none from the middle.
        require(
            prefix == self._prefix.hexdigest()[:16] and self._last_thought in ("", thought_before),
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )
        self._last_thought = _digest(signature)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
