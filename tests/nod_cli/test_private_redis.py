import os
import signal

import pytest
from redis import Redis, RedisError

from nod.errors import SetupError
from nod_cli.up.private_redis import private_redis

OWNER = """
import pathlib, signal, redis
from nod_cli.up.private_redis import private_redis
with private_redis(pathlib.Path({folder!r})) as url:
    print(redis.Redis.from_url(url).set("kept", "yes"))
    signal.pause()
"""


@pytest.mark.parametrize("name", ["a b#", "deep" * 40], ids=["odd", "long"])
@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["owner", "everything"])
def test_data_survives_a_kill(spawn, tmp_path, name, kill):
    owner = spawn(OWNER.format(folder=name))
    assert owner.stdout.readline() == "True\n"
    kill(owner.pid, signal.SIGKILL)
    owner.wait()
    with private_redis(tmp_path / name) as url:
        assert Redis.from_url(url).get("kept") == b"yes"


def test_it_is_private_and_durable(tmp_path):
    with private_redis(tmp_path) as url:
        settings = Redis.from_url(url).config_get()
        assert (settings["port"], settings["appendfsync"]) == ("0", "always")
        assert (tmp_path / "redis.sock").stat().st_mode & 0o077 == 0


def test_a_second_user_of_the_folder_is_refused(tmp_path):
    with private_redis(tmp_path) as url:
        with pytest.raises(SetupError, match="already running"), private_redis(tmp_path):
            pass
        assert Redis.from_url(url).ping()


def test_it_comes_back_after_dying(tmp_path, eventually):
    with private_redis(tmp_path) as url:
        client = Redis.from_url(url)
        first = client.info()["process_id"]
        os.kill(first, signal.SIGKILL)
        eventually(lambda: client.info()["process_id"] != first, ignoring=RedisError)


def test_a_missing_program_gives_the_line_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="install redis"), private_redis(tmp_path):
        pass
