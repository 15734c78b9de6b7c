"""Graphs and silences. A tool's file reaches the thread once, and an image reaches the model too."""

import json
import math

import pytest

from nod_demo.http_server import HttpServer, Response
from nod_demo.model import HttpError, Say
from nod_demo.prometheus import PrometheusServer, Series
from tests.e2e.test_triggers import ALERTS, roots, trigger, with_channel
from tests.harness.alerts import SECRET, alert, deliver, notification
from tests.harness.api import TOKEN, Api
from tests.harness.processes import free_port, until
from tests.harness.world import ANA, CARL, World, calls, plan, report, step

CONFIG = """
tools.prometheus.url = "{url}"
subagents.looker = {{ description = "Looks", tools = ["prometheus_*"] }}

[[rules]]
tool = "prometheus_graph"
when = 'has(args.window) && args.window == "7m"'
action = "ask"

[[rules]]
tool = "prometheus_*"
action = "allow"
read_only = true
"""
CLIENT = 'clients.ci = { secret_env = "CI_TOKEN", channel = "C0CLIENTS", tools = "prometheus_graph" }'
GRAPH = ("prometheus_graph", {"query": "load", "title": "Load"})


@pytest.fixture(scope="module")
def config():
    with PrometheusServer(lambda: [Series("load", math.sin)]) as server:
        yield CONFIG.format(url=server.url)


@pytest.fixture(scope="module")
def world(config, tmp_path_factory):
    with World(tmp_path_factory.mktemp("world"), CLIENT + config, env={"CI_TOKEN": TOKEN}) as world:
        yield world.start()


def assert_one_graph(thread):
    until(lambda: any(post.files for post in thread.posts))
    thread.world.settle()
    [file] = [file for post in thread.posts for file in post.files]
    assert (file.name, file.title, file.content[:4]) == ("graph.png", "Load", b"\x89PNG")


@pytest.mark.parametrize(
    "reply",
    [
        calls(GRAPH, ("get_status", "beside")),
        calls(("python", {"code": "prometheus_graph(query='load', title='Load')['count']"})),
        plan(step(*GRAPH), step("get_status", "after")),
    ],
    ids=["call", "script", "plan"],
)
def test_the_thread_and_the_model_get_a_graph(world, reply):
    thread = world.ask(reply, report)
    thread.sees("Results:", 60)
    assert_one_graph(thread)
    assert thread.requests[-1].images == ["image/png"]


@pytest.mark.parametrize("provider", ["openai", "openai-responses"])
def test_in_the_other_dialects(new_world, config, provider):
    thread = new_world(config, provider).start().ask(calls(GRAPH, ("get_status", "beside")), report)
    thread.sees("goes to the thread", 60)
    assert thread.requests[-1].images == ["image/png"]


def test_from_a_subagent(world):
    child = world.thread(calls(GRAPH), Say("Seen."))
    thread = world.ask(calls(("delegate", {"role": "looker", "task": f"Look, {child.tag}"})), report)
    thread.sees("Seen.")
    assert_one_graph(thread)
    assert child.requests[-1].images == ["image/png"]


def test_from_a_side_question(world):
    thread = world.ask(calls(("restart", "waiting")), calls(GRAPH), Say("It swings."))
    thread.card()
    thread.say("what does the load do?", CARL)
    thread.sees("It swings.")
    assert_one_graph(thread)
    assert thread.requests[-1].images == ["image/png"]


def test_a_model_that_refuses_images_still_answers(world):
    def blind(request):
        return HttpError(400, "This model does not support image input") if request.images else Say("Fine.")

    thread = world.ask(calls(GRAPH), blind)
    thread.sees("Fine.")
    assert_one_graph(thread)


def test_a_clients_file_goes_below_its_card_or_the_client_is_told(world):
    api, thread = Api(world), world.thread(channel="C0CLIENTS")
    world.slack.add_channel(thread.channel, "clients", members=[ANA])
    allowed, _ = (
        api.send("POST", "calls", {"tool": GRAPH[0], "arguments": GRAPH[1] | {"window": window}}).json()["id"]
        for window in ("1h", "7m")
    )
    assert "No file was kept" in api.reaches(allowed, "ok")["result"]
    [thread.root] = until(lambda: world.slack.messages(thread.channel))
    thread.tap()
    assert_one_graph(thread)


def test_a_card_does_not_wait_for_an_upload(world, monkeypatch):
    monkeypatch.setattr(world.slack, "url", f"http://127.0.0.1:{free_port()}")  # where uploads are sent
    thread = world.ask(calls(GRAPH), calls(("restart", "urgent")), report)
    thread.card()
    assert not any(post.files for post in thread.posts)
    monkeypatch.undo()
    assert_one_graph(thread)


def test_the_terminal_saves_it(world, tmp_path):
    _, output = world.nod("chat", "run prometheus_graph query=load", TMPDIR=str(tmp_path))
    [saved] = tmp_path.glob("*/graph.png")
    assert f"Saved {saved}" in output and saved.read_bytes().startswith(b"\x89PNG")


def test_a_silence_is_credited_to_its_approver(new_world):
    made = []

    def answer(request):
        made.extend([request.json] if request.method == "POST" else [])
        return Response(200, "application/json", json.dumps({"silenceID": "one"} if made else []).encode())

    server = HttpServer(0, answer)
    server.start()
    world = new_world(f'tools.alertmanager.url = "{server.url}"')
    world.exits.callback(server.stop)
    thread = world.start().ask(
        calls(("alertmanager_silence", {"matchers": ["a=b"], "duration": "2h"})), report
    )
    assert "It mutes 0 alert(s)" in thread.card().shown and not made
    thread.tap()
    thread.sees("Results:")
    assert [each["createdBy"] for each in made] == [f"Ana ({ANA}), through Nod"]


def test_doctor_checks_both_servers(new_world, config):
    url = config.split('"')[1]
    world = new_world(f'tools.alertmanager.url = "{url}"' + config)
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    _, output = world.nod("doctor")
    assert f"ok       Toolsets: Prometheus answers at {url}" in output
    assert f"failure  Toolsets: Alertmanager at {url}: HTTP 404" in output


@pytest.mark.slow
def test_evidence_that_would_need_a_card_is_left_out(config, new_world):
    limited = config.replace("read_only = true", 'read_only = true\nlimit = "1/1h"') + trigger("pages")
    world = with_channel(new_world(limited, env={"PAGES_SECRET": SECRET})).start()
    thread = world.thread(Say("I looked."), channel=ALERTS)
    other = alert(thread.tag, pod="b") | {"generatorURL": "http://prometheus.example/graph?g0.expr=up"}
    deliver(world, notification(alert(thread.tag), other))
    thread.root = until(lambda: roots(world, thread.tag))[0]
    thread.sees("I looked.")
    told = "".join(thread.requests[0].texts)
    assert told.count("asks nobody for evidence") == 1 and not thread.cards
