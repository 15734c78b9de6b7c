"""One tap for a whole change, with its check and its way back."""

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, DORA, calls, plan, report, step

CONFIG = f"""
[tools.commands.apply]
description = "Apply a file"
argv = ["touch", "{{file}}.applied"]
preview = ["cat", "{{file}}"]
params.file = {{ type = "string" }}

[tools.commands.get_file]
description = "Read a file"
argv = ["cat", "{{file}}"]
params.file = {{ type = "string" }}

[tools.commands.get_slowly]
description = "Read slowly"
argv = ["sleep", "60"]
timeout = "0.2s"

[[rules]]
tool = "drain"
when = 'args.name.startsWith("strict")'
action = "ask"
approvers = ["{DORA}"]
"""


def check(file, until="result.errors < 0.01", within="20s"):
    return {
        "tool": "get_file",
        "arguments": {"file": file},
        "until": until,
        "within": within,
        "every": "0.2s",
    }


def ran(world, prefix):
    return [
        f"{each['tool']} {each['name'].removeprefix(prefix)}"
        for each in world.ledger()
        if each["name"].startswith(prefix)
    ]


def test_twelve_steps_take_one_tap_and_no_model_call_in_between(world):
    thread = world.ask(plan(*(step("restart", f"node-{n}") for n in range(12))), report)
    thread.tap()
    thread.sees("The plan succeeded")
    assert ran(world, "node-") == [f"restart {n}" for n in range(12)]
    assert (len(thread.cards), len(thread.requests)) == (1, 2)
    starts = [each for each in thread.audit if each["kind"] == "start"]
    assert [(each["permit"], each["approved_by"]) for each in starts] == [("votes", [ANA])] + [
        ("plan", [ANA])
    ] * 12


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (step("wipe", "refused"), "Step 2 (wipe): Denied by rule"),
        (step("restart", "refused", undo=("wipe", "refused")), "The undo of step 2 (wipe): Denied by rule"),
        (step("restart", {"nome": "refused"}), "Step 2 (restart): Invalid arguments"),
        (step("teleport", "refused"), "Step 2 (teleport): There is no tool"),
        (step("python", {"code": "1"}), "Step 2 (python): A step is a plain tool"),
        (step("run_plan", {"title": "t", "steps": [step("restart", "refused")]}), "A step is a plain tool"),
        (step("notify", "refused") | {"until": "true"}, "must be allowed and read_only"),
        (check("x", until="result.errors <"), "Step 2: this is not a valid CEL condition"),
        (check("x", within="soon"), "Step 2: write a duration"),
    ],
)
def test_a_bad_step_or_undo_refuses_the_plan_before_any_card(world, bad, told):
    thread = world.ask(plan(step("notify", "refused"), bad), report)
    thread.sees("Results")
    assert told in thread.requests[1].new_results[0]
    assert (thread.cards, world.ran("refused")) == ([], [])


def test_a_plan_holds_a_hundred_steps_and_needs_no_card_if_all_are_allowed(world):
    world.ask(plan(*[step("notify", "many")] * 101), report).sees("at most 100 steps")
    thread = world.ask(plan(*[step("notify", "many")] * 100), report)
    thread.sees("The plan succeeded")
    assert (thread.cards, len(world.ran("many"))) == ([], 100)


def test_an_undos_own_approvers_are_needed(world):
    thread = world.ask(plan(step("restart", "strict", undo=("drain", "strict"))), report)
    thread.tap(user=ANA)
    thread.tap(user=BEN)
    thread.told(BEN, "approval of someone else")
    assert world.ran("strict") == []
    thread.tap(user=DORA)
    thread.sees("The plan succeeded")


def test_a_failed_step_withdraws_the_rest_and_undoes_the_finished_ones_in_reverse(world):
    steps = [step("restart", f"back-{n}", undo=("drain", f"back-{n}")) for n in (1, 2)]
    failing = step("drain", {"name": "back-4", "fail": True}, undo=("restart", "back-4"))
    thread = world.ask(plan(*steps, step("notify", "back-3"), failing, step("restart", "back-5")), report)
    thread.tap()
    told = thread.sees("Results").shown
    assert ran(world, "back-") == ["restart 1", "restart 2", "notify 3", "drain 4", "drain 2", "drain 1"]
    assert "Step 5 (restart): did not run" in told
    assert "Still in effect: step 3." in told


def test_nothing_runs_after_a_failed_undo_and_people_are_told(world):
    first = step("restart", "stuck-1", undo=("drain", "stuck-1"))
    second = step("restart", "stuck-2", undo=("drain", {"name": "stuck-2", "fail": True}))
    thread = world.ask(plan(first, second, step("drain", {"name": "stuck-3", "fail": True})), Say("Sorry."))
    thread.tap()
    assert "Still in effect: step 1, 2." in thread.sees("and so did an undo").shown
    thread.sees("Sorry.")
    assert ran(world, "stuck-") == ["restart 1", "restart 2", "drain 3", "drain 2"]


def tries(world, thread):
    return sum(
        '"type":"checked"' in event for event in world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)
    )


def test_a_check_is_repeated_through_errors_until_it_is_true(world):
    thread = world.ask(plan(step("restart", "checked"), check("health"), step("notify", "checked")), report)
    thread.tap()
    # at first the file is missing
    for content in (
        "not JSON",
        '{"other": 1}',
        '{"errors": 1}',
        '{"errors": 0}',
    ):
        seen = tries(world, thread)
        until(lambda seen=seen: tries(world, thread) > seen + 1)
        assert world.ran("checked") == ["restart"]
        (world.folder / "health").write_text(content)
    thread.sees("The plan succeeded")
    assert world.ran("checked") == ["restart", "notify"]


def test_a_check_that_runs_out_rolls_back(world):
    (world.folder / "sick").write_text("degraded")
    sick = check("sick", until='result == "healthy"', within="0.5s")
    thread = world.ask(plan(step("restart", "sick", undo=("drain", "sick")), sick), report)
    thread.tap()
    assert 'Its last try: the result is "degraded"' in thread.sees("Its undos ran").shown
    assert (world.ran("sick"), len(thread.cards)) == (["restart", "drain"], 1)


def test_a_stop_runs_no_undo(world):
    thread = world.ask(plan(step("restart", "halted", undo=("drain", "halted")), check("never")), report)
    thread.tap()
    until(lambda: tries(world, thread))
    thread.say("stop")
    assert "Still in effect: step 1." in thread.sees("The change: Still").shown
    world.settle()
    assert world.ran("halted") == ["restart"]


def test_a_changed_preview_asks_again_for_that_step_alone(world):
    (world.folder / "manifest").write_text("replicas: 2\n")
    thread = world.ask(
        plan(step("restart", "pre-1"), step("apply", {"file": "manifest"}), step("restart", "pre-2")), report
    )
    thread.card()
    (world.folder / "manifest").write_text("replicas: 0\n")
    thread.tap()
    assert "+replicas: 0" in thread.card(1).shown
    assert (ran(world, "pre-"), (world.folder / "manifest.applied").exists()) == (["restart 1"], False)
    thread.tap(index=1)
    thread.sees("The plan succeeded")
    assert (ran(world, "pre-"), len(thread.cards)) == (["restart 1", "restart 2"], 2)


def test_a_call_that_was_denied_cannot_come_back_in_a_plan(world):
    thread = world.ask(calls(("restart", "again")), plan(step("restart", "again")), report)
    thread.tap("Deny")
    thread.sees("Step 1 (restart) was denied earlier")


def test_a_plan_goes_on_after_a_restart_by_the_rules_of_that_time(new_world):
    world = new_world(CONFIG).start()
    thread = world.ask(
        plan(step("restart", "a", undo=("notify", "a")), check("health"), step("drain", "a")), report
    )
    thread.tap()
    until(lambda: tries(world, thread))
    world.restart(CONFIG + '[[rules]]\ntool = "drain"\naction = "deny"\n')
    (world.folder / "health").write_text('{"errors": 0}')
    thread.sees("Step 3 (drain): denied")
    assert world.ran("a") == ["restart", "notify"]


def test_nothing_runs_after_an_unknown_outcome(new_world):
    world = new_world().start()
    steps = [step("restart", name, undo=("drain", name)) for name in ("a", "b", "c")]
    thread = world.ask(plan(*steps), Say("Look."))
    with world.holding("b"):
        thread.tap()
        until(lambda: world.ran("b"))
        world.restart()
    assert "Step 2 (restart): unknown" in thread.sees("so nothing more ran").shown
    thread.sees("Look.")
    assert ran(world, "") == ["restart a", "restart b"]


def test_an_operators_own_run_plan_keeps_its_name(new_world, tmp_path):
    (tmp_path / "own.py").write_text(
        'def run_plan(name: str) -> str:\n    """Terraform."""\n    return "planned"\n'
    )
    world = new_world('tools.functions = ["ops.py", "own.py"]\n').start()
    thread = world.ask(calls(("run_plan", "infra")), report)
    thread.tap()
    thread.sees("Results: planned")


def test_a_read_that_times_out_undoes_nothing(world):
    steps = step("restart", "slow-read", undo=("drain", "slow-read")), step("get_slowly", {})
    thread = world.ask(plan(*steps), report)
    thread.tap()
    assert "outcome unknown" in thread.sees("Results").shown
    assert world.ran("slow-read") == ["restart"]
