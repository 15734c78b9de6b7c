"""What can happen to runbooks, their record and a rule's limit. These join the actions of actions.py."""

from tests.stateful.actions import action, deliver, ended_plans, is_starting, pick, waiting_cards
from tests.stateful.config import EARN, PER
from tests.stateful.plan_actions import approve_and_run
from tests.stateful.runbooks import RUNBOOKS
from tests.stateful.slack import DAN, OPS


def ask_for(world, tool, typed=False):
    """Returns a service that is new, and so broken."""
    service, mark = f"s{next(world.numbers)}", world.marked(DAN)
    call = tool, {"service": service}
    if tool == "run_plan":
        steps = [{"tool": "rotate", "arguments": {"service": service + part}} for part in "ab"]
        call = tool, {"title": "Rotate", "steps": steps}
    world.model.told += [] if typed else [[call]]
    world.say(DAN, OPS, "", f"run {tool} service={service} note={mark}" if typed else f"Fix it. {mark}")
    return service


def see_through(world, service):
    world.drain("bot", "worker")
    cards = (card for card in waiting_cards(world) if card.arguments.get("service") == service)
    approve_and_run(world, next(cards, None))


def pause_before_its_start(world, tool):
    """Returns the job that has decided to start this call with no card, if it comes to that."""

    def decided(job):
        return "receipt" in job.about_to if tool in RUNBOOKS else is_starting(job)

    known = set(world.record.threads)
    ask_for(world, tool, typed=tool != "run_plan")
    world.drain("bot")
    (thread,) = world.record.threads.keys() - known
    world.finish(job := world.begin("worker", thread), unless=decided)
    return None if job.done else job


@action(0.7)
def call_a_runbook(world, dice):
    name = dice.choice(["mend", "mend", "patch"])
    world.drain("bot", "worker")
    see_through(world, ask_for(world, name, typed := dice.random() < 0.5))
    return f"{'Dan' if typed else 'the model'} calls {name}, and Ana approves if it asks"


@action(0.5)
def page_a_runbook(world, dice):
    service = dice.choice(list(RUNBOOKS.values()))
    if (service, "a") in world.alerts:
        deliver(world, dice, service, "a", "resolved")
    world.systems.versions[service] = "bad1"
    said = deliver(world, dice, service, "a", "firing")
    if dice.random() < 0.6:
        see_through(world, service)
    return said


@action(0.4)
def race_for_a_limit(world, dice):
    """Several workers find room under a limit, and only then do they store their starts."""
    if dice.random() < 0.6:
        world.pass_time(dice.choice([PER, PER - 30]))
    world.drain("bot", "worker")
    tools = dice.choice([["patch"], ["rotate", "run_plan"]])
    racers = [job for _ in range(3) if (job := pause_before_its_start(world, dice.choice(tools)))]
    before, slow = world.oracle.seen["use of a limit"], dice.random() < 0.3
    world.pass_time(40 * slow)
    for job in dice.sample(racers, len(racers)):
        world.finish(job)
    won = world.oracle.seen["use of a limit"] - before
    assert won or slow or not racers, "a limit's use went to none of those that raced for it"
    world.oracle.seen["lost race for a limit"] += 0 < won < len(racers)
    if slow:  # A window is counted from the start, and not from the decision.
        world.pass_time(PER - 30)
        see_through(world, ask_for(world, tools[0], typed=True))
    return f"{len(racers)} calls race for a limit, and {won} start"


@action(0.3)
def spoil_a_record(world, dice):
    """A runbook loses its trust after a worker has decided to start it with no card."""
    world.drain("bot", "worker")
    for _ in range(EARN - world.oracle.trust.streaks["mend", world.setup.edition]):
        see_through(world, ask_for(world, "mend", typed=True))
    if not (job := pause_before_its_start(world, "mend")):
        return "mend has not earned its trust"
    said = dice.choice([undo_a_runbook, undo_a_runbook, lose_the_records])(world, dice)
    world.finish(job)
    world.oracle.seen["record spoilt before a start"] += 1
    return f"{said}, and then {job} goes on"


@action(0.2)
def undo_a_runbook(world, dice):
    done = (card for card in ended_plans(world) if card.call.tool in RUNBOOKS and card.call.left_to_undo)
    if not (card := pick(dice, done, 1)):
        return None
    world.tap(DAN, card.call.thread, "undo", card.id)
    world.drain("bot")
    return f"Dan taps Undo on {card.call}"


@action(0.2)
def lose_the_records(world, _dice):
    world.nod.lose_records()
    world.note("trust_lost")
    return "Redis loses the runbooks' records"


@action(0.4)
def edit_the_runbooks(world, _dice):
    world.restart(edition=1 - world.setup.edition)
    world.note("trust_lost")
    return f"Nod restarts with edition {world.setup.edition} of the runbooks"


@action(0.5)
def back_up_or_restore(world, dice):
    """Only the records and the limits' counts go back in time. The journals stay as they are."""
    if not world.backup or dice.random() < 0.4:
        world.backup = world.nod.back_up_trust()
        return "the records and counts are backed up"
    world.nod.restore_trust(world.backup)
    world.restart()
    world.note("trust_lost")
    world.oracle.seen["restore"] += 1
    return "the records and counts are restored"
