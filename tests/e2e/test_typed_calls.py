"""Calls and arguments that a person types."""

from nod_demo.model import HttpError, Say
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report


def test_a_typed_call_needs_no_model_and_takes_a_phones_quotes(world):
    thread = world.thread(HttpError(500))
    world.slack.command(CARL, thread.channel, "Run restart name=typed-call note=“two words —force”")
    thread.root = until(lambda: world.slack.messages(thread.channel))[0]
    thread.tap()
    thread.sees("restart: ok\nrestarted typed-call")
    assert world.ledger()[-1]["note"] == "two words --force"
    thread.say("run drain name=n fail=maybe")
    thread.sees("drain: invalid")
    thread.say("run wipe name=disk")
    thread.sees("wipe: denied")
    assert thread.requests == []
    world.ask(Say("a request"), text="run the numbers").sees("a request")


def test_typed_arguments_that_nest_too_deep_are_refused(world):
    deep = "[" * 300 + "]" * 300
    thread = world.ask(calls(("label", {"tags": []})), report)
    assert "nested" in str(thread.edit({"tags": deep}).body["errors"])
    world.slack.close_modal(ANA)
    typed = world.thread()
    typed.root = world.slack.say(CARL, typed.channel, f"<@{world.slack.bot_user_id}> run label tags={deep}")
    typed.sees("nested more than 32")
