"""People tap Silence on incidents. Only the theme "silences" plays these actions."""

from tests.stateful.actions import alert, come_between, others_work, pick, stop, verify
from tests.stateful.slack import ANA, DAN, GUEST, MAL, MEMBERS


def silence(world, dice):
    if not (thread := pick(dice, (each for each in world.record.threads.values() if each.has_alert))):
        return alert(world, dice)
    user = dice.choice([*MEMBERS, ANA, DAN, MAL, GUEST])
    for _ in range(dice.choice([1, 1, 2])):
        world.tap(user, thread, "silence")
    verify(world, dice)
    return f"{user} taps Silence"


def silence_and_stop(world, dice):
    said = silence(world, dice)
    world.drain("bot")
    thread = pick(dice, (each.silence_of for each in world.record.threads.values() if each.silence_of), 1)
    for woken in list(world.nod.woken) * dice.randrange(2):
        world.finish(world.begin(*woken), unless=lambda job: "started" in job.about_to)
    stopped = thread and stop(world, dice, thread, verified=dice.random() < 0.5)
    return f"{said}, and {stopped}, and {others_work(world, dice)}"


def silence_in_a_race(world, dice):
    return f"{silence(world, dice)}, and {come_between(world, dice)}"


WEIGHTS = {alert: 10, silence: 12, silence_and_stop: 4, silence_in_a_race: 4}
