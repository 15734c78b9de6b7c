"""The operator's hooks."""

import json

import pytest

from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, calls, report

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


def test_a_grant_does_not_cover_a_call_that_a_hook_asks_about(new_world, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    rule = '[[rules]]\ntool = "restart"\naction = "ask"\ngrant = "1h"\ngrant_any = ["name"]\n'
    world = new_world(f'hooks.before_tool = "hooks.py:guard"\n{rule}').start()
    thread = world.ask(*(calls(("restart", name)) for name in ("first", "covered", "risky")), report)
    thread.tap("Approve for 1h")
    assert "it is Friday" in thread.card(1).shown
    assert (world.ran("covered"), world.ran("risky")) == (["restart"], [])


def test_a_permit_that_lapses_while_a_hook_runs_starts_nothing(new_world, tmp_path):
    slow_once_approved = (
        "import time\nseen = []\ndef look(event):\n    seen.append(1)\n    time.sleep(2.5 * (len(seen) == 2))"
    )
    (tmp_path / "hooks.py").write_text(slow_once_approved)
    world = new_world('hooks.before_tool = "hooks.py:look"\napprovals.start_within = "2s"\n').start()
    thread = world.ask(calls(("restart", "late")), report)
    thread.tap()
    assert "could not start in time" in thread.card(1).shown
    assert world.ran("late") == []


@pytest.mark.slow
def test_whoever_a_hook_denies_does_not_get_the_call_because_another_spoke_last(new_world, tmp_path):
    bar = f'def bar(event):\n    return (event["tool"], event["requester"]) != ("notify", "{BEN}")'
    (tmp_path / "hooks.py").write_text(bar)
    world = new_world('hooks.before_tool = "hooks.py:bar"\n').start()
    with world.holding("slow"):
        thread = world.ask(calls(("get_status", "slow")), calls(("notify", "steered")), report, user=BEN)
        until(lambda: world.ran("slow"))
        thread.say("thanks", user=CARL)
        until(lambda: len([each for each in thread.audit if each["kind"] == "request"]) == 2)
    thread.sees("Denied by a hook")
    assert world.ran("steered") == []
