"""What the cards of a plan say as it runs, and who may read what its checks find."""

import json

import pytest

from nod_demo.slack.display import shown
from tests.e2e.test_checks_and_undos import ALERTS, CARDS, check, deploy, put, shared_world  # noqa: F401
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, plan, report, step


def test_a_copy_of_a_card_has_a_checks_verdict_and_no_value(world):
    put(world, "wage", '{"errors": 88.81}')
    steps = step("restart", "grave-wage", undo=("notify", "grave-wage")), check("wage")
    thread = world.thread(plan(*steps), report, channel=world.slack.dm(CARL))
    thread.root = world.slack.say(CARL, thread.channel, f"go {thread.tag}")
    card = until(lambda: world.slack.messages(ALERTS))[0]
    waiting = card.shown
    world.slack.tap(ANA, card, "Approve")
    until(lambda: "Rolled back: the check is false." in card.shown)
    assert "(now false)" in waiting and "88.8" not in waiting + card.shown


@pytest.mark.slow
def test_a_long_plan_on_hold_can_be_reviewed_and_leaks_no_reading(world):
    put(world, "pay", '{"errors": 77.71}')
    steps = [step("drain", f"grave-pay{n}", undo=("notify", f"grave-pay{n}")) for n in range(42)]
    thread = world.thread(plan(*steps, check("pay")), report, channel=world.slack.dm(CARL))
    thread.root = world.slack.say(CARL, thread.channel, f"go {thread.tag}")
    card = until(lambda: world.slack.messages(CARDS))[0]
    assert "Check: errors is 0 within 0.6s (now false)" in card.shown
    put(world, "pay", '{"errors": "77.72"}')
    world.slack.tap(BEN, card, "Break glass")
    seen = [card.shown, shown(world.slack.modal(BEN)["blocks"])]
    world.slack.submit(BEN, {"note": "Alone."})
    [hold] = until(lambda: [each for each in world.slack.messages(CARDS) if "Keep" in each.buttons], 60)
    assert "Undo runs: 42 steps: notify." in hold.shown
    world.slack.tap(ANA, hold, "Review")
    review = shown(world.slack.modal(ANA)["blocks"])
    assert "notify each, in reverse" in review and "grave-pay41" in review
    seen += [review, card.shown, hold.shown]
    world.slack.tap(BEN, hold, "Keep")
    until(lambda: f"Kept by <@{BEN}>. Not verified." in card.shown and "chose Keep" in hold.shown)
    assert "\n" not in hold.shown
    assert "77.7" not in "".join([*seen, card.shown])


def test_a_checking_card_leads_with_the_latest_reading(world):
    put(world, "live", '{"errors": 1}')
    thread = world.ask(plan(step("restart", "live"), check("live", within="1m")), report)
    thread.tap()
    until(lambda: world.ran("live"))
    put(world, "live", '{"errors": 77}')
    card = thread.sees("The change\n⏳ Checking: errors is 77, needs 0, until ")
    assert "(was 1, now 77)" in card.shown
    thread.say("stop")
    thread.sees("The change\n⏹️ Stopped.\nStill in effect: restart (name: live).")


def test_a_lone_call_that_rolled_back_says_why_and_numbers_no_step(world):
    put(world, "solo", "bad0")
    thread = world.ask(deploy("solo", "bad1"), report)
    thread.tap()
    card = thread.sees("deploy: solo, bad1\n❌ Rolled back: errors stayed at 1.").shown
    assert "step" not in card.lower() and "Result" not in card


def test_a_condition_with_no_plain_words_is_shown_with_its_verdict(world):
    put(world, "pods", json.dumps({"items": [{"ready": n > 0} for n in range(9)]}))
    steps = step("restart", "pods"), check("pods", until="result.items.all(p, p.ready)")
    card = world.ask(plan(*steps), report).card()
    assert "2. Check: result.items.all(p, p.ready) within 0.6s (now false)\n" in card.shown


def test_an_undo_that_the_freeze_holds_is_named(world):
    thread = world.ask(plan(step("restart", "cold", undo=("notify", "cold"))), report)
    thread.tap()
    thread.sees("Results")
    until(lambda: thread.card().buttons == ["Undo"])
    world.slack.command(ANA, thread.channel, "freeze")
    until(lambda: world.redis.client.exists("nod:freeze"))
    try:
        thread.tap("Undo")
        thread.sees("Undo: The change is held")
    finally:
        world.slack.command(ANA, thread.channel, "unfreeze")
    thread.sees("Undone by")
