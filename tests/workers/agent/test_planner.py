"""Each row is a turn, what happens to it, and the step that must come next."""

import pytest

from nod.conversation import events as e
from nod.conversation.calls import MOVES, IllegalMove, Status
from nod.conversation.state import State
from nod.conversation.values import Guard, Person
from tests.workers.agent.simulation import PLACE, Simulation
from workers.agent.planner import Execute, PostCards, Record, Wait


def with_turn(*tools):
    world = Simulation()
    world.receive("dan")
    world.verify()
    world.think([(tool, 0) for tool in tools])
    return world


def happen(world, what):
    match what.split():
        case ["work"]:
            world.work([], "ok")
        case ["fail"]:
            world.work([], "failed")
        case [user, "approve" | "deny" | "edit" as action]:
            world.tap(user, next(iter(world.state.approvals)), action, {"n": 5})
            world.verify()
        case ["after", seconds]:
            world.now += int(seconds)
        case ["freeze"]:
            world.frozen_by = "ana"
        case ["crash"]:
            world.crash()
        case ["old", "worker"]:
            world.version, world.old = "0", True
        case ["deploy"]:
            world.version = "2"
        case ["unverified"]:
            world.receive("dan", "stop")
        case ["stop"]:
            world.receive("dan", "stop")
            world.verify()
        case ["subagent"]:
            world.append(e.Suspended(call=world.running.pop().id, child="c", text="task"))
        case _:
            raise AssertionError(what)


def described(step, now):
    match step:
        case Execute(calls):
            return "start " + " ".join(f"{call.name}:{permit.kind}" for call, (_, permit) in calls.items())
        case PostCards(calls):
            return "ask " + " ".join(call.name for call in calls)
        case Record(e.Finished(outcome=outcome)):
            return outcome
        case Record(event):
            return event.type
        case Wait(until):
            return f"wait {until - now:g}" if until else "wait"
    return type(step).__name__


@pytest.mark.parametrize(
    ("turn", "story", "step"),
    [
        ("read write", "", "start read:rule write:rule"),
        ("read one write two", "", "ask one two"),
        ("read one write", "work", "start read:rule"),
        ("one write", "work", "wait 100"),
        ("one write", "work, ana approve", "start one:votes"),
        ("one", "work, dan approve", "wait 100"),
        ("two", "work, ana approve, ana approve", "wait 100"),
        ("two", "work, ana approve, ben approve", "start two:votes"),
        ("one", "work, ana deny", "denied"),
        ("one write", "work, ana deny, work", "withdrawn"),
        ("one", "work, after 100", "expired"),
        ("one", "work, ana approve, after 50", "ask one"),
        ("one", "work, ana approve, deploy", "ask one"),
        ("one", "work, old worker", "wait 100"),
        ("one", "work, old worker, ana deny", "denied"),
        ("one", "work, old worker, ana edit", "deferred"),
        ("one", "work, old worker, ana approve, work", "wait 0.5"),
        ("one", "work, old worker, ana approve, work, after 20", "ask one"),
        ("one", "work, old worker, ana approve, freeze, work, after 60", "wait 2"),
        ("one", "work, ana edit", "edited"),
        ("one", "work, ana edit, work, work", "start one:votes"),
        ("two", "work, ana edit, work, work", "wait 100"),
        ("urgent", "work", "wait 30"),
        ("urgent", "work, after 30", "escalated"),
        ("one", "work, ana approve, unverified", "wait"),
        ("one", "work, ana approve, stop", "withdrawn"),
        ("banned", "", "denied"),
        ("invented", "", "invalid"),
        ("write", "freeze", "held"),
        ("write", "freeze, work", "wait 2"),
        ("read write", "freeze", "start read:rule"),
        ("write", "work, crash", "unknown"),
        ("read", "work, crash", "start read:rule"),
        ("read", "work, crash, work, crash, work, crash", "unknown"),
        ("write one", "work, work, fail", "withdrawn"),
        ("read one", "work, work, fail", "wait 100"),
        ("spawn spawn", "work, subagent", "start spawn:rule"),
        ("spawn write", "work, subagent", "wait"),
        ("write", "work, work", "Think"),
        ("write one", "work, ana approve, work, after 90, work", "start one:votes"),
        ("write one", "work, ana approve, work, after 90, work, after 50", "ask one"),
    ],
)
def test_the_next_step(turn, story, step):
    world = with_turn(*turn.split())
    for what in filter(None, story.split(", ")):
        happen(world, what)
    assert described(world.next_step(), world.now) == step


def test_a_permit_is_guarded_by_the_freeze_unless_it_only_reads_and_by_a_parents_journal():
    world = with_turn("read", "write")
    assert [permit.guards for _, permit in world.next_step().calls.values()] == [
        (),
        (Guard(subject="freeze"),),
    ]
    world.state.parent = e.Delegated(
        conversation="p", call="1.0", role="r", text="t", people=[Person(id="dan")], place=PLACE
    )
    (_, permit), _ = world.next_step(State(length=7)).calls.values()
    assert permit.guards == (Guard(subject="journal", name="p", expected="7"),)
    assert isinstance(world.next_step(State(arrivals={"stop": None})), Wait)


@pytest.mark.parametrize(
    "story", ["work", "work, ana deny", "work, ana edit", "work, ana approve, work, work"]
)
def test_a_start_from_the_wrong_status_cannot_be_folded(story):
    world = with_turn("one", "one")
    for what in story.split(", "):
        happen(world, what)
    with pytest.raises(IllegalMove):
        world.append(e.Started(call=next(iter(world.state.calls))))
    assert MOVES.keys() == set(Status)
