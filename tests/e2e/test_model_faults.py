"""A model that is overloaded, stalls or keeps failing."""

import re
import time

import pytest

from nod.store import keys
from nod_demo.model import Broken, HttpError, Say, Stall
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls

CONFIG = 'model.idle_timeout = "0.5s"\n'


def test_overload_stalls_and_broken_streams_are_retried_and_run_nothing(world):
    thread = world.ask([HttpError(529), Stall(60), Broken(calls(("notify", "broken"))), Say("recovered")])
    thread.sees("recovered")
    assert (len(thread.posts), world.ran("broken")) == (1, [])


def test_a_long_wait_is_a_timer_that_holds_no_worker(world):
    thread = world.ask(HttpError(503, headers={"retry-after": "900"}))
    assert 900 <= int(re.search(r"in (\d+) s", thread.sees("The model is busy").shown)[1]) <= 930
    until(lambda: not world.redis.client.exists(f"nod:lease:worker:{thread.id}"))
    assert world.redis.client.zscore("nod:due:worker", thread.id) > time.time() + 800


def test_a_typed_call_does_not_wait_in_silence_for_the_model(world):
    thread = world.ask(HttpError(503, headers={"retry-after": "900"}))
    thread.sees("The model is busy")
    thread.say("run notify name=outage", user=ANA)
    thread.sees("so I did not run that")
    thread.replies[:] = [Say("Back again.")]
    thread.say("stop")
    thread.sees("Stopped by")
    thread.say("go on")
    thread.sees("Back again.")
    assert world.ran("outage") == [] and "outage" not in str(thread.requests[-1].texts)


def test_a_rate_limit_holds_other_runs_back_and_they_can_be_stopped(new_world):
    world = new_world().start(workers=2)
    world.ask(HttpError(429, headers={"retry-after": "50"})).sees("The model is busy")
    other = world.ask(Say("too soon"))
    other.sees("The model is busy")
    other.say("stop")
    other.sees("topped")
    assert other.requests == []


def test_a_side_answer_starts_and_keeps_the_shared_pause(new_world):
    world = new_world().start()
    limited = HttpError(429, headers={"retry-after": "50"})
    thread = world.ask(lambda request: limited if "why" in request.latest else calls(("restart", "api")))
    thread.card()
    thread.say("why?")
    thread.sees("I could not answer")
    thread.say("why, again?")
    thread.sees("limiting the rate of requests (HTTP 429).)")
    assert (len(thread.requests), thread.card().buttons[0]) == (2, "Approve")


@pytest.mark.slow
def test_100_runs_outlast_a_rate_limit_together(new_world):
    world, limited, refused = new_world().start(workers=2), [True], []

    def reply(request):
        if not limited:
            return Say("served")
        refused.append(time.monotonic())
        return HttpError(429, headers={"retry-after": "1"})

    threads = [world.ask(reply, user=CARL) for _ in range(100)]
    for thread in threads:
        thread.sees("The model is busy", seconds=90)
    limited.clear()
    for thread in threads:
        thread.sees("served", seconds=90)
        assert len(thread.posts) == 2
    assert len(refused) < 200  # each on its own would have asked five times by then


@pytest.mark.slow
def test_a_model_that_fails_is_asked_seven_times(world):
    thread = world.ask(HttpError(500, headers={"retry-after-ms": "1"}))
    thread.sees("trying again did not help", seconds=90)
    assert len(thread.requests) == 7


@pytest.mark.parametrize("status", [429, 500])
def test_a_model_that_keeps_failing_is_reported_once_and_the_next_message_works(new_world, status):
    world = new_world('model.retry_for = "1s"\n').start()
    thread = world.ask(lambda request: Say("back") if "again" in request.latest else HttpError(status))
    thread.sees("trying again did not help")
    until(lambda: not world.redis.client.zcount(keys.MODEL_PAUSES, time.time(), "+inf"))
    thread.say("again")
    thread.sees("back")
    assert len(thread.posts) == 2
