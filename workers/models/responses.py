"""OpenAI's Responses dialect, used without any state on the provider's side."""

import json
from collections.abc import Iterable

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, Reply, Stop, ToolCall, ToolResult, Turn, Usage, UserText
from nod.data import Json
from workers.models.dialect import CallIds, Dialect, clean, is_blank, read_call, wire_name
from workers.models.errors import ProviderError, ended_early

NAME = "responses"
ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "cut", "content_filter": "refused"}
POLICY_CODES = (
    "invalid_prompt",
    "bio_policy",
    "misalignment_policy_violation",
    "image_content_policy_violation",
)


class Responses(Dialect):
    path = "/responses"
    history_field = "input"

    def body(self, config: ModelConfig, prompt: Prompt, max_tokens: int) -> Json:
        body: Json = {"model": config.name, "stream": True, "include": ["reasoning.encrypted_content"]}
        body |= config.body | {"store": False, "max_output_tokens": max_tokens}
        if not is_blank(prompt.system):
            body["instructions"] = prompt.system
        if prompt.tools:
            # Strict mode, the default here, would make every optional argument required.
            body["tools"] = [{"type": "function", "strict": False, **dict(tool)} for tool in prompt.tools]
        return body

    def messages(self, config: ModelConfig, turns: Iterable[Turn]) -> list[Json]:
        return [item for turn in turns for item in _items(turn)]

    def reader(self) -> "ResponseReader":
        return ResponseReader()


def _items(turn: Turn) -> list[Json]:
    if isinstance(turn, UserText):
        said = [] if is_blank(turn.text) else [{"type": "input_text", "text": turn.text}]
        shown = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in turn.images]
        return [{"type": "message", "role": "user", "content": said + shown}]
    if isinstance(turn, ToolResult):
        text = f"Error: {turn.text}" if turn.is_error else turn.text  # this dialect has no error flag
        return [{"type": "function_call_output", "call_id": turn.call_id, "output": text}]
    if turn.raw and turn.dialect == NAME:
        return list(turn.raw["output"])
    # No item ids here: an item that has one is refused without the reasoning that preceded it.
    said = [] if is_blank(turn.text) else [{"type": "message", "role": "assistant", "content": turn.text}]
    return [*said, *map(_function_call, turn.calls)]


def _function_call(call: ToolCall) -> Json:
    return {
        "type": "function_call",
        "call_id": call.id,
        "name": wire_name(call.name),
        "arguments": call.written,
    }


class ResponseReader:
    def __init__(self) -> None:
        self.finished = False
        self._items: dict[int, Json] = {}
        self._response: Json = {}
        self._said = False
        self._gap = ""

    def feed(self, event: str, data: str) -> str:
        payload = json.loads(data)
        match payload.get("type", event):
            case "response.output_text.delta":
                gap, self._gap, self._said = self._gap, "", True
                return f"{gap}{payload['delta']}"
            case "response.output_item.done":
                self._items[payload.get("output_index", len(self._items))] = payload["item"]
                self._gap = "\n\n" if self._said else ""
            case kind if kind in ENDINGS:
                self._response = {"status": kind.removeprefix("response.")} | payload["response"]
                self.finished = True
            case kind if "error" in (kind, event):
                raise ProviderError(payload)
        return ""

    def reply(self, ids: CallIds) -> Reply:
        if not self.finished:
            raise ended_early()
        by_index = dict(enumerate(self._response.get("output") or ())) | self._items
        items: list[Json] = clean([by_index[index] for index in sorted(by_index)])
        counts = self._response.get("usage") or {}
        usage = Usage(
            input=counts.get("input_tokens") or 0,
            output=counts.get("output_tokens") or 0,
            cache_read=(counts.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        )
        stop, detail = self._stop(items)
        if stop in ("refused", "invalid"):
            return Reply(stop=stop, detail=clean(detail), usage=usage, dialect=NAME)
        text = _said(items, "text")
        if stop in ("cut_call", "window"):
            return Reply(stop=stop, text=text, usage=usage, dialect=NAME)
        calls = []
        for item in items:
            if item["type"] == "function_call":
                call_id = ids.claim(item.get("call_id"))
                calls.append(read_call(call_id, item.get("name") or "", item.get("arguments") or ""))
                item |= _function_call(calls[-1])
        return Reply(stop=stop, text=text, calls=tuple(calls), usage=usage, dialect=NAME, raw=_raw(items))

    def _stop(self, items: list[Json]) -> tuple[Stop, str]:
        if refusal := _said(items, "refusal"):
            return "refused", refusal
        calls = [item for item in items if item["type"] == "function_call"]
        match self._response["status"]:
            case "completed" if any(call.get("status") in ("incomplete", "in_progress") for call in calls):
                return "invalid", "a call was left unfinished"
            case "completed":
                return "tools" if calls else "done", ""
            case "incomplete":
                reason = (self._response.get("incomplete_details") or {}).get("reason") or "no reason given"
                stop = INCOMPLETE.get(reason, "invalid")
                return "cut_call" if stop == "cut" and calls else stop, f"incomplete: {reason}"
            case "failed":
                return _failure(self._response.get("error") or {}, began=bool(items))
            case status:
                return "invalid", f"status: {status}"


def _failure(error: Json, began: bool) -> tuple[Stop, str]:
    """Raises for a failure that a retry, a shorter history or the operator may cure."""
    code = str(error.get("code"))
    detail = error.get("message") or code
    if code in POLICY_CODES:
        return "refused", detail
    if code == "context_length_exceeded" and began:
        return "window", detail
    if "image" in code:
        return "invalid", detail
    raise ProviderError(error)


def _said(items: list[Json], field: str) -> str:
    messages = (item["content"] for item in items if item["type"] == "message")
    return "\n\n".join(filter(None, ("".join(part.get(field) or "" for part in parts) for parts in messages)))


def _raw(items: list[Json]) -> Json | None:
    """None where the provider would not take the items back, so that the turn is rebuilt."""
    while items and items[-1]["type"] == "reasoning":  # refused without the item that it led to
        items = items[:-1]
    if not items or any(item["type"] == "reasoning" and not item.get("encrypted_content") for item in items):
        return None
    return {"output": [{name: value for name, value in item.items() if value is not None} for item in items]}
