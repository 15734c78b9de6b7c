"""Whoever held the lock may have fixed what the alert is about."""

from tests.e2e.test_incidents import opened
from tests.e2e.test_triggers import ALERTS, roots, trigger, with_channel
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import Thread, calls, report

CONFIG = f"""
{trigger("pages")}
[[rules]]
tool = ["drain", "restart"]
action = "allow"
unattended = true
lock = "args.name"
"""
RUNBOOK = """
description = "Restart the database"
on = { trigger = "pages", when = "true" }
steps = [{ tool = "restart", arguments = { name = "db" } }]
"""


def test_an_alerts_runbook_that_waited_for_a_lock_asks_before_it_runs(new_world):
    world = with_channel(new_world(CONFIG, env={"PAGES_SECRET": SECRET}))
    (world.folder / "runbooks").mkdir()
    (world.folder / "runbooks/revive.toml").write_text(RUNBOOK)
    world.start()
    paged = Thread(world, "", [], ALERTS)
    with world.holding("db"):
        world.ask(calls(("drain", "db")), report)
        until(lambda: world.ran("db"))
        assert deliver(world, group("Slow")).is_success
        [paged.root] = until(lambda: roots(world, "Slow"))
        paged.sees("Waits for the lock")
    assert "may have fixed" in paged.card().shown and world.ran("db") == ["drain"]
    paged.tap()
    until(lambda: world.ran("db") == ["drain", "restart"])


def test_so_does_a_change_that_the_model_makes_in_an_alerts_run(new_world):
    world = with_channel(new_world(CONFIG, env={"PAGES_SECRET": SECRET})).start()
    with world.holding("db"):
        world.ask(calls(("drain", "db")), report)
        until(lambda: world.ran("db"))
        paged = opened(world, calls(("restart", "db")), report)
        until(lambda: world.redis.client.exists("nod:lock-waiters"))
    assert "may have fixed" in paged.card().shown and world.ran("db") == ["drain"]
