"""The stand-in's side of Chat Completions, with reasoning as OpenRouter sends it."""

import json
import re
import secrets
from itertools import takewhile
from typing import Any

from nod.data import Json
from nod_demo.model.script import Request, Say
from nod_demo.model.wire import (
    Signer,
    Stream,
    check_basics,
    check_name,
    fragments,
    image_type,
    is_object,
    require,
    texts_of,
    usage_of,
)

UNANSWERED = (
    "An assistant message with 'tool_calls' must be followed by tool messages for each 'tool_call_id'."
)
# This dialect has no words of its own for these; OpenRouter gives the upstream reason beside its own.
NATIVE_STOPS = {
    "pause": {"finish_reason": "stop", "native_finish_reason": "pause_turn"},
    "window": {"finish_reason": "length", "native_finish_reason": "model_context_window_exceeded"},
    "refusal": {"finish_reason": "stop"},
}
GEMINI_FORMAT = "google-gemini-v1"


def check(body: Json) -> Signer:
    check_basics(body)
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    require(len(names) <= 128, "tools: array too long; the maximum is 128")
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for name in names:
        check_name(name, 64)
    messages = body["messages"]
    _check_pairing(messages)
    require(
        "max_tokens" not in body or not re.match(r"gpt-[5-9]|o[1-9]", body["model"]),
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    )
    if "gemini" in body["model"]:
        _check_signatures(messages, routed="/" in body["model"])
    require(
        messages[-1]["role"] in ("user", "tool"), "This model does not support assistant message prefill."
    )
    signer = Signer()
    signer.add(body.get("tools"))
    for message in messages:
        role, calls, texts = message["role"], message.get("tool_calls"), texts_of(message.get("content"))
        require(role in ("system", "developer", "user", "assistant", "tool"), f"Unexpected role {role!r}")
        require(calls != [], "tool_calls: [] is too short")
        images = _images(message)
        require(role == "user" or not images, "Only user messages may hold images")
        require(
            calls or ((texts or images) and all(map(str.strip, texts))),
            f"{role} message must have non-empty content",
        )
        for call in calls or ():
            check_name(call["function"]["name"], 64)
            require(is_object(call["function"]["arguments"]), "tool call arguments must be a JSON object")
        for detail in message.get("reasoning_details", ()):
            if detail.get("format") == "anthropic-claude-v1":
                signer.verify(detail.get("text", ""), detail.get("signature", ""))
        signer.add(role, texts, images, calls, message.get("tool_call_id"))
    return signer


def _check_signatures(messages: list[Json], routed: bool) -> None:
    """Gemini wants one on the first call of each step since the user last spoke."""
    for message in takewhile(lambda message: message["role"] != "user", reversed(messages)):
        for call in message.get("tool_calls", ())[:1]:
            signed = call["id"] in _signed_ids(message) if routed else call.get("extra_content")
            require(signed, "Function call is missing a thought_signature in functionCall parts.")


def _signed_ids(message: Json) -> set[str]:
    details = message.get("reasoning_details", ())
    return {detail["id"] for detail in details if detail.get("format") == GEMINI_FORMAT}


def _check_pairing(messages: list[Json]) -> None:
    used: set[str] = set()
    waiting: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            require(
                message["tool_call_id"] in waiting, "A tool message must answer a preceding 'tool_calls'."
            )
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, UNANSWERED)
        for call in message.get("tool_calls") or ():
            require(
                0 < len(call["id"]) <= 40 or call["id"] in _signed_ids(message),
                "tool call ids must have 1 to 40 characters",
            )
            require(call["id"] not in used, "tool call ids must be unique")
            used.add(call["id"])
            waiting.add(call["id"])
    require(not waiting, UNANSWERED)


def _images(message: Json) -> list[str]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return [image_type(part["image_url"]["url"]) for part in parts if part["type"] == "image_url"]


def read(body: Json) -> Request:
    request = Request(
        body,
        tools=[tool["function"]["name"] for tool in body.get("tools", ())],
        tools_allowed=body.get("tool_choice") != "none",
    )
    for message in body["messages"]:
        texts = texts_of(message.get("content"))
        match message["role"]:
            case "user":
                request.texts += texts
                request.images += _images(message)
            case "tool":
                request.results.append("".join(texts))
                request.new_results.append("".join(texts))
            case "assistant":
                request.turns += 1
                request.new_results = []
            case _:
                request.system += "\n".join(texts)
    return request


def stream(say: Say, request: Request, signer: Signer) -> Stream:
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    if say.thinking:
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        deltas += [
            {"reasoning": s, "reasoning_details": [detail | {"text": s}]} for s in fragments(say.thinking)
        ]
        deltas.append({"reasoning_details": [detail | {"signature": signer.sign(say.thinking)}]})
    if say.stop == "refusal":
        deltas += [{"refusal": fragment} for fragment in fragments(say.text or "I can't help with that.")]
    else:
        deltas += [{"content": fragment} for fragment in fragments(say.text)]
    for index, call in enumerate(say.calls):
        call_id = f"call_{secrets.token_hex(12)}" if call.id is None else call.id
        parts: list[Json] = [
            {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": ""}}
        ]
        if say.signed and not index and "/" in request.body["model"]:
            sealed = {"type": "reasoning.encrypted", "format": GEMINI_FORMAT, "id": call_id, "data": "sealed"}
            deltas.append({"reasoning_details": [sealed]})
        elif say.signed and not index:
            parts[0]["extra_content"] = {"google": {"thought_signature": "sealed"}}
        parts += [{"function": {"arguments": fragment}} for fragment in fragments(call.written)]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]

    stop = say.stop or ("tool_calls" if say.calls else "stop")
    ending = [_chunk(choices=[{"index": 0, "delta": {}, **NATIVE_STOPS.get(stop, {"finish_reason": stop})}])]
    if request.body.get("stream_options", {}).get("include_usage"):
        usage = dict(zip(("prompt_tokens", "completion_tokens"), usage_of(say, request), strict=True))
        ending.append(_chunk(choices=[], usage=usage))
    content = [_chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas]
    return Stream(content, [*ending, "data: [DONE]\n\n"])


def _chunk(**fields: Any) -> str:
    return f"data: {json.dumps({'object': 'chat.completion.chunk', **fields})}\n\n"
