"""A run that leaves out `until_resolved` does not show that the runbook ends its alert."""

from tests.e2e.test_triggers import ALERTS, roots, trigger, with_channel
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import Thread, calls, report

CONFIG = f"""
tools.functions = ["ops.py", "services.py"]
{trigger("pages")}
[[rules]]
tool = "bounce"
when = 'runbook == "revive"'
action = "allow"
unattended = true
earn = 1
"""
TOOLS = '''
from pathlib import Path

BOUNCED = Path(__file__).with_name("bounced")


def bounce() -> str:
    """Restart the service."""
    BOUNCED.touch()
    return "bounced"


def get_rollout() -> dict:
    """Say whether the restart is complete."""
    return {"complete": BOUNCED.exists()}
'''
RUNBOOK = """
description = "Restart the service"
on = { trigger = "pages", when = "true" }
steps = [{ tool = "bounce" }, { tool = "get_rollout", until = "result.complete" }, { until_resolved = "10m" }]
"""


def test_a_run_with_no_alert_earns_no_trust(new_world):
    world = with_channel(new_world(CONFIG, env={"PAGES_SECRET": SECRET}))
    (world.folder / "services.py").write_text(TOOLS)
    (world.folder / "runbooks").mkdir()
    (world.folder / "runbooks/revive.toml").write_text(RUNBOOK)
    drill = world.start().ask(calls(("revive", {})), report)
    drill.tap()
    drill.sees("Results: The plan succeeded")

    assert deliver(world, group("Slow")).is_success
    paged = Thread(world, "", [], ALERTS)
    [paged.root] = until(lambda: roots(world, "Slow"))
    assert "Approve" in paged.card().buttons
    assert "Fixed this 1" not in paged.card().shown
