from contextlib import ExitStack

import pytest

from tests.harness.world import World


@pytest.fixture(scope="module")
def shared_world(request, tmp_path_factory):
    """One running installation for a module, set up with the module's CONFIG and ENV."""
    config, env = getattr(request.module, "CONFIG", ""), getattr(request.module, "ENV", None)
    with World(tmp_path_factory.mktemp("world"), config, env=env) as world:
        yield world.start()


@pytest.fixture
def world(shared_world):
    """Each test has the minute's Slack updates to itself, or a redraw could wait for the next minute."""
    for key in shared_world.redis.client.scan_iter("nod:progress-updates:*", count=10_000):
        shared_world.redis.client.delete(key)
    yield shared_world
    shared_world.slack.intercept = shared_world.slack.after = None
    shared_world.check()


@pytest.fixture
def new_world(tmp_path):
    """For a test that kills, freezes or reconfigures something."""
    with ExitStack() as exits:
        yield lambda *args, **options: exits.enter_context(World(tmp_path, *args, **options))
