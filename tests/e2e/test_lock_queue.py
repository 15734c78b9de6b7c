"""Calls take a lock in turn, and nothing holds one or its queue for good."""

import pytest

from nod.store import journal
from nod.store.connection import Store
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, calls, plan, report, step

CONFIG = """
[tools.commands.get_killed]
description = "A read that is killed"
argv = ["sh", "-c", "exit 137", "{name}"]
params.name = { type = "string" }

[[rules]]
tool = "get_killed"
action = "allow"
read_only = true
lock = "args.name"

[[rules]]
tool = "drain"
action = "allow"
lock = 'args.name.split(".")[0]'

[[rules]]
tool = "restart"
action = "ask"
start_within = "2s"
lock = 'args.name.split(".")[0]'
"""


def holder_of(world, name):
    thread = world.ask(calls(("drain", name)), report)
    until(lambda: world.ran(name))
    return thread


def waiter_for(world, name, **options):
    thread = world.ask(calls(("drain", name)), report, **options)
    thread.sees("Waits for the lock")
    return thread


def order(world, lock):
    return [each["name"].partition(".")[2] for each in world.ledger() if each["name"].startswith(f"{lock}.")]


def set_aside(world, thread):
    journal.quarantine(Store(world.redis.url), thread.id, "A test did it.")


def test_a_killed_read_frees_its_lock(world):
    world.ask(calls(("get_killed", "read")), report).sees("outcome unknown")
    holder_of(world, "read.0").sees("Results")


def test_waiters_go_in_turn_and_a_newcomer_goes_last(world):
    with world.holding("turn.0"):
        first = holder_of(world, "turn.0")
        threads = [waiter_for(world, f"turn.{number}") for number in range(1, 5)]
    first.sees("Results")
    for thread in [*threads, world.ask(calls(("drain", "turn.5")), report)]:
        thread.sees("Results")
    assert order(world, "turn") == list("012345")


@pytest.mark.slow
def test_a_waiter_that_is_stopped_purged_set_aside_or_asked_again_blocks_nobody(world):
    with world.holding("left.0"):
        holder_of(world, "left.0")
        (asked := world.ask(calls(("restart", "left.asked")), report)).tap()
        asked.sees("Waits for the lock")
        stopped, purged, aside, last = (waiter_for(world, f"left.{number}") for number in range(1, 5))
        stopped.say("stop")
        assert world.nod("runs", "purge", purged.id)[0] == 0
        set_aside(world, aside)
        asked.card(1)
    last.sees("Results", 10)
    assert order(world, "left") == ["0", "4"]


@pytest.mark.slow
def test_a_plan_that_was_set_aside_loses_its_lock_to_a_release_and_then_changes_nothing(world):
    check = {"tool": "get_status", "arguments": {"name": "x"}, "until": "true", "for": "3s", "every": "1s"}
    holder = world.ask(plan(step("drain", "aside.0"), check, step("drain", "aside.late")), report)
    until(lambda: world.ran("aside.0"))
    set_aside(world, holder)
    waiter = waiter_for(world, "aside.1")
    assert f"<@{BEN}>" in waiter.sees("only an approver can release").text
    with world.holding("aside.1"):
        assert world.slack.tap(ANA, waiter.sees("set aside, so it may still be running"), "Release").ok
        until(lambda: world.ran("aside.1"))
        assert world.nod("runs", "resume", holder.id)[0] == 0
        holder.sees("Results")
        assert "was released while" in holder.requests[-1].new_results[0]
        assert waiter.id in world.redis.client.get("nod:lock:aside")
    waiter.sees("Results")
    assert order(world, "aside") == ["0", "1"]


def test_approvers_who_cannot_see_the_waiter_are_told_directly(world):
    with world.holding("unseen.0"):
        assert world.nod("runs", "purge", holder_of(world, "unseen.0").id)[0] == 0
    waiter = waiter_for(world, "unseen.1", channel=world.channel(private=True, members=[CARL]))
    assert world.slack.tap(ANA, world.direct(ANA, "only an approver can release"), "Release").ok
    waiter.sees("drained unseen.1")
