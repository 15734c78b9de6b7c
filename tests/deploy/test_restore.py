"""Backup and restore, with the commands that docs/backup.md gives."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.world import ANA, World, calls, report

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/backup.md").read_text()

pytestmark = pytest.mark.skipif(not shutil.which("redis-cli"), reason="needs redis-cli")


def follow(heading, folder, **variables):
    command = re.search(rf"## {heading} with your own Redis\n.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    if not (folder / "deploy").exists():
        (folder / "deploy").symlink_to(ROOT / "deploy")
    env = {"PATH": os.environ["PATH"], **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(
        ["sh", "-ec", command], cwd=folder, env=env, capture_output=True, text=True, timeout=30
    )


def test_a_waiting_approval_survives_and_nothing_runs_twice(tmp_path):
    with World(tmp_path, redis=("--repl-diskless-sync-delay", "0")) as world:
        world.start()
        waits, ran_since = (world.ask(calls(("restart", name)), report) for name in ("api", "db"))
        waits.card(), ran_since.card()
        world.settle()
        assert follow("Backup", tmp_path, REDIS_URL=world.redis.url).returncode == 0
        stale_tap = world.slack.tap_payload(ANA, ran_since.card(), "Approve")
        ran_since.tap()
        ran_since.sees("restarted db")

        for process in [*world.processes, world.redis.process]:
            process.kill()
        world.redis.folder = tmp_path / "restored"
        restored = follow("Restore", tmp_path, REDIS_FOLDER=world.redis.folder)
        assert restored.returncode == 0, restored.stderr
        world.redis.start()
        status, output = world.nod("worker")
        assert status and "nod restore --in-place" in output
        assert world.nod("restore", "--in-place")[0] == 0
        world.start()

        assert world.slack.send(stale_tap).ok
        ran_since.sees("Possibly run already")
        waits.tap(index=1)
        waits.sees("Held, because Nod is frozen")
        assert world.ran("api") == []

        waits.say("unfreeze", user=ANA)
        waits.sees("restarted api")
        assert (world.ran("api"), world.ran("db")) == (["restart"], ["restart"])


def test_a_broken_backup_leaves_no_data(tmp_path):
    (tmp_path / "nod.rdb").write_bytes(b"REDIS0009\xfa")
    result = follow("Restore", tmp_path, REDIS_FOLDER="restored")
    assert result.returncode == 1
    assert "cannot load" in result.stderr
    assert [path.name for path in (tmp_path / "restored").iterdir()] == ["restore.log"]


def test_existing_data_is_left_alone(tmp_path):
    (tmp_path / "nod.rdb").write_bytes(b"REDIS0009")
    (tmp_path / "redis/appendonlydir").mkdir(parents=True)
    result = follow("Restore", tmp_path, REDIS_FOLDER="redis")
    assert result.returncode == 1
    assert "move its files aside" in result.stderr
    assert (tmp_path / "redis/appendonlydir").is_dir()
