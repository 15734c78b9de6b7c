"""The Chat Completions dialect: OpenAI, OpenRouter, Ollama, vLLM, llama.cpp and their like."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, Reply, Stop, ToolCall, ToolResult, Turn, Usage, UserText
from nod.data import Json
from workers.models.dialect import CallIds, Dialect, clean, is_blank, read_call, wire_name
from workers.models.errors import ModelError, ProviderError, ended_early

NAME = "chat"
OPENAI_HOSTS = (".openai.com", ".azure.com", ".azure.us", ".azure.cn")
OPENAI_REASONERS = re.compile(r"gpt-[5-9]|o[1-9]\b")  # which a gateway may serve from any host
# What Gemini takes in place of a signature, for a call that it did not make or whose own was refused.
UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
# Finish reasons after which the same request may well succeed.
MISHAPS = re.compile(
    r"^error\b|malformed_(function_call|response)|unexpected_tool_call|insufficient_system_resource|network_error",
    re.IGNORECASE,
)
STOPS: dict[str, Stop] = {
    "": "done",
    "stop": "done",
    "tool_calls": "done",
    "length": "cut",
    "model_length": "window",
    "content_filter": "refused",
}
# OpenRouter passes on the upstream reason, which can say more than its own.
NATIVE_STOPS: dict[str, Stop] = {
    "refusal": "refused",
    "pause_turn": "pause",
    "model_context_window_exceeded": "window",
}


class ChatCompletions(Dialect):
    path = "/chat/completions"
    history_field = "messages"

    def body(self, config: ModelConfig, prompt: Prompt, max_tokens: int) -> Json:
        body: Json = {"model": config.name, "stream": True, "stream_options": {"include_usage": True}}
        if config.provider == "openrouter" and "claude" in config.name:
            body["cache_control"] = {"type": "ephemeral"}  # other models cache unasked
        body |= config.body
        body[_cap_field(config)] = max_tokens
        if prompt.tools:
            body["tools"] = [{"type": "function", "function": dict(tool)} for tool in prompt.tools]
        body["messages"] = [] if is_blank(prompt.system) else [{"role": "system", "content": prompt.system}]
        return body

    def messages(self, config: ModelConfig, turns: Iterable[Turn]) -> list[Json]:
        to_gemini = config.provider == "openai" and "gemini" in config.name.lower()
        return [_signed(message) if to_gemini else message for message in _messages(turns)]

    def reader(self) -> "ChunkReader":
        return ChunkReader()


def _cap_field(config: ModelConfig) -> str:
    """OpenAI's reasoning models refuse the old name, and Ollama knows no other."""
    host = urlsplit(config.base_url or "").hostname
    is_openai = config.provider == "openai" and (
        not host or host.endswith(OPENAI_HOSTS) or OPENAI_REASONERS.match(config.name)
    )
    return "max_completion_tokens" if is_openai or "max_completion_tokens" in config.body else "max_tokens"


def _signed(message: Json) -> Json:
    """Gemini signs the first call of a turn."""
    calls = message.get("tool_calls")
    return message | {"tool_calls": [UNSIGNED | calls[0], *calls[1:]]} if calls else message


def _messages(turns: Iterable[Turn]) -> list[Json]:
    messages: list[Json] = []
    sent_as: dict[str, str] = {}  # a call that its reasoning names keeps the provider's id
    for turn in turns:
        if isinstance(turn, Reply):
            message = turn.raw if turn.raw and turn.dialect == NAME else _assistant(turn.text, turn.calls)
            messages.append(message)
            written = message.get("tool_calls", ())
            sent_as = {call.id: sent["id"] for call, sent in zip(turn.calls, written, strict=False)}
        elif isinstance(turn, ToolResult):
            # This dialect has no error flag.
            text = f"Error: {turn.text}" if turn.is_error else turn.text
            call_id = sent_as.get(turn.call_id, turn.call_id)
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
        elif messages and messages[-1]["role"] == "user":
            # Many local chat templates insist that roles alternate.
            earlier = messages[-1]["content"]
            parts = [_text(earlier)] if isinstance(earlier, str) else earlier
            messages[-1]["content"] = parts + _parts(turn)
        else:
            messages.append({"role": "user", "content": _parts(turn) if turn.images else turn.text})
    return messages


def _parts(turn: UserText) -> list[Json]:
    said = [] if is_blank(turn.text) else [_text(turn.text)]
    return said + [{"type": "image_url", "image_url": {"url": image.url}} for image in turn.images]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _assistant(text: str, calls: Sequence[ToolCall]) -> Json:
    message: Json = {"role": "assistant", "content": None if is_blank(text) else text}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": wire_name(call.name),
                    "arguments": call.written,
                },
            }
            for call in calls
        ]
    return message


@dataclass
class PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class ChunkReader:
    def __init__(self) -> None:
        self.finished = False
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[PartialCall] = []
        self._reasoning_details: list[Json] = []
        self._reason = ""
        self._native_reason = ""
        self._usage = Usage()

    def feed(self, event: str, data: str) -> str:
        if data.strip() == "[DONE]":
            self.finished = True
            return ""
        chunk = json.loads(data)
        if event == "error" or chunk.get("error"):
            raise ProviderError(chunk)
        if usage := chunk.get("usage"):
            self._usage = Usage(
                input=usage.get("prompt_tokens") or 0,
                output=usage.get("completion_tokens") or 0,
                cache_read=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            )
        known = len(self._pieces["content"])
        for choice in chunk.get("choices") or ():
            if choice.get("error"):
                raise ProviderError(choice)
            if not choice.get("index"):
                self._reason = choice.get("finish_reason") or self._reason
                self._native_reason = choice.get("native_finish_reason") or self._native_reason
                self._extend(choice.get("delta") or {})
        return "".join(self._pieces["content"][known:])

    def reply(self, ids: CallIds) -> Reply:
        if not (self.finished or self._reason):
            raise ended_early()
        if MISHAPS.search(self._reason) or MISHAPS.search(self._native_reason):
            reason = self._native_reason or self._reason
            raise ModelError("transient", f"The model failed partway through the reply ({reason}).")
        stop = self._stop()
        if stop in ("refused", "invalid"):
            detail = self._whole("refusal") or f"finish reason: {clean(self._native_reason or self._reason)}"
            return Reply(stop=stop, detail=detail, usage=self._usage, dialect=NAME)
        text = self._whole("content")
        if stop in ("cut_call", "window"):
            return Reply(stop=stop, text=text, usage=self._usage, dialect=NAME)
        asked = self._calls if stop == "tools" else []
        calls = tuple(self._read(call, ids) for call in asked)
        return Reply(
            stop=stop, text=text, calls=calls, usage=self._usage, dialect=NAME, raw=self._raw(text, calls)
        )

    def _read(self, call: PartialCall, ids: CallIds) -> ToolCall:
        """OpenRouter ties a signature to its call by id, so the two must go back under the same one."""
        naming = [detail for detail in self._reasoning_details if call.id and detail.get("id") == call.id]
        is_new, call_id = ids.is_new(call.id), ids.claim(call.id)
        if naming and is_new:
            call.extra["id"] = call.id
        elif naming and not any(other.extra.get("id") == call.id for other in self._calls):
            for detail in naming:
                detail["id"] = call_id
        return read_call(call_id, call.name, "".join(call.arguments))

    def _extend(self, delta: Json) -> None:
        for name in ("content", "refusal", "reasoning", "reasoning_content"):
            if isinstance(delta.get(name), str):
                self._pieces[name].append(delta[name])
        if isinstance(delta.get("content"), list):
            for part in delta["content"]:
                self._pieces["content"].append(part.get("text") or "")
                self._pieces["thinking"] += (thought.get("text", "") for thought in part.get("thinking", ()))
        for fragment in delta.get("reasoning_details") or ():
            self._extend_reasoning(fragment)
        for fragment in delta.get("tool_calls") or ():
            self._extend_call(fragment)

    def _extend_reasoning(self, fragment: Json) -> None:
        last = self._reasoning_details[-1] if self._reasoning_details else None
        if (
            last is None
            or fragment.get("type") == "reasoning.encrypted"
            or any(last.get(name) != fragment.get(name) for name in ("type", "index"))
        ):
            self._reasoning_details.append(fragment)
            return
        for name, value in fragment.items():
            if name in ("text", "summary"):
                last[name] = (last.get(name) or "") + (value or "")
            elif not last.get(name):
                last[name] = value

    def _extend_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id") or "", function.get("name") or ""
        call = next((call for call in reversed(self._calls) if index in (None, call.index)), None)
        # Some servers put every call at one index; others give each fragment of one call a new id.
        if call is None or (name and call.name and (call_id not in ("", call.id) or name != call.name)):
            call = PartialCall(index)
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := fragment.get("extra_content"):  # Gemini's thought signature
            call.extra = {"extra_content": extra}

    def _stop(self) -> Stop:
        if self._whole("refusal"):
            return "refused"
        stop = NATIVE_STOPS.get(self._native_reason) or STOPS.get(self._reason, "invalid")
        if self._calls and stop == "done":
            return "tools"
        return "cut_call" if self._calls and stop == "cut" else stop

    def _whole(self, name: str) -> str:
        return str(clean("".join(self._pieces.get(name, ()))))

    def _raw(self, text: str, calls: Sequence[ToolCall]) -> Json:
        """Reasoning goes back in the field that it came in."""
        message = _assistant(text, calls)
        for written, call in zip(message.get("tool_calls", ()), self._calls, strict=False):
            written.update(clean(call.extra))
        if self._reasoning_details:
            message["reasoning_details"] = clean(self._reasoning_details)
        elif reasoning := self._whole("reasoning"):
            message["reasoning"] = reasoning
        if "reasoning_content" in self._pieces:  # DeepSeek wants it back even when empty
            message["reasoning_content"] = self._whole("reasoning_content")
        if thinking := self._whole("thinking"):
            said = [] if is_blank(text) else [_text(text)]
            message["content"] = [{"type": "thinking", "thinking": [_text(thinking)]}, *said]
        return {} if message == _assistant(text, calls) else message
