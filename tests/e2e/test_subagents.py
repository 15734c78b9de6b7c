"""Delegating a task to a subagent."""

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report

CONFIG = """
limits.steps = 8

[subagents.fixer]
description = "Fixes one thing"
instructions = "Be the fixer."
model = "small"
tools = ["get_*", "restart", "delegate"]
"""


def delegating(*children):
    return calls(
        *(("delegate", {"role": "fixer", "task": f"Run get_status for {child.tag}"}) for child in children)
    )


def test_subagents_run_in_parallel_with_their_cards_in_the_parents_thread(world):
    looker = world.thread(calls(("get_status", "kid-a")), report)
    fixer = world.thread(
        calls(("notify", "kid"), ("delegate", {"role": "fixer", "task": "x"})),
        calls(("restart", "kid-b")),
        report,
    )
    with world.holding("kid-a"):
        parent = world.ask(delegating(looker, fixer), report)
        assert f"Asked by <@{CARL}>" in parent.card().shown
        until(lambda: not world.redis.client.exists(f"nod:lease:worker:{parent.id}"))
        parent.tap()
        until(lambda: world.ran("kid-b"))
    parent.sees("Results: Results: kid-a is up | Results: restarted kid-b")
    assert len(parent.posts) == 2
    request = fixer.requests[1]
    assert (request.body["model"], "Be the fixer." in request.system) == ("small", True)
    assert {"notify", "delegate", "python"}.isdisjoint(request.tools)
    assert "no tool named 'notify'" in request.results[0]


def test_a_denial_in_a_subagent_holds_for_its_parent(world):
    child = world.thread(calls(("restart", "refused")), Say("I was not allowed to."))
    turn = calls(("delegate", {"role": "fixer", "task": child.tag}), ("notify", "refused"))
    parent = world.ask(turn, calls(("restart", "refused")), report)
    parent.tap("Deny")
    parent.sees("denied earlier in this request")
    assert "Withdrawn" in parent.requests[1].new_results[1]
    assert (len(parent.cards), world.ran("refused")) == (1, [])


def test_a_denied_call_cannot_be_asked_again_through_a_subagent(world):
    child = world.thread(calls(("restart", "insisted")), report)
    parent = world.ask(calls(("restart", "insisted")), delegating(child), report)
    parent.tap("Deny")
    parent.sees("denied earlier in this request")
    assert (len(parent.cards), world.ran("insisted")) == (1, [])


def test_stop_reaches_a_subagent(world):
    parent = world.ask(delegating(world.thread(calls(("restart", "orphan")), report)), report)
    late = world.slack.tap_payload(ANA, parent.card(), "Approve")
    parent.say("stop")
    assert world.slack.send(late).ok
    until(lambda: "Withdrawn" in parent.card().shown)
    world.settle()
    assert world.ran("orphan") == []


def test_subagents_spend_their_parents_budget(world):
    child = world.thread(calls(("get_status", "spender")))
    world.ask(delegating(child), report).sees("limit of 8 steps")
    assert len(child.requests) == 7


def test_with_every_worker_busy_cards_settle_and_the_wait_is_named(new_world):
    world = new_world("workers.concurrency = 1\n" + CONFIG).start()
    stopped, approved = (world.ask(calls(("restart", name)), report) for name in ("stopped", "approved"))
    parent = world.ask(delegating(world.thread(calls(("restart", "kid")), report)), report)
    for thread in (stopped, approved, parent):
        thread.card()
    with world.holding("hog"):
        world.ask(calls(("get_status", "hog")), report)
        until(lambda: world.ran("hog"))
        new = world.ask(Say("at last"))
        approved.tap()
        for thread in (stopped, parent):
            thread.tap("Stop")
            until(lambda t=thread: "Stopped. It will not run." in t.card().shown)
            assert thread.card().buttons == []
        until(lambda: "Waiting for a free worker" in approved.card().shown)
        until(lambda: any("Waiting for a free worker" in each.shown for each in new.progress))
    new.sees("at last")
    approved.sees("restarted approved")
    until(lambda: "Withdrawn" in parent.card().shown)
    world.settle()
    assert world.ran("stopped", "kid") == []
