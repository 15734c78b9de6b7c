"""The stand-in's side of OpenAI Responses, which stores nothing."""

import json
import secrets
from collections.abc import Iterator
from itertools import count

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
    usage_of,
)

TEXT_PARTS = ("input_text", "output_text")
ENDINGS: dict[str, Json] = {
    "completed": {"status": "completed"},
    "refusal": {"status": "completed"},
    "pause": {"status": "completed"},  # this dialect has no pause
    "cancelled": {"status": "cancelled"},
    "length": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
    "window": {"status": "failed", "error": {"code": "context_length_exceeded", "message": "Too long."}},
    "failed": {"status": "failed", "error": {"code": "server_error", "message": "Something broke."}},
}


def check(body: Json) -> Signer:
    check_basics(body, history="input")
    require(body.get("store") is False, "store: this server keeps nothing")
    for name in ("messages", "max_tokens", "previous_response_id", "reasoning_effort"):
        require(name not in body, f"Unsupported parameter: {name!r}")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens: the minimum is 16")
    names = [tool["name"] for tool in body.get("tools", ())]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for name in names:
        check_name(name, 64)
    items = body["input"]
    _check_pairing(items)
    require(not _is_models(items[-1]), "This model does not support assistant message prefill.")
    signer = Signer()
    signer.add(body.get("tools"), body.get("instructions"))
    for at, item in enumerate(items):
        if item["type"] == "reasoning":
            require(item.get("encrypted_content"), f"Item with id {item['id']!r} not found: `store` is false")
            require(
                _is_models(items[at + 1]), "A reasoning item was provided without its required following item"
            )
            signer.verify("".join(part["text"] for part in item["summary"]), item["encrypted_content"])
        else:
            _check_item(item)
            signer.add(item.get("call_id"), item.get("output"), _texts(item) if "content" in item else [])
    return signer


def _check_item(item: Json) -> None:
    if item["type"] == "function_call":
        check_name(item["name"], 64)
        require(is_object(item["arguments"]), "function call arguments must be a JSON object")
    elif item["type"] != "function_call_output":
        require(item["role"] in ("user", "assistant", "system", "developer"), "input: Unexpected role")
        kinds = ("output_text", "refusal") if _is_models(item) else ("input_text", "input_image")
        require(all(part["type"] in kinds for part in _parts(item)), f"content: Supported values are {kinds}")
        require(_images(item) or any(_texts(item)), "a message must have non-empty content")


def _check_pairing(items: list[Json]) -> None:
    used: set[str] = set()
    waiting: set[str] = set()
    for item in items:
        if item["type"] == "function_call":
            require(0 < len(item["call_id"]) <= 64, "call ids must have 1 to 64 characters")
            require(item["call_id"] not in used, "tool call ids must be unique")
            used.add(item["call_id"])
            waiting.add(item["call_id"])
        elif item["type"] == "function_call_output":
            require(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
        elif not _is_models(item):
            require(not waiting, "No tool output found for function call")
    require(not waiting, "No tool output found for function call")


def _is_models(item: Json) -> bool:
    return item["type"] in ("reasoning", "function_call") or item.get("role") == "assistant"


def _parts(item: Json) -> list[Json]:
    return [] if isinstance(item["content"], str) else item["content"]


def _texts(item: Json) -> list[str]:
    if isinstance(item["content"], str):
        return [item["content"]]
    return [part["text"] for part in item["content"] if part["type"] in TEXT_PARTS]


def _images(item: Json) -> list[str]:
    return [image_type(part["image_url"]) for part in _parts(item) if part["type"] == "input_image"]


def read(body: Json) -> Request:
    request = Request(
        body,
        system=body.get("instructions", ""),
        tools=[tool["name"] for tool in body.get("tools", ())],
        tools_allowed=body.get("tool_choice") != "none",
    )
    in_turn = False
    for item in body["input"]:
        if _is_models(item):
            request.turns += not in_turn
            request.new_results = []
        elif item["type"] == "function_call_output":
            request.results.append(item["output"])
            request.new_results.append(item["output"])
        else:
            request.texts += _texts(item)
            request.images += _images(item)
        in_turn = _is_models(item)
    return request


def stream(say: Say, request: Request, signer: Signer) -> Stream:
    response: Json = {
        "id": _id("resp"),
        "object": "response",
        "created_at": 0,
        "model": request.body["model"],
        "status": "in_progress",
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": request.body.get("tool_choice", "auto"),
        "tools": request.body.get("tools", []),
    }
    numbers = count()

    def event(kind: str, fields: Json) -> str:
        data = {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}
        return f"event: response.{kind}\ndata: {json.dumps(data)}\n\n"

    events = [event("created", {"response": response})]
    output = []
    for index, (item, empty, kind, deltas) in enumerate(_output(say, signer)):
        place = {"output_index": index}
        events.append(event("output_item.added", place | {"item": item | empty}))
        events += [event(f"{kind}.delta", place | {"item_id": item["id"]} | delta) for delta in deltas]
        events.append(event("output_item.done", place | {"item": item}))
        output.append(item)
    read_tokens, written_tokens = usage_of(say, request)
    usage = {
        "input_tokens": read_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": written_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": read_tokens + written_tokens,
    }
    ending = ENDINGS.get(
        say.stop or "completed", {"status": "incomplete", "incomplete_details": {"reason": say.stop}}
    )
    kind = "incomplete" if ending["status"] == "cancelled" else ending["status"]  # it has no event of its own
    return Stream(events, [event(kind, {"response": response | ending | {"output": output, "usage": usage}})])


def _output(say: Say, signer: Signer) -> Iterator[tuple[Json, Json, str, list[Json]]]:
    """Each whole item, how it differs at its start, and the kind and fields of its deltas."""
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        item: Json = {
            "type": "reasoning",
            "id": _id("rs"),
            "summary": summary,
            "encrypted_content": signer.sign(say.thinking),
        }
        empty: Json = {"summary": [], "encrypted_content": None}
        yield item, empty, "reasoning_summary_text", _deltas(say.thinking, {"summary_index": 0})
    message: Json = {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed"}
    empty = {"content": [], "status": "in_progress"}
    if say.stop == "refusal":
        words = say.text or "I can't help with that."
        item = message | {"content": [{"type": "refusal", "refusal": words}]}
        yield item, empty, "refusal", _deltas(words, {"content_index": 0})
    elif say.text:
        item = message | {"content": [{"type": "output_text", "text": say.text, "annotations": []}]}
        yield item, empty, "output_text", _deltas(say.text, {"content_index": 0, "logprobs": []})
    for call in say.calls:
        item = {"type": "function_call", "id": _id("fc"), "name": call.name, "status": "completed"}
        item |= {"call_id": _id("call") if call.id is None else call.id, "arguments": call.written}
        yield (
            item,
            {"arguments": "", "status": "in_progress"},
            "function_call_arguments",
            _deltas(call.written, {}),
        )


def _deltas(text: str, fields: Json) -> list[Json]:
    return [fields | {"delta": fragment} for fragment in fragments(text)]


def _id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"
