import json
from pathlib import Path

import pytest

from nod.conversation.turns import ToolResult, UserText
from nod_demo.model import Say
from workers.models.errors import ModelError

FOLDER = Path(__file__).resolve().parents[4] / "shared" / "streams"
if not FOLDER.is_dir():
    pytest.skip("no recorded streams beside this checkout", allow_module_level=True)

RECORDINGS = json.loads((FOLDER / "index.json").read_text())["streams"]
STOPS = {"end_turn": "done", "stop": "done", "length": "cut", "max_tokens": "cut_call"}


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: recording["file"])
def test_a_recording_gives_what_its_index_says(ask, server, recording):
    provider = "anthropic" if recording["dialect"] == "anthropic-messages" else "openai"
    expected = recording["expected"] | recording.get("corrected", {})
    stream = (FOLDER / recording["file"]).read_bytes()
    if expected["error"]:
        with pytest.raises(ModelError) as raised:
            ask(provider, stream)
        assert expected["error"]["message"] in str(raised.value)
        return

    reply = ask(provider, stream)
    assert [call.model_dump(exclude={"error"}) for call in reply.calls] == expected["tool_calls"]
    assert not any(call.error for call in reply.calls)
    if expected.get("usage"):
        assert reply.usage.model_dump(include={"input", "output"}) == expected["usage"]
    if expected.get("refusal") or expected["stop_reason"] == "refusal":
        assert (reply.stop, reply.text, reply.detail) == ("refused", "", expected.get("refusal", ""))
        return
    assert reply.stop == ("tools" if reply.calls else STOPS[expected["stop_reason"]])
    assert reply.text == expected["text"]
    if reply.stop == "cut_call":
        return

    results = [ToolResult(call.id, "fine", False) for call in reply.calls]
    ask(provider, Say("ok"), [UserText("hello"), reply, *results, UserText("and now?")])
    replayed = next(m for m in server.requests[-1].body["messages"] if m["role"] == "assistant")
    assert json.dumps(expected.get("reasoning", ""))[1:-1] in json.dumps(replayed)
    if "content_blocks" in expected:
        assert replayed["content"] == expected["content_blocks"]
    if "accepted_replay" in recording:
        assert replayed == recording["accepted_replay"] | {"content": None}
