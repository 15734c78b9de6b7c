"""Aimed faults that are played both on Nod and on its broken copies."""

import threading

from tests.chaos.case import Case
from tests.harness.processes import until

OVERTAKEN = "another process has this conversation now"


def kill_a_worker_in_a_tool(world):
    world.start()
    case = Case(world, "approve")
    with world.holding(case.target("restart")):
        case.begin()
        until(world.ledger)
        world.kill(world.workers[0])
    world.spawn("worker")
    return case


def approve_during_a_freeze(world):
    world.start()
    return Case(world, "approve during a freeze").begin()


def wake_a_worker_that_was_overtaken(world):
    """It wakes with a reply that calls a tool, which its successor has just run."""
    world.start()
    sleeper, case = world.workers[0], Case(world, "look, then act")
    replies, frozen, answering, woken = case.thread.replies, *(threading.Event() for _ in range(3))
    act, answer = replies[-2:]

    def freeze_then_act(request):
        world.freeze(sleeper)
        frozen.set()
        return act(request)

    def answer_once_woken(request):
        answering.set()
        woken.wait(30)
        return answer(request)

    replies[-2:] = [freeze_then_act, act], [answer_once_woken, answer]
    case.begin()
    until(frozen.is_set)
    world.spawn("worker")
    until(answering.is_set)
    world.thaw(sleeper)
    until(lambda: OVERTAKEN in sleeper.output or case.answered)
    woken.set()
    return case
