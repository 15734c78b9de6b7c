"""What a request, and a day, may spend."""

from nod_demo.model import Say
from tests.harness.world import ANA, calls

CONFIG = "limits.steps = 8\nlimits.tokens = 5000\n"


def test_tokens_are_counted_across_a_pause_and_the_end_gives_an_account(world):
    costly = [
        Say(calls=calls(call).calls, usage=(2000, 600)) for call in (("restart", "dear"), ("wipe", "dear"))
    ]
    thread = world.ask(*costly, Say("never"))
    thread.tap()
    account = thread.sees("limit of 5,000 tokens").shown
    assert "Done: restart (name: dear)" in account
    assert "Not done, or not known to be: wipe (name: dear): denied" in account


def test_a_model_that_repeats_a_failing_call_is_stopped(world):
    thread = world.ask(calls(("get_status", {"nome": "x"})))
    thread.sees("same failing call three times")
    assert len(thread.requests) == 3


def test_the_days_tokens_are_shared_by_all(new_world):
    world = new_world("limits.daily_tokens = 1000\n").start()
    world.ask(Say("dear", usage=(900, 100))).sees("dear")
    world.ask(Say("never"), user=ANA).sees("1,000 tokens a day")
