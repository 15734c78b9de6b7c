"""Incidents from a real Prometheus and a real Alertmanager."""

import json
import random
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nod.conversation.fold import Fold
from nod_demo.model import Say
from tests.e2e.test_page_to_fix import ALERTMANAGER
from tests.e2e.test_triggers import ALERTS, ENV, roots, trigger, with_channel
from tests.harness.alerts import SECRET
from tests.harness.processes import Process, free_port, until
from tests.harness.world import Thread, calls, report

pytestmark = pytest.mark.slow

NAMES = ("DatabaseDown", "HighLatency", "HighErrors", "QueueFull", "PodsUnready")
CONFIG = trigger("pages", more='group_by = ["service"]\nruns_per_hour = 100')


@pytest.fixture
def world(new_world):
    """An alert fires for each (name, service, pod) that a test puts in `world.broken`."""
    world = with_channel(new_world(CONFIG, env=ENV)).start()
    world.broken, known = set(), set()

    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            known.update(broken := set(world.broken))
            for each in list(known):
                labels = 'what="{}",service="{}",pod="{}"'.format(*each)
                self.wfile.write(f"broken{{{labels}}} {int(each in broken)}\n".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Metrics) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monitor(world, server.server_port)
        yield world
        server.shutdown()


def monitor(world, target):
    manager, pace = f"127.0.0.1:{free_port()}", "500ms"
    # On a busy machine a scrape can time out, which must not end an episode.
    rules = [
        {
            "alert": name,
            "expr": f'last_over_time(broken{{what="{name}"}}[1m]) > 0',
            "labels": {"severity": "page"},
        }
        for name in NAMES
    ]
    hook = {
        "url": f"{world.bots[0].url}/triggers/pages",
        "http_config": {"authorization": {"credentials": SECRET}},
    }
    files = {
        "rules.yml": {"groups": [{"name": "all", "rules": rules}]},
        "prometheus.yml": {
            "global": {"scrape_interval": pace, "evaluation_interval": pace},
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
            "scrape_configs": [
                {"job_name": "shop", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
            ],
        },
        "alertmanager.yml": {
            "route": {
                "receiver": "nod",
                "group_by": ["alertname"],
                "group_wait": pace,
                "group_interval": "1s",
            },
            "receivers": [{"name": "nod", "webhook_configs": [hook]}],
        },
    }
    for name, content in files.items():
        (world.folder / name).write_text(json.dumps(content))
    for argv in (
        [
            ALERTMANAGER,
            "--config.file=alertmanager.yml",
            "--storage.path=silences",
            "--cluster.listen-address=",
            f"--web.listen-address={manager}",
        ],
        [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address=127.0.0.1:{free_port()}",
        ],
    ):
        world.processes.append(Process(argv, world.folder / f"monitor-{len(argv)}.log", cwd=world.folder))
        until(
            lambda: "Listening on" in world.processes[-1].output or "listening" in world.processes[-1].output,
            60,
        )


def test_fifty_episodes_of_flapping_and_overlapping_alerts_lose_none(world):
    """Five services flap at once. Alertmanager groups them by name, so each delivery mixes their episodes."""
    runs, failures = Counter(), []

    def script(request):
        if "Find the cause." in request.latest:
            runs[re.search(r'"service": "(\w+)"', request.latest)[1]] += 1
        return Say("Cause: A test.")

    def shown(service):
        return "".join(root.shown for root in roots(world, f"service={service}"))

    def flap(service, dice):
        try:
            for episode in range(1, 11):
                alerts = [
                    (dice.choice(NAMES[:2]), service, pod) for pod in dice.sample("abc", dice.randint(1, 2))
                ]
                for alert in alerts:
                    world.broken.add(alert)
                    until(lambda a=alert: open_alerts(world) >= {a}, 60)
                until(lambda e=episode: runs[service] >= e, 60)
                world.broken -= set(alerts)
                until(lambda: "Resolved" in shown(service) and not open_alerts(world, service), 60)
        except AssertionError as failure:
            failures.append((service, episode, failure))

    world.model.script = script
    services = [threading.Thread(target=flap, args=(f"s{n}", random.Random(n))) for n in range(5)]
    for each in services:
        each.start()
    for each in services:
        each.join()
    assert failures == []
    assert runs == {f"s{n}": 10 for n in range(5)}
    assert [shown(f"s{n}").count("fired again 9 time(s)") for n in range(5)] == [1] * 5


def open_alerts(world, service=None):
    """Returns what the journals say is firing."""
    found = set()
    for id in world.redis.client.zrange("nod:incidents", 0, -1):
        stored = [each.encode() for each in world.redis.client.lrange(f"nod:journal:{id}", 0, -1)]
        for alert in Fold().read(stored).state.incident.having("firing"):
            found.add((alert.name, alert.labels["service"], alert.labels["pod"]))
    return {each for each in found if service in (None, each[1])}


def test_five_alerts_of_one_outage_take_one_thread_one_card_and_one_tap(world):
    heard = []

    def script(request):
        heard[:] = request.texts
        if request.turns == 0:
            return calls(("restart", "database"), text="Cause: The database is down.")
        return Say("That changes nothing.") if request.is_aside else report(request)

    world.model.script, thread = script, Thread(world, "", [], ALERTS)
    world.broken |= {(name, "shop", "a") for name in NAMES}
    [thread.root] = until(lambda: roots(world, "service=shop"), 60)
    until(lambda: all(f"🔥 {name}" in thread.root.shown and name in " ".join(heard) for name in NAMES))
    assert 'broken{what=\\"QueueFull\\"}[1m]) > 0' in " ".join(heard)
    thread.tap()
    thread.sees("restarted database")
    world.broken.clear()
    until(lambda: "Resolved" in thread.root.shown, 60)
    assert (len(roots(world, "")), len(thread.cards), world.ran("database")) == (1, 1, ["restart"])
