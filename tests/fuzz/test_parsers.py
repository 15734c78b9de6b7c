"""Damaged input is read or refused with a reason, and what is read can be stored and shown.

FUZZ=5 tries five times as many inputs.
"""

import hmac
import json
import os
from random import Random

import httpx
import pytest

from bot.slack.views.markdown import defuse, size, split
from nod.config.schema import ModelConfig
from nod.conversation import events as e
from nod.conversation.turns import Prompt, UserText
from nod.errors import InvalidArguments
from nod.typed_arguments import parse_words, typed_arguments
from nod_demo.model import Call, HttpError, ModelServer, Say, anthropic, chat, responses
from nod_demo.model.script import Request
from nod_demo.model.wire import Signer
from nod_demo.slack.display import pings
from tests.fuzz import mangle
from tests.harness.alerts import SECRET, group
from tests.harness.api import TOKEN, check
from tests.harness.world import ANA, World
from workers.models.client import Model
from workers.models.errors import ModelError

CHANNEL = "C0ALERTS1"
DELIVERIES = {
    "alertmanager": group("Errors", "one", "two"),
    "pagerduty": {
        "event": {
            "id": "e1",
            "event_type": "incident.triggered",
            "data": {"id": "P1", "title": "Errors", "service": {"summary": "shop"}},
        }
    },
    "webhook": {"title": "Errors", "details": {"hosts": ["a", "b"]}},
}
CONFIG = f"""
[clients.ci]
secret_env = "CI_TOKEN"
channel = "{CHANNEL}"
tools = ["get_status"]
calls_per_minute = 100000

[[rules]]
tool = "ci.*"
action = "allow"
unattended = true
""" + "".join(
    f'[triggers.{source}]\nsource = "{source}"\nsecret_env = "PAGES_SECRET"\nchannel = "{CHANNEL}"\n'
    'prompt = "Find the cause."\nruns_per_hour = 100000\n'
    for source in DELIVERIES
)


def chances(count):
    return map(Random, range(count * int(os.environ.get("FUZZ", "1"))))


def test_typed_commands():
    kinds = {"name": "string", "count": "integer", "share": "number", "force": "boolean", "labels": "object"}
    properties = {name: {"type": kind} for name, kind in kinds.items()}
    schema = {"properties": properties | {"ports": {"type": "array", "items": {"type": "integer"}}}}
    samples = ('name="a b" count=3', "share=0.5 force=yes", 'labels={"a": [1, "b"]}', "ports=80,443 name=`x`")
    read = 0
    for chance in chances(2000):
        try:
            arguments = typed_arguments(schema, parse_words(mangle.text(chance, chance.choice(samples))))
        except InvalidArguments as refusal:
            assert str(refusal)
        else:
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
            read += 1
    assert read > 100


def test_markdown():
    sample = "# Hi @here\n\n- a <!channel> [b](http://127.0.0.1)\n\n```sh\nls <@U1>\necho done\n```\n\n**so** `c`\n"
    for chance in chances(300):
        written, limit = mangle.text(chance, sample), chance.choice((30, 80, 11_000))
        defused = defuse(written)
        assert defused.replace("\N{ZERO WIDTH SPACE}", "") == written
        parts = split(defused, limit)
        assert "".join(parts).count("9") >= written.count("9")
        for part in parts:
            assert part.strip() and size(part) <= limit
            assert not pings("", [{"type": "markdown", "text": part}], link_names=False), (written, limit)


@pytest.mark.parametrize(
    ("provider", "dialect"), [("anthropic", anthropic), ("openai", chat), ("openai-responses", responses)]
)
def test_streams(provider, dialect):
    say = Say("On it.", [Call("restart", {"name": "api"}, "call_1")], thinking="hm")
    whole = dialect.stream(say, Request({"model": "test"}), Signer())
    history, read = [UserText("hello")], 0
    with ModelServer(None) as server:
        model = Model(ModelConfig(provider=provider, name="test", base_url=server.base_url(provider)))
        for chance in chances(60):
            events = [*whole.content, *whole.ending]
            at = chance.randrange(len(events))
            head, _, data = events[at].partition("data: ")
            if data.startswith("{") and chance.random() < 0.8:
                events[at] = f"{head}data: {json.dumps(mangle.value(chance, json.loads(data)))}\n\n"
            else:
                events[at] = chance.choice(("", events[at] * 2, mangle.text(chance, events[at])))
            answer = HttpError(200, "".join(events).encode(), {"content-type": "text/event-stream"})
            server.script = lambda _, answer=answer: answer
            try:
                reply = model.complete(Prompt(system="Be brief."), history)
            except ModelError as refusal:
                assert str(refusal).encode()
            else:
                stored = e.encode(e.masked(e.Replied(reply=reply)))
                assert e.Replied.model_validate(json.loads(stored)).reply.calls == reply.calls
                read += 1
    assert read > 10


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    env = {"PAGES_SECRET": SECRET, "CI_TOKEN": TOKEN}
    with World(tmp_path_factory.mktemp("world"), CONFIG, env=env, lease="15s") as world:
        world.model.script = lambda _: Say("Seen.")
        world.slack.add_channel(CHANNEL, "alerts", members=[ANA])
        with httpx.Client(base_url=world.start().bots[0].url, trust_env=False, timeout=20) as world.http:
            yield world


def body(chance, sample):
    if chance.random() < 0.8:
        return json.dumps(mangle.value(chance, sample)).encode()
    return mangle.text(chance, json.dumps(sample)).encode()


@pytest.mark.parametrize("source", DELIVERIES)
def test_webhooks(world, source):
    statuses = set()
    for chance in chances(25):
        sent = body(chance, DELIVERIES[source])
        signature = "v1=" + hmac.new(SECRET.encode(), sent, "sha256").hexdigest()
        headers = {"Authorization": f"Bearer {SECRET}", "X-PagerDuty-Signature": signature}
        answer = world.http.post(f"/triggers/{source}", content=sent, headers=headers)
        assert answer.status_code in (202, 400), (sent, world.logs[-2000:])
        statuses.add(answer.status_code)
    assert statuses == {202, 400}
    world.settle(120)
    world.check()


def test_the_api(world):
    def post(path, content):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        answer = world.http.post(f"/v1/calls{path}", content=content, headers=headers)
        assert answer.status_code < 500, (content, world.logs[-2000:])
        return check(answer)

    call = {"tool": "get_status", "arguments": {"name": "api"}, "reason": "Why", "preview": "+1"}
    finished = 0
    for chance in chances(25):
        made = post("", body(chance, call | {"run_by": chance.choice(("nod", "client", "client"))}))
        if made.status_code == 202:
            id = made.json()["id"]
            post(f"/{id}/start", body(chance, {"nonce": "first"}))
            post(f"/{id}/start", json.dumps({"nonce": "first"}))
            finished += post(f"/{id}/finish", body(chance, {"ok": True, "result": {"a": "b"}})).is_success
    assert finished
    world.settle(120)
    world.check()
