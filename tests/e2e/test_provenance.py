"""Each kind of tool learns who asked, who approved, the thread and the call's id."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, World, calls, plan, step

FUNCTIONS = """
import json, os, pathlib

def whoami(name: str, **nod):
    return nod

def crash_once(name: str, **nod):
    with open("ids", "a") as file:
        print(nod["call_id"], file=file)
    if len(pathlib.Path("ids").read_text().split()) == 1:
        os._exit(1)

def record(name: str, **nod):
    pathlib.Path(name).write_text(json.dumps(nod))

def older(nod: str, call_id: str):
    return [nod, call_id]
"""
SERVER = """
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("who")

@server.tool()
def whoami(name: str, context: Context) -> dict[str, object]:
    return context.request_context.meta["nod/call"]

server.run()
"""
CONFIG = """
tools.functions = ["who.py"]
tools.mcp.server.command = ["{python}", "server.py"]
tools.commands.variables = {{ description = "Show the variables", argv = ["env"] }}
tools.http.headers = {{ description = "Show the headers", method = "POST", url = "{url}" }}

[[rules]]
tool = "crash_once"
action = "allow"
idempotent = true

[[rules]]
tool = "whoami"
action = "ask"
quorum = 2

[[rules]]
tool = ["older", "variables", "headers", "server__whoami"]
action = "allow"
"""


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(dict(self.headers)).encode())


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    (folder / "who.py").write_text(FUNCTIONS)
    (folder / "server.py").write_text(SERVER)
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = CONFIG.format(python=sys.executable, url=f"http://127.0.0.1:{server.server_port}/")
        with World(folder, config) as world:
            yield world.start()
        server.shutdown()


def results(thread):
    thread.sees("Done.")
    return thread.requests[-1].new_results


def link(thread):
    return f"https://slack.com/archives/{thread.channel}/p{thread.root.ts.replace('.', '')}"


def test_a_function_learns_of_every_approver_and_ids_differ_between_threads(world):
    ids = set()
    for _ in range(2):
        thread = world.ask(calls(("whoami", {"name": str(len(ids))})), Say("Done."))
        thread.tap(user=ANA)
        thread.tap(user=BEN)
        told = json.loads(results(thread)[0])
        ids.add(told.pop("call_id"))
        assert told == {
            "requested_by": [CARL],
            "approved_by": [ANA, BEN],
            "permit": "votes",
            "thread_url": link(thread),
        }
    assert len(ids) == 2


def test_commands_requests_and_servers_are_told(world):
    thread = world.ask(calls(("variables", {}), ("headers", {}), ("server__whoami", "x")), Say("Done."))
    lines, headers, meta = results(thread)
    variables = dict(line.split("=", 1) for line in lines.splitlines())
    headers, meta = json.loads(headers), json.loads(meta)
    assert [variables["NOD_REQUESTED_BY"], headers["Nod-Requested-By"], *meta["requested_by"]] == [CARL] * 3
    assert {variables["NOD_THREAD_URL"], headers["Nod-Thread-Url"], meta["thread_url"]} == {link(thread)}
    assert (variables["NOD_PERMIT"], variables["NOD_APPROVED_BY"], meta["approved_by"]) == ("rule", "", [])
    assert headers["Idempotency-Key"] == headers["Nod-Call-Id"]
    assert len({variables["NOD_CALL_ID"], headers["Nod-Call-Id"], meta["call_id"]}) == 3


def test_a_step_learns_who_approved_its_plan(world):
    thread = world.ask(plan(step("record", "step.json")), Say("Done."))
    thread.tap(user=BEN)
    results(thread)
    told = json.loads((world.folder / "step.json").read_text())
    assert (told["permit"], told["approved_by"]) == ("plan", [BEN])


def test_the_model_cannot_supply_them_and_ordinary_parameters_stay_its_own(world):
    thread = world.ask(
        calls(("older", {"nod": "a", "call_id": "b"})),
        calls(("whoami", {"name": "x", "approved_by": [ANA]})),
        Say("Done."),
    )
    assert "Invalid arguments" in results(thread)[0]
    assert thread.requests[1].new_results == ['["a", "b"]']


def test_a_repeat_after_a_crash_has_the_same_id(world):
    thread = world.ask(calls(("crash_once", "x")), Say("Done."))
    until(lambda: not world.workers[-1].alive)
    world.start(bots=0)
    results(thread)
    first, second = (world.folder / "ids").read_text().split()
    assert first == second
