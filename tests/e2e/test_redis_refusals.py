"""A Redis that answers, but takes no writes or is not the right one."""

from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest
from structlog.testing import capture_logs

from nod.store.connection import Store, connect, reconnect
from nod_demo.model import Say
from tests.chaos.clients import CLIENT, ENVIRONMENT
from tests.harness.api import Api
from tests.harness.processes import RedisServer, free_port, until
from tests.harness.world import calls, report
from workers.serve import clear_workspaces


def health(world):
    return httpx.get(f"{world.bots[-1].url}/healthz", trust_env=False).text


def doctor(world):
    return world.nod("doctor", NOD_CONFIG=str(world.folder / "absent.toml"))[1]  # so it asks no model


def second_redis(world, *settings):
    (folder := world.folder / "second").mkdir()
    server = RedisServer(folder, *settings)
    world.exits.callback(server.process.kill)
    return server


@pytest.mark.parametrize("serves_stale", ["yes", "no"])
def test_a_failover_in_which_the_old_primary_keeps_its_clients(new_world, serves_stale):
    with TemporaryDirectory() as short:
        old, new, address = (Path(short, name) for name in ("old", "new", "address"))
        address.symlink_to(old)  # stands for a DNS name
        settings = ["--unixsocket", str(old), "--repl-diskless-sync-delay", "0"]
        world = new_world(redis=settings, env={"REDIS_URL": f"unix://{address}"}).start()
        primary = world.redis.client
        replica = second_redis(
            world, "--unixsocket", str(new), "--replicaof", "127.0.0.1", str(world.redis.port)
        )
        waiting = world.ask(calls(("restart", "api")), report)
        waiting.card()
        with world.holding("db"):
            running = world.ask(calls(("notify", "db")), report)
            until(lambda: world.ran("db"))
            primary.set("marker", 1)
            until(lambda: replica.client.get("marker"))
            primary.config_set("replica-serve-stale-data", serves_stale)
            primary.replicaof("127.0.0.1", free_port())
            replica.client.replicaof("NO", "ONE")
        until(lambda: "waiting for Redis" in world.workers[0].output)
        assert "is a replica" in health(world)
        assert "is a replica" in doctor(world)

        (moved := Path(short, "moved")).symlink_to(new)
        moved.replace(address)
        running.sees("Results: notified db")
        until(lambda: world.healthy(world.bots[0]))
        waiting.tap()
        waiting.sees("Results: restarted api")
        assert world.ran("api", "db") == ["notify", "restart"]


def test_a_result_is_kept_while_replicas_are_too_few(new_world):
    world = new_world().start()
    with world.holding("api"):
        thread = world.ask(calls(("notify", "api")), report)
        until(lambda: world.ran("api"))
        world.redis.client.config_set("min-replicas-to-write", 1)
    until(lambda: "waiting for Redis" in world.workers[0].output)
    assert "min-replicas-to-write" in health(world)
    world.redis.client.config_set("min-replicas-to-write", 0)
    thread.sees("Results: notified api")


def test_retention_makes_room_in_a_full_redis(new_world):
    world = new_world().start()
    waiting, finished = world.ask(calls(("restart", "api")), report), world.ask(Say("done"))
    waiting.card()
    finished.sees("done")
    world.settle()
    redis = world.redis.client
    redis.setrange("nod:output:big", 20_000_000, "x")
    redis.sadd(f"nod:belongings:{finished.id}", "nod:output:big")
    redis.config_set("maxmemory", 15_000_000)
    assert "Redis is full" in health(world)
    assert "Redis is full" in doctor(world)

    world.restart('limits.retention = "1s"\n')
    until(lambda: world.healthy(world.bots[-1]))
    assert not finished.id
    waiting.tap()
    waiting.sees("Results: restarted api")


def test_a_second_slack_app_is_refused(new_world):
    world = new_world().start(workers=0)
    world.slack.bot_user_id = "U0OTHER01"
    status, output = world.nod("bot", PORT=str(free_port()))
    assert (status, "serves another Slack app" in output) == (78, True)
    assert "serves another Slack app" in doctor(world)
    world.redis.client.delete("nod:slack-app")
    world.start(workers=0)
    assert world.redis.client.get("nod:slack-app") == "U0OTHER01"


def test_only_the_redis_that_removed_a_conversation_has_its_workspace_removed(new_world):
    world = new_world().start()
    thread = world.ask(Say("done"))
    thread.sees("done")
    (workspace := world.folder / "data/workspaces" / thread.id).mkdir(parents=True)
    world.start(bots=0, REDIS_URL=second_redis(world).url)
    until(lambda: "keeping workspaces" in world.workers[-1].output)
    assert workspace.exists()
    world.nod("runs", "purge", thread.id)
    world.start(bots=0)
    until(lambda: not workspace.exists())


def test_an_unknown_workspace_is_reported_once(new_world, tmp_path):
    store, reported = Store(new_world().redis.url), set()
    (tmp_path / "workspaces/0123456789abcdef").mkdir(parents=True)
    with capture_logs() as logs:
        for _ in range(2):
            clear_workspaces(store, tmp_path, reported)
    assert [each["first"] for each in logs] == [["0123456789abcdef"]]


def test_a_password_is_refused_unescaped_works_escaped_and_is_never_shown(new_world):
    world = new_world()
    world.redis.client.config_set("requirepass", "6379/opensesame")
    url = f"redis://:6379/opensesame@127.0.0.1:{world.redis.port}/0"
    for command in (["bot"], ["worker"], ["up"], ["runs", "list"], ["audit", "verify"]):
        status, output = world.nod(*command, REDIS_URL=url)
        assert (status, "%2F" in output) == (78, True)
    assert "%2F" in world.nod("doctor", REDIS_URL=url, NOD_CONFIG=str(world.folder / "absent.toml"))[1]
    assert world.nod("runs", "list", REDIS_URL=url.replace("/open", "%2Fopen"))[0] == 0
    assert "opensesame" not in world.logs


@pytest.mark.slow
def test_a_demoted_primary_is_not_believed_that_a_clients_call_is_unknown(new_world):
    world = new_world(CLIENT, env=ENVIRONMENT).start(workers=0)
    world.redis.client.replicaof("127.0.0.1", free_port())
    assert Api(world).send("GET", f"calls/{'0' * 24}").status_code == 503
    world.redis.client.replicaof("NO", "ONE")
    assert Api(world).send("GET", f"calls/{'0' * 24}").status_code == 404


def test_a_connection_that_is_in_use_at_a_demotion_is_not_used_again(world):
    client = connect(world.redis.url)
    with client.pipeline() as busy:
        busy.watch("key")
        old = busy.client_id()
        reconnect(client)
    assert client.client_id() != old
