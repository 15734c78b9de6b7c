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
from workers.toolsets.promql import (
    alerts_with,
    begun_beside,
    gone_down,
    just_ended,
    like,
    not_sampled,
    paused,
    pending,
    too_new,
    unproven,
)
from workers.toolsets.query_inputs import Recording, inputs_of

pytestmark = pytest.mark.slow


def answer(*found):
    body = {"status": "success", "data": {"resultType": "vector", "result": found}}
    return Response(200, "application/json", json.dumps(body).encode())


def counts(tmp_path, query, cases):
    """Each case has the series, by their values at every 15 s, and whether the query finds any at the tenth minute."""
    tests = [
        {
            "interval": "15s",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {
                    "expr": f"count({query})",
                    "eval_time": "10m",
                    "exp_samples": [{"labels": "{}", "value": 1}] * found,
                }
            ],
        }
        for series, found in cases
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"tests": tests}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)


FOUND = {"metric": {}, "value": [0, "1"]}


@pytest.mark.parametrize(
    ("doubtful", "why"),
    [
        (lambda _: Response(503, "text/plain", b""), "may have expired"),
        (lambda _: answer(FOUND), "may have expired"),
        (lambda request: answer(*[FOUND] * ("ALERTS" in request.values.get("query", ""))), "pending"),
    ],
    ids=["is down", "was down", "has it pending again"],
)
def test_a_resolution_verifies_nothing_while_prometheus(new_world, doubtful, why):
    answers = [doubtful]
    (server := HttpServer(0, lambda request: answers[-1](request))).start()
    try:
        config = f'tools.prometheus.url = "{server.url}"\n{trigger("pages")}'
        world = with_channel(new_world(config, env=ENV)).start()
        thread = opened(world, plan(step("restart", "api"), {"until_resolved": "3s"}), report)
        thread.tap()
        until(lambda: world.ran("api"))
        send(world, over(thread.alert))
        until(lambda: len(thread.cards) > 1 or len(thread.requests) > 1)
        assert why in thread.cards[-1].shown
        assert max(len(call.checks) for call in state_of(thread).calls.values()) < 4
        answers.append(lambda _: answer())
        thread.tap("Try again", index=1)
        thread.sees("The change is verified")
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        (paused(300), {"1x20 _x14 1x5": 1, "1x20 _x2 1x17": 0, "_x30 1x10": 0}),
        (not_sampled(*inputs_of("errors", {}), 540), {"1x8 _x32": 1, "1x40": 0}),
    ],
    ids=["but no quick restart", "when no sample is left"],
)
def test_prometheus_finds_its_own_outage(tmp_path, query, cases):
    counts(tmp_path, query, [({"up": values}, found) for values, found in cases.items()])


def test_prometheus_finds_an_alerts_successor_and_no_other(tmp_path):
    labels = {"alertname": "Down", "app": "a.b", "pod": "old", "cluster": "external", "severity": "page"}
    cases = {'alertname="Down", app="a.b"': 1, 'alertname="Down", app="a-b"': 0, 'alertname="Slow"': 0}
    series = [({f'ALERTS{{{each}, pod="new"}}': "1x40"}, found) for each, found in cases.items()]
    counts(tmp_path, alerts_with(like(Alert(id="1", labels=labels))), series)


def down(pod, state="firing"):
    return f'ALERTS{{alertname="Down", pod="{pod}", alertstate="{state}"}}'


def test_a_namesake_that_was_only_pending_at_the_change_may_be_a_successor(tmp_path):
    cases = [({down("new", "pending"): "1x40"}, 1), ({down("other"): "1x40"}, 0)]
    cases += [({down("new", "pending"): "1x30 stale", down("new"): "_x31 1x9"}, 1)]
    counts(tmp_path, begun_beside((("alertname", "=", "Down"), ("pod", "=", "old")), 300), cases)


def test_prometheus_finds_an_alert_that_has_ended_beside_one_that_goes_on(tmp_path):
    cases = [({down("web"): "1x30 stale", down("cart"): "1x40"}, 1)]
    cases += [({down("cart", "pending"): "1x30 stale", down("cart"): "_x31 1x9"}, 0)]
    counts(tmp_path, just_ended('ALERTS{alertname="Down"}', 300), cases)


def test_a_rule_that_is_not_listed_may_be_fed_by_any_target_of_its_job_or_with_none_by_any(tmp_path):
    died = {'up{job="api", instance="a"}': "1x30 0x10"}
    cases = {"a:b": 1, 'a:b{job="api"}': 1, 'a:b{job="db"}': 0}
    query = gone_down(*inputs_of("a:b", {}), 300)
    counts(tmp_path, query, [(died | {series: "0x40"}, found) for series, found in cases.items()])


def test_a_count_of_firing_alerts_is_doubted_while_one_is_pending(tmp_path):
    query = pending(*inputs_of("count(ALERTS{alertname='X', alertstate = 'firing'})", {}))
    cases = {("X", "pending"): 1, ("X", "firing"): 0, ("Y", "pending"): 0}
    series = [({f'ALERTS{{alertname="{a}", alertstate="{s}"}}': "1x40"}, n) for (a, s), n in cases.items()]
    counts(tmp_path, query, series)


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        ("max(errors)", {"_x39 1x1": 1, "_x38 1x2": 0}),
        ("max(rate(errors[5m]))", {"_x38 1x2": 1, "_x37 1x3": 0}),
    ],
)
def test_a_target_that_is_newer_than_the_rules_last_reading_is_found(tmp_path, query, cases):
    source = inputs_of("a:b", {"a:b": [Recording(query, {}, 30)]})[-1]
    counts(tmp_path, too_new(source), [({'errors{instance="a"}': values}, n) for values, n in cases.items()])


def test_a_successor_with_no_errors_yet_needs_three_scrapes(tmp_path):
    old = {f'{name}{{job="api", instance="a"}}': "1x30 stale" for name in ("up", "errors")}
    cases = {"_x38 1x2": 1, "_x35 0x2 1x2": 1, "_x37 1x3": 0}
    query = unproven(*inputs_of("rate(errors[5m])", {}), 300, 1)
    counts(tmp_path, query, [(old | {'up{job="api", instance="b"}': up}, n) for up, n in cases.items()])
