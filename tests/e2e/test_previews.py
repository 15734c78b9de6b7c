"""What a call would do, shown on its card and checked again before it runs."""

import pytest

from tests.harness.processes import until
from tests.harness.world import ANA, calls, report

CONFIG = """
[tools.commands.apply]
description = "Apply a plan"
argv = ["echo", "applied", "{file}"]
preview = ["cat", "{file}"]
params.file = { type = "string" }
"""


def test_a_preview_that_changed_is_shown_and_asked_about_again(world):
    (world.folder / "plan").write_text("replicas: 2\n")
    thread = world.ask(calls(("apply", {"file": "plan"})), report)
    assert "Preview\nreplicas: 2" in thread.card().shown
    (world.folder / "plan").write_text("replicas: 0\n")
    thread.tap()
    assert "-replicas: 2\n+replicas: 0" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("Results: applied plan")
    assert [record["kind"] for record in thread.audit].count("start") == 1


def test_a_failed_preview_is_shown_and_can_be_approved(world):
    thread = world.ask(calls(("apply", {"file": "absent"})), report)
    assert "The preview failed" in thread.card().shown
    thread.tap()
    thread.sees("Results: applied absent")


def test_an_edit_that_changes_the_preview_is_shown_before_it_runs(world):
    for name in ("mild", "drastic"):
        (world.folder / name).write_text(name.upper())
    thread = world.ask(calls(("apply", {"file": "mild"})), report)
    thread.edit({"file": "drastic"})
    assert "DRASTIC" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("Results")


@pytest.mark.slow
def test_a_preview_that_kills_its_worker_is_given_up(new_world):
    world = new_world(lease="1s")
    with (world.folder / "ops.py").open("a") as ops:
        ops.write("\nrestart.preview = lambda name, note: os.kill(os.getpid(), signal.SIGKILL)\n")
    thread = world.start().ask(calls(("restart", "api")), report)
    for _ in range(3):
        until(lambda: not world.workers[-1].alive)
        world.workers.append(world.launch("worker"))
    assert "The preview failed" in thread.card().shown
    thread.tap()
    thread.sees("restarted api")


def test_chatter_during_a_preview_does_not_cost_the_card_its_preview(new_world):
    world = new_world()
    with (world.folder / "ops.py").open("a") as ops:
        ops.write(
            "\ndef _plan(name, note):\n"
            "    _record('plan', str(len((HERE / 'ledger').read_text().splitlines())))\n"
            "    return 'the plan'\n"
            "restart.preview = _plan\n"
        )
    gates = [world.folder / f"hold-{number}" for number in range(4)]
    for gate in gates:
        gate.touch()
    thread = world.start().ask(calls(("restart", "api")), report)
    for number, gate in enumerate(gates):
        until(lambda name=str(number): world.ran(name))
        world.slack.say(ANA, thread.channel, f"<@{world.slack.bot_user_id}> help", thread_ts=thread.root.ts)
        until(
            lambda count=number + 1: (
                "".join(world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)).count('"dismissed"')
                == count
            )
        )
        gate.unlink()
    assert "the plan" in thread.card().shown


def test_the_preview_is_checked_after_the_hook_however_long_that_takes(new_world, tmp_path):
    (tmp_path / "hooks.py").write_text(
        "import pathlib\n"
        "def meanwhile(event):\n"
        "    if (change := pathlib.Path(__file__).with_name('change')).exists():\n"
        "        change.replace(change.with_name('plan'))\n"
    )
    world = new_world('hooks.before_tool = "hooks.py:meanwhile"\n' + CONFIG).start()
    (world.folder / "plan").write_text("replicas: 2\n")
    thread = world.ask(calls(("apply", {"file": "plan"})), report)
    thread.card()
    (world.folder / "change").write_text("replicas: 0\n")
    thread.tap()
    until(lambda: [record["kind"] for record in thread.audit][3:])
    assert [record["kind"] for record in thread.audit] == ["request", "verdict", "vote", "verdict"]
    assert "+replicas: 0" in thread.card(1).shown
