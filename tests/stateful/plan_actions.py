"""What can happen to a plan's checks, its hold and its undos. These join the actions of actions.py."""

from tests.stateful.actions import VOTERS, action, ended_plans, pick, verify, waiting_cards
from tests.stateful.slack import ANA, BEN, DAN, OPS
from tests.stateful.systems import VERSIONS

DAY = 86400


def under_way(world):
    return [call for call in world.record.unfinished() if call.steps and call.starts]


@action(3, always=True)
def let_a_check_run(world, dice):
    if not under_way(world):
        return None
    for _ in range(tries := dice.randint(1, 3)):
        world.pass_time(10.1)
        world.drain("bot", "worker")
    return f"the checks get {tries} more tries"


@action(3, always=True)
def decide_a_hold(world, dice):
    """Anyone taps any button of a hold, which may have been decided already."""
    holds = list(world.record.holds.values())
    if not (hold := pick(dice, [each for each in holds if each.open or dice.random() < 0.1])):
        return None
    taps = [(dice.choice(VOTERS), dice.choice(["keep", "undo", "undo", "retry", "approve"])) for _ in "ab"]
    for user, choice in (taps := taps[: dice.choice([1, 1, 2])]):
        world.tap(user, hold.plan.thread, choice, hold.id)
    verify(world, dice)
    return f"a hold gets the taps {taps}"


@action(1.5)
def go_away(world, dice):
    """Every process is down for a while, best of all in the middle of a plan."""
    if not under_way(world) and dice.random() < 0.8:
        return None
    world.restart()
    world.nod.clock.advance(seconds := dice.choice([30, 60, 60, 200, 200, DAY + 1]))
    world.pass_time(3)
    return f"Nod is away for {seconds} s"


@action(1)
def switch_monitoring(world, dice):
    world.systems.monitored = dice.random() < 0.6
    return f"monitoring is {'up' if world.systems.monitored else 'down'}"


@action(0.4)
def switch_the_inventory(world, dice):
    world.systems.inventory_answers = dice.random() < 0.7
    return f"an undo {'can' if world.systems.inventory_answers else 'cannot'} be worked out"


@action(1)
def release_by_hand(world, dice):
    service, version = dice.choice(["api", "api", "db"]), dice.choice(VERSIONS)
    world.systems.versions[service] = version
    return f"someone puts {version} on {service}, outside Nod"


@action(0.5)
def type_a_release(world, dice):
    user, service, version = dice.choice([DAN, BEN]), dice.choice(["api", "db"]), dice.choice(VERSIONS)
    world.say(user, OPS, "", f"run release service={service} version={version} note={world.marked(user)}")
    verify(world, dice)
    return f"{user} types a release of {version} on {service}"


@action(1)
def see_a_plan_through(world, dice):
    """Ana approves a plan, and it runs with nothing in its way, so that there is something to undo."""
    if not (card := pick(dice, (card for card in waiting_cards(world) if card.call.steps))):
        return None
    world.tap(ANA, card.call.thread, "approve", card.id)
    for _ in range(3):
        world.drain("bot", "worker")
        world.pass_time(10.1)
    return f"Ana approves {card.call}, and it runs"


def ask_in_a_new_thread(world, tool, arguments):
    """Returns the call's card, if it gets one."""
    world.drain("bot", "worker")
    world.model.told += [[(tool, arguments)], []]
    world.say(DAN, OPS, "", f"Change it. {world.marked(DAN)}")
    world.drain("bot", "worker")
    return next((card for card in waiting_cards(world) if card.arguments == arguments), None)


def approve_and_run(world, card):
    if card:
        world.tap(ANA, card.call.thread, "approve", card.id)
        world.drain("bot", "worker")


def plan_a_restart(world):
    """No other action names this service, so its lock is usually free."""
    restart, flush = ({"tool": tool, "arguments": {"service": "web"}} for tool in ("restart", "flush"))
    plan = {"title": f"Plan {next(world.model.titles)}", "steps": [restart | {"undo": flush}]}
    return ask_in_a_new_thread(world, "run_plan", plan)


@action(0.5)
def overtake_a_plan(world, dice):
    """Another change is made to a plan's service while the plan waits for its approval."""
    waiting = (card for card in waiting_cards(world) if card.call.steps)
    if not (card := pick(dice, [*waiting, None]) or plan_a_restart(world)):
        return "Dan asks for a plan, which gets no card"
    service = dice.choice(card.call.parts).arguments.get("service", "api")
    tool, more = dice.choice([("flush", {}), ("release", {"version": dice.choice(VERSIONS)})])
    approve_and_run(world, ask_in_a_new_thread(world, tool, {"service": service} | more))
    world.tap(BEN, card.call.thread, "approve", card.id)
    verify(world, dice)
    return f"{service} gets a {tool}, and then Ben approves {card.call}"


@action(0.5)
def undo_after_a_change(world, dice):
    if dice.random() < 0.4:
        approve_and_run(world, plan_a_restart(world))
    if not (card := pick(dice, (card for card in ended_plans(world) if card.call.left_to_undo), 2)):
        return "there is nothing to undo"
    step = dice.choice(card.call.left_to_undo)
    approve_and_run(world, ask_in_a_new_thread(world, step.tool, step.arguments | {"note": "Later."}))
    world.tap(DAN, card.call.thread, "undo", card.id)
    verify(world, dice)
    return f"{step} is made again elsewhere, and then Dan taps Undo"
