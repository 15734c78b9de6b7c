"""A target that dies drops out of a query's answer, which then proves nothing."""

import pytest

from nod_demo.prometheus import PrometheusServer, Series
from tests.harness.processes import until
from tests.harness.world import World, plan, report, step

CONFIG = """
tools.prometheus.url = "{url}"

[[rules]]
tool = "prometheus_*"
action = "allow"
read_only = true
"""
CHECK = step("prometheus_query", {"query": "errors"}) | {
    "until": "result.series.all(s, s.value < 0.1)",
    "within": "0.6s",
    "every": "0.2s",
}
served: list[Series] = []


def errors(job, pod, value=0.0):
    return Series("errors", lambda _: value, {"job": job, "pod": pod})


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with (
        PrometheusServer(lambda: served) as server,
        World(tmp_path_factory.mktemp("world"), CONFIG.format(url=server.url)) as world,
    ):
        yield world.start()


def restarted(world, name, afterwards):
    served[:] = errors("api", "a"), errors("api", "b", 0.5)
    thread = world.ask(plan(step("restart", name, undo=("drain", name)), CHECK), report)
    with world.holding(name):
        thread.tap()
        until(lambda: world.ran(name))
        served[:] = afterwards
    until(lambda: len(thread.cards) > 1 or len(thread.requests) > 1)
    return thread


@pytest.mark.parametrize("others", [[], [errors("web", "c")]], ids=["alone", "beside a stranger"])
def test_a_series_that_vanishes_with_no_successor_puts_the_plan_on_hold(world, others):
    thread = restarted(world, name := f"died{len(others)}", [errors("api", "a"), *others])
    assert thread.cards[-1].buttons == ["Keep", "Undo", "Try again"]
    assert "job=api" in thread.card(1).shown and world.ran(name) == ["restart"]

    served.append(errors("api", "b"))
    thread.tap("Try again", index=1)
    thread.sees("The change is verified")


def test_pods_that_were_replaced_are_not_missing(world):
    restarted(world, "replaced", [errors("api", "c"), errors("api", "d")]).sees("The change is verified")


def test_a_series_that_is_still_bad_fails_the_check_though_another_has_vanished(world):
    restarted(world, "worse", [errors("api", "b", 0.5)]).sees("Its undos ran")
