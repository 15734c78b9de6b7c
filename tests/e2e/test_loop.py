"""Calls in their order, and every way that a reply or a call can go wrong."""

import pytest

from nod_demo.model import Call, HttpError, Say
from tests.harness.processes import until
from tests.harness.world import calls, report

CONFIG = """
limits.steps = 4

[tools.commands.get_slowly]
description = "Takes too long"
argv = ["sleep", "30"]
timeout = "0.2s"
"""


def test_neighbouring_allowed_calls_run_together(world):
    with world.holding("p1"), world.holding("p2"):
        thread = world.ask(calls(("get_status", "p1"), ("notify", "p2")), report)
        until(lambda: len(world.ran("p1", "p2")) == 2)
    thread.sees("Results: p1 is up | notified p2")


def test_an_allowed_call_waits_behind_one_that_needs_approval(world):
    thread = world.ask(calls(("get_status", "o"), ("restart", "o"), ("notify", "o")), report)
    thread.card()
    world.settle()
    assert world.ran("o") == ["get_status"]
    thread.tap()
    thread.sees("Results")
    assert world.ran("o") == ["get_status", "restart", "notify"]


@pytest.mark.parametrize("decision", ["Approve", "Deny"])
def test_a_restart_never_follows_a_drain_that_did_not_happen(world, decision):
    thread = world.ask(calls(("drain", {"name": decision, "fail": True}), ("restart", decision)), report)
    thread.tap(index=1)
    thread.tap(decision)
    thread.sees("| Withdrawn, because the earlier call drain")
    until(lambda: "Withdrawn" in thread.card(1).shown)
    assert "restart" not in world.ran(decision)


@pytest.mark.parametrize(
    ("call", "result", "later"),
    [
        (Call("teleport", {}), "no tool named 'teleport'", "Withdrawn"),
        (Call("restart", {"name": 7}), "Invalid arguments", "Withdrawn"),
        (Call("restart", '{"name": '), "Invalid arguments", "Withdrawn"),
        (Call("wipe", {"name": "disk"}), "Denied by rule", "Withdrawn"),
        (Call("get_status", {}), "Invalid arguments", "notified"),
        (Call("get_slowly", {}), "outcome unknown. Timed out after 0.2s", "notified"),
    ],
)
def test_a_call_that_cannot_succeed_becomes_a_result(world, call, result, later):
    thread = world.ask(Say(calls=[call, Call("notify", {"name": "later"})]), report)
    thread.sees("Results")
    first, second = thread.requests[-1].new_results
    assert result in first and "effect" not in first
    assert second.startswith(later)
    assert (thread.cards, world.ran("disk")) == ([], [])


def test_the_step_limit_ends_a_run_and_the_next_message_works(world):
    thread = world.ask(*[calls(("get_status", "again"))] * 4, Say("fresh"))
    thread.sees("limit of 4 steps")
    assert len(thread.requests) == 4
    thread.say("go on")
    thread.sees("fresh")


@pytest.mark.parametrize(
    ("first", "said"),
    [
        (Say("no", stop="refusal"), "declined"),
        (Say("half an ans", stop="length"), "cut off"),
        (Say("odd", stop="something_new"), "usable reply"),
        (HttpError(401), "ANTHROPIC_API_KEY"),
    ],
)
def test_a_run_that_cannot_finish_says_so_once(world, first, said):
    thread = world.ask([first, Say("better")], Say("better"))
    thread.sees(said)
    assert len(thread.requests) == 1
    thread.say("again")
    thread.sees("better")


def test_a_call_cut_by_the_output_cap_is_asked_for_again_with_more_room(world):
    thread = world.ask([Say(calls=[Call("notify", {"name": "cut"})], stop="length"), Say("whole")])
    thread.sees("whole")
    assert [request.body["max_tokens"] for request in thread.requests] == [16_000, 32_000]
    assert world.ran("cut") == []


def test_an_empty_reply_and_a_pause_are_followed_up(world):
    world.ask([Say(""), Say("spoke up")]).sees("spoke up")
    world.ask(Say("searching", stop="pause"), Say("found it")).sees("found it")


def test_reasoning_is_replayed_after_an_approval(world):
    thread = world.ask(Say(calls=[Call("restart", {"name": "r"})], thinking="it is down"), report)
    thread.tap()
    thread.sees("Results")
    assert thread.requests[-1].body["messages"][1]["content"][0]["thinking"] == "it is down"
