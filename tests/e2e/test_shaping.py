"""Hooks, subagents, budgets and long threads."""

import json

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report

CONFIG = """
limits.steps = 8
limits.tokens = 5000

[subagents.fixer]
description = "Fixes one thing"
instructions = "Be the fixer."
model = "small"
tools = ["get_*", "restart", "delegate"]
"""
HOOKS = """
import json, pathlib

def record(event):
    with pathlib.Path(__file__).with_name("told").open("a") as told:
        told.write(json.dumps(event) + "\\n")

def guard(event):
    name = event["arguments"].pop("name")
    if name == "broken":
        raise KeyError("no calendar")
    return {"risky": ("ask", "it is Friday"), "banned": "deny", "favoured": "allow"}.get(name)
"""


def delegating(*children):
    return calls(
        *(("delegate", {"role": "fixer", "task": f"Run get_status for {child.tag}"}) for child in children)
    )


def test_hooks_can_refuse_or_ask_but_never_allow_and_are_told_what_happens(new_world, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    told = ("after_tool", "card_posted", "card_escalated", "card_settled", "run_ended")
    config = "".join(f'hooks.{moment} = "hooks.py:record"\n' for moment in told)
    config += f'hooks.before_tool = "hooks.py:guard"\napprovals.escalate_after = "0.2s"\napprovals.escalate_to = "{CARL}"\n'
    world = new_world(config).start()

    risky = world.ask(calls(("notify", "risky")), report)
    assert "it is Friday" in risky.card().shown
    risky.sees("still waiting")
    risky.tap()
    risky.sees("notified risky")
    world.settle()
    events = [json.loads(line) for line in (tmp_path / "told").read_text().splitlines()]
    assert [event["hook"] for event in events] == [*told[1:4], "after_tool", "run_ended"]
    assert risky.card().ts.replace(".", "") in events[0]["link"]
    assert (events[2]["outcome"], events[2]["decided_by"], events[3]["result"]) == (
        "approved",
        [ANA],
        "notified risky",
    )

    world.ask(calls(("restart", "banned")), report).sees("Denied by a hook")
    world.ask(calls(("notify", "broken")), report).sees("no calendar")
    world.ask(calls(("restart", "favoured")), report).card()
    assert world.ran("banned", "broken", "favoured") == []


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


def test_tokens_are_counted_across_a_pause_and_the_end_gives_an_account(world):
    costly = [
        Say(calls=calls(call).calls, usage=(2000, 600)) for call in (("restart", "dear"), ("wipe", "dear"))
    ]
    thread = world.ask(*costly, Say("never"))
    thread.tap()
    account = thread.sees("limit of 5,000 tokens").shown
    assert 'Done: restart {"name": "dear"}' in account
    assert 'Not done, or not known to be: wipe {"name": "dear"}: denied' in account


def test_a_model_that_repeats_a_failing_call_is_stopped(world):
    thread = world.ask(calls(("get_status", {"nome": "x"})))
    thread.sees("same failing call three times")
    assert len(thread.requests) == 3


def test_the_days_tokens_are_shared_by_all(new_world):
    world = new_world("limits.daily_tokens = 1000\n").start()
    world.ask(Say("dear", usage=(900, 100))).sees("dear")
    world.ask(Say("never"), user=ANA).sees("1,000 tokens a day")


@pytest.mark.slow
def test_a_thread_of_500_turns_still_answers(new_world):
    world = new_world("model.context_window = 12000\nlimits.steps = 600\n").start()
    steps = iter(range(500))

    def reply(request):
        assert len(json.dumps(request.body["messages"])) < 48_000
        if not request.tools:
            return Say("Summary: all is well.")
        if (step := next(steps, None)) is None:
            return Say("the end")
        return Say(
            f"step {step} " + "word " * 40,
            calls(("get_status", "long")).calls,
            usage=(len(str(request.body)) // 4, 50),
        )

    thread = world.ask(reply)
    thread.sees("the end", seconds=60)
    assert "Summary: all is well." in thread.requests[-1].texts[0]
    assert (
        sum('"replied"' in event for event in world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1))
        == 501
    )
