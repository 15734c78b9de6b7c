"""One seed's game: actions by the dice, and then calm, in which all must come to an end."""

import pytest

from tests.stateful import access_actions, plan_actions, runbook_actions, silence_actions  # noqa: F401 (They add their actions.)
from tests.stateful.actions import ACTIONS
from tests.stateful.slack import ANA, APPROVERS, OPS
from tests.stateful.themes import APART
from tests.stateful.world import World

OWN_ACTIONS = {APART["access"]: access_actions.WEIGHTS, APART["silences"]: silence_actions.WEIGHTS}


def play(url, seed, without=None):
    with pytest.MonkeyPatch.context() as patch, World(url, patch, seed, without) as world:
        try:
            act(world)
            calm_down(world)
            world.oracle.at_rest()
            world.oracle.trust.check_shown(world.nod)
        except BaseException as error:
            story = "\n".join(world.log)
            error.add_note(f"{story}\nThat was seed {seed}. To play it alone, set NOD_SEEDS={seed}.")
            raise
        return world


def act(world):
    dice, done = world.dice, 0
    weights = {
        each: world.theme.weight(each, usual, dice, always) for each, (usual, always) in ACTIONS.items()
    }
    weights |= OWN_ACTIONS.get(world.theme, {})
    while done < world.theme.length:
        (action,) = dice.choices(list(weights), list(weights.values()))
        line = len(world.log)
        world.log.append(action.__name__)
        if said := action(world, dice):
            world.judge()
            world.oracle.plans.check_holds(world.nod)
            world.log[line], done = f"{done:3} {said}", done + 1
            world.oracle.seen[action.__name__] += 1
        else:
            del world.log[line]


def calm_down(world):
    """Nobody does anything but end the freeze, keep what is on hold and release abandoned locks."""
    world.log.append("calm")
    world.model.only_answers, world.slack.away = True, False
    for job in list(world.jobs):
        world.finish(job)
    for _ in range(40):
        world.pass_time(60)
        world.drain("bot", "worker")
        if world.record.frozen:
            world.say(ANA, OPS, "", "unfreeze")
        elif not (world.record.open_work() or world.oracle.incidents.unattended()):
            return
        for call in world.record.unfinished():
            if call.queued:
                world.tap(ANA, call.thread, "release", call.id)
        for hold in [each for each in world.record.holds.values() if each.open]:
            for user in APPROVERS:
                world.tap(user, hold.plan.thread, "keep", hold.id)
