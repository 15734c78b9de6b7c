"""The supervisor, with small stand-ins for the two sides."""

import json
import os
import shutil
import signal
import socket
import time

import pytest

from nod.store import keys
from nod.store.server import open_store
from nod_cli.up import child
from nod_cli.up.private_redis import private_redis, visit_private_redis

SUPERVISOR = """
import os, sys
from nod_cli.up.supervise import up
sys.exit(up({**os.environ, "PYTHONPATH": "sides"}, 25, lambda: print("ready")))
"""
SIDE = """
import http.server, os, pathlib, runpy, signal, sys, redis
side = sys.argv[1]
if side == os.environ.get("MISCONFIGURED"):
    sys.exit(78)

def finish(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    redis.Redis.from_url(os.environ["REDIS_URL"]).ping()
    pathlib.Path(side + ".finished").touch()
    os._exit(0)

class Healthy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, finish)
runpy.run_path(os.environ["LIFELINE"])["hold_lifeline"]()
pathlib.Path(side + ".pid").write_text(str(os.getpid()))
if side == "bot":
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Healthy).serve_forever()
signal.pause()
"""


@pytest.fixture
def start(spawn, tmp_path):
    for folder, code in [
        ("sides/nod_cli", SIDE),
        ("nod_cli", "raise SystemExit(78)"),
    ]:  # the second is a decoy
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "__init__.py").touch()
        (tmp_path / folder / "__main__.py").write_text(code)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return lambda **variables: spawn(SUPERVISOR, PORT=str(port), LIFELINE=child.__file__, **variables)


@pytest.fixture
def running(start, tmp_path, eventually):
    supervisor = start()
    assert supervisor.stdout.readline() == "ready\n"
    eventually((tmp_path / "worker.pid").read_text, ignoring=FileNotFoundError)
    return supervisor


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_the_sides_stop_before_redis(running, tmp_path, send, number):
    send(running.pid, number)
    assert running.wait() == 0
    assert {path.stem for path in tmp_path.glob("*.finished")} == {"bot", "worker"}
    assert not (tmp_path / "data/redis/redis.sock").exists()


def test_a_side_that_dies_is_restarted(running, tmp_path, eventually):
    first = (tmp_path / "worker.pid").read_text()
    os.kill(int(first), signal.SIGKILL)
    eventually(lambda: (tmp_path / "worker.pid").read_text() not in ("", first))


def test_a_setup_error_stops_everything(start):
    supervisor = start(MISCONFIGURED="worker")
    supervisor.communicate()  # returns once both sides, which share the pipe, are gone too
    assert supervisor.returncode == 78


def test_the_sides_end_with_a_killed_supervisor_and_the_next_one_starts(running, start):
    running.kill()
    running.stdout.read()
    assert start().stdout.readline() == "ready\n"


def test_old_audit_records_leave_the_private_redis_and_a_backup_still_has_them(
    start, nod, tmp_path, eventually
):
    with private_redis(tmp_path / "data/redis") as url:
        for days, kind in ((9, "old"), (6, "recent")):
            at = int((time.time() - days * 86400) * 1000)
            open_store(url).redis.xadd(keys.AUDIT, {"r": f'{{"kind": "{kind}"}}'}, id=f"{at}-0")
    supervisor = start()
    assert supervisor.stdout.readline() == "ready\n"
    with visit_private_redis(tmp_path / "data/redis") as url:
        eventually(lambda: open_store(url).redis.xlen(keys.AUDIT) == 1)
    assert "nod.rdb.audit" in nod("backup", "nod.rdb").stdout
    supervisor.terminate()
    supervisor.wait()

    shutil.rmtree(tmp_path / "data")
    assert nod("restore", "nod.rdb", "--archive", "nod.rdb.audit").returncode == 0
    kinds = [json.loads(line)["kind"] for line in nod("audit", "export").stdout.splitlines()]
    assert kinds == ["old", "recent", "restore"]
