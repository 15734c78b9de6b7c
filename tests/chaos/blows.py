"""What is done to processes. Each blow ends with its victim, or a successor, at work again."""

import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from tests.chaos.record import Span
from tests.harness.processes import LOADING_SECONDS, RedisServer, free_port, until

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
        if self.kind == "failover":
            fail_over(world, self.share * LONGEST_OUTAGE)
            return world.redis.process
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


def fail_over(world, seconds):
    """Redis's FAILOVER pauses writes until the replica has them all, so none may be lost.

    The address follows `seconds` later. The old primary keeps its clients, as a replica, until the next failover.
    """
    if world.demoted:
        world.demoted.process.kill()
    old, address = world.redis, world.redis.port
    new = RedisServer(Path(mkdtemp(prefix="replica-", dir=world.folder)), *old.settings)
    for server in (old, new):  # the world itself ends only whichever is the primary by then
        world.exits.callback(server.process.kill)
    old.client.config_set("repl-diskless-sync-delay", 0)
    new.client.replicaof("127.0.0.1", address)
    until(lambda: can_take_over(new, old), LOADING_SECONDS)

    world.record.outages.append(outage := Span(old.process, time.monotonic()))
    old.client.execute_command("FAILOVER", "TO", "127.0.0.1", new.port)
    until(lambda: old.client.info("replication")["master_failover_state"] == "no-failover", LOADING_SECONDS)
    assert [server.client.info("replication")["role"] for server in (old, new)] == ["slave", "master"]
    time.sleep(seconds)
    old.move_to(free_port())
    new.move_to(address)
    world.redis, world.demoted = new, old
    old.client.replicaof("127.0.0.1", address)
    outage.end = time.monotonic()


def can_take_over(replica, primary):
    """A replica that is killed before it has written its own file comes back empty."""
    own, seen = replica.client.info(), primary.client.info("replication").get("slave0", {})
    writing = own["aof_rewrite_in_progress"] or own["aof_rewrite_scheduled"]
    online = (seen.get("port"), seen.get("state")) == (replica.port, "online")
    return online and own["master_link_status"] == "up" and not writing


def lose_rq_keys(world):
    if keys := world.redis.client.keys("rq:*"):
        world.redis.client.delete(*keys)


def weighted(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]
