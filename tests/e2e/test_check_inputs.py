"""What fed a check's query, with a real Prometheus: a dead target and an old sample prove nothing."""

import json
import time
from contextlib import suppress

import httpx
import pytest

from nod_demo.http_server import HttpServer, Response
from tests.e2e.test_incidents import ALERTS, over, send
from tests.e2e.test_triggers import ENV, trigger, with_channel
from tests.e2e.test_vanished_series import CONFIG
from tests.harness.alerts import alert
from tests.harness.processes import Process, free_port, until
from tests.harness.world import World, plan, report, step

pytestmark = pytest.mark.slow
SERVER = """
global: {scrape_interval: 250ms, evaluation_interval: 250ms}
rule_files: [rules.yml]
scrape_configs: [{job_name: any, file_sd_configs: [{files: [targets.json], refresh_interval: 1s}]}]
"""
RECORDED = {
    "job:errors:max": "max by (job) (errors)",
    "inner": 'max(errors{job="jobless"})',
    ":errors:max": "inner",
    "job:errors:slow": "max by (job) (max_over_time(errors[5m]))",
}
RULES = [{"name": "all", "rules": [{"record": name, "expr": query} for name, query in RECORDED.items()]}]
RULES += [{"name": "alerts", "rules": [{"alert": "Errors", "expr": "errors > 0.1"}]}]
RULES += [
    {
        "name": "slow",
        "rules": [{"alert": "Lately", "expr": 'max_over_time(errors{job=~".*-slow"}[5m]) > 0.1'}],
    }
]
RULES += [{"name": "job", "rules": [{"alert": "OfJob", "expr": "max by (job) (errors) > 0.1"}]}]
RULES += [{"name": "always", "rules": [{"alert": "Watchdog", "expr": "vector(1)"}]}]
DOWN, HOLD = None, ["Keep", "Undo", "Try again"]
# By job: each pod's errors before the change.
BEFORE = {job: {"a": 0, "b": 0.5} for job in ("max", "function", "rule", "crashing", "replaced", "fewer")}
BEFORE |= {"jobless": {"a": 0, "b": 0.5}, "bystander": {"a": 0}}
BEFORE |= {
    job: {"a": 0.5} for job in ("bad", "window", "frozen", "gap", "slow", "good", "worse", "gone", "rolling")
}
BEFORE |= {"harmed": {"a": 0}, "unseen": {"a": 0}, "already": {"a": 0.5, "b": DOWN}}


class Monitored:
    def __init__(self, folder):
        self.folder, self.pods, self.frozen = folder, dict(BEFORE), {}
        self.listed = []
        self.address, self.exporter = f"127.0.0.1:{free_port()}", HttpServer(0, self.metrics)

    def metrics(self, request):
        if request.path == "/api/v2/alerts":  # as an Alertmanager
            return Response(200, "application/json", json.dumps(self.listed).encode())
        _, job, pod = request.path.split("/")
        if (value := self.pods[job].get(pod)) is DOWN:
            return Response(503, "text/plain", b"")
        # Prometheus never marks a sample stale if its exporter gave the time.
        at = int(self.frozen.get(job, time.time()) * 1000) if job in ("frozen", "unseen", "gap") else ""
        return Response(200, "text/plain", f"errors {value} {at}".strip().encode() + b"\n")

    def change(self, **jobs):
        self.pods |= jobs
        labels = (
            {"job": job, "instance": pod, "__metrics_path__": f"/{job}/{pod}"}
            for job, pods in self.pods.items()
            for pod in pods
        )
        targets = [
            {"targets": [self.exporter.url.removeprefix("http://")], "labels": each} for each in labels
        ]
        (self.folder / "new").write_text(json.dumps(targets))
        (self.folder / "new").replace(self.folder / "targets.json")

    def has(self, query):
        with suppress(httpx.HTTPError, ValueError):
            url = f"http://{self.address}/api/v1/query"
            return httpx.get(url, params={"query": query}, trust_env=False).json()["data"]["result"]


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    monitored = Monitored(folder := tmp_path_factory.mktemp("prometheus"))
    (folder / "prometheus.yml").write_text(SERVER)
    (folder / "rules.yml").write_text(json.dumps({"groups": RULES}))
    monitored.exporter.start()
    monitored.change()
    argv = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    server = Process([*argv, f"--web.listen-address={monitored.address}"], folder / "log", cwd=folder)
    try:
        until(lambda: monitored.has("job:errors:max offset 2s"), 60)
        yield monitored
    finally:
        server.kill()
        monitored.exporter.stop()


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory, monitored):
    config = f'tools.alertmanager.url = "{monitored.exporter.url}"' + CONFIG.format(
        url=f"http://{monitored.address}"
    )
    config = config.replace('"prometheus_*"', '["prometheus_*", "alertmanager_alerts"]') + trigger(
        "pages", more="runs_per_hour = 100"
    )
    with World(tmp_path_factory.mktemp("world"), config, env=ENV) as world:
        yield with_channel(world).start()


def fixed(world, job, query, change):
    check = step("prometheus_query", {"query": query.replace("JOB", f'{{job="{job}"}}')})
    check |= {"until": "result.value < 0.1", "within": "2s", "every": "0.3s"}
    thread = world.ask(plan(step("restart", job, undo=("drain", job)), check), report)
    with world.holding(job):
        thread.tap()
        until(lambda: world.ran(job))
        change()
    until(lambda: len(thread.cards) > 1 or len(thread.requests) > 1)
    return thread


def replaced(world, monitored, job, query, pods):
    def change():
        monitored.change(**{job: pods})
        until(
            lambda: {each["metric"]["instance"] for each in monitored.has(f'up{{job="{job}"}}')} == set(pods),
            30,
        )

    return fixed(world, job, query, change)


@pytest.mark.parametrize(
    ("job", "query", "pods"),
    [
        ("max", "max(errorsJOB)", {"a": 0, "b": DOWN}),
        ("function", "sum by (job) (avg_over_time(errorsJOB[1s])) or on () vector(1e0)", {"a": 0, "b": DOWN}),
        ("rule", "job:errors:maxJOB", {"a": 0, "b": DOWN}),
        ("jobless", ":errors:max", {"a": 0, "b": DOWN}),
        ("crashing", "max(errorsJOB)", {"c": 0, "d": DOWN}),
    ],
)
def test_an_aggregate_does_not_hide_a_target_that_the_change_killed(world, monitored, job, query, pods):
    thread = replaced(world, monitored, job, query, pods)
    assert thread.cards[-1].buttons == HOLD and "is down" in thread.card(1).shown
    monitored.change(**{job: dict.fromkeys(pods, 0)})
    thread.tap("Try again", index=1)
    thread.sees("The change is verified")


@pytest.mark.parametrize(
    ("job", "pods", "end"),
    [
        ("replaced", {"c": 0, "d": 0}, "The change is verified"),
        ("fewer", {"a": 0}, "The change is verified"),
        ("already", {"a": 0, "b": DOWN}, "The change is verified"),
        ("bad", {"a": 0.5}, "Its undos ran"),
    ],
)
def test_fresh_samples_of_healthy_targets_decide(world, monitored, job, pods, end):
    replaced(world, monitored, job, "max(errorsJOB)", pods).sees(end)


@pytest.mark.parametrize("job", ["frozen", "unseen"], ids=["false", "true"])
def test_a_sample_from_before_the_change_is_no_reading(world, monitored, job):
    def stop_with_no_staleness_marker():
        monitored.frozen[job] = time.time()
        until(lambda: monitored.has(f'time() - timestamp(errors{{job="{job}"}}) > 0.5'))

    thread = fixed(world, job, "abs(max(errorsJOB))", stop_with_no_staleness_marker)
    assert thread.cards[-1].buttons == HOLD and "since the change" in thread.card(1).shown


def test_a_window_that_reaches_back_before_the_change_fails_only_a_check_that_was_true(world, monitored):
    query = "max(max_over_time(errorsJOB[5m]))"
    assert replaced(world, monitored, "window", query, {"a": 0}).cards[-1].buttons == HOLD
    replaced(world, monitored, "harmed", query, {"a": 0.5}).sees("Its undos ran")


def test_a_recording_rule_is_judged_by_what_it_reads(world, monitored):
    slow = replaced(world, monitored, "slow", "job:errors:slowJOB", {"a": 0})
    assert slow.cards[-1].buttons == HOLD and "reaches back" in slow.card(1).shown
    replaced(world, monitored, "worse", "job:errors:maxJOB", {"a": 0.9}).sees("Its undos ran")

    def fix_while_another_job_dies():
        monitored.change(good={"a": 0}, bystander={"a": DOWN})
        until(lambda: monitored.has('up{job="bystander"} == 0'))

    fixed(world, "good", "job:errors:maxJOB", fix_while_another_job_dies).sees("The change is verified")


def test_a_change_that_leaves_no_target_is_not_verified(world, monitored):
    thread = replaced(world, monitored, "gone", "max(errorsJOB) or vector(0)", {})
    assert thread.cards[-1].buttons == HOLD and "down or gone" in thread.card(1).shown


def test_a_window_that_has_only_just_cleared_the_step_fails_no_check(world, monitored):
    thread = replaced(world, monitored, "rolling", "max(max_over_time(errorsJOB[1900ms]))", {"a": 0.5})
    assert thread.cards[-1].buttons == HOLD and "reaches back" in thread.card(1).shown


def test_a_rate_over_a_gap_in_the_samples_is_no_reading(world, monitored):
    """As after a restart of Prometheus. One sample gives no rate, which an aggregate takes for none."""

    def resume_with_one_sample():
        monitored.frozen["gap"] = time.time()
        until(lambda: not monitored.has('last_over_time(errors{job="gap"}[2s])'))
        monitored.frozen["gap"] = time.time() + 0.5

    query = "count(rate(errorsJOB[2s])) or vector(0)"
    thread = fixed(world, "gap", query, resume_with_one_sample)
    assert thread.cards[-1].buttons == HOLD and "for a rate" in thread.card(1).shown
    del monitored.frozen["gap"]
    thread.tap("Try again", index=1)
    assert "Approve" in thread.card(2).buttons  # It reads false, and its undo asks.


def as_sent(name, job, way):
    if way == "added":  # Its rule leaves the metric's own label out, and the server adds another.
        return alert("OfJob", job=job, instance="external")
    return alert(
        f"Prod{name}" if way == "renamed" else name, job=job, instance="other" if way == "relabelled" else "a"
    )


def alerted(world, monitored, sent, *steps, pods="a"):
    """The job exists only from here on, as a server with too many targets misses scrapes."""
    monitored.change(**{(job := sent["labels"]["job"]): dict.fromkeys(pods, 0.5)})
    until(lambda: len(monitored.has(f'ALERTS{{alertname="Errors", job="{job}"}} offset 2s')) == len(pods), 30)
    thread = world.thread(plan(*steps), report, channel=ALERTS)
    sent["annotations"]["summary"] = thread.tag
    assert send(world, sent, key=job) == "started"
    thread.root = until(lambda: [m for m in world.slack.messages(ALERTS) if thread.tag in m.shown])[0]
    return thread


@pytest.mark.parametrize(("end", "errors"), [("fixed", 0), ("killed", DOWN)])
@pytest.mark.parametrize("way", ["metric", "list", "unnamed", "resolved", "relabelled", "renamed", "added"])
def test_an_alert_that_ends_proves_a_fix_only_if_its_target_lives(world, monitored, way, end, errors):
    job, timing = f"{way}-{end}", {"within": "3s", "every": "0.3s"}
    firing = f'ALERTS{{alertname="Errors", job="{job}", alertstate="firing"}}'
    counted = step("prometheus_query", {"query": f"count({firing}) or vector(0)"})
    listed = step("alertmanager_alerts", {"matchers": ["alertname=Errors", f"job={job}"]})
    check = {
        "metric": counted | timing | {"until": "result.value == 0"},
        "list": listed | timing | {"until": "result.count == 0"},
        "unnamed": step("alertmanager_alerts", {"matchers": [f"job={job}"]})
        | timing
        | {"until": "result.count == 0"},
    }.get(way, {"until_resolved": "3s"})
    thread = alerted(world, monitored, sent := as_sent("Errors", job, way), step("restart", job), check)
    with world.holding(job):
        thread.tap()
        until(lambda: world.ran(job))
        monitored.change(**{job: {"a": errors}})
        until(lambda: not monitored.has(firing))
    send(world, over(sent), key=job)
    until(lambda: len(thread.cards) > 1 or len(thread.requests) > 1)
    if errors is DOWN:
        assert "down or gone" in thread.card(1).shown
    else:
        thread.sees("The plan succeeded")


@pytest.mark.parametrize(
    ("end", "name", "errors", "said"),
    [
        ("slow", "Lately", 0, "reaches back"),
        ("unsent", "Errors", 0, "resolution has not come"),
        ("bad", "Errors", 0.5, "Its undos ran"),
    ],
)
@pytest.mark.parametrize("way", ["list", "resolved", "relabelled", "renamed"])
def test_an_alert_that_still_fires_undoes_only_a_fix_that_has_had_its_time(
    world, monitored, monkeypatch, way, end, name, errors, said
):
    job = f"{way}-{end}"
    sent = as_sent(name, job, way)
    status = {"state": "active", "silencedBy": []}
    monkeypatch.setattr(monitored, "listed", [sent | {"status": status}])
    listed = step("alertmanager_alerts", {"matchers": [f"job={job}"]})
    check = {
        "list": listed | {"until": "result.count == 0", "within": "3s", "every": "0.3s"},
    }.get(way, {"until_resolved": "3s"})
    thread = alerted(world, monitored, sent, step("restart", job, undo=("drain", job)), check)
    with world.holding(job):
        thread.tap()
        until(lambda: world.ran(job))
        monitored.change(**{job: {"a": errors}})
        until(lambda: errors or not monitored.has(f'ALERTS{{alertname="Errors", job="{job}"}}'))
    thread.sees(said)
    assert ("drain" in world.ran(job)) == (end == "bad")


@pytest.mark.parametrize("other", ["successor", "bystander"])
def test_a_namesake_that_began_after_the_change_may_be_the_alerts_successor(world, monitored, other):
    job = f"namesake-{other}"
    steps = step("restart", job), {"until_resolved": "5s"}
    sent = as_sent("Errors", job, "resolved")
    thread = alerted(world, monitored, sent, *steps, pods="a" if other == "successor" else "ab")
    with world.holding(job):
        thread.tap()
        until(lambda: world.ran(job))
        monitored.change(**{job: {"a": 0, "b": 0.5}})
        until(lambda: monitored.has(f'count_over_time(ALERTS{{job="{job}", instance="b"}}[1m]) > 4'))
        until(lambda: not monitored.has(f'ALERTS{{job="{job}", instance="a"}}'))
    send(world, over(sent), key=job)
    thread.sees("pending or firing" if other == "successor" else "The change is verified")


def test_another_hosts_alert_does_not_stand_for_one_whose_host_was_rewritten(world, monitored, monkeypatch):
    change, sent = (
        step("restart", "shared", undo=("drain", "shared")),
        as_sent("Errors", "shared", "relabelled"),
    )
    monkeypatch.setattr(monitored, "listed", [sent])
    thread = alerted(world, monitored, sent, change, {"until_resolved": "3s"}, pods="ab")
    with world.holding("shared"):
        thread.tap()
        until(lambda: world.ran("shared"))
        monitored.change(shared={"a": 0, "b": 0.5})
        until(lambda: len(monitored.has('ALERTS{alertname="Errors", job="shared"}')) == 1)
    thread.sees("resolution has not come")
    assert "drain" not in world.ran("shared")
