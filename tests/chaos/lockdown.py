"""Nod's own freeze, which holds every conversation. Here "freeze" alone is what is done to a process."""

import math
import time
from dataclasses import dataclass

from tests.chaos.people import mention
from tests.harness.world import ANA, BEN

NOTICES = FROZEN, UNFROZEN = "Nod is frozen: only read-only", "Nod is no longer frozen"


@dataclass
class Lockdown:
    """From the notice of a freeze until someone first asks for its end."""

    began: float
    ledger_length: float = math.inf  # at its end

    def forbids(self, possible_at, position):
        """A call that was possible earlier may have started in time, and reached the ledger late."""
        return self.began < possible_at and position < self.ledger_length


def while_frozen(*steps):
    def step(case):
        world = case.world
        with world.freeze_switch:
            switch(case, ANA, "freeze", FROZEN)
            world.lockdowns.append(lockdown := Lockdown(time.monotonic()))
            for each in steps:
                each(case)
            lockdown.ledger_length = world.ledger_length()
            switch(case, BEN, "unfreeze", UNFROZEN)

    return step


def switch(case, user, word, notice):
    mention(case, user, word)
    case.world.wait(lambda: case.shows(notice))
