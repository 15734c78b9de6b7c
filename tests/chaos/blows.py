"""What is done to processes. Each blow ends with its victim, or a successor, at work again."""

import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.chaos.record import Span

PLACES = {("worker", 0): 4, ("worker", 1): 4, ("bot", 0): 4, ("bot", 1): 4, ("redis", 0): 3}
KINDS = {"SIGKILL": 2, "SIGTERM": 1, "freeze": 2}
LONGEST_FREEZE = 4  # twice the lease, so that some freezes lose it and some do not
LONGEST_OUTAGE = 3


@dataclass(frozen=True)
class Blow:
    place: tuple[str, int]
    kind: str
    share: float  # of the longest freeze or outage

    @classmethod
    def draw(cls, dice):
        return cls(weighted(dice, PLACES), weighted(dice, KINDS), dice.uniform(0.05, 1))

    def __str__(self):
        return f"{self.place[0]} {self.kind}"

    def strike(self, world, process):
        """Returns the process that holds the place afterwards."""
        if self.place[0] == "redis":
            with redis_away(world, self.kind):
                time.sleep(self.share * LONGEST_OUTAGE)
            return world.redis.process
        if self.kind == "freeze":
            world.freeze(process)
            time.sleep(self.share * LONGEST_FREEZE)
            world.thaw(process)
            return process
        if self.kind == "SIGKILL":
            world.kill(process)
        else:
            world.record.stopped.add(process)
            process.terminate()
            process.wait()
        return world.spawn(process.side)


@contextmanager
def redis_away(world, kind):
    process = world.redis.process
    world.record.outages.append(outage := Span(process, time.monotonic()))
    {"freeze": process.freeze, "SIGKILL": process.kill, "SIGTERM": process.terminate}[kind]()
    yield
    if kind == "freeze":
        process.thaw()
    else:
        process.wait()
        world.redis.start()
    outage.end = time.monotonic()


def lose_rq_keys(world):
    if keys := world.redis.client.keys("rq:*"):
        world.redis.client.delete(*keys)


def weighted(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]
