import subprocess

import pytest

from tests.e2e.test_demo import ask_approve_and_get_the_answer
from tests.harness.world import World, calls, report

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_init_works_outside_the_checkout(installed_nod, tmp_path, clean_env):
    subprocess.run([installed_nod, "init"], cwd=tmp_path, env=clean_env, check=True)
    for name in ("nod.toml", "ops.py", ".env.example", "slack-manifest.json"):
        assert (tmp_path / name).read_text()


def test_an_approval_outlives_every_process_of_an_installed_copy(installed_nod, tmp_path):
    with World(tmp_path, afresh=True) as world:
        world.program = [installed_nod]
        thread = world.start().ask(calls(("restart", "api")), report)
        thread.card()
        world.settle()
        world.redis.process.kill()
        world.redis.start()
        world.restart()
        thread.tap()
        thread.sees("restarted api")
        assert world.ran("api") == ["restart"]


def test_the_demo_works_from_an_installed_copy(installed_nod):
    ask_approve_and_get_the_answer(installed_nod)
