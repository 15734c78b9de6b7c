"""Workers of two versions at once."""

import pytest

from tests.harness.processes import until
from tests.harness.world import calls, report

pytestmark = pytest.mark.slow

ADDED = '''

def bounce(name: str) -> str:
    """New in this version."""
    _record("bounce", name)
    return f"bounced {name}"
'''


def deploy(world, change):
    ops = world.folder / "ops.py"
    ops.write_text(change(ops.read_text()))
    return world.start(bots=0).workers[-1]


@pytest.mark.parametrize(
    ("tool", "change"),
    [("bounce", lambda code: code + ADDED), ("restart", lambda code: code.replace("restarted", "bounced"))],
    ids=["added", "changed"],
)
def test_an_old_worker_leaves_approved_calls_to_a_new_one(new_world, tool, change):
    world = new_world().start()
    old, new = world.workers[0], deploy(world, change)
    old.freeze()
    threads = [world.ask(calls((tool, f"n{number}")), report) for number in range(6)]
    for thread in threads:
        thread.card()
    world.settle()
    old.thaw()
    new.freeze()
    for thread in threads:
        thread.tap()
    until(lambda: all('"deferred"' in world.redis.client.lindex(f"nod:journal:{t.id}", -1) for t in threads))
    new.thaw()
    for thread in threads:
        thread.sees("bounced")
        assert len(thread.cards) == 1
    assert [entry["pid"] for entry in world.ledger()] == [new.pid] * 6


def test_a_call_whose_tool_is_gone_for_good_ends_after_the_stated_time(new_world):
    world = new_world('workers.rollout = "1s"\n').start(workers=0)
    deploy(world, lambda code: code + ADDED)
    thread = world.ask(calls(("bounce", "api")), report)
    thread.card()
    world.workers[0].kill()
    deploy(world, lambda code: code.removesuffix(ADDED))
    thread.tap()
    thread.sees("no tool named 'bounce'")
