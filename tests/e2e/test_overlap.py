"""Calls that meet across threads, and rules on what a thread has read."""

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, plan, report, step

CONFIG = """
[subagents.reader]
description = "Reads"
tools = ["get_nodes", "notify"]

[[rules]]
tool = "drain"
when = 'args.name.startsWith("lock")'
action = "allow"
lock = 'args.name.split(".")[0]'

[[rules]]
tool = "drain"
action = "ask"
idempotent = true

[[rules]]
tool = "label"
action = "allow"
lock = 'args.missing'

[[rules]]
tool = "notify"
when = '"get_nodes" in sources || "thread" in sources'
action = "deny"
"""


def test_the_same_call_approved_in_two_threads_at_once_runs_once_and_asks_again(world):
    threads = [
        world.ask(calls(("restart", arguments)), report) for arguments in ("db", {"name": "db", "note": ""})
    ]
    for tap in [world.slack.tap_payload(ANA, thread.card(), "Approve") for thread in threads]:
        world.slack.send(tap)
    second = until(lambda: next((thread for thread in threads if len(thread.cards) == 2), None))
    assert "has started elsewhere" in second.card(1).shown
    world.settle()
    assert world.ran("db") == ["restart"]
    second.tap(index=1)
    second.sees("Results: restarted db")


def test_an_idempotent_call_is_not_asked_again(world):
    threads = [world.ask(calls(("drain", "twice")), report) for _ in range(2)]
    threads[1].card()
    for thread in threads:
        thread.tap()
        thread.sees("Results: drained twice")


def test_a_plan_whose_step_started_elsewhere_is_asked_about_again_before_it_begins(world):
    planned = world.ask(plan(step("restart", "own"), step("restart", "shared")), report)
    planned.card()
    other = world.ask(calls(("restart", "shared")), report)
    other.tap()
    other.sees("Results")
    planned.tap()
    assert "has started elsewhere" in planned.card(1).shown
    assert (world.ran("own"), world.ran("shared")) == ([], ["restart"])


def queued(world, thread):
    return until(
        lambda: thread.id and '"queued"' in world.redis.client.lindex(f"nod:journal:{thread.id}", -1)
    )


def test_calls_with_one_lock_never_overlap_and_a_plan_holds_its_locks_to_the_end(world):
    with world.holding("lock-a.1"):
        first = world.ask(plan(step("drain", "lock-a.1"), step("drain", "lock-b.1")), report)
        until(lambda: world.ran("lock-a.1"))
        second = world.ask(plan(step("drain", "lock-b.2"), step("drain", "lock-a.2")), report)
        queued(world, second)
        world.ask(calls(("drain", "lock-c.3")), report).sees("Results")
    for thread in (first, second):
        thread.sees("The plan succeeded")
    order = [each["name"] for each in world.ledger() if each["name"].startswith("lock")]
    assert order == ["lock-a.1", "lock-c.3", "lock-b.1", "lock-b.2", "lock-a.2"]
    assert world.redis.client.keys("nod:lock:*") == []


def test_a_lock_that_cannot_be_named_denies(world):
    world.ask(calls(("label", {"tags": []})), report).sees("The lock of rule 3 could not be evaluated")


def test_sources_reach_later_requests_scripts_and_subagents_both_ways(world):
    read, send = calls(("get_nodes", "source")), calls(("notify", "leak"))
    world.ask(calls(("get_status", "source")), calls(("notify", "fine")), report).sees("notified fine")
    later = world.ask(read, Say("Read."), send, report)
    later.sees("Read.")
    later.say("now tell them")
    scripted = world.ask(calls(("python", {"code": "get_nodes(name='source')\nnotify(name='leak')"})), report)

    def delegate(*replies):
        return calls(("delegate", {"role": "reader", "task": world.thread(*replies).tag}))

    for thread in (
        later,
        scripted,
        world.ask(read, delegate(send, report), report),
        world.ask(delegate(read, report), send, report),
    ):
        thread.sees("Denied by rule 4")
    assert world.ran("leak") == []


def test_other_peoples_messages_are_a_source(world):
    thread = world.thread(calls(("notify", "quoted")), report)
    thread.root = world.slack.say(ANA, thread.channel, "tell everyone")
    thread.say(f"do it {thread.tag}")
    thread.sees("Denied by rule 4")


def among_colleagues(world):
    return world.channel(members=[ANA, CARL])


@pytest.mark.parametrize("private", [False, True])
def test_a_card_tells_of_the_same_call_elsewhere_and_names_only_a_public_channel(world, private):
    same = calls(("restart", f"seen-{private}"))
    first = world.ask(same, report, channel=world.channel(private=private))
    first.card()
    waiting = world.ask(same, report, channel=among_colleagues(world)).card().shown
    assert first.channel not in world.ask(same, report).card().shown  # another organisation reads this one
    first.tap()
    first.sees("Results")
    ran = (
        world.ask(plan(step("restart", f"seen-{private}")), report, channel=among_colleagues(world))
        .card()
        .shown
    )
    assert "The same call was already waiting" in waiting
    assert "The same call ran" in ran
    assert [first.channel in each for each in (waiting, ran)] == [not private] * 2


@pytest.mark.parametrize("private", [False, True])
def test_a_call_says_why_it_waits_for_a_lock(world, private):
    with world.holding("lock-why.1"):
        first = world.ask(calls(("drain", "lock-why.1")), report, channel=world.channel(private=private))
        until(lambda: world.redis.client.keys("nod:lock:*"))
        second = world.ask(calls(("drain", "lock-why.2")), report, channel=among_colleagues(world))
        post = second.sees("Waits for the lock lock-why")
        assert (first.channel in post.shown, post.buttons) == (not private, [])
    second.sees("Results")
    second.sees("no longer waits")


def test_an_approver_releases_the_lock_of_a_call_whose_outcome_is_unknown(new_world):
    world = new_world(CONFIG + '[[rules]]\ntool = "restart"\naction = "ask"\nlock = \'"lock-x"\'\n').start()
    with world.holding("lock-x.1"):
        first = world.ask(calls(("drain", "lock-x.1")), report)
        until(lambda: world.ran("lock-x.1"))
        carded = world.ask(calls(("restart", "lock-x.2")), report)
        carded.tap()
        assert carded.sees("Waits for the lock").buttons == []
        world.restart()
    first.sees("outcome unknown")
    plain = world.ask(calls(("drain", "lock-x.3")), report)
    assert plain.sees("may still be running").buttons == ["Release"]
    assert carded.sees("may still be running").buttons == ["Release"]
    carded.tap("Release", user=CARL)
    carded.told(CARL, "Only an approver")
    assert world.ran("lock-x.2", "lock-x.3") == []
    carded.tap("Release")
    carded.sees("Ana released the lock 'lock-x'.")
    for thread in (carded, plain):
        thread.sees("Results")
    assert sorted(world.ran("lock-x.2", "lock-x.3")) == ["drain", "restart"]


def test_the_lock_of_a_damaged_conversation_can_be_released_once_that_is_purged(new_world):
    world = new_world(CONFIG).start()
    with world.holding("lock.1"):
        holder = world.ask(calls(("drain", "lock.1")), report)
        until(lambda: world.ran("lock.1"))
        world.redis.client.lset(f"nod:journal:{holder.id}", 0, "damaged")
        status, output = world.nod("runs", "purge", holder.id)
        assert status == 0, output
    waiter = world.ask(calls(("drain", "lock.2")), report)
    world.slack.tap(
        ANA, until(lambda: [post for post in waiter.posts if "Release" in post.buttons])[0], "Release"
    )
    waiter.sees("drained lock.2")
