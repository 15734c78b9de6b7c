"""The narrow windows that random faults rarely hit."""

import json
import threading
import time

import pytest

from nod_demo.slack import DropReply, Fail
from tests.chaos.blows import redis_away
from tests.chaos.case import Case
from tests.chaos.drills import OVERTAKEN, kill_a_worker_in_a_tool, wake_a_worker_that_was_overtaken
from tests.chaos.redis_proxy import RedisProxy
from tests.chaos.verdict import judge
from tests.harness.processes import until
from tests.harness.world import calls, report

pytestmark = pytest.mark.slow

LONGER_THAN_THE_LEASE = 2


class LateCall:
    """Freezes the first bot to make a certain call, and keeps that call from Slack until `land`."""

    def __init__(self, world, method, words, fault=None):
        self.world, self.method, self.words, self.fault = world, method, words, fault
        self.bot, self._released = None, threading.Event()
        world.slack.intercept = self._intercept

    def _intercept(self, method, arguments):
        if not self.bot and method == self.method and self.words in json.dumps(arguments):
            self.bot = self.world.caller
            self.world.freeze(self.bot)
            self._released.wait(30)
            return self.fault
        return None

    def land(self):
        writes = self.world.record.writes
        before = len(writes)
        self._released.set()
        until(lambda: any(write.bot is self.bot for write in writes[before:]))


def overtake(world, method, words, fault=None):
    """One bot freezes in a call, and the other sees the conversation to its end. Then the call lands."""
    world.start(bots=2)
    late, case = LateCall(world, method, words, fault), Case(world, "approve").begin()
    until(lambda: late.bot)
    world.bots.remove(late.bot)  # or a tap might wait for it
    until(lambda: case.answered and "succeeded" in case.cards("restart")[0].shown)
    world.settle()
    world.bots.append(late.bot)
    late.land()
    return case, late.bot


def assert_passes(world, unknown=0, excused=0):
    verdict = judge(world)
    assert verdict.passed, str(verdict)
    assert (verdict.unknown, verdict.excused) == (unknown, excused)


def stored(world, case):
    journal = world.redis.client.lrange(f"nod:journal:{case.thread.id}", 0, -1)
    return [json.loads(event)["type"] for event in journal]


@pytest.mark.parametrize("fault", [None, DropReply()], ids=["answered", "reply lost"])
def test_a_bot_frozen_between_intent_and_post_deletes_its_double(world, fault):
    case, bot = overtake(world, "chat.postMessage", "Approve", fault)
    first, _double = case.cards("restart")
    world.thaw(bot)
    until(lambda: case.cards("restart") == [first])
    assert_passes(world)


def test_a_post_whose_reply_was_lost_is_deleted_if_a_late_one_is_recorded_first(world):
    world.start(bots=2)
    late = LateCall(world, "chat.postMessage", "Approve")
    thread = world.ask(calls(("restart", "api")), report)
    until(lambda: late.bot)

    def lose_the_reply(method, arguments):
        if method == "chat.postMessage" and "Approve" in json.dumps(arguments):
            return DropReply()
        return Fail(500) if method == "conversations.replies" and thread.cards else None

    world.slack.intercept = lose_the_reply
    until(lambda: thread.cards)
    late.land()
    _unrecorded, recorded = thread.cards
    world.thaw(late.bot)
    until(lambda: recorded.ts in str(world.redis.client.hvals(f"nod:delivery:{thread.id}")))
    world.slack.intercept = None
    until(lambda: thread.cards == [recorded])


def test_an_update_that_lands_late_is_redrawn(world):
    case, bot = overtake(world, "chat.update", "Approved by")
    (card,) = case.cards("restart")
    assert "succeeded" not in card.shown
    world.thaw(bot)
    until(lambda: "succeeded" in card.shown)
    assert_passes(world)


@pytest.mark.parametrize(
    ("method", "words"), [("chat.postMessage", "Approve"), ("chat.update", "Approved by")]
)
def test_a_late_write_is_excused_only_if_its_bot_dies(world, method, words):
    _, bot = overtake(world, method, words)
    assert list(judge(world).findings) == ["untidy"]
    world.kill(bot)
    assert_passes(world, excused=1)


@pytest.mark.parametrize("event", ["started", "finished"])
def test_an_append_that_redis_froze_in_is_stored_once(world, event):
    attempts = []

    def freeze_redis(moment, write):
        if (moment, write) == ("before", f"commit {event}"):
            attempts.append(write)
            if len(attempts) == 1:
                world.redis.process.freeze()

    RedisProxy(world, "worker", freeze_redis)
    world.start()
    case = Case(world, "approve").begin()
    until(lambda: "waiting for Redis" in world.workers[0].output)
    world.redis.process.thaw()
    assert_passes(world)
    assert len(attempts) > 1
    assert stored(world, case).count(event) == 1


@pytest.mark.parametrize("kind", ["SIGKILL", "freeze"])
def test_a_result_outlasts_an_outage_longer_than_the_lease(world, kind):
    world.start(workers=2)
    case = Case(world, "approve")
    gate = world.folder / f"hold-{case.target('restart')}"
    gate.touch()
    case.begin()
    until(world.ledger)
    with redis_away(world, kind):
        gate.unlink()
        until(lambda: any("waiting for Redis" in worker.output for worker in world.workers))
        time.sleep(LONGER_THAN_THE_LEASE)
    assert_passes(world, unknown=0)


def test_a_worker_that_wakes_after_a_takeover_stores_and_runs_nothing(world):
    case = wake_a_worker_that_was_overtaken(world)
    sleeper, successor = world.workers
    assert_passes(world)
    assert OVERTAKEN in sleeper.output
    assert [entry["pid"] for entry in world.ledger() if entry["tool"] == "notify"] == [successor.pid]
    assert stored(world, case).count("replied") == len(case.scenario.script)


def test_a_tool_whose_worker_is_killed_is_outcome_unknown(world):
    kill_a_worker_in_a_tool(world)
    assert_passes(world, unknown=1)


def test_a_script_ends_at_a_call_whose_worker_is_killed(world):
    world.start()
    case = Case(world, "a script pauses at two cards")
    with world.holding(case.target("drain")):
        case.begin()
        until(lambda: world.ran(case.target("drain")))
        world.kill(world.workers[0])
    world.spawn("worker")
    assert_passes(world, unknown=1)
    assert [entry["tool"] for entry in world.ledger()] == ["notify", "drain"]
