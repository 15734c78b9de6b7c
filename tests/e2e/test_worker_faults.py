"""Workers that die, freeze or are told to stop."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

from nod.runtime.service import POLLING_THREADS
from nod.store.connection import Store
from nod_demo.model import Say, Stall
from tests.harness.processes import until
from tests.harness.world import calls, report


def running_in(world, name):
    pid = until(lambda: [entry["pid"] for entry in world.ledger() if entry["name"] == name])[-1]
    return next(worker for worker in world.workers if worker.pid == pid)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_cut_tool_is_outcome_unknown_everywhere_and_is_not_repeated(new_world, fault):
    world = new_world().start(workers=2)
    with world.holding("api"):
        thread = world.ask(calls(("restart", "api"), ("notify", "after")), report)
        thread.tap()
        victim = running_in(world, "api")
        getattr(victim, fault)()
        thread.sees("Results: outcome unknown")
    if fault == "freeze":
        victim.thaw()
        until(lambda: "another process" in victim.output)
    world.settle()
    assert "outcome unknown" in thread.card().shown
    thread.sees("restart: outcome unknown")
    assert world.ran("api", "after") == ["restart"]


def test_model_calls_and_repeatable_tools_are_repeated(new_world):
    world = new_world('[[rules]]\ntool = "drain"\naction = "ask"\nidempotent = true\n').start()
    with world.holding("node"), world.holding("api"):
        thinking = world.ask([Stall(30), Say("second try")])
        reading = world.ask(calls(("get_status", "api")), report)
        draining = world.ask(calls(("drain", "node")), report)
        draining.tap()
        until(lambda: len(world.ledger()) == 2 and thinking.requests)
        world.workers[0].kill()
    world.start(bots=0)
    thinking.sees("second try")
    reading.sees("Results: api is up")
    draining.sees("Results: drained node")
    assert (len(world.ledger()), len(draining.cards)) == (4, 1)


def test_a_call_that_kills_its_worker_is_given_up_and_the_others_go_on(new_world):
    world = new_world(lease="1s").start()
    waiting = world.ask(calls(("restart", "api")), report)
    waiting.card()
    poison = world.ask(calls(("get_status", {"name": "bomb", "crash": True})), report)
    for _ in range(3):
        until(lambda: not world.workers[-1].alive)
        world.workers.append(world.launch("worker"))
    poison.sees("given up")
    waiting.tap()
    waiting.sees("restarted api")
    assert len(world.ran("bomb")) == 3


def test_a_deploy_lets_tools_finish_and_hands_over_without_waiting_for_the_lease(new_world):
    world = new_world(lease="10m").start()
    old = world.workers[0]
    with world.holding("api"):
        acting = world.ask(calls(("notify", "api")), calls(("notify", "next")), report)
        thinking = world.ask([Stall(60), Say("taken over")])
        until(lambda: world.ran("api") and thinking.requests)
        old.terminate()
        world.start(bots=0)
        thinking.sees("taken over")
        assert old.alive
    acting.sees("Results: notified next")
    assert old.wait(10) == 0
    assert acting.requests[1].new_results == ["notified api"]
    assert running_in(world, "next") is not old


def test_a_tool_that_outlasts_the_grace_period_is_outcome_unknown(new_world):
    world = new_world('workers.grace = "0.3s"\n', lease="10m").start(workers=2)
    with world.holding("api"):
        thread = world.ask(calls(("notify", "api")), report)
        running_in(world, "api").terminate()
        thread.sees("Results: outcome unknown")


def test_a_dead_workers_conversation_is_due_when_its_lease_ends(new_world):
    world = new_world(lease="5s").start()
    thread = world.ask(Stall(30))
    until(lambda: thread.requests)
    world.workers[0].kill()
    assert 0 < world.redis.client.zscore("nod:due:worker", thread.id) - time.time() <= 5


HOG = '''
import ctypes

def get_stuck(name: str) -> str:
    """Keeps the interpreter to itself."""
    ctypes.PyDLL(None).sleep(3)
    return "free again"
'''


def test_a_worker_that_could_not_renew_takes_no_lease_from_itself(new_world):
    world = new_world('tools.functions = ["ops.py", "hog.py"]\n')
    (world.folder / "hog.py").write_text(HOG)
    world.start()
    redis = world.redis.client
    with world.holding("good"):
        good = world.ask(calls(("notify", "good")), report)
        until(lambda: world.ran("good"))
        token = redis.hget(lease := f"nod:lease:worker:{good.id}", "token")
        world.ask(calls(("get_stuck", "x")), report).sees("free again")

        # After such a stall, a job races the renewal. Here the job wins, again and again.
        for _ in range(10):
            redis.zadd("nod:due:worker", {good.id: 0})
            Store(world.redis.url).enqueue("worker", [good.id])
            until(lambda: len(redis.keys("rq:job:*")) <= 1)  # only the job that holds it is left
        assert redis.hget(lease, "token") == token
    good.sees("Results: notified good")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a thread an id that takes a signal")
def test_each_side_ends_whichever_thread_is_handed_the_signal(new_world):
    world = new_world().start()
    world.ask(Say("ready")).sees("ready")
    for side in (*world.workers, *world.bots):
        threads = sorted(int(each.name) for each in Path(f"/proc/{side.pid}/task").iterdir())
        os.kill(next(each for each in threads if each != side.pid), signal.SIGTERM)
        assert side.wait(20) == 0


def test_a_worker_uses_all_its_threads_though_only_a_few_poll_redis(new_world):
    world, runs = new_world("workers.concurrency = 64").start(), 2 * POLLING_THREADS + 4
    with world.holding("many"):
        threads = [world.ask(calls(("get_status", "many")), report) for _ in range(runs)]
        until(lambda: len(world.ran("many")) == runs)
        assert world.redis.client.info("clients")["blocked_clients"] <= 2 * POLLING_THREADS  # with the bot's
    for thread in threads:
        thread.sees("many is up")
