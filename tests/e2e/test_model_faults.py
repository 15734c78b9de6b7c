"""A model that is overloaded, stalls or keeps failing."""

import time

from nod_demo.model import Broken, HttpError, Say, Stall
from tests.harness.processes import until
from tests.harness.world import calls

CONFIG = 'model.idle_timeout = "0.5s"\n'


def test_overload_stalls_and_broken_streams_are_retried_and_run_nothing(world):
    thread = world.ask([HttpError(529), Stall(5), Broken(calls(("notify", "broken"))), Say("recovered")])
    thread.sees("recovered")
    assert (len(thread.posts), world.ran("broken")) == (1, [])


def test_a_long_wait_is_a_timer_that_holds_no_worker(world):
    thread = world.ask(HttpError(429, headers={"retry-after": "900"}))
    thread.sees("try again in 900 s")
    until(lambda: not world.redis.client.exists(f"nod:lease:worker:{thread.id}"))
    assert world.redis.client.zscore("nod:due:worker", thread.id) > time.time() + 800


def test_a_model_that_keeps_failing_is_reported_once_and_the_next_message_works(world):
    thread = world.ask([*[HttpError(500, headers={"retry-after-ms": "1"})] * 7, Say("back")])
    thread.sees("trying again did not help")
    thread.say("again")
    thread.sees("back")
    assert len(thread.posts) == 2
