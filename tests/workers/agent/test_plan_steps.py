"""Each row is a turn under real rules, what happens to it, and the step that must come next."""

import pytest

from nod.conversation import events as e
from nod.policy.plans import account_of
from tests.workers.agent.installation import ANA, BEN, DAN, EVE, RULES, Installation
from tests.workers.agent.test_planner import described
from workers.agent.planner import Execute, PostCards

PEOPLE = {"ana": ANA, "ben": BEN, "dan": DAN, "eve": EVE}
CHANGES = {
    "apply asks": {"apply": {"action": "ask"}},
    "one needs two": {"one": RULES["one"] | {"quorum": 2}},
    "one is locked": {"one": RULES["locked"]},
    "plans are locked": {"run_plan": {"action": "allow", "lock": "0"}},
}


def call(tool):
    if tool == "check":
        return call("read") | {"until": "true", "within": "20s"}
    tool, _, undo = tool.partition("/")
    return {"tool": tool, "arguments": {"n": 0}} | ({"undo": call(undo)} if undo else {})


def begin(thread, turn):
    """`plan a/b c` is a plan of the steps a, which b undoes, and c."""
    first, *rest = turn.split()
    thread.receive(DAN)
    thread.verify()
    if first == "plan":
        thread.think([("run_plan", {"title": "t", "steps": list(map(call, rest))})])
    else:
        thread.think([tuple(call(tool).values()) for tool in (first, *rest)])


def advance(thread, outcome="ok"):
    """Through the next card, start or result."""
    while not thread.work(outcome=outcome) and (thread.starting or isinstance(thread.journal[-1], e.Planned)):
        pass


def happen(world, thread, what):
    match what.split():
        case ["lapse"]:
            thread.work()
            assert isinstance(thread.journal[-1], e.Lapsed)
        case ["other:", *rest]:
            happen(world, world.threads["c1"], " ".join(rest))
        case ["begin", *turn]:
            begin(thread, " ".join(turn))
        case ["work"]:
            advance(thread)
        case ["ok" | "failed" | "unknown" as outcome]:
            advance(thread)
            advance(thread, outcome)
        case ["after", seconds]:
            world.now += int(seconds)
        case ["stop"]:
            thread.receive(DAN, "stop")
            thread.verify()
        case [user, action] if user in PEOPLE:
            named = (
                thread.state.request.in_hand.id if action == "release" else list(thread.state.approvals)[-1]
            )
            thread.tap(PEOPLE[user], named, action, {"n": 5}, note="why")
            thread.verify()
        case _:
            world.configure(**CHANGES[what])


def told(turn, story):
    world = Installation(threads=2)
    begin(thread := world.threads["c0"], turn)
    for what in filter(None, story.split(", ")):
        happen(world, thread, what)
    return thread


BEGUN = "work, ana approve, work"
HOLDS = "other: begin write, other: work"
ABANDONS = "other: begin write, other: unknown"
RAN = "other: begin one, other: work, other: ana approve, other: ok"


@pytest.mark.parametrize(
    ("turn", "story", "step"),
    [
        ("plan write write", "work", "start write:rule"),
        ("plan one/two", "work, ana approve", "wait 100"),
        ("plan one/two", "work, ana approve, ben approve", "start run_plan:votes"),
        ("plan one one", f"{BEGUN}, work, after 90, work", "start one:plan"),
        ("plan one one", f"{BEGUN}, ok, after 50", "ask one"),
        ("plan one one", f"{BEGUN}, ok, after 50, work, ana edit", "wait 100"),
        ("plan one one", f"{BEGUN}, ok, one needs two", "ask one"),
        ("plan one apply", f"{BEGUN}, ok, apply asks", "ask apply"),
        ("plan one/write one/locked one", f"{BEGUN}, ok, ok, failed", "start locked:plan"),
        ("plan one/write one/locked one", f"{BEGUN}, ok, ok, failed, ok", "start write:plan"),
        ("plan one/write one/locked one", f"{BEGUN}, ok, ok, failed, failed", "failed"),
        ("plan one/write one", f"{BEGUN}, ok, unknown", "unknown"),
        ("plan one/write one", f"{BEGUN}, ok, failed, stop", "withdrawn"),
        ("plan one/write check", f"{BEGUN}, ok, failed", "wait 10"),
        ("plan one/write check", f"{BEGUN}, ok, failed, after 20, failed", "start write:plan"),
        ("plan one/locked", "work, eve break_glass", "start run_plan:break_glass"),
        ("plan one/two", "work, eve break_glass", "wait 100"),
        ("plan one one", f"work, ana approve, {RAN}", "ask run_plan"),
        ("plan one one", f"{RAN}, {BEGUN}", "start one:plan"),
        ("one", f"work, ana approve, {RAN}", "ask one"),
        ("one", "work, ana deny, eve break_glass", "denied"),
        ("one", "work, ana grant, ok, begin one", "start one:grant"),
        ("one", "work, ana approve, ok, begin one", "ask one"),
        ("one", "work, ana grant, failed, lapse, begin one", "ask one"),
        ("one", "work, ana grant, ok, dan revoke, lapse, begin one", "ask one"),
        ("one", "work, ana grant, ok, after 200", "lapsed"),
        ("one", "work, ana grant, ok, one needs two", "lapsed"),
        ("one", "work, ana grant, ok, begin one one one, ok, ok, lapse", "ask one"),
        ("one", "work, ana grant, ok, begin plan one, work", "wait 100"),
        ("two", "work, ana approve, ben grant, ok, begin two", "ask two"),
        ("save", "work, ana grant", "wait 100"),
        ("write", HOLDS, "queued"),
        ("write", f"{HOLDS}, work", "wait 1"),
        ("write", f"{HOLDS}, work, after 3600", "wait 15"),
        ("write", f"{HOLDS}, work, ana release", "wait 1"),
        ("write", f"{HOLDS}, work, other: work", "start write:rule"),
        ("write", f"{ABANDONS}, work, dan release", "wait 1"),
        ("write", f"{ABANDONS}, work, ana release", "start write:rule"),
        ("plan read/write", f"{HOLDS}, work", "wait 1"),
        ("plan read", f"plans are locked, {HOLDS}, work", "wait 1"),
        ("plan one", f"{BEGUN}, {HOLDS}, one is locked", "failed"),
    ],
)
def test_the_next_step(turn, story, step):
    thread = told(turn, story)
    assert described(thread.next_step(), thread.now) == step


def test_a_hook_that_asks_beats_a_grant():
    thread = told("one", "work, ana grant, ok, begin one")
    assert isinstance(thread.next_step(), Execute)
    thread.append(e.Objected(call=thread.state.request.in_hand.id, action="ask", reason="It is Friday."))
    assert isinstance(thread.next_step(), PostCards)


def test_the_account_of_a_hundred_steps_is_short_and_begins_with_what_is_still_in_effect():
    thread = told("plan" + " write" * 100, "work")
    for outcome in ["ok"] * 99 + ["failed"]:
        advance(thread)
        thread.append(e.Finished(call=thread.running.pop().id, outcome=outcome, text="x" * 5000))
    account = account_of(thread.state.request.turn[0]).text
    assert account.splitlines()[1].startswith("Still in effect: step 1, 2")
    assert len(account) < 9000
