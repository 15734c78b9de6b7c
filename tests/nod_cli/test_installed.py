import subprocess

import pytest

from tests.e2e.test_demo import ask_approve_and_get_the_answer
from tests.harness.clients import CONFIG, ENV, Clients
from tests.harness.processes import until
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


def test_a_script_waits_through_a_restart_of_every_process(installed_nod, tmp_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("no-config")
    (folder / "deploy.sh").write_text('nod gate -- sh -c "echo $1 >>ran"\n')
    with World(tmp_path, CONFIG, env=ENV, afresh=True) as world:
        world.program = [installed_nod]
        with Clients(world.start(), folder) as clients:
            clients.env["PATH"] = f"{installed_nod.parent}:{clients.env['PATH']}"
            approved, denied = (clients.start(tag, program=["sh", "deploy.sh"]) for tag in ("yes-1", "no-1"))
            until(lambda: all("Waiting for approval" in script.output for script in (approved, denied)))
            world.settle()
            for process in [*world.processes, world.redis.process]:
                process.kill()
            world.redis.start()
            world.start(bots=0)
            bot = world.launch("bot", PORT=clients.env["NOD_URL"].rpartition(":")[2])
            until(lambda: " ready" in bot.output, 60)
            assert not (folder / "ran").exists()

            clients.tap("yes-1")
            clients.tap("no-1", "Deny")
            assert (approved.wait(), denied.wait()) == (0, 77)
            clients.settled("yes-1", "Exited with status 0")
            assert (folder / "ran").read_text() == "yes-1\n"
            assert len(clients.cards("yes-1")) == 1


def test_the_demo_works_from_an_installed_copy(installed_nod):
    ask_approve_and_get_the_answer(installed_nod)
