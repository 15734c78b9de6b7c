"""Many conversations under random faults. The seed fixes what happens in which order, but not the timing."""

import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.chaos.blows import PLACES, Blow, lose_rq_keys, weighted
from tests.chaos.case import Case
from tests.chaos.clients import ERRANDS, ClientCase
from tests.chaos.mishaps import unreliable_model, unreliable_slack
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.triggers import Clock
from tests.chaos.trust import lose_records

DOUBLED_SHARE = 0.25
CLIENT_EVERY = 5  # conversations
MAX_OPEN = 60
LOSE_RQ_EVERY = DROP_SOCKETS_EVERY = 10  # blows
FAIL_OVER_EVERY = LOSE_RECORDS_EVERY = 20


class Storm:
    def __init__(self, world, seed):
        self.world, self.dice = world, random.Random(seed)
        self.tally = Counter()
        self.open_at_blows = []
        self._due = []  # scenarios that were drawn and have yet to begin
        self._slack_dice = random.Random(seed)  # Slack's threads would upset the order of the other dice

    def blow(self, conversations, faults):
        """Conversations begin in batches, one before each blow, so that neither runs out before the other."""
        world, earlier = self.world, len(self.world.cases)
        world.clock = Clock(world)
        world.start(bots=2, workers=2)
        world.clock.since = time.time() + 1  # a bot has then seen the schedule
        world.slack.intercept = unreliable_slack(self._slack_dice, self.tally)
        holders = dict(zip(PLACES, (*world.workers[-2:], *world.bots[-2:], world.redis.process), strict=True))
        with ThreadPoolExecutor(len(PLACES)) as threads:
            places = {place: threads.submit(lambda p=process: p) for place, process in holders.items()}
            for number in range(1, faults + 1):
                blow = Blow.draw(self.dice)
                if number % FAIL_OVER_EVERY == 3:
                    blow = replace(blow, place=("redis", 0), kind="failover")
                victim = places[blow.place].result()
                if number % LOSE_RQ_EVERY == 2:
                    places["redis", 0].result()
                    lose_rq_keys(world)
                    self.tally["rq: keys lost"] += 1
                if number % LOSE_RECORDS_EVERY == 7:
                    places["redis", 0].result()
                    lose_records(world)
                    self.tally["runbooks' records lost"] += 1
                self._begin_up_to(earlier + math.ceil(conversations * number / faults))
                self._await_work()
                if world.socket and number % DROP_SOCKETS_EVERY == 1:
                    world.slack.drop_sockets()
                    self.tally["Slack hung up its sockets"] += 1
                self.open_at_blows.append(self._open())
                self.tally[str(blow)] += 1
                places[blow.place] = threads.submit(blow.strike, world, victim)
            for recovery in places.values():
                recovery.result()
        self._begin_up_to(earlier + conversations)
        world.slack.intercept = None

    def __str__(self):
        counts = sorted(self.open_at_blows) or [0]
        return (
            f"{len(self.world.cases)} conversations, {len(self.open_at_blows)} kills, freezes and failovers, "
            f"with at least {counts[0]} and typically {counts[len(counts) // 2]} conversations open\n"
            + ", ".join(f"{count} {what}" for what, count in sorted(self.tally.items()))
        )

    def _begin_up_to(self, total):
        weights = {name: scenario.weight for name, scenario in SCENARIOS.items()}
        while len(self.world.cases) < total:
            if not self._due:
                name = weighted(self.dice, weights)
                self._due = [name] * SCENARIOS[name].together
            self.world.wait(lambda: self._open() < MAX_OPEN, 2)
            case = Case(self.world, self._due.pop(), self.dice.random() < DOUBLED_SHARE)
            self.tally["conversations with doubled events and taps"] += case.doubles
            unreliable_model(case, self.dice, self.tally)
            case.begin()
            if len(self.world.cases) % CLIENT_EVERY == 0:
                ClientCase(self.world, self.dice.choice(list(ERRANDS)), self.dice.random() < 0.5).begin()

    def _await_work(self):
        """A blow to a system that is still down from the last one proves little."""
        world, before = self.world, len(self.world.model.requests)
        world.wait(lambda: len(world.model.requests) > before, 5)
        time.sleep(self.dice.uniform(0, 0.4))

    def _open(self):
        return sum(case.playing for case in self.world.cases)
