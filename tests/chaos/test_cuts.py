"""The main scenario, cut before and after each Redis write and each Slack call in turn."""

import json
import threading
from collections import Counter
from functools import partial, reduce
from operator import and_

import pytest

from nod_demo.slack import Fail
from tests.chaos.case import Case
from tests.chaos.installation import Installation
from tests.chaos.redis_proxy import RedisProxy
from tests.chaos.verdict import judge
from tests.harness.processes import until

ATTEMPTS = 5  # timing can merge two of a bot's rounds, so that a run passes a point by
# Nod redraws progress only when it has time and allowance to spare, so a run need not pass these.
OPTIONAL = {"chat.update of progress", "write HSET sent of progress", "write HSET progress-at"}


class Knife:
    """Counts the points that a run passes, and kills the process that reaches the chosen one."""

    def __init__(self, world):
        self.world, self.lock = world, threading.Lock()
        self.passed, self.aim, self.victim = Counter(), None, None
        for side in ("bot", "worker"):
            RedisProxy(world, side, partial(self._reach, side))
        world.slack.intercept = lambda *call: Fail() if self._reach("bot", "before", name_of(*call)) else None
        world.slack.after = lambda *call: self._reach("bot", "after", name_of(*call))

    def play(self, aim=None):
        """Returns whether the cut was made."""
        world = self.world
        self.passed, self.aim, self.victim = Counter(), aim, None
        # Someone new each time, so that no cache spares the bot a call.
        requester = world.slack.add_user(f"U0NEW{len(world.cases):04}", "Newcomer").id
        case = Case(world, "approve", requester=requester).begin()
        until(lambda: self.victim or (not case.playing and world.idle()))
        with self.lock:
            self.aim = None
        if self.victim:
            world.spawn(self.victim.side)
        verdict = judge(world)
        assert verdict.passed, f"cut at {aim}:\n{verdict}"
        return bool(self.victim)

    def _reach(self, side, moment, name):
        with self.lock:
            self.passed[side, moment, name] += 1
            if self.aim != (side, moment, name, self.passed[side, moment, name]):
                return False
            self.victim = (self.world.bots if side == "bot" else self.world.workers)[-1]
            self.world.kill(self.victim)
            return True


def name_of(method, arguments):
    """The progress message's calls are counted apart, so that they do not shift those of the card."""
    return method + " of progress" * (":progress/" in json.dumps(arguments))


def points_of_a_clean_run(knife):
    """Those that several runs share, since the sweeper now and then adds a job that finds nothing."""
    runs = []
    for _ in range(3):
        knife.play()
        runs.append(knife.passed)
    shared = {point: count for point, count in reduce(and_, runs).items() if point[2] not in OPTIONAL}
    return [(*point, nth + 1) for point, count in shared.items() for nth in range(count)]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("moment", ["before", "after"])
def test_the_main_scenario_survives_a_cut_at_every_point(tmp_path, moment):
    with Installation(tmp_path, lease="0.5s") as world:
        knife = Knife(world)
        world.start()
        points = [point for point in points_of_a_clean_run(knife) if point[1] == moment]
        landmarks = {"commit tapped", "commit started", "prompt", "chat.postMessage", "chat.update"}
        landmarks |= {"chat.postMessage of progress", "chat.delete"}
        assert {name for _, _, name, _ in points} >= landmarks

        missed = [point for point in points if not any(knife.play(point) for _ in range(ATTEMPTS))]
        print(f"{len(points) - len(missed)} cuts. Points that no later run passed: {missed}")
        # How often a bot goes round depends on timing, but each kind of point is in every run.
        assert [name for _, _, name, nth in missed if nth == 1] == []
