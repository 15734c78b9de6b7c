"""A history that outgrows the model's context window."""

import json

import pytest

from nod_demo.model import HttpError, Say
from tests.harness.world import calls

TOO_LONG = HttpError(
    400, {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}
)


def test_a_history_that_overflows_is_shortened(world):
    def within_a_small_window(request):
        return TOO_LONG if "x" * 999 in str(request.body) else Say("fits")

    thread = world.ask([Say("x" * 5000), within_a_small_window], within_a_small_window)
    thread.sees("xxx")
    thread.say(f"more {thread.tag}")
    thread.sees("fits")


@pytest.mark.slow
def test_a_thread_of_500_turns_still_answers(new_world):
    world = new_world("model.context_window = 12000\nlimits.steps = 600\n").start()
    steps = iter(range(500))

    def reply(request):
        assert len(json.dumps(request.body["messages"])) < 48_000
        if not request.tools:
            return Say("Summary: all is well.")
        if (step := next(steps, None)) is None:
            return Say("the end")
        return Say(
            f"step {step} " + "word " * 40,
            calls(("get_status", "long")).calls,
            usage=(len(str(request.body)) // 4, 50),
        )

    thread = world.ask(reply)
    thread.sees("the end", seconds=60)
    assert "Summary: all is well." in thread.requests[-1].texts[0]
    assert (
        sum('"replied"' in event for event in world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1))
        == 501
    )
