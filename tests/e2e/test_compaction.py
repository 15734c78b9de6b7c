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


def summarising(request):
    return not request.tools


def test_an_overflow_in_unknown_words_is_shortened_and_a_busy_summariser_is_waited_for(world):
    summaries = [Say("It was all x."), HttpError(529)]

    def reply(request):
        if summarising(request):
            return summaries.pop()
        if "x" * 999 in str(request.body):
            return HttpError(400, {"error": {"message": "Eingabe zu lang"}})
        return Say("fits") if "more" in request.latest else Say("x" * 9000)

    thread = world.ask(reply)
    thread.sees("xxx")
    thread.say(f"more {thread.tag}")
    thread.sees("fits")
    assert "It was all x." in thread.requests[-1].texts[0]


def test_a_refusal_that_is_not_about_length_costs_no_history(world):
    def reply(request):
        mended = "mended" in request.latest
        return Say("back") if mended else HttpError(400, {"error": {"message": "Kaputt"}})

    first = [Say("x" * 9000), reply]
    thread = world.ask(first, reply)
    thread.sees("xxx")
    thread.say("more")
    thread.sees("Kaputt")
    thread.say("mended")
    thread.sees("back")
    assert "x" * 9000 in str(thread.requests[-1].body)


def test_a_small_window_works_with_the_default_cap(new_world):
    world = new_world("model.context_window = 16384\n", provider="openai").start()
    world.model.window = 16384
    world.ask(Say("fits")).sees("fits")
    assert len(world.model.requests) == 1


def test_a_window_smaller_than_the_config_says_does_not_wedge_the_thread(new_world):
    world = new_world(provider="openai").start()
    thread = world.ask(
        lambda request: (
            Say("It was all x.")
            if summarising(request)
            else Say("fits" if "more" in request.latest else "x" * 90_000)
        ),
        Say("fits"),
    )
    thread.sees("xxx")
    world.model.window = 16384
    thread.say(f"more {thread.tag}")
    thread.sees("fits")
    assert "It was all x." in thread.requests[-1].texts[0]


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
