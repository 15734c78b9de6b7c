"""The switch that holds every call except reads."""

import time

import pytest

from nod_demo.model import Say
from nod_demo.slack import Fail
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, ONCALL, calls, report


def test_a_freeze_holds_all_but_reads_until_it_ends(world):
    desk = world.thread()
    world.slack.command(CARL, desk.channel, "freeze")
    desk.told(CARL, "Only an approver")
    world.slack.command(ANA, desk.channel, "Freeze.")
    until(lambda: any("is frozen" in message.shown for message in world.slack.messages(desk.channel)))

    allowed = world.ask(calls(("get_status", "cold"), ("notify", "cold")), report)
    allowed.sees("notify is held")
    approved = world.ask(calls(("restart", "cold")), report)
    approved.tap()
    until(lambda: "Held, because Nod is frozen" in approved.card().shown)
    assert world.ran("cold") == ["get_status"]

    approved.say("unfreeze", user=BEN)
    approved.sees("restarted cold")
    allowed.sees("notified cold")


def test_a_question_about_the_freeze_does_not_switch_it(world):
    thread = world.ask(Say("Hello."), Say("Shall I explain?"))
    thread.sees("Hello.")
    thread.say("freeze?", user=ANA)
    thread.sees("Shall I explain?")
    assert not world.redis.client.exists("nod:freeze")


def cannot_verify(world, user):
    """Slack answers no question about this person, of whom Nod knows nothing yet, until the test says so."""
    world.slack.add_user(user, user)
    world.slack.intercept = lambda _, args: Fail(503) if args.get("user") == user else None
    return world.thread(channel=world.channel(members=[ANA, user])), user


def confirm(world, desk, text):
    world.slack.intercept = None
    until(lambda: any(text in message.shown for message in world.slack.messages(desk.channel)))


@pytest.mark.slow
def test_a_freeze_holds_calls_before_slack_confirms_who_sent_it(world):
    desk, user = cannot_verify(world, "U0NEWONCALL")
    world.slack.groups[ONCALL].append(user)
    world.slack.command(user, desk.channel, "freeze")
    thread = world.ask(calls(("notify", "gap")), report)
    until(lambda: thread.posts)
    assert world.ran("gap") == []
    desk.told(user, "5 minutes")
    world.slack.command(ANA, desk.channel, "unfreeze")
    thread.sees("notified gap")
    world.slack.groups[ONCALL].remove(user)
    confirm(world, desk, "Only an approver")


@pytest.mark.slow
def test_the_freeze_of_someone_who_was_seen_in_an_approvers_group_never_lapses(new_world):
    world = new_world().start()
    thread = world.ask(Say("Hello."), calls(("notify", "seen")), report)
    thread.sees("Hello.")
    world.slack.intercept = lambda _, args: Fail(503) if args.get("user") == BEN else None
    world.slack.say(BEN, thread.channel, f"<@{world.slack.bot_user_id}> freeze")
    assert until(lambda: world.redis.client.zscore("nod:freezes-asked", BEN)) > time.time() + 365 * 86400
    thread.say("go on")
    thread.sees("notify is held")


@pytest.mark.slow
def test_someone_who_may_not_freeze_holds_calls_once_and_not_for_long(world):
    desk, user = cannot_verify(world, "U0PRANKSTER")
    world.slack.command(user, desk.channel, "freeze")
    thread = world.ask(calls(("notify", "prank")), report)
    thread.sees("notify is held")
    assert world.redis.client.zscore("nod:freezes-asked", user) <= time.time() + 300
    world.redis.client.zincrby("nod:freezes-asked", -300, user)
    world.slack.command(user, desk.channel, "freeze")
    thread.sees("notified prank")
    confirm(world, desk, "Only an approver")
    world.settle()
    assert not world.redis.client.exists("nod:freezes-asked")


@pytest.mark.slow
def test_a_late_unfreeze_does_not_end_a_later_freeze(new_world):
    world = new_world().start(workers=0)
    desk = world.thread()
    world.slack.intercept = lambda _, args: Fail(503) if args.get("user") == BEN else None
    world.slack.command(BEN, desk.channel, "unfreeze")
    world.slack.command(ANA, desk.channel, "freeze")
    until(lambda: world.redis.client.exists("nod:freeze"))
    confirm(world, desk, "after you sent")
    assert world.redis.client.exists("nod:freeze")


@pytest.mark.slow
def test_nor_does_one_that_slack_delivers_late(new_world):
    world = new_world().start(workers=0)
    desk = world.thread()
    world.bots[0].kill()
    missed = world.slack.say(BEN, desk.channel, f"<@{world.slack.bot_user_id}> unfreeze")
    world.start(workers=0)
    world.slack.command(ANA, desk.channel, "freeze")
    until(lambda: world.redis.client.exists("nod:freeze"))
    world.slack.redeliver(missed)
    desk.told(BEN, "after you sent")
    assert world.redis.client.exists("nod:freeze")
    world.slack.say(BEN, desk.channel, f"<@{world.slack.bot_user_id}> unfreeze")
    until(lambda: not world.redis.client.exists("nod:freeze"))


def test_a_freeze_may_give_its_reason(world):
    desk = world.thread()
    world.slack.command(ANA, desk.channel, "freeze: the database is failing over")
    confirm(world, desk, "Reason: the database is failing over")
    assert world.redis.client.exists("nod:freeze")
    world.slack.command(ANA, desk.channel, "unfreeze")
    confirm(world, desk, "no longer frozen")
