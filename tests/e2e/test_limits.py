"""Input past a stated limit is refused."""

from nod_demo.model import Call, Say
from tests.harness.world import BEN, CARL, calls, report

CONFIG = "limits.requests_per_minute = 12\nlimits.calls = 3\n"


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
