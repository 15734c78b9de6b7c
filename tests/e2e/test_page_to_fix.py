"""From a page to a verified fix, with the example's files, a real Prometheus and a real Alertmanager."""

import json
import re
import shutil
import sys
from contextlib import suppress

import httpx
import pytest

from nod_demo.model import Say
from tests.examples.conftest import EXAMPLES
from tests.harness.alerts import SECRET
from tests.harness.processes import Process, free_port, until
from tests.harness.world import ANA, Thread, calls, plan, step

CHANNEL = "C024BE91L"
ERRORS = 'job:errors:ratio{job="shop"}'
ALERTMANAGER = shutil.which("prometheus-alertmanager") or "alertmanager"


def install(world, ports):
    """The example as it is, but for its addresses, its approvers and its pace."""
    for source in (EXAMPLES / "alerts").glob("*.*ml"):
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[port[0]]), source.read_text())
        text = re.sub(r"(interval|group_wait|for): \w+", r"\1: 1s", text).replace("[1m]", "[4s]")
        text = text.replace("S0614TZR7", ANA)
        text = text.replace("[model]", f'[model]\nbase_url = "{world.model.base_url("anthropic")}"')
        (world.folder / source.name).write_text(text)
    (world.folder / "pages-secret").write_text(f"{SECRET}\n")


def start_servers(world, ports):
    listen = "--web.listen-address=127.0.0.1:{}".format
    for name, argv in {
        "shop": [sys.executable, EXAMPLES / "alerts/shop.py", str(ports["8000"])],
        "prometheus": [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            listen(ports["9090"]),
        ],
        "alertmanager": [
            *(ALERTMANAGER, "--config.file=alertmanager.yml", "--storage.path=silences"),
            *("--cluster.listen-address=", listen(ports["9093"])),
        ],
    }.items():
        world.processes.append(Process(argv, world.folder / f"{name}.log", cwd=world.folder))


def proposing(release, within):
    """A model that looks, then proposes this release, with an undo to the one that it saw."""

    def script(request):
        if not request.new_results:
            return calls(("get_releases", {}))
        if request.new_results[0].startswith("The plan "):
            return Say(request.new_results[0])
        releases = json.loads(request.new_results[0])
        evidence = [text for text in request.texts if "Nod itself called prometheus_graph" in text]
        graphed = json.loads(evidence[-1].partition("\n> ")[2])
        assert graphed["series"][0]["max"] > 0.01 and "image/png" in request.images
        fix = step("deploy", {"release": release}, undo=("deploy", {"release": releases["running"]}))
        check = {"until": "result.value < 0.01", "within": within, "every": "1s"}
        return plan(fix, step("prometheus_query", {"query": ERRORS}) | check, title=f"Deploy {release}")

    return script


@pytest.mark.slow
def test_one_tap_fixes_what_paged_and_a_wrong_fix_undoes_itself(new_world):
    world = new_world(env={"PAGES_SECRET": SECRET})
    world.slack.add_channel(CHANNEL, "alerts", members=[ANA])
    ports = {port: free_port() for port in ("3000", "8000", "9090", "9093")}
    install(world, ports)
    start_servers(world, ports)
    bot = world.launch("bot", PORT=str(ports["3000"]))
    bot.url = f"http://127.0.0.1:{ports['3000']}"
    world.route_to(bot)
    world.start(bots=0)

    def ask(port, path, method="GET", **params):
        url = f"http://127.0.0.1:{ports[port]}{path}"
        return httpx.request(method, url, params=params, trust_env=False).raise_for_status()

    def errors():
        with suppress(httpx.HTTPError, IndexError):
            return float(ask("9090", "/api/v1/query", query=ERRORS).json()["data"]["result"][0]["value"][1])

    def roots():
        return [each for each in world.slack.messages(CHANNEL) if not each.thread_ts]

    until(lambda: errors() == 0, 60)
    world.model.script = proposing("v1", within="30s")
    ask("8000", "/releases/v2", "PUT")
    thread = Thread(world, "", [], CHANNEL)
    [thread.root] = until(roots, 40)
    assert "HighErrorRate job=shop" in thread.root.shown
    assert "deploy release: v2" in thread.card().shown.partition("Way back")[2]
    [graph] = [file for post in thread.posts for file in post.files]
    assert graph.content.startswith(b"\x89PNG") and errors() > 0.01
    thread.tap()
    thread.sees("The plan succeeded", 40)
    thread.sees("The alert has resolved")
    until(lambda: "Resolved" in roots()[0].shown)
    assert errors() == 0 and len(thread.cards) == 1

    world.model.script = proposing("v3", within="12s")
    ask("8000", "/releases/v2", "PUT")
    thread.sees("It is firing again", 40)
    thread.tap(index=1)
    thread.sees("The plan failed. Its undos ran.", 40)
    assert ask("8000", "/releases").json() == {"running": "v2", "before": ["v1", "v2", "v1", "v2", "v3"]}
    assert (len(roots()), len(thread.cards)) == (1, 2) and "Firing" in roots()[0].shown
