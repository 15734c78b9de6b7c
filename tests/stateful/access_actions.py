"""People lose and regain their rights while their requests wait. Only the theme "access" plays these actions."""

from tests.stateful.actions import others_work, pick, threads, tick, verify, waiting_cards
from tests.stateful.model import Model
from tests.stateful.plan_actions import approve_and_run, plan_a_restart
from tests.stateful.slack import ANA, BEN, DAN, EVE, OPS

LONG, HALF = 370, 185  # No verification lasts so long.


def change_a_right(world, dice, user=None):
    user, slack = user or dice.choice([DAN, DAN, EVE]), world.slack
    match dice.choice(["account", "account", "group", "group", "config"]):
        case "account":
            slack.deactivated ^= {user}
            said = f"{user} is {'deactivated' if user in slack.deactivated else 'active again'}"
        case "group":
            slack.on_call ^= {user}
            said = f"{user} {'joins' if user in slack.on_call else 'leaves'} the group"
        case _:
            world.restart(excluded="" if world.setup.excluded else user)
            said = f"Nod restarts, and [access] leaves out {world.setup.excluded or 'nobody'}"
    world.note_rights()
    return said


def give_rights_back(world, _dice):
    world.slack.deactivated.clear()
    world.slack.on_call |= {DAN, EVE}
    world.note_rights()
    return "Dan and Eve are active, and in the group"


def fail_lookups(world, dice):
    """Slack stays away for some actions, or until all who wait for it must have been told."""
    world.slack.away = True
    if dice.random() < 0.3:
        return "Slack stops answering"
    for seconds in (20, 12, 12):
        others_work(world, dice)
        world.pass_time(seconds)
    others_work(world, dice)
    world.oracle.access.check_told(world.nod, world.now)
    world.slack.away = False
    return "Slack does not answer for 44 s"


def answer_again(world, _dice):
    was_away, world.slack.away = world.slack.away, False
    return was_away and "Slack answers again"


def speak_up(world, dice):
    """This steers a run, or is a side question."""
    if not (thread := pick(dice, (each for each in threads(world) if each.busy), 1)):
        return None
    world.say(user := dice.choice([BEN, EVE]), thread.channel, thread.ts, f"And? {world.marked(user)}")
    verify(world, dice)
    return f"{user} speaks in a run's thread"


def outlast_a_right(world, dice):
    """Dan's work is held up, and meanwhile a right changes."""
    world.slack.away = False
    give_rights_back(world, dice)
    world.pass_time(61)
    others_work(world, dice)
    begin = dice.choice([begin_a_wait, begin_with_a_grant, begin_in_a_freeze, begin_an_undo, begin_a_tick])
    said = [begin(world, dice)]
    others_work(world, dice)
    if dice.random() < 0.3:
        said.append(speak_up(world, dice))
        others_work(world, dice)
    said += [change_a_right(world, dice, user) for user in dice.choice([[DAN], [DAN], [DAN, DAN], [EVE]])]
    if (seconds := dice.choice([LONG, LONG, 65])) == LONG:
        world.pass_time(HALF)
        others_work(world, dice)
        for card in waiting_cards(world):
            world.tap(ANA, card.call.thread, "grant" if card.offers_grant else "approve", card.id)
        others_work(world, dice)
    world.pass_time(HALF if seconds == LONG else seconds)
    said.append(f"{seconds} s pass")
    said += [speak_up(world, dice)] if dice.random() < (0.2 if seconds == LONG else 0.8) else []
    if world.record.frozen:
        world.say(ANA, OPS, "", "unfreeze")
        world.drain("bot")
    said += [fail_lookups(world, dice)] if dice.random() < 0.3 else []
    others_work(world, dice)
    return ", and ".join(filter(None, said))


def ask_for(world, *turns):
    world.model.told = list(turns)
    world.say(DAN, OPS, "", f"Take your time. {world.marked(DAN)}")
    world.drain("bot", "worker")
    return f"Dan asks for {[[tool for tool, _ in turn] for turn in turns]}"


def freeze(world):
    world.say(ANA, OPS, "", "freeze")
    world.drain("bot")


def some_work(world, dice):
    return dice.choice([Model.calls, Model.calls, Model.plan, Model.delegate])(world.model)


def begin_a_wait(world, dice):
    return ask_for(world, [("wait_and_resume", {"seconds": LONG - 5})], some_work(world, dice))


def begin_with_a_grant(world, _dice):
    wait, scale = [("wait_and_resume", {"seconds": HALF - 5})], [("scale", {"service": "api"})]
    return ask_for(world, wait, scale, wait, scale)


def begin_in_a_freeze(world, dice):
    """A subagent begins before the freeze, so that it is its own call that waits."""
    if dice.random() < 0.5:
        world.model.told = [world.model.delegate(1), world.model.calls()]
        world.say(DAN, OPS, "", f"Get help. {world.marked(DAN)}")
        world.drain("bot")
        for woken in list(world.nod.woken):
            world.finish(world.begin(*woken))
        freeze(world)
        return "Dan asks for a subagent, and Ana freezes Nod"
    freeze(world)
    return f"in a freeze, {ask_for(world, some_work(world, dice))}"


def begin_an_undo(world, _dice):
    approve_and_run(world, card := plan_a_restart(world))
    freeze(world)
    if card:
        world.tap(DAN, card.call.thread, "undo", card.id)
    return "in a freeze, Dan taps Undo"


def begin_a_tick(world, dice):
    if not world.record.schedules:
        ask_for(world, world.model.schedule(), [])
        approve_and_run(world, pick(dice, waiting_cards(world), 1))
    freeze(world)
    world.model.told = [some_work(world, dice)]
    return f"in a freeze, {tick(world, dice)}"


WEIGHTS = {
    outlast_a_right: 30,
    change_a_right: 4,
    give_rights_back: 3,
    fail_lookups: 3,
    answer_again: 20,
    speak_up: 4,
}
