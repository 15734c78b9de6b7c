import time

from nod_demo.model import Broken, Call, HttpError, Say, Stall
from tests.harness.processes import until
from tests.harness.world import BEN, CARL, calls, report

CONFIG = 'model.idle_timeout = "0.5s"\nlimits.requests_per_minute = 12\nlimits.calls = 3\n'
TOO_LONG = HttpError(
    400, {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}
)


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


def test_a_history_that_overflows_is_shortened(world):
    def within_a_small_window(request):
        return TOO_LONG if "x" * 999 in str(request.body) else Say("fits")

    thread = world.ask([Say("x" * 5000), within_a_small_window], within_a_small_window)
    thread.sees("xxx")
    thread.say(f"more {thread.tag}")
    thread.sees("fits")


def test_too_many_calls_in_a_turn_run_none_and_the_model_is_told(world):
    thread = world.ask([calls(*[("notify", "crowd")] * 4), lambda request: Say(request.latest)])
    thread.sees("more than 3 calls")
    assert world.ran("crowd") == []


def test_arguments_past_the_limits_are_refused(world):
    world.ask(calls(("restart", {"name": "x" * 256_001})), report).sees("larger than 256,000 bytes")
    nested = '{"name": ' + "[" * 5000 + "]" * 5000 + "}"
    world.ask(Say(calls=[Call("restart", nested)]), report).sees("Invalid arguments")


def test_a_message_past_the_limit_is_refused(world):
    world.ask(Say("never"), text="x" * 40_001).told(CARL, "longer than 40,000")


def test_one_person_cannot_flood_it(world):
    threads = [world.ask(Say("served"), user=BEN) for _ in range(13)]
    threads[-1].told(BEN, "more than 12 requests")
    threads[-2].sees("served")
    world.ask(Say("others are served")).sees("others are served")
