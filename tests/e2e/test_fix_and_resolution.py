"""An alert's fix begins only while it is wanted, and a resolution proves it only by coming after it."""

import pytest

from nod.store import keys
from tests.e2e.test_incidents import opened, over, send
from tests.e2e.test_runbooks import install, with_tools
from tests.e2e.test_triggers import ENV, trigger, with_channel
from tests.harness.processes import until
from tests.harness.world import ANA, World

CONFIG = f"""
tools.functions = ["ops.py", "runbooks.py"]
{trigger("pages", more="runs_per_hour = 500")}
[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = ["drain", "bounce", "notify"]
action = "allow"
unattended = true
"""
ON = """
description = "Fix it"
params.service = { type = "string", pattern = "^[a-z-]+$" }
on = { trigger = "pages", when = 'alert.fix == "NAME"', arguments = { service = "{alert.service}" } }
"""
DRAIN = '{ tool = "drain", arguments = { name = "{service}" } }'
BOUNCE = '{ tool = "bounce", arguments = { service = "{service}" } }'
RUNBOOKS = {
    "resolves": f'{DRAIN}, {BOUNCE}, {{ until_resolved = "10m" }}',
    "counts": f'{DRAIN}, {BOUNCE}, {{ tool = "errors", arguments = {{ service = "{{service}}" }}, '
    'until = "result.count == 0" }',
}


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world"), CONFIG, env=ENV) as world:
        with_tools(world)
        for name, steps in RUNBOOKS.items():
            install(world, name, f"{ON}steps = [{steps}]")
        yield with_channel(world).start()


@pytest.fixture
def freeze(world):
    yield lambda: world.redis.client.set(keys.FREEZE, ANA)
    thaw(world)


def thaw(world):
    world.redis.client.delete(keys.FREEZE)


@pytest.mark.slow
@pytest.mark.parametrize("fix", ["resolves", "counts"])
def test_a_runbook_whose_alert_resolved_before_its_last_change_is_not_verified(world, freeze, fix):
    with world.holding(fix):
        thread = opened(world, fix=fix, service=fix)
        until(lambda: world.ran(fix))
        freeze()
    send(world, over(thread.alert))
    thread.sees("has resolved")
    thaw(world)
    assert "not verified: the alert resolved before" in thread.sees("has run, with no model").shown
    assert world.ran(fix) == ["drain", "bounce"]
    following = opened(world, fix=fix, service=f"{fix}-next")
    until(lambda: world.ran(f"{fix}-next")[1:])
    send(world, over(following.alert))
    following.sees("with no model. The change is verified")
    assert "Fixed this 0 of 1" in following.sees("Runbook:").shown
