"""With workers.replicas, nothing runs until a real replica holds its start."""

import pytest

from tests.harness.api import TOKEN, Api
from tests.harness.processes import RedisServer, until
from tests.harness.world import ANA, calls, plan, report, step

ENV = {"CI_TOKEN": TOKEN}
CONFIG = """
workers.replicas = 1
hooks.before_tool = "pause.py:pause"

[clients.ci]
secret_env = "CI_TOKEN"
channel = "C0DEPLOYS"

[[rules]]
tool = "ci.build"
action = "allow"
unattended = true
"""
# This hook runs after the replicas have answered, and before "started" is stored.
PAUSE = """
import time
from pathlib import Path

def pause(call):
    here = Path(__file__).parent
    while (here / f"hold-hook-{call['arguments'].get('name')}").exists():
        (here / f"paused-{call['arguments']['name']}").touch()
        time.sleep(0.02)
"""


@pytest.fixture
def world(new_world):
    world = new_world(CONFIG, env=ENV, redis=["--repl-diskless-sync-delay", "0"])
    (world.folder / "pause.py").write_text(PAUSE)
    (folder := world.folder / "replica").mkdir()
    world.replica = RedisServer(folder, "--replicaof", "127.0.0.1", str(world.redis.port))
    world.exits.callback(world.replica.process.kill)
    world.start()
    until(lambda: world.replica.client.info("replication")["master_link_status"] == "up")
    return world


def events(redis, id, kind):
    return [each for each in redis.client.lrange(f"nod:journal:{id}", 0, -1) if f'"type":"{kind}"' in each]


def test_calls_wait_for_the_replica_outlive_their_worker_and_can_be_stopped(world):
    api = Api(world)
    world.replica.process.freeze()
    approved = world.ask(calls(("restart", "api")), report)
    stopped = world.ask(calls(("notify", "db")), report)
    build = api.own("build", "app")
    approved.tap()
    api.reaches(build, "approved")
    assert api.try_start(build).status_code == 202
    for thread in (approved, stopped):
        thread.sees("too few of Redis's replicas answer")
    until(lambda: events(world.redis, build, "stalled"))
    stopped.say("stop")
    until(lambda: events(world.redis, stopped.id, "finished"))
    world.workers[0].kill()
    world.start(bots=0)
    assert (world.ledger(), api.try_start(build).status_code) == ([], 202)

    with world.holding("api"):
        world.replica.process.thaw()
        until(lambda: world.ran("api"))
        assert events(world.replica, approved.id, "started")
    approved.sees("Results: restarted api")
    assert api.start(build).status_code == 200
    assert events(world.replica, build, "started")
    assert world.ran("api", "db") == ["restart"]
    assert sum("replicas" in post.shown for post in approved.posts) == 1


@pytest.mark.slow
@pytest.mark.parametrize("comes_back", [True, False])
def test_a_replica_that_goes_silent_just_as_the_start_is_stored(world, comes_back):
    api = Api(world)
    with world.holding("hook-api"), world.holding("hook-app"):
        thread, build = world.ask(calls(("notify", "api")), report), api.own("build", "app")
        api.reaches(build, "approved")
        api.try_start(build)
        until(lambda: len(list(world.folder.glob("paused-*"))) == 2)
        world.replica.process.freeze()
    until(lambda: events(world.redis, thread.id, "started") and events(world.redis, build, "started"))
    assert (api.try_start(build).status_code, world.ledger()) == (202, [])
    if comes_back:
        world.replica.process.thaw()
    thread.sees("Results: notified api" if comes_back else "Results: Not run: too few")
    assert api.start(build).status_code == (200 if comes_back else 409)
    assert api.get(build)["status"] == ("running" if comes_back else "withdrawn")
    assert world.ran("api") == ["notify"] * comes_back
    assert len(events(world.redis, thread.id, "started")) == 1


@pytest.mark.slow
def test_a_promoted_replica_does_not_repeat_the_call(world):
    with world.holding("api"):
        thread = world.ask(calls(("notify", "api")), report)
        until(lambda: world.ran("api"))
        for process in (world.redis.process, *world.processes):
            process.kill()
    world.replica.client.replicaof("NO", "ONE")
    world.redis = world.replica
    world.start()
    thread.sees("Results: outcome unknown", 40)
    assert world.ran("api") == ["notify"]


@pytest.mark.slow
def test_cards_whose_taps_a_failover_lost_can_be_decided_again(world):
    unsure = step("get_status", "db") | {"until": "result.absent == 0", "within": "0.2s"}
    held = world.ask(plan(step("notify", "db", undo=("notify", "back")), unsure), report)
    asked = world.ask(calls(("restart", "api")), report)
    done = world.ask(plan(step("restart", "web", undo=("notify", "web"))), report)
    done.tap()
    done.sees("Results")
    labels = {"Keep": held, "Approve": asked, "Undo": done}

    def offering(label):
        return [post for post in labels[label].posts if label in post.buttons]

    until(lambda: all(map(offering, labels)))
    world.settle()
    old, promoted = world.redis, world.replica
    promoted.client.replicaof("NO", "ONE")
    for label in labels:
        world.slack.tap(ANA, offering(label)[0], label)
    until(lambda: not any(map(offering, labels)))
    old.process.kill()
    promoted.move_to(old.port)
    world.redis = promoted
    until(lambda: all(map(offering, labels)))
    asked.tap("Deny")
    asked.sees("Results: Denied")


def test_doctor_says_that_replicas_are_lacking(new_world):
    world = new_world("workers.replicas = 1\n")
    assert "Redis has 0 replica(s)" in world.nod("doctor")[1]
    world.model.rejected.clear()  # doctor's question belongs to no thread's script
