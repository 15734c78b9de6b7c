"""Alertmanager resolves the alerts of a Prometheus that has fallen silent, which proves no fix."""

import json
import subprocess

import pytest

from nod.conversation.alerts import Alert
from nod_demo.http_server import HttpServer, Response
from tests.e2e.test_escalation import state_of
from tests.e2e.test_incidents import opened, over, send
from tests.e2e.test_triggers import ENV, trigger, with_channel
from tests.harness.processes import until
from tests.harness.world import plan, report, step
from workers.toolsets.promql import active, not_sampled, paused

pytestmark = pytest.mark.slow


def answer(*found):
    body = {"status": "success", "data": {"resultType": "vector", "result": found}}
    return Response(200, "application/json", json.dumps(body).encode())


@pytest.mark.parametrize(
    "away",
    [Response(503, "text/plain", b""), answer({"metric": {}, "value": [0, "1"]})],
    ids=["down", "back"],
)
def test_a_resolution_verifies_nothing_if_prometheus_was_away(new_world, away):
    answers = [away]
    (server := HttpServer(0, lambda _: answers[-1])).start()
    try:
        config = f'tools.prometheus.url = "{server.url}"\n{trigger("pages")}'
        world = with_channel(new_world(config, env=ENV)).start()
        thread = opened(world, plan(step("restart", "api"), {"until_resolved": "3s"}), report)
        thread.tap()
        until(lambda: world.ran("api"))
        send(world, over(thread.alert))
        until(lambda: len(thread.cards) > 1 or len(thread.requests) > 1)
        assert "may have expired" in thread.cards[-1].shown
        assert max(len(call.checks) for call in state_of(thread).calls.values()) < 4
        answers.append(answer())
        thread.tap("Try again", index=1)
        thread.sees("The change is verified")
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        (paused(300), {"1x20 _x14 1x5": 1, "1x20 _x2 1x17": 0, "_x30 1x10": 0}),
        (not_sampled("errors", 540), {"1x8 _x32": 1, "1x40": 0}),
    ],
    ids=["but no quick restart", "when no sample is left"],
)
def test_prometheus_finds_its_own_outage(tmp_path, query, cases):
    tests = [
        {
            "interval": "15s",
            "input_series": [{"series": "up", "values": values}],
            "promql_expr_test": [
                {
                    "expr": f"count({query})",
                    "eval_time": "10m",
                    "exp_samples": [{"labels": "{}", "value": 1}] * found,
                }
            ],
        }
        for values, found in cases.items()
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"tests": tests}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)


def test_a_resolution_verifies_nothing_while_its_alert_is_pending_again(new_world):
    pending = [{"metric": {}, "value": [0, "1"]}]
    (server := HttpServer(0, lambda request: answer(*pending * ("ALERTS" in repr(vars(request)))))).start()
    try:
        config = f'tools.prometheus.url = "{server.url}"\n{trigger("pages")}'
        world = with_channel(new_world(config, env=ENV)).start()
        thread = opened(world, plan(step("restart", "api"), {"until_resolved": "3s"}), report)
        thread.tap()
        until(lambda: world.ran("api"))
        send(world, over(thread.alert))
        until(lambda: len(thread.cards) > 1 or len(thread.requests) > 1)
        assert "pending" in thread.cards[-1].shown
        pending.clear()
        thread.tap("Try again", index=1)
        thread.sees("The change is verified")
    finally:
        server.stop()


def test_prometheus_finds_an_alerts_successor_and_no_other(tmp_path):
    labels = {"alertname": "Down", "app": "a.b", "pod": "old", "cluster": "external", "severity": "page"}
    cases = {'alertname="Down", app="a.b"': 1, 'alertname="Down", app="a-b"': 0, 'alertname="Slow"': 0}
    query = f"count({active(Alert(id='1', labels=labels))})"
    tests = [
        {
            "input_series": [{"series": f'ALERTS{{{series}, pod="new"}}', "values": "1"}],
            "promql_expr_test": [{"expr": query, "exp_samples": [{"labels": "{}", "value": 1}] * found}],
        }
        for series, found in cases.items()
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"tests": tests}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)
