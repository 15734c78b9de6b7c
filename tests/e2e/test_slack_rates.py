"""Nod at Slack's rate limits."""

from nod.store import keys
from nod_demo.model import Say
from nod_demo.slack import Throttle
from tests.harness.processes import until
from tests.harness.world import BEN, DORA, ONCALL, calls, report


def throttling(channel):
    return lambda method, post: (
        Throttle(600) if method == "chat.postMessage" and post["channel"] == channel else None
    )


def test_a_throttled_channel_holds_up_no_other(new_world):
    world = new_world()
    busy, approvals = world.channel(), world.channel()
    world.configure(f'[[rules]]\ntool = "drain"\naction = "ask"\nchannel = "{approvals}"\n')
    world.start()
    world.slack.intercept = throttling(busy)
    held = world.ask(Say("First."), calls(("drain", "n1")), channel=busy)
    until(lambda: world.redis.client.exists(keys.throttle("chat.postMessage", busy)))
    assert "Approve" in world.ask(calls(("restart", "api"))).card().buttons
    held.say("now drain it")
    until(lambda: [each for each in world.slack.messages(approvals) if "Approve" in each.buttons])
    assert held.posts == []


def test_the_second_method_checks_a_group_after_the_tap(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "api")), report)
    thread.card()
    world.settle()
    world.slack.intercept = lambda method, _: Throttle(600) if method == "usergroups.users.list" else None
    world.slack.groups[ONCALL] = [DORA]
    thread.tap(user=BEN)
    thread.told(BEN, "")
    assert world.ran("api") == []
    world.slack.groups[ONCALL] = [BEN]
    thread.tap(user=BEN)
    thread.sees("restarted api")


def test_one_lookup_serves_the_taps_that_waited_for_it_and_no_later_one(new_world):
    world = new_world().start()
    *threads, late = [world.ask(calls(("restart", f"api{n}")), report) for n in range(4)]
    for thread in (*threads, late):
        thread.card()
    world.settle()
    world.slack.intercept = lambda method, _: Throttle(0.3) if method.startswith("usergroups") else None
    for thread in threads:
        thread.tap(user=BEN)
        until(lambda id=thread.id: world.redis.client.hget(keys.delivery(id), "failures"))
    lookups = []
    world.slack.after = lambda method, _: lookups.append(method) if method.startswith("usergroups") else None
    world.slack.intercept = None
    for thread in threads:
        thread.sees("Results")
    assert len(lookups) == 1
    world.slack.groups[ONCALL] = [DORA]
    late.tap(user=BEN)
    late.told(BEN, "")
    assert world.ran("api3") == []


def test_when_updates_are_short_one_tells_of_the_vote_and_the_outcome(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "api")), report)
    card = thread.card()
    world.settle()
    world.redis.client.set(keys.strained("chat.update"), "")
    with world.holding("api"):
        thread.tap()
        until(lambda: world.ran("api"))
        # the bot shows these after it has seen to cards
        until(lambda: world.slack.statuses or thread.progress)
    until(lambda: "succeeded" in card.shown)
    assert sum(method == "chat.update" and sent["ts"] == card.ts for method, sent in world.slack.calls) == 1
