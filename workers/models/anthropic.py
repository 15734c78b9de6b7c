"""The Anthropic Messages dialect."""

import json
from collections import defaultdict
from collections.abc import Iterable

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, Reply, Stop, ToolCall, ToolResult, Turn, Usage, UserText
from nod.data import Json
from workers.models.dialect import CallIds, clean, is_blank, parse_arguments, read_call, wire_name
from workers.models.errors import ProviderError, ended_early

NAME = "anthropic"
VERSION = "2026-10-21"
CACHED = {"type": "ephemeral"}
NO_TOOLS = {"type": "none"}
THINKING = ("thinking", "redacted_thinking")
INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
GROWING_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}
STOPS: dict[str, Stop] = {
    "tool_use": "tools",
    "end_turn": "done",
    "stop_sequence": "done",
    "max_tokens": "cut",
    "pause_turn": "pause",
    "compaction": "pause",
    "refusal": "refused",
    "model_context_window_exceeded": "window",
}


class AnthropicMessages:
    path = "/v1/messages"
    history_field = "messages"
    resumes: str | None = NAME
    no_tools: Json | str = NO_TOOLS

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})

    def body(self, config: ModelConfig, prompt: Prompt, max_tokens: int) -> Json:
        body: Json = {"model": config.name, "max_tokens": max_tokens, "stream": True} | config.body
        mark = body.pop("cache_control", CACHED)  # Bedrock's older interface takes it only on blocks
        if not is_blank(prompt.system):
            # A marker of its own lets every conversation share the cached tools and system prompt.
            body["system"] = [_text(prompt.system) | {"cache_control": mark}]
        if prompt.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in prompt.tools
            ]
        return body

    def messages(self, config: ModelConfig, turns: Iterable[Turn]) -> list[Json]:
        messages: list[Json] = []
        for turn in turns:
            if isinstance(turn, Reply):
                messages.append(turn.raw if turn.raw and turn.dialect == NAME else _rebuilt(turn))
            elif messages and messages[-1]["role"] == "user":
                messages[-1]["content"] += _user_blocks(turn)
            else:
                messages.append({"role": "user", "content": _user_blocks(turn)})
        return messages

    def mark_end(self, config: ModelConfig, messages: list[Json]) -> list[Json]:
        """The mark goes on the user's side, since the model's own blocks must go back unchanged."""
        if blocks := next((each["content"] for each in reversed(messages) if each["role"] == "user"), None):
            blocks[-1]["cache_control"] = config.body.get("cache_control", CACHED)
        return messages

    def reader(self) -> "MessageReader":
        return MessageReader()


def _rebuilt(reply: Reply) -> Json:
    said = [] if is_blank(reply.text) else [_text(reply.text)]
    return {"role": "assistant", "content": said + [_tool_use(call) for call in reply.calls]}


def _user_blocks(turn: UserText | ToolResult) -> list[Json]:
    if isinstance(turn, ToolResult):
        return [
            {
                "type": "tool_result",
                "tool_use_id": turn.call_id,
                "content": turn.text,
                "is_error": turn.is_error,
            }
        ]
    said = [] if is_blank(turn.text) else [_text(turn.text)]
    return said + [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}
        for image in turn.images
    ]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": wire_name(call.name), "input": call.arguments}


class Block:
    """One content block, as it grows."""

    def __init__(self, start: Json) -> None:
        self.fields = start
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)

    def extend(self, delta: Json) -> None:
        kind = delta.get("type", "")
        if field := GROWING_FIELDS.get(kind):
            self._pieces[field].append(delta.get(field) or "")
        elif kind == "signature_delta":
            self.fields["signature"] = delta["signature"]
        elif kind == "citations_delta":
            self.fields["citations"] = [*(self.fields.get("citations") or ()), delta["citation"]]

    def whole(self) -> Json:
        grown = {
            name: (self.fields.get(name) or "") + "".join(pieces) for name, pieces in self._pieces.items()
        }
        return self.fields | grown


class MessageReader:
    def __init__(self) -> None:
        self.finished = False
        self._blocks: dict[int, Block] = {}
        self._ending: Json = {}
        self._counts: dict[str, int] = {}

    def feed(self, event: str, data: str) -> str:
        payload = json.loads(data)
        match payload.get("type", event):
            case "content_block_delta":
                self._blocks[payload["index"]].extend(payload["delta"])
                return payload["delta"].get("text") or ""
            case "content_block_start":
                self._blocks[payload["index"]] = Block(payload["content_block"])
                return payload["content_block"].get("text") or ""
            case "message_start":
                self._count(payload["message"])
            case "message_delta":
                self._ending |= {name: value for name, value in payload["delta"].items() if value}
                self._count(payload)
            case "message_stop":
                self.finished = True
            case kind if "error" in (kind, event):
                raise ProviderError(payload)
        return ""

    def reply(self, ids: CallIds) -> Reply:
        if not self.finished:
            raise ended_early()
        blocks = [block.whole() for block in self._blocks.values()]
        stop = self._stop(has_calls=any(block["type"] == "tool_use" for block in blocks))
        usage = Usage(
            input=sum(self._counts.get(name, 0) for name in INPUT_COUNTS),
            output=self._counts.get("output_tokens", 0),
            cache_read=self._counts.get("cache_read_input_tokens", 0),
            cache_write=self._counts.get("cache_creation_input_tokens", 0),
        )
        if stop in ("refused", "invalid"):
            return Reply(stop=stop, detail=self._detail(stop), usage=usage, dialect=NAME)
        text = clean("".join(block["text"] for block in blocks if block["type"] == "text"))
        if stop in ("cut_call", "window"):
            return Reply(stop=stop, text=text, usage=usage, dialect=NAME)
        content, calls = _replayable(blocks, ids, with_calls=stop == "tools")
        raw = {"role": "assistant", "content": content} if content else None
        return Reply(stop=stop, text=text, calls=tuple(calls), usage=usage, dialect=NAME, raw=raw)

    def _count(self, holder: Json) -> None:
        self._counts |= {name: n for name, n in (holder.get("usage") or {}).items() if isinstance(n, int)}

    def _stop(self, has_calls: bool) -> Stop:
        stop = STOPS.get(self._ending.get("stop_reason", ""), "invalid")
        if stop == "tools" and not has_calls:
            return "done"
        return "cut_call" if stop == "cut" and has_calls else stop

    def _detail(self, stop: Stop) -> str:
        details = self._ending.get("stop_details", {})
        reason = f"stop reason: {self._ending.get('stop_reason', 'none')}" if stop == "invalid" else ""
        return str(clean(details.get("explanation") or details.get("category") or reason))


def _replayable(blocks: list[Json], ids: CallIds, with_calls: bool) -> tuple[list[Json], list[ToolCall]]:
    """The blocks that the provider will take back, and the calls among them."""
    content: list[Json] = []
    calls: list[ToolCall] = []
    last_thought = max((at for at, block in enumerate(blocks) if block["type"] in THINKING), default=-1)
    for at, block in enumerate(blocks):
        written = block.pop("partial_json", "")
        match block["type"]:
            case "tool_use" if with_calls:
                written = written or json.dumps(block.get("input", {}))
                calls.append(read_call(ids.claim(block.get("id")), block.get("name") or "", written))
                block |= _tool_use(calls[-1])
            case "tool_use":
                continue
            case "thinking" if not block.get("signature"):
                continue
            # White space ahead of a thinking block stays, because the signature covers it.
            case "text" if not block["text"] or (block["text"].isspace() and at > last_thought):
                continue
            case _ if written:
                block["input"] = parse_arguments(written)
        content.append(clean(block))
    return content, calls
