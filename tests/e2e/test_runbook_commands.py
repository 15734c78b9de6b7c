"""The operator's commands know runbooks, and say of them what a worker does."""

import json
import re
import tomllib

import pytest

from tests.e2e.test_everyday_use import privately
from tests.e2e.test_runbooks import CONFIG, RUNBOOK, fixed, install, page, prepared, with_tools
from tests.harness.alerts import SECRET
from tests.harness.world import CARL, World, calls, plan, report, step

CASES = """
cases = [
  { tool = "mend", args.service = "api", expect = "ask" },
  { tool = "mend", args.service = "barred", expect = "deny" },
  { tool = "mend", args.service = "A;", expect = "invalid" },
  { tool = "snapshot", args.service = "api", expect = "deny" },
  { tool = "snapshot", args.service = "api", runbook = "mend", expect = "ask" },
  { tool = "bounce", args.service = "api", runbook = "earner", verified = 2, expect = "allow" },
  { tool = "earner", args.service = "api", verified = 1, expect = "ask" },
  { tool = "earner", args.service = "api", verified = 2, origin = "trigger:pages", expect = "allow" },
  { tool = "capped", args.service = "api", alert.team = "db", used = 1, expect = "allow" },
  { tool = "capped", args.service = "api", alert.team = "db", used = 2, expect = "ask" },
  { tool = "capped", args.service = "api", alert.team = "web", expect = "ask" },
  { tool = "drain", args.name = "a", used = 1, expect = "ask" },
  { tool = "run_plan", args = { title = "t", steps = [{ tool = "snapshot", arguments.service = "a" }] }, expect = "deny" },
  { tool = "run_plan", args = { title = "t", steps = [{ tool = "drain", arguments.name = "a" }] }, expect = "allow" },
  { tool = "run_plan", args = { title = "t", steps = [{ tool = "nothing" }] }, expect = "invalid" },
  { tool = "mend", args.service = "api", expect = "allow" },
  { tool = "bounce", args.service = "api", runbook = "mnd", expect = "ask" },
]
"""
DEAD = """
[[rules]]
tool = "bounce"
when = 'runbook in ["mend", "mnd"]'
action = "ask"

[[rules]]
tool = "wipe"
when = 'channel != ""'
action = "allow"
earn = 1

[[rules]]
tool = "mend"
action = "allow"
"""
LOCKED = '[[rules]]\ntool = "bounce"\naction = "ask"\nlock = "args.service"\nexpires = "2h"\n'


@pytest.fixture
def idle(tmp_path):
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET}) as world:
        with_tools(world)
        for name in ("mend", "earner", "capped"):
            install(world, name)
        yield world


@pytest.fixture
def running(tmp_path):
    with World(tmp_path, CONFIG + LOCKED, env={"PAGES_SECRET": SECRET}) as world:
        yield prepared(world)


def test_cases_judge_a_runbook_by_its_steps_and_dead_rules_are_named(idle):
    idle.configure(CONFIG + DEAD)
    (cases := idle.folder / "cases.toml").write_text(CASES)
    status, output = idle.nod("policy", "test", str(cases))
    assert status == 1 and re.findall(r"FAILED +Case (\d+)", output) == ["16", "17"], output
    assert 'Step 2 (bounce) {"service": "api"}: ask, by rule 9' in output
    assert "runbook: there is no runbook named 'mnd'" in output
    first, second, third = re.findall(r"warning +(.*)", output)
    assert first.startswith("Rule 9: there is no runbook named 'mnd'")
    assert second.startswith("Rule 10: only a runbook can meet earn")
    assert (
        "Rule 11: allowing the runbook mend does not allow its steps. Allow snapshot, bounce, restore "
        in third
    )


@pytest.mark.slow
def test_explain_shows_the_rule_of_each_step(idle):
    output = idle.nod("policy", "explain", "earner", "service=api", "--verified", "1")[1]
    assert 'The undo of step 2 (restore) {"id": "{steps.snap.id}"}: ask, by rule 6.' in output
    assert "Rule 3: needs an earlier step's result" in output
    assert "Verdict: ask, by rule 6" in output and "this runbook has 1" in output
    whole = json.loads(
        idle.nod("policy", "explain", "capped", "service=api", "--alert", "team=db", "--json")[1]
    )
    assert (whole["verdict"], [each["rule"] for each in whole["steps"]]) == ("allow", [7, 7, 7, 1, 1])


@pytest.mark.slow
def test_the_lists_and_the_doctor_tell_the_truth(idle):
    output = idle.nod("tools")[1]
    assert re.search(r"earner +judged by its steps: snapshot, bounce, restore", output)
    assert "limit 2/24h" in output and "earn 2" in output
    status, output = idle.nod("runbooks", "list", REDIS_URL=f"unix://{idle.folder}/absent.sock")
    assert status == 0 and "Trigger: pages, when" in output and "Redis cannot be read" in output

    install(idle, "broken", RUNBOOK.replace('"bounce"', '"bonce"'))
    (idle.folder / "runbooks/other.yaml").touch()
    idle.model.script = lambda request: calls(("probe", {"word": "ready"}))
    status, output = idle.nod("doctor")
    assert status == 1 and "steps[2]: there is no tool named 'bonce'" in output
    assert (
        "mend has 4 step(s), and the trigger pages starts it" in output and "other.yaml is ignored" in output
    )
    assert "rule(s) matches a tool, and can be reached" in output


@pytest.mark.slow
def test_a_proven_runbook_gets_rules_that_work_until_it_is_undone(running):
    world = running
    first, *_ = [
        fixed(world, name, fix)
        for name, fix in [("a", "mend"), ("b", "mend"), ("c", "mend"), ("d", "earner")]
    ]
    listed = world.nod("runbooks", "list")[1]
    assert (
        re.search(r"3 of 3 run\(s\) verified; streak: 3; last fix: 20", listed)
        and "has not run yet" in listed
    )
    world.slack.command(CARL, channel := world.channel(), "tools")
    shown = privately(world, channel, CARL).shown
    assert "`earner` (earn 2)" in shown and "`drain` (limit 1/1h)" in shown
    page(world, calls(("drain", "within"), ("drain", "past")), report).card()
    page(world, plan(step("bounce", {"service": "f"}), {"until_resolved": "1m"}), report).card()
    assert "\n0 of " in "\n" + world.nod("policy", "replay", str(world.folder / "nod.toml"))[1]
    (freer := world.folder / "freer.toml").write_text(
        (world.folder / "nod.toml").read_text().replace("earn = 2", "")
    )
    assert "\n3 of " in world.nod("policy", "replay", str(freer))[1]

    output = world.nod("policy", "suggest")[1]
    common = {
        "when": 'runbook == "mend" && origin == "trigger:pages"',
        "action": "allow",
        "unattended": True,
        "earn": 3,
    }
    rules = tomllib.loads(output).get("rules", [])
    assert all(re.fullmatch("[23]/24h", rule.pop("limit")) for rule in rules)
    assert rules == [
        common | {"tool": ["snapshot", "restore"]},
        common | {"tool": ["bounce"], "lock": "args.service", "expires": "2h"},
    ], output
    world.configure(CONFIG + output + LOCKED)
    world.restart()
    page(world, fix="mend", service="e").sees("with no model. The change is verified")
    assert "runbook mend" not in world.nod("policy", "suggest")[1]

    world.configure(CONFIG + LOCKED)
    first.tap("Undo")
    first.card(1)
    assert "runbook mend" not in world.nod("policy", "suggest")[1]


@pytest.mark.slow
def test_a_proven_plan_is_drafted_with_or_without_a_card(running):
    world = running

    def fix(service, change):
        return plan(
            change, step("errors", {"service": service}) | {"until": "result.count == 0"}, title=service
        )

    for service in ("api", "web"):
        thread = page(world, fix(service, step("bounce", {"service": service})), report, service=service)
        thread.tap()
        thread.sees("The change is verified")
    assert "draft" not in world.nod("policy", "suggest")[1]
    [id] = re.findall(r"nod runbooks draft (\w+)", world.nod("policy", "suggest", "--min", "2")[1])
    book = tomllib.loads(text := world.nod("runbooks", "draft", id)[1])
    assert book["on"]["trigger"] == "pages" and book["steps"][0]["arguments"] == {"service": "{service}"}
    (world.folder / "runbooks/drafted.toml").write_text(text)
    assert "drafted: <service>" in world.nod("runbooks", "list")[1]

    world.configure(CONFIG + '[[rules]]\ntool = "bounce"\naction = "allow"\n')
    world.restart()

    def draft_of_latest():
        return world.nod("runbooks", "draft", json.loads(world.nod("runs", "list", "--json")[1])[0]["id"])

    free = world.ask(fix("db", step("bounce", {"service": "db"})), report)
    free.sees("The change is verified")
    assert not free.cards and tomllib.loads(draft_of_latest()[1])["steps"][0]["arguments"] == {
        "service": "db"
    }
    world.ask(calls(("bounce", {"service": "db"})), report).sees("Results")
    status, output = draft_of_latest()
    assert status and "has no verified plan" in output
