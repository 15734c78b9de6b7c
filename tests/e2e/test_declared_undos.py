"""The undo and the check that the config gives an HTTP tool or a command."""

import json
import sys
from collections import defaultdict

import pytest

from nod_demo.http_server import HttpServer, Response
from nod_demo.prometheus import PrometheusServer
from tests.harness.processes import until
from tests.harness.world import World, calls, plan, report, step

pytestmark = pytest.mark.slow

UNDO_PROGRAM = """
import json, pathlib, sys
if (file := pathlib.Path(sys.argv[1])).exists():
    print(json.dumps({"tool": "write", "arguments": {"file": file.name, "text": file.read_text()}}))
"""
CONFIG = """
[tools.prometheus]
url = "PROMETHEUS"

[tools.http.get_app]
description = "Read an app"
url = "SERVER/apps/{name}"
params.name = { type = "string" }

[tools.http.scale]
description = "Scale an app"
method = "POST"
url = "SERVER/apps/{name}"
body = { replicas = "{replicas}" }
params = { name = { type = "string" }, replicas = { type = "integer" } }

[tools.http.scale.undo]
tool = "scale"
arguments = { name = "{name}", replicas = "{before.spec.replicas}" }
before = "SERVER/apps/{name}"

[tools.http.scale.check]
tool = "get_app"
arguments = { name = "{name}" }
until = "result.ready == {replicas}"
within = "0.4s"
every = "0.2s"

[tools.http.resize]
description = "Scale an app whose server knows the undo and the check"
method = "POST"
url = "SERVER/apps/{name}"
body = { replicas = "{replicas}" }
params = { name = { type = "string" }, replicas = { type = "integer" } }
undo = "SERVER/undo/{name}"
check = "SERVER/check/{name}"

[tools.commands.write]
description = "Write a file"
argv = ["sh", "-c", 'printf %s "$1" > "$0"', "{file}", "{text}"]
params = { file = { type = "string" }, text = { type = "string" } }
undo = ["PYTHON", "undo.py", "{file}"]

[tools.commands.hang]
description = "Run out of time"
argv = ["sleep", "5"]
timeout = "0.1s"

[[rules]]
tool = "prometheus_query"
action = "allow"
read_only = true
"""


class Apps:
    """Each app begins with 3 replicas, and has room for 5."""

    def __init__(self):
        self.sizes = defaultdict(lambda: [3])

    def answer(self, request):
        _, route, name = request.path.split("/")
        if request.method == "POST":
            self.sizes[name].append(json.loads(request.body)["replicas"])
        size = self.sizes[name][-1]
        body = {
            "apps": {"spec": {"replicas": size}, "ready": size if size <= 5 else 0},
            "undo": step("resize", {"name": name, "replicas": size}),
            "check": step("get_app", name) | {"until": "result.ready > 3", "within": "0.4s", "every": "0.2s"},
        }[route]
        if status := {"misspelt": 400, "down": 503}.get(name):
            return Response(status, "text/plain", f"The app is {name}.".encode())
        return Response(200, "application/json", json.dumps(body).encode())


@pytest.fixture(scope="module")
def apps():
    return Apps()


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory, apps):
    (server := HttpServer(0, apps.answer)).start()
    with PrometheusServer(list) as prometheus:
        config = CONFIG.replace("SERVER", server.url).replace("PROMETHEUS", prometheus.url)
        with World(tmp_path_factory.mktemp("world"), config.replace("PYTHON", sys.executable)) as world:
            (world.folder / "undo.py").write_text(UNDO_PROGRAM)
            yield world.start()
    server.stop()


@pytest.mark.parametrize("tool", ["scale", "resize"], ids=["tables", "addresses"])
def test_an_http_tool_is_verified_and_undone_by_its_own_check_and_undo(world, apps, tool):
    fits = world.ask(calls((tool, {"name": tool, "replicas": 5})), report)
    assert "(now 3)" in fits.card().shown
    fits.tap()
    fits.sees("The change is verified")
    too_many = world.ask(calls((tool, {"name": tool, "replicas": 9})), report)
    assert "replicas: 5" in too_many.card().shown.partition("Way back (the tool's own)")[2]
    too_many.tap()
    too_many.sees("Its undos ran")
    assert apps.sizes[tool] == [3, 5, 9, 5]


@pytest.mark.parametrize("tool", ["scale", "resize"], ids=["table", "address"])
def test_a_server_that_is_down_does_not_pass_for_having_no_undo(world, tool):
    card = world.ask(calls((tool, {"name": "down", "replicas": 5})), report).card()
    assert "could not work out its undo" in card.shown and "503" in card.shown


def test_a_commands_undo_may_be_a_program_which_may_say_that_there_is_none(world):
    first = world.ask(calls(("write", {"file": "motd", "text": "old"})), report)
    assert "No undo." in first.card().shown and "could not" not in first.card().shown
    first.tap()
    first.sees("Results")
    second = world.ask(
        plan(step("write", {"file": "motd", "text": "new"}), step("drain", {"name": "x", "fail": True})),
        report,
    )
    assert "write file: motd, text: old" in second.card().shown
    second.tap()
    second.sees("Its undos ran")
    assert (world.folder / "motd").read_text() == "old"


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (step("get_app", "misspelt"), "The app is misspelt."),
        (step("prometheus_query", {"query": "rate("}), "400"),
    ],
    ids=["http", "prometheus"],
)
def test_a_check_that_its_server_rejects_refuses_the_plan(world, check, reason):
    thread = world.ask(plan(step("restart", "unchecked"), check | {"until": "result.value < 1"}), report)
    told = thread.sees("Results: ").shown
    assert "cannot work as a check" in told and reason in told
    assert (thread.cards, world.ran("unchecked")) == ([], [])


def test_a_step_that_timed_out_may_be_in_effect_and_nothing_is_undone(world):
    thread = world.ask(plan(step("restart", "slow", undo=("drain", "slow")), step("hang", {})), report)
    thread.tap()
    assert "Still in effect: step 1. May be in effect: step 2." in thread.sees("Results: ").shown
    until(lambda: "May be in effect: " in thread.card().shown)
    assert world.ran("slow") == ["restart"]
