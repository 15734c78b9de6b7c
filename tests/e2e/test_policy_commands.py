"""The policy commands give the verdicts that the running gate gave."""

import json

import pytest

from nod_demo.model import Say
from tests.e2e.test_triggers import alerted, trigger, with_channel
from tests.harness.alerts import SECRET
from tests.harness.processes import until
from tests.harness.world import BEN, calls, plan, report, step

OWN = '''
from typing import Annotated
from pydantic import AfterValidator

def purge(name: Annotated[str, AfterValidator(str.lower)]) -> str:
    """Empty a cache."""
    return "purged"

def _guard(event):
    return {"risky": "ask", "banned": "deny"}.get(event["arguments"].get("name"))
'''
CONFIG = f"""
tools.functions = ["ops.py", "own.py"]
hooks.before_tool = "own.py:_guard"
{trigger("pages")}
[[rules]]
tool = "purge"
when = 'args.name == "prod" || "trigger" in sources'
action = "deny"

[[rules]]
tool = "get_nodes"
when = 'requester == "{BEN}"'
action = "deny"

[[rules]]
tool = ["purge", "drain"]
action = "allow"
unattended = true
"""


@pytest.mark.slow
def test_the_commands_agree_with_the_gate(new_world, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    world = with_channel(new_world(CONFIG, env={"PAGES_SECRET": SECRET})).start()
    world.ask(calls(("purge", "PROD")), report).sees("Denied by rule 1")
    world.ask(calls(("notify", "banned")), report).sees("Denied by a hook")
    world.ask(calls(("notify", "risky")), report).card()
    world.ask(plan(step("drain", "a"), step("wipe", "a")), report).sees("The plan was refused")
    world.ask(plan(step("drain", "b", undo=("get_status", "b"))), report).sees("The plan succeeded")
    alerted(world, calls(("purge", "web")), report).sees("Denied by rule 1")
    waiting = world.ask(calls(("restart", "c")), [calls(("get_nodes", "c")), Say("I may not.")])
    waiting.card()
    waiting.say("Which nodes?", BEN)
    side = until(lambda: [each for each in waiting.audit if each.get("tool") == "get_nodes"])
    assert side[0]["person"] == BEN

    def changes(tool="nothing", action="deny"):
        rule = f'[[rules]]\ntool = "{tool}"\naction = "{action}"\n\n[[rules]]'
        (tmp_path / "new.toml").write_text((tmp_path / "nod.toml").read_text().replace("[[rules]]", rule, 1))
        found = json.loads(world.nod("policy", "replay", "new.toml", "--json")[1])["changes"]
        return [(each["tool"], each["old"]["verdict"], each["new"]["verdict"]) for each in found]

    assert changes() == []
    assert changes("run_plan") == [("run_plan", "allow", "deny")]
    assert changes("get_status") == [("run_plan", "allow", "deny")]
    assert changes("get_status", "ask") == [("run_plan", "allow", "ask")]
    assert changes("drain") == [("drain", "allow", "deny")]
    assert changes("wipe", "allow") == [("run_plan", "deny", "allow")]
    assert (
        "Verdict: deny" in world.nod("policy", "explain", "purge", "name=web", "--origin", "trigger:pages")[1]
    )


def test_a_replay_of_the_current_file_says_that_it_cannot_compare_a_plans_approvers(new_world, tmp_path):
    world = new_world("approvals.quorum = 2\n").start()
    world.ask(plan(step("restart", "a"), step("notify", "a")), report).card()
    laxer = (tmp_path / "nod.toml").read_text().replace("quorum = 2", "quorum = 1")
    (tmp_path / "new.toml").write_text(laxer)
    apart = world.nod("policy", "replay", "new.toml")[1]
    assert "quorum: 2 -> 1" in apart and "not compared" not in apart
    (tmp_path / "nod.toml").write_text(laxer)
    assert "1 call(s) were not compared" in world.nod("policy", "replay", "nod.toml")[1]
