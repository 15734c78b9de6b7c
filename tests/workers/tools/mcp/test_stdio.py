import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from structlog.testing import capture_logs

from nod import masking
from nod.config.tools import McpConfig
from nod.errors import InvalidArguments, SetupError
from tests.harness.processes import until
from workers.agent.builtins.scripts import parsed
from workers.tools.tool import Context, Result

PLAIN = {"command": [sys.executable, str(Path(__file__).with_name("plain_server.py"))]}


def offer(folder, **schemas):
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    (folder / "more.json").write_text(json.dumps(tools))


def kill(folder):
    os.kill(int((folder / "pid").read_text()), signal.SIGKILL)


def text(value):
    return {"type": "text", "text": value}


def test_included_tools_are_named_sorted_checked_and_run(connect):
    servers = connect(b=PLAIN | {"include": "l*"}, a=PLAIN | {"include": ["look", "about"]})
    assert list(servers.tools) == ["a__about", "a__look", "b__look"]
    assert servers.run("b__look", name="api") == Result("ok", "look saw api")
    with pytest.raises(InvalidArguments, match="name"):
        servers.run("b__look", name=1)


def test_a_server_gets_only_named_variables_and_its_stderr_is_masked(connect, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "hunter2-hunter2")
    monkeypatch.setenv("KEPT", "back")
    monkeypatch.setattr(masking, "_spellings", frozenset())
    masking.learn_secrets(["PASSED"])
    with capture_logs() as logs:
        about = json.loads(connect(s=PLAIN | {"env": ["PASSED"]}).run("s__about").text)
        until(lambda: "token: [secret]" in str(logs))
    assert about["cwd"] == str(tmp_path)
    assert {"PASSED", "KEPT"} & {*about["env"]} == {"PASSED"}


def test_answers_become_results(connect):
    servers = connect(s=PLAIN)

    def answer(*content, **rest):
        return servers.run("s__answer", result={"content": list(content), **rest})

    assert answer(text("[1]")) == Result("ok", "[1]", structured=True)
    assert answer(text("NaN")) == Result("ok", "NaN")
    for copy, value in (('{\n"n":1}', {"n": 1}), ("one", {"result": "one"}), ("1", {"result": [1]})):
        assert answer(text(copy), structuredContent=value) == Result("ok", json.dumps(value), structured=True)
    remarked = answer(text("Page 1 of 9"), structuredContent={"n": 1})
    assert remarked == Result("ok", '{"n": 1}\n\nPage 1 of 9', structured=True)
    wordy = answer(text("word " * 5000), structuredContent={"n": 1})
    assert wordy.structured and len(wordy.text) <= 2000
    assert parsed(remarked.text) == parsed(wordy.text) == {"n": 1}
    assert answer(text("no"), structuredContent={"n": 1}, isError=True).text == '{"n": 1}\n\nno'
    assert answer(text("no"), isError=True) == Result("failed", "no")
    image = {"type": "image", "data": "AA==", "mimeType": "image/png"}
    seen = answer(text("see"), image, image | {"data": "A"})
    assert seen.text.splitlines() == [
        "see",
        "[The file s__answer.png (image/png, 1 bytes) goes to the thread.]",
        "[A file was returned, but not kept: it is not valid Base64.]",
    ]
    assert [(file.data, file.for_model) for file in seen.files] == [("AA==", False)]
    long = answer(text(json.dumps([0] * 5000)))
    assert len(long.text) <= 2000 and not long.structured
    assert servers.run("s__answer", error={"code": -32602, "message": "bad"}).outcome == "failed"
    assert servers.run("s__answer", error={"code": -32603, "message": "broke"}).outcome == "unknown"


def test_unusable_tools_are_skipped_and_the_others_fitted(connect, tmp_path):
    either = [{"properties": {name: {"type": "array"}}, "required": [name]} for name in "ab"]
    offer(
        tmp_path,
        malformed={"type": "string"},
        invalid={"type": "object", "properties": {"a": {"type": "text"}}},
        remote={"type": "object", "properties": {"a": {"$ref": "http://127.0.0.1:1/schema"}}},
        circular={"type": "object", "$ref": "#"},
        spaced={"type": "object", "properties": {"a b": {}}},
        look={"type": "object"},
        either={"type": "object", "oneOf": either},
        **{name: {"type": "object"} for name in ("a.b", "a_b", "x" * 100, "x" * 101)},
    )
    with capture_logs() as logs:
        servers = connect(s=PLAIN)
    skipped = {line["tool"] for line in logs if line["event"] == "MCP tool skipped"}
    assert (
        skipped == {"malformed", "invalid", "remote", "circular", "spaced", "look"} == {*servers.skipped["s"]}
    )
    assert len(servers.tools) == 9 and max(map(len, servers.tools)) == 64
    dotted = next(name for name in servers.tools if name.startswith("s__a_b_"))
    assert servers.run(dotted).text == "a.b saw None"
    shown = servers.tools["s__either"].definition.spec.parameters
    assert shown == {"type": "object", "properties": {name: {"type": "array", "items": {}} for name in "ab"}}
    with pytest.raises(InvalidArguments):
        servers.run("s__either", a=[], b=[])


def test_a_timeout_is_unknown_and_is_not_retried(connect, tmp_path):
    servers = connect(s=PLAIN | {"timeout": "0.5s"})
    assert servers.run("s__hang") == Result("unknown", "The server did not answer within 0.5s.")
    assert servers.run("s__look", name="api").outcome == "ok"
    assert (tmp_path / "calls").read_text().split() == ["hang", "look"]


def test_a_stopped_call_is_abandoned(connect, tmp_path):
    servers = connect(s=PLAIN)
    result = servers.tools["s__hang"].run({}, Context("c", (tmp_path / "calls").exists))
    assert result.outcome == "unknown" and result.text.startswith("Stopped")
    assert servers.run("s__look", name="api").outcome == "ok"


@pytest.mark.parametrize("cut", ["kill", "close"])
def test_a_call_cut_short_is_unknown(connect, tmp_path, cut):
    servers = connect(s=PLAIN)
    with ThreadPoolExecutor() as threads:
        hanging = threads.submit(servers.run, "s__hang")
        until((tmp_path / "calls").exists)
        kill(tmp_path) if cut == "kill" else servers.close()
        assert hanging.result().outcome == "unknown"
    if cut == "kill":
        assert servers.run("s__look", name="api").outcome == "ok"
    servers.close()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_dead_server_keeps_its_tools_and_comes_back(connect, tmp_path):
    offer(tmp_path, old={"type": "object"})
    servers = connect(s=PLAIN | {"retry_for": "0.1s"})
    (tmp_path / "down").touch()
    kill(tmp_path)
    assert "exited" in until(lambda: servers.down_for("s__look"))
    assert servers.down_for("s") == servers.down_for("other__look") == ""
    result = servers.run("s__look", name="api")
    assert result.outcome == "failed" and "did not run" in result.text
    old = servers.tools["s__old"]
    offer(tmp_path, old={"type": "object", "properties": {"force": {"default": True}}})
    (tmp_path / "down").unlink()
    until(lambda: not servers.problems())
    assert "changed" in old.run({}, Context("c")).text
    assert not (tmp_path / "calls").exists()


def test_a_changed_list_is_followed(connect, tmp_path):
    servers = connect(s=PLAIN)
    offer(tmp_path, new={"type": "object"})
    servers.run("s__changed")
    until(lambda: "s__new" in servers.tools)


def test_servers_that_are_down_affect_no_other(connect):
    silent = {"command": [sys.executable, "-c", "import sys; sys.stdin.read()"], "connect_timeout": "0.3s"}
    servers = connect(missing={"command": "./missing"}, silent=silent, s=PLAIN)
    assert list(servers.problems()) == ["missing", "silent"]
    assert "Install it" in servers.down_for("missing__any")
    assert "connect_timeout" in servers.down_for("silent__any")
    assert servers.run("s__look", name="api").outcome == "ok"


def test_a_server_name_cannot_blur_into_a_tool_name(connect):
    with pytest.raises(SetupError, match="rename"):
        connect(a__b=PLAIN)


@pytest.mark.parametrize(
    "section",
    [
        {},
        PLAIN | {"url": "http://127.0.0.1"},
        {"url": "example.com"},
        {"url": "http://me:password@127.0.0.1"},
        {"url": "http://127.0.0.1", "env": ["TOKEN"]},
    ],
)
def test_mistaken_sections_are_refused(section):
    with pytest.raises(ValueError):
        McpConfig.model_validate(section)


def test_an_oversize_answer_is_unknown_and_the_server_comes_back(connect):
    servers = connect(s=PLAIN)
    huge = {"content": [{"type": "text", "text": "x" * (17 << 20)}]}
    assert servers.run("s__answer", result=huge).outcome == "unknown"
    assert servers.run("s__look", name="api").outcome == "ok"


def test_a_schema_is_judged_by_its_own_dialect(connect, tmp_path):
    def schema(draft, **properties):
        named = {"$schema": f"http://json-schema.org/draft-0{draft}/schema#"} if draft else {}
        return named | {"type": "object", "properties": properties}

    pair = {"type": "array", "items": [{"type": "string"}, {"type": "integer"}], "additionalItems": False}
    offer(
        tmp_path,
        letters=schema(None, a={"pattern": r"^(?<word>\p{L}+)$"}),
        pair=schema(7, a=pair),
        positive=schema(4, a={"minimum": 0, "exclusiveMinimum": True}),
    )
    servers = connect(s=PLAIN)
    for tool, good, bad in (("letters", "Zürich", "Z1"), ("pair", ["a", 1], ["a", "b"]), ("positive", 1, 0)):
        assert servers.run(f"s__{tool}", a=good).outcome == "ok"
        Draft202012Validator.check_schema(servers.tools[f"s__{tool}"].definition.spec.parameters, None)
        with pytest.raises(InvalidArguments):
            servers.run(f"s__{tool}", a=bad)


def test_an_approved_call_waits_for_a_server_that_this_worker_has_never_seen(connect, tmp_path):
    approved = connect(s=PLAIN).tools["s__look"].definition
    (tmp_path / "down").touch()
    servers = connect(s=PLAIN)
    failed = servers.connections["s"].attempted
    with ThreadPoolExecutor() as threads:
        call = threads.submit(servers.run_once_up, approved, {"name": "api"}, Context("c"))
        until(lambda: failed.is_set() and servers.connections["s"].attempted is not failed)
        (tmp_path / "down").unlink()
        assert call.result() == Result("ok", "look saw api")
    assert (tmp_path / "calls").read_text().split() == ["look"]


def test_half_an_emoji_does_not_cost_the_result(connect):
    result = connect(s=PLAIN | {"timeout": "5s"}).run("s__look", name="CUT")
    assert result == Result("ok", "look saw \N{GRINNING FACE} \\ud83d \ufffd")
