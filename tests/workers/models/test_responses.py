import json
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from nod.conversation.turns import Image, ToolResult, UserText
from nod_demo.model import Call, Say, responses
from nod_demo.model.wire import Signer
from workers.models.errors import ModelError

PROVIDER = "openai-responses"
RELEASE = "3.76.1"


def ending(**response):
    return f"data: {json.dumps({'type': 'response.failed', 'response': response})}\n\n".encode()


@pytest.mark.parametrize(
    ("answer", "stop"),
    [
        (Say("a", stop="content_filter"), "refused"),
        (Say("a", [Call("restart")], stop="steered"), "invalid"),
        (Say("a", [Call("restart")], stop="cancelled"), "invalid"),
        (ending(error={"code": "bio_policy", "message": "No."}), "refused"),
        (ending(error={"code": "invalid_image", "message": "No."}), "invalid"),
    ],
)
def test_endings_that_run_nothing(ask, answer, stop):
    reply = ask(PROVIDER, answer)
    assert (reply.stop, reply.calls) == (stop, ()) and reply.detail


@pytest.mark.parametrize(("stop", "fault"), [("failed", "transient"), ("window", "overflow")])
def test_failures_that_can_be_cured(ask, stop, fault):
    with pytest.raises(ModelError) as raised:
        ask(PROVIDER, Say(stop=stop))
    assert raised.value.fault == fault


def python_with_openai():
    folder = user_cache_path("nod-tests") / f"openai-{RELEASE}"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", f"openai=={RELEASE}"], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_wire_format_fits_openais_types(ask, server):
    calling = Say("Let me see.", [Call("restart", {"unit": "api"})], thinking="Hmm.")
    history = [UserText("look", (Image("image/png", "AAAA"),))]
    for provider in ("anthropic", PROVIDER):  # one turn to rebuild and one to replay
        reply = ask(provider, calling, history)
        history += [reply, ToolResult(reply.calls[0].id, "down", True)]
    ask(PROVIDER, Say("ok"), history, options={"tools_allowed": False})
    stops = ("length", "refusal", "content_filter", "failed", "cancelled")
    streams = [
        responses.stream(say, server.requests[-1], Signer())
        for say in (calling, *(Say("a", stop=s) for s in stops))
    ]
    wire = {
        "requests": [request.body for request in server.requests[1:]],
        "events": [json.loads(e.partition("data: ")[2]) for s in streams for e in s.content + s.ending],
    }
    command = [python_with_openai(), "-I", Path(__file__).with_name("openai_types.py")]
    checked = subprocess.run(command, input=json.dumps(wire), text=True, capture_output=True)
    assert checked.returncode == 0, checked.stderr[-3000:]
