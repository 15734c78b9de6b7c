"""Stopping a run, by word or by button."""

import pytest

from nod_demo.model import Say, Stall
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, GUEST, calls, report

CONFIG = """
[tools.commands.run_forever]
description = "Runs until it is ended"
argv = ["sh", "-c", "touch began; sleep 60"]

[[rules]]
tool = "run_forever"
action = "allow"
"""


@pytest.mark.parametrize("word", ["stop", " STOP!! ", "Stop…"])
def test_stop_cuts_the_models_stream_and_the_thread_goes_on_later(world, word):
    thread = world.ask([Stall(60), Say("back again")])
    until(lambda: thread.requests)
    thread.say(word)
    thread.sees("Stopped by Carl")
    world.settle()
    assert thread.progress == []
    thread.say("carry on")
    thread.sees("back again")


def test_the_stop_button_ends_a_command_and_nothing_further_starts(world):
    thread = world.ask(
        calls(("run_forever", {}), ("restart", "stopped")), calls(("notify", "stopped")), report
    )
    late = world.slack.tap_payload(ANA, thread.card(), "Approve")
    until((world.folder / "began").exists)
    assert world.slack.tap(BEN, until(lambda: thread.progress)[0], "Stop").ok
    thread.sees("the command was killed")
    until(lambda: "Withdrawn" in thread.card().shown)
    assert world.slack.send(late).ok
    world.settle()
    assert (world.ran("stopped"), len(thread.requests)) == ([], 1)


def test_a_stop_outside_the_runs_thread_does_not_claim_to_have_stopped_it(world):
    thread = world.ask(calls(("restart", "elsewhere")), report)
    thread.card()
    stray = world.slack.say(CARL, thread.channel, f"<@{world.slack.bot_user_id}> stop")
    thread.told(CARL, "nothing was stopped")
    assert not any("Stopped by" in m.shown for m in world.slack.messages(thread.channel, stray.ts))
    assert "Approve" in thread.card().buttons


@pytest.mark.slow
def test_a_colleague_needs_no_mention_to_stop_but_a_guest_cannot(world):
    thread = world.ask(calls(("restart", "plainly")), report, user=ANA)
    thread.card()
    thread.reply_plainly(GUEST, "stop")
    thread.reply_plainly(CARL, "we should stop doing this")
    world.settle()
    assert "Approve" in thread.card().buttons
    thread.reply_plainly(CARL, "stop!")
    thread.sees("Stopped by Carl")


@pytest.mark.slow
def test_a_request_that_slack_delivers_after_its_stop_does_not_run(new_world):
    world = new_world().start()
    thread = world.ask(Say("Hello."), calls(("notify", "late")), report)
    thread.sees("Hello.")
    world.bots[0].kill()
    missed = thread.say("notify them")
    world.start(workers=0)
    thread.say("stop")
    thread.sees("Stopped by Carl")
    world.slack.redeliver(missed)
    world.settle()
    assert world.ran("late") == []
    thread.told(CARL, "after you sent")
    thread.say("notify them after all")
    thread.sees("notified late")
