"""What people say while no bot can hear them, and Slack does not send again."""

import shutil
import time
from pathlib import Path

import pytest

from nod.store import keys
from nod.store.hearing import GAP, HOLD_FOR
from nod_demo.model import Say
from nod_demo.slack import Error, Fail, Throttle, payloads
from nod_demo.slack.records import Message
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, GUEST, ROBOT, calls, plan, report, step

pytestmark = pytest.mark.slow

AWAY, HOUR = "I was away", 3600
ALERTS = f"""
[triggers.monitor]
source = "slack"
channel = "C0ALERTS1"
bots = ["{ROBOT}"]
prompt = "Look into it"
"""
UNATTENDED = '[[rules]]\ntool = "bounce"\naction = "allow"\nunattended = true\n'
RUNBOOK = """
description = "Restart"
on.trigger = "monitor"
steps = [{ tool = "bounce", arguments = { service = "db" } }]
"""


def go_away(world, hours=0):
    """The bots die, as if that many hours ago."""
    until(lambda: world.redis.client.exists(keys.HEARING))
    for bot in world.bots:
        bot.kill()
    then = time.time() - hours * HOUR - 5
    world.redis.client.hset(keys.HEARING, mapping={"first": then - HOUR, "last": then, "read_at": then})


def caught_up(world):
    until(
        lambda: "looked for missed" in world.logs and not world.redis.client.hexists(keys.HEARING, "since"),
        60,
    )
    world.settle()


def said_ago(thread, hours, text="go", user=CARL, mention=True):
    slack, root = thread.slack, thread.root and thread.root.ts
    words = f"<@{slack.bot_user_id}> " * mention + text
    message = slack.store(Message(thread.channel, f"{time.time() - hours * HOUR:.6f}", user, words, root))
    message.events = payloads.said(slack, message)
    thread.root = thread.root or message
    return message


def test_an_old_request_is_told_once_a_new_one_is_served_and_a_stop_stops(new_world):
    world = new_world().start()
    waiting = world.ask(calls(("restart", "stopped")), report)
    waiting.card()
    go_away(world, hours=30)
    for _ in range(201):  # Only Nod's own records now lead to the card's thread.
        world.slack.store(Message(waiting.channel, world.slack.new_ts(), ANA, "chatter"))
    waiting.reply_plainly(CARL, "stop")
    old, too_old, of_guest, reply = (world.thread(Say("no")) for _ in range(4))
    direct = world.thread(Say("no"), channel=world.slack.dm(CARL))
    said_ago(old, 3), said_ago(old, 2), said_ago(too_old, 25), said_ago(of_guest, 2, user=GUEST)
    said_ago(direct, 2, mention=False)
    said_ago(reply, 40, mention=False), said_ago(reply, 2)
    new = world.ask(Say("served"))
    world.start(bots=2, workers=0)
    caught_up(world)
    for thread in (old, new):
        assert world.slack.redeliver(thread.root).ok
    world.settle()
    waiting.sees("Stopped by Carl")
    assert "Withdrawn" in waiting.card().shown
    for thread in (old, direct, reply):
        assert [(AWAY in post.shown, post.pings) for post in thread.posts] == [(True, {CARL})]
    assert [post.shown for post in new.posts] == ["served"]
    assert too_old.posts == of_guest.posts == []
    of_guest.told(GUEST, "not for guests")
    assert len(world.model.requests) == 2
    old.say(f"again {old.tag}")
    old.sees("no")


def test_a_bot_that_dies_while_catching_up_is_followed_by_another_whatever_slack_refuses(new_world):
    world = new_world().start()
    go_away(world, hours=3)
    closed, first, second = (world.thread() for _ in range(3))
    said_ago(closed, 2), said_ago(first, 2), said_ago(second, 2)
    faults = [Throttle(1)] * 100

    def intercept(method, arguments):
        if method == "conversations.history" and arguments["channel"] == closed.channel:
            return Error("missing_scope")
        if method == "conversations.history" and arguments["channel"] == second.channel and faults:
            return faults.pop()
        return None

    world.slack.intercept = intercept
    world.start(workers=0)
    until(lambda: len(faults) < 100)
    world.ask(Say("live work goes on")).sees("live work goes on")
    world.bots[-1].kill()
    faults[:] = [Fail()]
    world.start(workers=0)
    caught_up(world)
    assert [len(thread.posts) for thread in (closed, first, second)] == [0, 1, 1]


def test_a_first_start_reads_no_history_nor_does_the_gap_after_it(new_world):
    world = new_world()
    before = world.ask(Say("no"))
    world.start()
    until(lambda: world.redis.client.exists(keys.HEARING))
    world.bots[0].kill()
    assert "users.conversations" not in dict(world.slack.calls)
    world.redis.client.hincrbyfloat(keys.HEARING, "last", -5)
    after = world.ask(Say("served"))
    world.start(workers=0)
    caught_up(world)
    assert (len(before.posts), len(after.posts)) == (0, 1)


@pytest.mark.parametrize("lost", ["socket", "redis"])
def test_a_bot_that_lives_but_cannot_hear_or_store_catches_up(new_world, lost):
    world = new_world(socket=True).start()
    until(lambda: world.redis.client.exists(keys.HEARING))
    if lost == "socket":
        world.slack.intercept = lambda method, _: Fail() if method == "apps.connections.open" else None
        world.slack.drop_sockets()
    else:
        world.redis.process.kill()
    thread = world.ask(Say("served"))
    assert not thread.root.acked
    until(lambda: time.time() > float(thread.root.ts) + GAP + 1)
    if lost == "socket":
        world.slack.intercept = None
    else:
        world.redis.start()
    thread.sees("served")


def test_an_alert_is_investigated_once(new_world):
    world = new_world(ALERTS)
    world.slack.add_channel("C0ALERTS1", "alerts", members=[ANA])
    go_away(world.start(), hours=3)
    thread = world.thread(Say("the disk is full"), channel="C0ALERTS1")
    thread.root = world.slack.say(ROBOT, thread.channel, f"Disk alert {thread.tag}")
    world.start(workers=0)
    thread.sees("the disk is full")
    assert world.slack.redeliver(thread.root).ok
    caught_up(world)
    assert len(thread.requests) == 1


def test_a_stop_counts_by_when_it_was_said_and_not_by_when_it_came(new_world):
    world = new_world().start()
    for user, mention in ((CARL, False), (CARL, True), (GUEST, False)):
        thread = world.thread(Say("served"))
        said_ago(thread, 0.02, thread.tag)
        assert world.slack.redeliver(said_ago(thread, 0.01, "stop", user, mention)).ok
        assert world.slack.redeliver(thread.root).ok
        if user == GUEST:
            thread.sees("served")
        else:
            thread.told(CARL, "Someone said")
            assert thread.requests == []

    thread = world.thread(calls(("restart", "later")), report)
    said_ago(thread, 0.02, "people talk", mention=False)
    stop = said_ago(thread, 0.01, "stop", mention=False)
    thread.say(thread.tag)
    thread.card()
    assert world.slack.redeliver(stop).ok
    world.settle()
    assert "Approve" in thread.card().buttons


def test_an_old_unfreeze_lifts_nothing(new_world):
    world = new_world().start()
    world.redis.client.set(keys.FREEZE, ANA)
    thread = world.thread()
    assert world.slack.redeliver(said_ago(thread, 2, "unfreeze", ANA)).ok
    thread.sees(AWAY)
    assert world.redis.client.exists(keys.FREEZE)


def with_runbook(new_world, when=""):
    world = new_world('tools.functions = ["ops.py", "runbooks.py"]\n' + ALERTS + when + UNATTENDED)
    shutil.copy(Path(__file__).parents[1] / "harness/runbooks.py", world.folder)
    (world.folder / "runbooks").mkdir()
    (world.folder / "runbooks/fix.toml").write_text(RUNBOOK)
    world.slack.add_channel("C0ALERTS1", "alerts", members=[ANA, CARL])
    return world.start()


def alert_ago(world, hours, text="DB down"):
    thread = world.thread(Say("looked"), channel="C0ALERTS1")
    said_ago(thread, hours, f"{text} {thread.tag}", ROBOT, mention=False)
    thread.root.bot_id = world.slack.bot_id_of(ROBOT)
    thread.root.events = payloads.said(world.slack, thread.root)
    return thread


def test_the_change_of_a_missed_or_late_alert_asks_and_a_stop_under_it_counts(new_world):
    world = with_runbook(new_world)
    late = alert_ago(world, 1)
    assert world.slack.redeliver(late.root).ok
    late.card()
    go_away(world, hours=24)
    old, recent, *stopped = (alert_ago(world, hours) for hours in (23, 0.01, 2, 3))
    world.slack.edit(old.root, f"{old.root.text} still")
    for thread, mention in zip(stopped, (False, True), strict=True):
        said_ago(thread, 1, "stop", ANA, mention)
    world.start(workers=0)
    caught_up(world)
    assert not world.ledger()
    for thread in (late, old, recent):
        thread.sees("This alert was posted at")
        assert "cannot tell whether the alert still fires" in thread.card().shown
    for thread in stopped:
        thread.sees("Stopped by Ana")


def test_a_freeze_acts_when_it_is_found_and_the_rest_waits_for_the_reading(new_world):
    world = new_world().start()
    world.ask(calls(("restart", "waiting"))).card()
    go_away(world, hours=1)
    request, last = world.thread(calls(("notify", "x")), report), world.thread(channel=world.slack.dm(CARL))
    freeze, unfreeze = (world.thread(channel=world.slack.dm(ANA)) for _ in range(2))
    said_ago(freeze, 0.05, "freeze", ANA), said_ago(unfreeze, 0.04, "unfreeze", ANA)
    said_ago(request, 0.03, request.tag)
    read = []

    def intercept(method, arguments):
        if method == "conversations.replies":
            read.append(arguments["channel"])
        if method == "conversations.history":
            read.append(arguments["channel"])
            return Throttle(1) if read[-1] == last.channel else None
        return None

    world.slack.intercept = intercept
    world.start(workers=0)
    freeze.sees("Nod is frozen")
    until(lambda: read.count(last.channel) > 1)
    assert read[0] == freeze.channel
    assert request.requests == []
    world.slack.intercept = None
    request.sees("is held")
    unfreeze.told(ANA, "A freeze reached me after")
    assert not world.ledger()


def test_an_edit_makes_no_alert_of_what_was_ignored_and_no_second_request(new_world):
    world = with_runbook(new_world, "when = 'event.text.contains(\"down\")'\n")
    until(lambda: world.redis.client.exists(keys.HEARING))
    alert, request = alert_ago(world, 0, "DB slow"), world.thread(Say("served"))
    assert world.slack.redeliver(alert.root).ok
    world.slack.edit(alert.root, f"Resolved: DB down {alert.tag}")
    alert.root.edited = None  # Slack may leave the mark out.
    said_ago(request, 0, request.tag, mention=False)
    world.slack.edit(request.root, f"<@{world.slack.bot_user_id}> {request.tag}")
    request.sees("served")
    go_away(world)
    unheard = alert_ago(world, 0, "DB slow")
    world.slack.edit(unheard.root, f"Resolved: DB down {unheard.tag}")
    world.start(workers=0)
    caught_up(world)
    assert (len(alert.posts), len(unheard.posts), len(request.posts)) == (0, 0, 1)


def test_a_delayed_stop_spares_a_later_request(new_world):
    world = new_world().start()
    thread = world.ask(Say("first"), calls(("restart", "later")), report)
    thread.sees("first")
    stop = said_ago(thread, 0, "stop")
    thread.say("now restart")
    thread.card()
    assert world.slack.redeliver(stop).ok
    thread.told(CARL, "nothing was stopped")
    assert "Approve" in thread.card().buttons


def test_a_stop_ends_a_slash_commands_run_though_slacks_clock_is_behind(new_world):
    world = new_world().start()
    thread = world.thread(calls(("restart", "skewed")), report)
    assert world.slack.command(CARL, thread.channel, f"go {thread.tag}").ok
    thread.root = until(lambda: world.slack.messages(thread.channel))[0]
    thread.card()
    assert world.slack.redeliver(said_ago(thread, 30 / HOUR, "stop")).ok
    until(lambda: "Approve" not in thread.card().buttons)


def test_a_delayed_reply_does_not_answer_a_later_question(new_world):
    def question(text):
        return calls(("ask_person", {"question": text, "choices": ["yes", "no"]}))

    world = new_world().start()
    thread = world.ask(question("Is it staging?"), question("Tell all customers?"), Say("Noted."), report)
    first = thread.sees("Is it staging?")
    reply = said_ago(thread, 0, "yes")
    world.slack.tap(CARL, first, "yes")
    second = thread.sees("all customers")
    assert world.slack.redeliver(reply).ok
    world.settle()
    assert "replied: yes" not in str([each.body for each in thread.requests]) and "no" in second.buttons


def test_a_stop_that_follows_a_missed_request_at_once_counts(new_world):
    world = new_world().start()
    go_away(world)
    thread = world.thread(calls(("notify", "retracted")), report)

    def ask_as_it_reads(method, arguments):
        if method == "users.conversations" and not thread.root:
            said_ago(thread, 0, f"go {thread.tag}")
        elif method == "users.info" and len(world.slack.messages(thread.channel)) == 1:
            stop = Message(
                thread.channel, f"{float(thread.root.ts) + 0.001:.6f}", CARL, "stop", thread.root.ts
            )
            world.slack.store(stop)

    world.slack.intercept = ask_as_it_reads
    world.start(workers=0)
    caught_up(world)
    assert world.ledger() == []


def test_a_channel_that_cannot_be_read_holds_up_no_other(new_world):
    world = new_world().start()
    go_away(world)
    broken, thread = world.channel(), world.ask(Say("served"))
    world.slack.intercept = lambda method, arguments: (
        Error("internal_error")
        if method == "conversations.history" and arguments["channel"] == broken
        else None
    )
    world.start(workers=0)
    thread.sees("served", 2 * HOLD_FOR)
    assert "looked for missed" not in world.logs  # It is still trying the other.


def test_a_new_socket_reads_the_gap_however_short_it_was(new_world):
    world = new_world(socket=True).start()
    until(lambda: world.redis.client.exists(keys.HEARING))
    world.bots[0].kill()
    thread = world.ask(Say("served"))
    world.redis.client.hset(keys.HEARING, "last", time.time() + 60)  # as if the next bot came at once
    world.start(workers=0)
    thread.sees("served")


@pytest.mark.parametrize("fault", [Throttle(1), Fail()], ids=["throttled", "failed"])
def test_an_approvers_messages_keep_their_turn_after_a_fault(new_world, fault):
    world = new_world().start()
    go_away(world)
    freeze, read = world.thread(channel=world.slack.dm(ANA)), []
    said_ago(freeze, 0, "freeze", ANA)
    world.channel()

    def intercept(method, arguments):
        if method == "conversations.history":
            read.append(arguments["channel"])
            return None if read[1:] else fault
        return None

    world.slack.intercept = intercept
    world.start(workers=0)
    freeze.sees("Nod is frozen")
    assert read[:2] == [freeze.channel] * 2


def test_a_second_outage_does_not_wait_for_the_reading_of_the_first(new_world):
    world = new_world(socket=True).start()
    go_away(world)
    freeze = world.thread(channel=world.slack.dm(ANA))
    channels, read = [world.channel() for _ in range(40)], []
    world.slack.intercept = lambda _, arguments: read.append(arguments.get("channel"))
    world.start(workers=0)
    until(lambda: channels[0] in read)
    said_ago(freeze, 0, "freeze", ANA)
    world.redis.client.hincrbyfloat(keys.HEARING, "last", -5)
    freeze.sees("Nod is frozen")
    assert channels[-1] not in read


def plan_at_its_first_step(world):
    thread = world.ask(plan(step("restart", "one"), step("restart", "two")), report)
    thread.tap()
    until(lambda: world.ran("one"))
    return thread


@pytest.mark.parametrize("word", ["stop", "freeze", "hello"])
def test_a_plan_goes_on_after_an_outage_only_once_the_history_is_read(new_world, word):
    world = new_world().start()
    with world.holding("one"):
        thread = plan_at_its_first_step(world)
        world.bots[0].kill()
        world.redis.process.kill()
        said = said_ago(thread, 0, word, ANA)
        until(lambda: time.time() > float(said.ts) + GAP + 1)
    world.redis.start()
    world.start(workers=0)
    thread.sees({"stop": "Stopped by Ana", "freeze": "Held, because", "hello": "Results"}[word], HOLD_FOR / 2)
    assert bool(world.ran("two")) == (word == "hello")


def test_a_plan_goes_on_though_no_bot_returns_from_the_outage(new_world):
    world = new_world().start()
    with world.holding("one"):
        plan_at_its_first_step(world)
        go_away(world)
        world.redis.client.delete(keys.PULSE)
        back = time.time()
    until(lambda: world.ran("two"), 2 * HOLD_FOR)
    assert time.time() > back + HOLD_FOR - 1


def test_a_running_plans_thread_is_read_before_those_of_waiting_cards(new_world):
    world, read = new_world().start(), []
    with world.holding("one"):
        thread = plan_at_its_first_step(world)
        world.ask(calls(("drain", "idle"))).card()
        go_away(world)
        world.slack.intercept = lambda method, arguments: (
            read.append(arguments["channel"]) if method == "conversations.replies" else None
        )
        world.start(workers=0)
        assert until(lambda: read)[0] == thread.channel
