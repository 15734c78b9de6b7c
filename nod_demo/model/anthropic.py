"""The stand-in's side of Anthropic Messages."""

import json
import re
import secrets
from itertools import groupby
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
    require,
    texts_of,
    usage_of,
)

THINKING = ("thinking", "redacted_thinking")
STOPS = {"length": "max_tokens", "pause": "pause_turn", "window": "model_context_window_exceeded"}


def check(body: Json) -> Signer:
    check_basics(body)
    require(body.get("max_tokens", 0) > 0, "max_tokens: Field required")
    require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "tool_choice cannot be forced")
    tools, system = body.get("tools", []), _blocks(body.get("system", []))
    _check_tools(tools)
    require(all(text.strip() for text in texts_of(system)), "system: text content blocks must be non-empty")
    for message in body["messages"]:
        require(message["role"] in ("user", "assistant"), f"messages: Unexpected role {message['role']!r}")
        require(message["content"], "messages: all messages must have non-empty content")
    turns = [
        (role, [block for message in neighbours for block in _blocks(message["content"])])
        for role, neighbours in groupby(body["messages"], lambda message: message["role"])
    ]
    require(turns[0][0] == "user", 'messages: first message must use the "user" role')
    _check_pairing(turns)
    last_role, last_blocks = turns[-1]
    require(
        last_role == "user" or last_blocks[-1]["type"] == "server_tool_use",
        "This model does not support assistant message prefill. End with a user message.",
    )
    signer = Signer()
    signer.add([_unmarked(part) for part in (*tools, *system)])
    for role, blocks in turns:
        for block in blocks:
            _check_block(block, blocks)
            if block["type"] == "thinking":
                signer.verify(block["thinking"], block.get("signature", ""))
            else:
                signer.add(role, _unmarked(block))
    return signer


def _check_tools(tools: list[Json]) -> None:
    require(len({tool["name"] for tool in tools}) == len(tools), "tools: Tool names must be unique")
    for tool in tools:
        check_name(tool["name"], 128)
        schema = tool["input_schema"]
        require(schema.get("type") == "object", "tools: input_schema.type should be 'object'")
        require(
            not schema.keys() & {"oneOf", "anyOf", "allOf"},
            "tools: input_schema does not support oneOf, allOf, or anyOf at the top level",
        )
        for name in schema.get("properties", ()):
            require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name), f"tools: invalid property key {name!r}")


def _check_pairing(turns: list[tuple[str, list[Json]]]) -> None:
    used: set[str] = set()
    waiting: list[str] = []
    for _, blocks in [*turns, ("user", [])]:
        leading = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(set(answered) <= set(waiting), "unexpected `tool_use_id` found in `tool_result` blocks")
        require(
            set(leading) == set(waiting),
            f"`tool_use` ids were found without `tool_result` blocks immediately after: {waiting}",
        )
        require(len(answered) == len(waiting), "each tool_use must have a single result")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for call_id in waiting:
            require(call_id not in used, "`tool_use` ids must be unique")
            used.add(call_id)


def _check_block(block: Json, turn: list[Json]) -> None:
    match block["type"]:
        case "text":
            require(block["text"], "messages: text content blocks must be non-empty")
            require(
                block["text"].strip() or any(other["type"] in THINKING for other in turn),
                "messages: text content blocks must contain non-whitespace text",
            )
        case "image":
            image_type("data:{media_type};{type},{data}".format_map(block["source"]))
        case "tool_use":
            require(
                re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id should match '^[a-zA-Z0-9_-]+$'"
            )
            require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
            check_name(block["name"], 128)
        case "tool_result" if block.get("is_error"):
            require(block.get("content"), "tool_result: content cannot be empty if `is_error` is true")


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _unmarked(part: Json) -> Json:
    return {name: value for name, value in part.items() if name != "cache_control"}


def read(body: Json) -> Request:
    request = Request(
        body,
        system="\n".join(texts_of(body.get("system"))),
        tools=[tool["name"] for tool in body.get("tools", ())],
        tools_allowed=body.get("tool_choice", {}).get("type") != "none",
    )
    for message in body["messages"]:
        if message["role"] == "assistant":
            request.turns += 1
            request.new_results = []
            continue
        blocks = _blocks(message["content"])
        results = ["".join(texts_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
        request.texts += texts_of(blocks)
        request.images += [block["source"]["media_type"] for block in blocks if block["type"] == "image"]
        request.results += results
        request.new_results += results
    return request


def stream(say: Say, request: Request, signer: Signer) -> Stream:
    blocks: list[tuple[Json, list[Json]]] = []
    if say.thinking:
        signature = {"type": "signature_delta", "signature": signer.sign(say.thinking)}
        deltas = [*_deltas("thinking_delta", "thinking", say.thinking), signature]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text:
        blocks.append(({"type": "text", "text": ""}, _deltas("text_delta", "text", say.text)))
    for call in say.calls:
        call_id = f"toolu_{secrets.token_hex(12)}" if call.id is None else call.id
        start = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}
        blocks.append((start, _deltas("input_json_delta", "partial_json", call.written)))
    stop = STOPS.get(say.stop, say.stop) if say.stop else "tool_use" if say.calls else "end_turn"
    if stop == "pause_turn":  # only a server-side tool pauses a turn
        search = {"type": "server_tool_use", "id": f"srvtoolu_{secrets.token_hex(12)}", "name": "web_search"}
        blocks.append(
            (search | {"input": {}}, _deltas("input_json_delta", "partial_json", '{"query": "nod"}'))
        )

    read_tokens, written_tokens = usage_of(say, request)
    usage = {"input_tokens": read_tokens, "output_tokens": 1}
    message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "content": []}
    events = [_event("message_start", message=message | {"usage": usage}), _event("ping")]
    for index, (start, deltas) in enumerate(blocks):
        events.append(_event("content_block_start", index=index, content_block=start))
        events += [_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        events.append(_event("content_block_stop", index=index))
    ending = _event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": written_tokens})
    return Stream(events, [ending, _event("message_stop")])


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": kind, field: fragment} for fragment in fragments(text)]


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
