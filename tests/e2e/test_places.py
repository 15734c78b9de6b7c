"""A card or an answer outside its own thread: what it shows there, and what a reply to it does."""

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, calls, plan, report, step

CARDS = "C0CARDS01"
CONFIG = f"""
[subagents.fixer]
description = "Fixes"
tools = ["drain"]

[[rules]]
tool = "drain"
action = "ask"
channel = "{CARDS}"
grant = "1h"
grant_any = ["name"]
"""


@pytest.fixture(autouse=True)
def approvals_channel(world):
    if CARDS not in world.slack.channels:
        world.slack.add_channel(CARDS, "cards", members=[ANA, BEN, DORA])


def card_in(world, channel, text):
    return until(lambda: [m for m in world.slack.messages(channel) if text in m.shown and len(m.blocks) > 2])[
        0
    ]


def test_a_card_in_the_approvals_channel_shows_nothing_else_of_a_private_request(world):
    reply = calls(("restart", "layoffs"), ("drain", {"name": "n7", "fail": True}), text="For the merger.")
    thread = world.ask(reply, Say("Over."), channel=world.channel(private=True, members=[ANA, CARL]))
    card = card_in(world, CARDS, "n7")
    assert "Queued" in card.shown and "layoffs" not in card.shown and "merger" not in card.shown
    thread.tap()
    world.slack.tap(ANA, card, "Approve")
    assert "pods would not leave" not in until(lambda: card_in(world, CARDS, "ran and failed")).shown


def test_a_grants_card_there_does_not_list_a_private_requests_later_calls(world):
    private = world.channel(private=True, members=[ANA, CARL])
    world.ask(calls(("drain", "n8")), calls(("drain", "layoffs")), report, channel=private)
    world.slack.tap(ANA, card_in(world, CARDS, "n8"), "Approve for 1h")
    assert "layoffs" not in card_in(world, CARDS, "Covered calls (1 of").shown


def test_a_follow_up_to_a_displaced_answer_never_reaches_the_channel(world):
    with world.holding("away"):
        thread = world.ask(calls(("get_status", "away")), lambda r: Say(f"Fine. {thread.tag}"))
        until(lambda: world.ran("away"))
        world.slack.channels[thread.channel].archived = True
    answer = world.direct(CARL, f"Fine. {thread.tag}")
    world.slack.say(CARL, answer.channel, "my salary is 7", thread_ts=answer.ts)
    until(lambda: "salary" in thread.requests[-1].latest)
    assert "Fine." in thread.requests[-1].latest
    world.settle()
    world.slack.channels[thread.channel].archived = False
    thread.say("and now?")
    until(lambda: "and now?" in thread.requests[-1].latest)
    assert "salary" not in str(thread.requests[-1].body)


@pytest.mark.parametrize("where", ["approvals channel", "direct copy", "subagent's card"])
def test_stop_under_a_card_stops_its_run(world, where):
    name = where.replace(" ", "-").replace("'", "")
    if where == "direct copy":
        thread = world.ask(
            calls(("restart", name)), report, channel=world.channel(private=True, members=[CARL])
        )
        card = card_in(world, world.slack.dm(ANA), name)
    else:
        reply = calls(("drain", name))
        if where == "subagent's card":
            reply = calls(("delegate", {"role": "fixer", "task": world.thread(reply, report).tag}))
        thread = world.ask(reply, report)
        card = card_in(world, CARDS, name)
    world.settle()
    late = world.slack.tap_payload(ANA, card, "Approve")
    world.slack.say(ANA, card.channel, " Stop!", thread_ts=card.ts)
    thread.sees("Stopped by Ana. No further tool will start.")
    until(lambda: "Withdrawn" in card_in(world, card.channel, name).shown)
    world.slack.send(late)
    world.settle()
    assert world.ran(name) == []
    assert not [m for m in world.slack.messages(card.channel) if "Nothing was running" in m.shown]


def test_stop_under_an_old_card_leaves_a_later_request_alone(world):
    thread = world.ask(calls(("drain", "first")), report, calls(("restart", "second")), report)
    card = card_in(world, CARDS, "first")
    world.slack.tap(ANA, card, "Approve")
    thread.sees("drained first")
    thread.say("again")
    thread.card()
    world.slack.say(ANA, CARDS, "stop", thread_ts=card.ts)
    until(lambda: [m for m in world.slack.messages(CARDS) if "That run has ended" in m.shown])
    thread.tap()
    thread.sees("restarted second")


def test_a_card_keeps_stop_until_its_call_ends(world):
    with world.holding("long"):
        thread = world.ask(calls(("restart", "long"), ("notify", "after")), report)
        thread.tap()
        until(lambda: world.ran("long") and thread.card().menu == ["Stop"])
        thread.tap("Stop")
        thread.sees("Stopped by Ana")
    until(lambda: "ran and succeeded" in thread.card().shown)
    world.settle()
    assert (thread.card().menu, world.ran("after")) == ([], [])


@pytest.mark.slow
def test_a_review_there_does_not_name_a_private_requests_plan(world):
    private, long = world.channel(private=True, members=[ANA, CARL]), "n9 " * 1500
    world.ask(plan(step("notify", "ahead"), step("drain", long), title="The merger"), report, channel=private)
    with world.holding("ahead"):
        world.slack.tap(ANA, card_in(world, CARDS, "The merger"), "Approve")
        until(lambda: world.ran("ahead"))
        world.ask(calls(("drain", long)), report)
        world.slack.tap(ANA, card_in(world, CARDS, "Too long for a card"), "Review")
        world.slack.submit(ANA)
        until(lambda: world.ran(long))
    world.slack.tap(BEN, card_in(world, CARDS, "of a plan"), "Review")
    assert "of a plan" in str(world.slack.modal(BEN)) and "merger" not in str(world.slack.modal(BEN))
