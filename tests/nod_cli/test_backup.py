import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nod.store import keys, trust
from nod.store.server import open_store
from nod_cli.up.private_redis import private_redis


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data/redis"


@pytest.fixture
def backup(nod, folder, tmp_path):
    with private_redis(folder) as url:
        store = open_store(url)
        store.redis.hset(keys.lease("worker", "stale"), "token", "old")
        store.redis.xadd(keys.AUDIT, {"r": '{"kind": "before"}'})
        assert nod("backup", "nod.rdb").returncode == 0
        store.redis.xadd(keys.AUDIT, {"r": '{"kind": "archived"}'})
        assert nod("audit", "archive").returncode == 0
        store.redis.xadd(keys.AUDIT, {"r": '{"kind": "lost"}'})
        assert "already running" in nod("restore", "nod.rdb").stderr
    return tmp_path / "nod.rdb"


def kinds(nod):
    return [json.loads(line)["kind"] for line in nod("audit", "export").stdout.splitlines()]


def test_a_restore_notes_its_time_drops_leases_and_keeps_the_old_data(nod, backup, folder):
    began = time.time()
    assert nod("restore", "nod.rdb").returncode == 0
    assert kinds(nod) == ["before", "archived", "restore"]
    assert "3 record(s) are intact" in nod("audit", "verify").stdout
    with private_redis(folder) as url:
        store = open_store(url)
        assert trust.restored_at(store) >= began
        assert store.redis.keys("nod:lease:*") == []
    assert len(list(folder.parent.glob("redis.before-*/appendonly*"))) == 1
    assert backup.stat().st_mode & 0o077 == 0


def test_a_restore_keeps_the_freeze_or_says_that_it_cannot_tell(nod, backup, folder):
    with private_redis(folder) as url:
        open_store(url).redis.set(keys.FREEZE, "U0ANA0001")
    assert "Nod is frozen" in nod("restore", "nod.rdb").stdout
    with private_redis(folder) as url:
        assert open_store(url).redis.get(keys.FREEZE) == b"U0ANA0001"
    shutil.rmtree(folder)
    assert "NOT frozen" in nod("restore", "nod.rdb").stdout


def test_a_backup_replaces_neither_a_pipe_nor_a_link(nod, backup, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ("pipe", "/"):
        assert "Name a file" in nod("backup", name).stderr
    (tmp_path / "link").symlink_to("elsewhere.rdb")
    assert nod("backup", "link").returncode == 0
    assert (tmp_path / "elsewhere.rdb").is_file()


def test_backups_at_once_take_turns(nod, folder):
    with private_redis(folder) as url, ThreadPoolExecutor() as pool:
        redis = open_store(url).redis
        redis.config_set("rdb-key-save-delay", 100_000)  # so that the snapshots overlap
        redis.xadd(keys.AUDIT, {"r": '{"kind": "before"}'})
        done = list(pool.map(lambda _: nod("backup", "nod.rdb"), range(3)))
    assert [each.stderr for each in done] == [""] * 3
    assert nod("restore", "nod.rdb").returncode == 0
    assert kinds(nod) == ["before", "restore"]


@pytest.mark.parametrize("command", [("audit", "archive", "--to"), ("restore", "nod.rdb", "--archive")])
def test_a_folder_that_names_no_place_is_refused(nod, command):
    assert f"{command[-1]} is empty" in nod(*command, "").stderr
    assert "no home folder is known for ~nobody-here." in nod(*command, "~nobody-here/audit").stderr


def test_a_bad_file_changes_nothing(nod, backup):
    backup.write_bytes(backup.read_bytes()[:-30])
    assert "it is damaged" in nod("restore", "nod.rdb").stderr
    backup.write_text("notes")
    assert "is not a backup" in nod("restore", "nod.rdb").stderr
    assert kinds(nod) == ["before", "archived", "lost"]


def test_a_restore_stops_before_it_cuts_the_archive_off(nod, backup, folder, tmp_path):
    archive = folder.parent / "audit"
    assert "holds no audit archive" in nod("restore", "nod.rdb", "--archive", "mistyped").stderr
    assert nod("audit", "archive").returncode == 0
    first = (archive / "audit-000001.jsonl.gz").rename(tmp_path / "first")
    assert "000001.jsonl.gz is missing" in nod("restore", "nod.rdb").stderr
    first.rename(archive / "audit-000001.jsonl.gz")
    assert nod("restore", "nod.rdb").returncode == 0
    assert kinds(nod) == ["before", "archived", "lost", "restore"]


def test_a_restore_in_place_waits_for_its_archive_unless_forced(nod, store, tmp_path):
    store.redis.set(keys.FORMAT, 2)
    store.redis.xadd(keys.AUDIT, {"r": '{"kind": "archived"}'})
    assert nod("audit", "archive", "--to", "archive").returncode == 0
    (tmp_path / "archive").rename(tmp_path / "unmounted")
    assert "--force" in nod("restore", "--in-place").stderr
    assert store.redis.exists(keys.RESTORING) and not store.redis.xlen(keys.AUDIT)
    assert "WARNING" in nod("restore", "--in-place", "--force").stdout
    assert not store.redis.exists(keys.RESTORING)


KILLED = """
import os, pathlib, signal
from nod.store import restoring
from nod_cli import backup

def then_die(*arguments, real={point}):
    real(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

{point} = then_die
backup.restore(pathlib.Path("nod.rdb"), None)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "point", ["backup._copy", "restoring.archiving.catch_up", "restoring.reconcile", "pathlib.Path.rename"]
)
def test_after_a_kill_nothing_opens_until_it_is_repeated(nod, backup, spawn, point):
    assert spawn(KILLED.format(point=point)).wait() < 0
    assert "has not finished" in nod("audit", "verify").stderr or point.endswith("rename")
    assert nod("runs", "list").returncode != 0
    assert nod("restore", "nod.rdb").returncode == 0
    assert kinds(nod) == ["before", "archived", "restore"]
