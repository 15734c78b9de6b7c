"""`nod gate`, its hook, `nod call` and `nod mcp`, against a whole installation."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anyio
import httpx
import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters

from nod.store import journal
from nod.store.connection import Store
from nod_cli.clients.api import GaveUp
from nod_cli.clients.gate import read_preview
from nod_cli.clients.mcp import offered
from tests.harness.api import TOKEN, Api
from tests.harness.clients import CHANNEL, CONFIG, ENV, NOD, Clients
from tests.harness.processes import free_port, until
from tests.harness.world import ANA

pytestmark = pytest.mark.slow

HOOK = ("gate", "--hook", "claude-code")
MANUAL = (Path(__file__).parents[2] / "docs/clients.md").read_text()
COUNTS_SIGNALS = """
import signal, sys, time
heard = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: (heard.append(number), open("heard", "a").write(f"{number} ")))
open("ready", "w").close()
while signal.SIGTERM not in heard:
    time.sleep(0.01)
sys.exit(9)
"""


@pytest.fixture
def clients(world, tmp_path):
    with Clients(world, tmp_path) as clients:
        yield clients


def test_the_gate_runs_the_words_on_the_card(clients, tmp_path):
    (tmp_path / "plan.txt").write_bytes("\ufeff\x1b[32m1 to add\x1b[0m\r\n".encode())
    code = "import os, sys; print(sys.argv[1:], 'NOD_TOKEN' in os.environ); sys.exit(3)"
    words = ["exact-1", "a b", "$HOME", "", "--", "--hook"]
    gate = clients.start(
        "gate", "--reason", "Release 4", "--preview", "plan.txt", "--", sys.executable, "-c", code, *words
    )
    shown = clients.card("exact-1").shown
    assert all(text in shown for text in ("ci.command", "Release 4", "1 to add", "$HOME"))
    until(lambda: "Waiting for approval: http" in gate.output)
    assert "False" not in gate.output
    clients.tap("exact-1")
    assert gate.wait() == 3
    assert gate.output.splitlines()[1:] == [f"{words} False"]
    clients.settled("exact-1", "Exited with status 3")


def test_a_clients_long_id_keeps_the_columns_of_the_list_of_runs(clients, world):
    clients.run("gate", "--name", "free", "--", "true")
    heading, row = world.nod("runs", "list", "--limit", "1")[1].splitlines()[:2]
    assert row.index("client:ci") == heading.index("REQUESTER")


def test_an_allowed_program_keeps_its_input_and_output(clients):
    done = clients.run("gate", "--name", "free", "--", "cat", input="piped-through")
    assert (done.returncode, done.stdout, done.stderr) == (0, "piped-through", "")


@pytest.mark.parametrize(
    ("options", "env", "status", "message"),
    [
        (["--name", "never"], {}, 77, "Denied"),
        (["--name", "two words"], {}, 77, "tool"),
        ([], {"NOD_TOKEN": "wrong"}, 77, "NOD_TOKEN"),
        ([], {"NOD_TOKEN": " "}, 78, "NOD_TOKEN"),
        ([], {"NOD_URL": "127.0.0.1:3000"}, 78, "NOD_URL"),
        (["--timeout", "1s"], {"NOD_URL": "http://127.0.0.1:{closed}"}, 69, "not available"),
        ([], {"NOD_URL": "{url}/elsewhere"}, 69, "Check NOD_URL"),
        (["--preview", "absent"], {}, 66, "absent"),
        (["--preview", sys.executable], {}, 65, "preview"),
        (["--reason", b"\xff"], {}, 65, "UTF-8"),
        (["--timeout", "soon"], {}, 2, "soon"),
        (["--nmae", "x"], {}, 2, "--nmae"),
        (["--", "no-such-program"], {}, 127, "no-such-program"),
    ],
)
def test_the_gate_fails_closed(clients, tmp_path, options, env, status, message):
    env = {name: value.format(closed=free_port(), url=clients.env["NOD_URL"]) for name, value in env.items()}
    done = clients.run("gate", *options, "--", "touch", "ran", **env)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("words", [("gate", "--", "touch", "left-1"), ("call", "restart", "name=left-2")])
def test_an_interrupted_client_withdraws_its_card(clients, words):
    client, tag = clients.start(*words), words[-1][-6:]
    clients.card(tag)
    client.terminate()
    assert client.wait() == 143
    clients.settled(tag, "withdrawn")


@contextmanager
def proxy_to(clients, delivers):
    """Its address. Nod gets every request, but a reply is lost unless `delivers(path, body, answer)`."""

    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url, headers = clients.env["NOD_URL"] + self.path, dict(self.headers)
            answer = httpx.request(self.command, url, content=body, headers=headers, trust_env=False)
            if delivers(self.path, body, answer.json()):
                self.send_response(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_a_stop_holds_if_the_gate_had_not_heard_that_it_may_start(clients, world, tmp_path):
    with proxy_to(clients, lambda _path, _body, answer: answer["status"] != "running") as url:
        gate = clients.start("gate", "--", "touch", "unheard", NOD_URL=url)
        clients.tap("unheard")
        clients.settled("unheard", "Running")
        thread = world.thread(channel=CHANNEL)
        thread.root = clients.card("unheard")
        thread.say("stop", ANA)
        assert gate.wait() == 77
    assert not (tmp_path / "unheard").exists()
    clients.settled("unheard", "gave up before it ran")


def test_a_lost_reply_to_any_request_runs_nothing_twice(clients, world, tmp_path):
    lost = Counter()

    def is_repeat(path, body, _):
        lost[path, body] += 1
        return lost[path, body] > 1

    with proxy_to(clients, is_repeat) as url:
        gate = clients.start("gate", "--", "sh", "-c", "echo lossy-1 >>ran", NOD_URL=url)
        call = clients.start("call", "restart", "name=lossy-2", NOD_URL=url)
        clients.tap("lossy-1")
        clients.tap("lossy-2")
        assert (gate.wait(), call.wait()) == (0, 0)
    assert {path.rpartition("/")[2] for path, _ in lost} >= {"calls", "start", "finish"}
    assert ((tmp_path / "ran").read_text(), world.ran("lossy-2")) == ("lossy-1\n", ["restart"])
    assert len(clients.cards("lossy-")) == 2


def test_a_freeze_holds_an_approved_program(clients, world, tmp_path):
    gate = clients.start("gate", "--", "touch", "thawed")
    clients.card("thawed")
    thread = world.thread()
    world.slack.command(ANA, thread.channel, "freeze")
    until(lambda: "is frozen" in "".join(m.shown for m in world.slack.messages(thread.channel)))
    clients.tap("thawed")
    allowed = clients.start("call", "label", "tags=frozen")
    until(lambda: all("may not start yet" in each.output for each in (gate, allowed)))
    assert not (tmp_path / "thawed").exists()
    world.slack.command(ANA, thread.channel, "unfreeze")
    assert (gate.wait(), allowed.wait()) == (0, 0)
    assert (tmp_path / "thawed").exists()


@pytest.mark.parametrize("to", ["gate", "group", "gate and group", "terminal", "gate in a terminal"])
def test_the_program_hears_each_signal_once(clients, tmp_path, to):
    keyboard, terminal = pty.openpty()
    attach = f"import os, sys; os.login_tty({terminal}); os.execv(sys.argv[1], sys.argv[1:])"
    argv = [*NOD, "gate", "--name", "free", "--", sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(
        [sys.executable, "-c", attach, *argv] if "terminal" in to else argv,
        env=clients.env,
        cwd=tmp_path,
        pass_fds=[terminal],
        start_new_session="terminal" not in to,
    ) as gate:
        try:
            until((tmp_path / "ready").exists)
            if to == "terminal":
                os.write(keyboard, b"\x03")
            if "gate" in to:
                gate.send_signal(signal.SIGINT)
            if "group" in to:
                os.killpg(gate.pid, signal.SIGINT)
            until((tmp_path / "heard").exists)
        finally:
            gate.terminate()
    os.close(keyboard)
    os.close(terminal)
    assert (gate.returncode, (tmp_path / "heard").read_text()) == (9, "2 15 ")


@pytest.mark.parametrize(
    "words",
    [
        "gate -- echo loop-1",
        "call restart name=loop-2",
        "gate --name free -- sh -c 'touch ready; exec sleep 60'",
    ],
)
def test_ctrl_c_ends_a_shell_loop(clients, tmp_path, words):
    loop = f"for n in 1 2; do {shlex.join(NOD)} {words}; touch went-on; done"
    shell = clients.start(loop, program=["bash", "-c"])
    until(lambda: "Waiting for approval" in shell.output or (tmp_path / "ready").exists())
    os.killpg(shell.pid, signal.SIGINT)
    until(lambda: not shell.alive or (tmp_path / "went-on").exists())
    assert not (tmp_path / "went-on").exists()


def test_an_empty_preview_is_named_on_the_card_and_by_the_gate(clients, tmp_path):
    (tmp_path / "plan.txt").write_text("\x1b[0m\r\n")
    gate = clients.start("gate", "--preview", "plan.txt", "--", "echo", "blank-1")
    assert "preview is empty" in clients.card("blank-1").shown
    assert "preview is empty" in gate.output


def test_a_preview_may_be_a_log_with_a_hole_but_no_binary_file(tmp_path):
    (file := tmp_path / "plan").write_bytes(b"a line of the log\n" * 9 + b"\0" * 50 + b"the end")
    assert read_preview(file).endswith("log\nthe end")
    file.write_bytes(bytes(range(256)) * 9 + b"\0a" * 99)
    with pytest.raises(GaveUp, match="not text"):
        read_preview(file)


def test_the_gate_as_one_file_needs_no_package(clients, world, tmp_path):
    file = tmp_path / "ci" / "nod-gate"
    assert world.nod("export-gate", str(file))[0] == 0
    assert os.access(file, os.X_OK)
    assert file.stat().st_size < 40_000
    bare = [sys.executable, "-IS", str(file)]
    done = clients.run("--name", "free", "--", "sh", "-c", "exit 3", program=bare)
    assert (done.returncode, done.stderr) == (3, "")
    assert decision(clients.run(*HOOK[1:], input=event("Read"), program=bare))[0] == "allow"


def test_nod_withdraws_what_a_killed_client_asked_for_and_nothing_else(clients, world):
    killed = [clients.start("gate", "--", "echo", "gone-1"), clients.start("call", "restart", "name=gone-2")]
    asleep, waiting = (clients.start("gate", "--", "echo", tag) for tag in ("asleep-1", "kept-1"))

    async def use():
        async with session(clients) as mcp:
            await mcp.call_tool("restart", {"name": "kept-2"})
            for tag in ("gone-1", "gone-2", "asleep-1", "kept-1"):
                clients.card(tag)
            asleep.freeze()
            for each in killed:
                each.kill()
            clients.tap("gone-1")
            for tag in ("gone-1", "gone-2", "asleep-1"):
                until(lambda tag=tag: "no longer waits" in clients.card(tag).shown, 60)
            clients.tap("kept-2")
            assert "restarted kept-2" in (await outcome(mcp, "restart", {"name": "kept-2"}))[0]

    anyio.run(use)
    clients.tap("kept-1")
    asleep.thaw()
    assert world.slack.tap(ANA, until(lambda: clients.cards("asleep-1")[1:])[0], "Approve").ok
    assert (waiting.wait(), asleep.wait(), world.ran("gone-2")) == (0, 0, [])
    assert len(clients.cards("kept-")) == 2


def test_a_gate_past_finish_within_says_so_and_frees_its_lock(new_world, tmp_path):
    config = CONFIG.replace("tools =", 'finish_within = "1s"\ntools =')
    world = new_world(config.replace("unattended = true", "unattended = true\nlock = '1'"), env=ENV).start()
    with Clients(world, tmp_path) as clients:
        gate = clients.start(
            "gate", "--name", "free", "--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done"
        )
        until(lambda: "unknown" in world.logs)
        (tmp_path / "go").touch()
        assert (gate.wait(), "finish_within" in gate.output) == (0, True)
        assert clients.run("gate", "--name", "free", "--timeout", "10s", "--", "true").returncode == 0


def test_a_client_that_died_in_the_queue_keeps_no_lock_and_one_that_runs_does(new_world):
    world = new_world(CONFIG.replace("unattended = true", "unattended = true\nlock = '1'"), env=ENV).start()
    world.slack.add_channel(CHANNEL, "clients", members=[ANA])
    api, body = Api(world, ENV["CI_TOKEN"]), {"tool": "free", "run_by": "client"}

    def ask():
        return api.send("POST", "calls", body, more={"Withdraw-After": "6"}).json()["id"]

    holder = ask()
    assert api.start(holder).status_code == 200
    until(lambda: not world.redis.client.zcard("nod:awaited"))
    assert api.get(holder)["status"] == "running"
    dead = ask()
    until(lambda: api.try_start(dead).json().get("waits_for") == "lock")
    api.finish(holder)
    until(lambda: world.redis.client.hget(f"nod:call:{dead}", "started"))
    assert api.start(api.own("free", "next")).status_code == 200
    late = api.start(dead).json()
    assert (late["status"], "did not run" in late["result"]) == ("failed", True)


def test_a_call_that_is_set_aside_is_not_silent(new_world, tmp_path):
    world = new_world(CONFIG, env=ENV).start(workers=0)
    with Clients(world, tmp_path) as clients:
        gate = clients.start("gate", "--name", "free", "--", "true")
        [id] = until(lambda: world.redis.client.zrange("nod:awaited", 0, -1))
        store = Store(world.redis.url)
        journal.quarantine(store, id, "It is damaged.")
        until(lambda: "set it aside" in gate.output)
        until(lambda: any("set it aside" in each.shown for each in world.slack.messages(CHANNEL)))
        journal.bring_back(store, id)
        world.start(bots=0)
        assert gate.wait() == 0


def test_a_program_that_cannot_be_signalled_is_still_followed_to_its_end(clients):
    """It is another user's, as under sudo."""
    gate = """
import subprocess
def refuse(self, number):
    if "-ISc" not in self.args:
        raise PermissionError
subprocess.Popen.send_signal = refuse
from nod_cli.entry import main
main()
"""
    words = ("gate", "--name", "free", "--", "sh", "-c", "kill $PPID; sleep 1; exit 7")
    done = clients.run(*words, program=(sys.executable, "-c", gate))
    assert (done.returncode, "goes on without SIGTERM" in done.stderr) == (7, True)


def event(tool, **input):
    return json.dumps(
        {"hook_event_name": "PreToolUse", "cwd": "/src", "tool_name": tool, "tool_input": input}
    )


def decision(done):
    assert done.returncode == 0, done.stderr
    output = json.loads(done.stdout)["hookSpecificOutput"]
    assert output["hookEventName"] == "PreToolUse"
    return output["permissionDecision"], output["permissionDecisionReason"]


def test_the_hook_allows_without_loading_a_library(clients):
    done = clients.run(*HOOK, input=event("Read", file_path="quiet.txt"), PYTHONPROFILEIMPORTTIME="1")
    assert decision(done)[0] == "allow"
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "urllib" in loaded
    assert not loaded & {"typer", "pydantic", "httpx", "rich", "structlog"}
    assert not clients.cards("quiet.txt")


@pytest.mark.parametrize(
    ("options", "input", "env", "reason"),
    [
        ([], event("never"), {}, "Denied"),
        ([], "", {}, "not JSON"),
        ([], "[]", {}, "PreToolUse"),
        ([], "[" * 100_000, {}, "failed"),
        ([], event("Read"), {"NOD_URL": ""}, "NOD_URL"),
        ([], event("Read"), {"NOD_TOKEN": "wrong"}, "NOD_TOKEN"),
        (["--timeout", "1"], event("Read"), {"NOD_URL": "http://127.0.0.1:{closed}"}, "not available"),
        (["--help"], event("Read"), {}, "usage"),
        (["--hook", "other"], event("Read"), {}, "claude-code"),
        (["--", "true"], event("Read"), {}, "usage"),
    ],
    ids=range(10),
)
def test_every_error_of_the_hook_is_a_denial(clients, options, input, env, reason):
    env = {name: value.format(closed=free_port()) for name, value in env.items()}
    verdict, why = decision(clients.run(*HOOK, *options, input=input, **env))
    assert (verdict, reason in why) == ("deny", True), why


def test_the_hooks_deadline_is_a_denial_and_withdraws_the_card(clients):
    verdict, why = decision(clients.run(*HOOK, "--timeout", "2s", input=event("Bash", command="late-1")))
    assert (verdict, "ran out" in why) == ("deny", True)
    clients.settled("late-1", "withdrawn")


def test_the_hooks_card_claims_no_success(clients, tmp_path):
    (tmp_path / "event").write_text(event("Bash", command="handed-1"))
    hook = clients.start(f"{shlex.join([*NOD, *HOOK])} <event", program=["sh", "-c"])
    clients.tap("handed-1")
    assert (hook.wait(), '"allow"' in hook.output) == (0, True)
    clients.settled("handed-1", "Handed over")
    clients.world.settle()
    assert "succeeded" not in clients.card("handed-1").shown


def test_the_manuals_rules_free_searches_and_nothing_that_runs_or_writes(new_world):
    rules = re.search(r'```toml\n(\[\[rules\]\]\ntool = \["claude.*?)```', MANUAL, re.DOTALL)[1]
    world = new_world(
        CONFIG.replace('"ci.Read", ', "") + rules.replace("claude.", "ci."), env={"CI_TOKEN": TOKEN}
    )
    world.start().slack.add_channel(CHANNEL, "clients", members=[ANA])
    api = Api(world)

    def status(tool, **arguments):
        id = api.send("POST", "calls", {"tool": tool, "arguments": arguments, "run_by": "client"}).json()[
            "id"
        ]
        return until(
            lambda: ((call := api.get(id))["status"] != "waiting" or call.get("link")) and call["status"]
        )

    assert status("TodoWrite", todos=[]) == "approved"
    for command in ['grep -rn "def main" src', "rg -i 'a|$b' .", "find . -name '*.py' -type f", "ls -la"]:
        assert status("Bash", command=command) == "approved", command
    for command in [
        *("find . -delete", "find . '-delete'", "find . -exec rm x +", "rg --pre sh x", "rg x *", "lsof"),
        *("ls; rm x", "ls\nrm x", "ls >x", "ls $(rm x)", 'grep "a$(rm x)"', "grep 'a'; rm 'b'"),
    ]:
        assert status("Bash", command=command) == "waiting", command


def test_mcp_offers_schemas_with_no_references():
    port = {"type": "integer", "description": "A port", "minimum": 1}
    defined = {"Port": port, "Host": {"properties": {"$ref": {"$ref": "#/$defs/Port"}}}}
    own = {
        "hosts": {"items": {"$ref": "#/$defs/Host"}},
        "ssh": {"$ref": "#/$defs/Port", "description": "SSH"},
    }
    own["low"] = {"$ref": "#/$defs/Port", "minimum": 0}

    def offer(properties):
        schema = {"properties": properties, "$defs": defined}
        return offered({"name": "t", "description": "", "parameters": schema}).input_schema

    assert "$defs" not in (schema := offer(own))
    assert schema["properties"]["hosts"] == {"items": {"properties": {"$ref": port}}}
    assert schema["properties"]["ssh"] == port | {"description": "SSH"}
    assert schema["properties"]["low"] == {"minimum": 0, "allOf": [port]}
    defined["Tree"] = {"properties": {"left": {"$ref": "#/$defs/Tree"}, "right": {"$ref": "#/$defs/Tree"}}}
    assert offer({"tree": {"$ref": "#/$defs/Tree"}})["$defs"] == defined


def test_the_manuals_hook_blocks_even_without_nod(clients):
    settings = json.loads(re.search(r'```json\n(\{\n  "hooks".*?)```', MANUAL, re.DOTALL)[1])
    [hook] = settings["hooks"]["PreToolUse"][0]["hooks"]
    options = {"program": ["/bin/sh", "-c"], "input": event("Read")}
    assert (
        decision(clients.run(hook["command"], PATH=str(Path(sys.executable).parent), **options))[0] == "allow"
    )
    assert clients.run(hook["command"], PATH="/nowhere", **options).returncode == 2


def test_call_prints_the_result(clients):
    done = clients.run("call", "get_status", "name=a=1 b", "crash=No")
    assert (done.returncode, done.stdout) == (0, "a=1 b is up\n"), done.stderr


def test_call_does_not_say_refused_of_a_tool_that_is_running(clients, world):
    with world.holding("slow-1"):
        done = clients.run("call", "--timeout", "2s", "get_status", "name=slow-1")
    assert (done.returncode, "Too late to withdraw" in done.stderr) == (1, True), done.stderr


def test_call_says_that_a_tool_failed(clients, world):
    call = clients.start("call", "drain", "name=1234", "fail=yes")
    clients.tap("1234")
    assert call.wait() == 1
    assert "pods would not leave" in call.output
    assert world.ran("1234") == ["drain"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["wipe", "name=kept"], 77, "Denied"),
        (["notify", "name=kept"], 77, "get_status"),
        (["get_status", "name=kept", "crash=perhaps"], 77, "crash"),
        (["get_status", "kept"], 2, "name=value"),
    ],
)
def test_call_is_refused(clients, world, words, status, message):
    done = clients.run("call", *words)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert not world.ran("kept")


def session(clients, wait="1s", **options):
    server = StdioServerParameters(command=NOD[0], args=[*NOD[1:], "mcp", "--wait", wait], env=clients.env)
    return Client(server, **options)


async def outcome(mcp, tool, arguments):
    while (result := await mcp.call_tool(tool, arguments)).structured_content:
        assert result.structured_content["status"] == "pending"
    return result.content[0].text, result.is_error


def test_mcp_returns_pending_and_a_retry_runs_nothing_twice(clients, world):
    async def use():
        async with session(clients) as mcp:
            tools = {tool.name: tool for tool in (await mcp.list_tools()).tools}
            assert tools.keys() == {
                "restart",
                "drain",
                "wipe",
                "get_status",
                "label",
                "nod_status",
                "nod_withdraw",
            }
            assert tools["restart"].input_schema["required"] == ["name"]
            for _ in range(2):  # once it has its answer, the same call is a new one
                assert await outcome(mcp, "get_status", {"name": "mcp-0"}) == ("mcp-0 is up", False)
            assert (await mcp.call_tool("nod_status", {"id": "../tools"})).is_error

            with anyio.move_on_after(0.3):  # a client that times out
                await mcp.call_tool("restart", {"name": "mcp-1"})
            pending = await mcp.call_tool("restart", {"name": "mcp-1"})
            assert re.search("pending.*nod_status", pending.content[0].text)
            clients.tap("mcp-1")
            until(lambda: world.ran("mcp-1"))
            assert "restarted mcp-1" in (await outcome(mcp, "restart", {"name": "mcp-1"}))[0]
            by_id = {"id": pending.structured_content["id"]}
            assert await outcome(mcp, "nod_status", by_id) == ("restarted mcp-1", False)
            assert "too late" in (await outcome(mcp, "nod_withdraw", by_id))[0]

            await mcp.call_tool("restart", {"name": "mcp-2"})
            await mcp.call_tool("restart", {"name": "mcp-3", "nod_key": "k"})
        clients.settled("mcp-2", "withdrawn")
        clients.tap("mcp-3")
        async with session(clients, mode="legacy") as mcp:
            assert await outcome(mcp, "restart", {"name": "mcp-3", "nod_key": "k"}) == (
                "restarted mcp-3",
                False,
            )
            text, is_error = await outcome(mcp, "wipe", {"name": "mcp-4"})
            assert ("Denied" in text, is_error) == (True, True)

    anyio.run(use)
    assert len(clients.cards("mcp-1")) == 1
    assert [len(world.ran(f"mcp-{number}")) for number in range(5)] == [2, 1, 0, 1, 0]
