"""Schedules from the config and from chat."""

import json
import time

import pytest

from nod.store.ticks import Tick
from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, ONCALL, calls, report

CONFIG = """
[[rules]]
tool = "schedule_request"
action = "allow"

[[rules]]
tool = "restart"
action = "ask"
self_approve = false
"""


def ticking(thread, cron):
    return f"""
[triggers.handover]
source = "schedule"
cron = "{cron}"
timezone = "europe/berlin"
channel = "{thread.channel}"
prompt = "Hand over {thread.tag}"
"""


def roots(world, channel):
    return [message for message in world.slack.messages(channel) if "⏰" in message.shown]


def audited(world, kind):
    records = (json.loads(entry["r"]) for _, entry in world.redis.client.xrange("nod:audit"))
    return [record for record in records if record["kind"] == kind]


def schedule(prompt="Check", cron="0 9 * * mon-fri", timezone="Europe/Berlin"):
    return "schedule_request", {"prompt": prompt, "cron": cron, "timezone": timezone}


def backdate(world, channel, days):
    """As if it had been made that long ago, with no bot since."""
    for id, stored in world.redis.client.hgetall("nod:schedules").items():
        if (fields := json.loads(stored))["channel"] == channel:
            world.redis.client.hset(
                "nod:schedules", id, json.dumps(fields | {"at": time.time() - days * 86400})
            )


def test_a_schedule_from_chat_asks_runs_unattended_and_is_cancelled(world, monkeypatch):
    run = world.thread(calls(("restart", "nightly")), report)
    asked = world.thread(calls(schedule(f"Check {run.tag}")), report, channel=run.channel)
    asked.root = world.slack.say(ANA, run.channel, f"<@{world.slack.bot_user_id}> {asked.tag}")
    assert "At 09:00 on Monday through Friday, Europe/Berlin time" in asked.card().shown
    asked.tap()
    asked.sees("Results: Scheduled. The first run is")

    backdate(world, run.channel, 30)
    run.root = until(lambda: roots(world, run.channel))[0]
    assert "late" in run.root.shown
    run.tap(user=ANA)
    run.told(ANA, "request")
    assert world.ran("nightly") == []
    run.tap(user=BEN)
    run.sees("restarted nightly")
    assert len(roots(world, run.channel)) == 1
    assert "This run is late" in run.requests[0].latest
    monkeypatch.setattr(world.model, "script", lambda _: Say("ok"))
    assert "Monday through Friday, Europe/Berlin time. Next: " in world.nod("doctor")[1]

    world.slack.command(CARL, run.channel, "schedules")
    listed = run.told(CARL, "At 09:00 on Monday")
    world.slack.tap(CARL, listed, "Cancel")
    run.told(CARL, "Only its author or an approver")
    world.slack.command(BEN, run.channel, "schedules")
    world.slack.tap(BEN, run.told(BEN, "At 09:00 on Monday"), "Cancel")
    run.told(BEN, "Cancelled.")
    assert not world.redis.client.exists("nod:schedules", "nod:ticks")
    (made,), (removed,) = audited(world, "schedule"), audited(world, "schedule_removed")
    assert (made["person"], removed["person"], removed["cron"]) == (ANA, BEN, "0 9 * * MON-FRI")


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"cron": "*/5 * * * *"}, "15 minutes apart"), ({"timezone": "Mars"}, "not a time zone")],
)
def test_an_unusable_schedule_gets_no_card(world, given, cause):
    thread = world.ask(calls(schedule(**given)), report)
    thread.sees(cause)
    assert not thread.cards


def test_a_channel_has_at_most_ten(world):
    thread = world.ask(calls(*(schedule(f"Check {number}") for number in range(11))), report)
    for index in range(11):
        thread.tap(index=index)
    assert thread.sees("the limit is 10 schedules in a channel").shown.count("Scheduled.") == 10


@pytest.mark.slow
def test_two_bots_fire_each_tick_once_and_runs_never_overlap(new_world):
    world = new_world()
    thread = world.thread(calls(("get_status", "shift")), Say("Handed over."))
    world.configure(ticking(thread, "*/2 * * * * *"))

    def dues():
        journals = (world.redis.client.lindex(key, 0) for key in world.redis.client.keys("nod:journal:*"))
        return sorted(event["due"] for event in map(json.loads, journals) if "due" in event)

    with world.holding("shift"):
        world.start(bots=2)
        until(lambda: "a tick waits" in world.logs and time.time() > dues()[0] + 5)
        assert len(dues()) == 1
        world.slack.command(CARL, thread.channel, "schedules")
        assert not thread.told(CARL, "`handover`").buttons
    until(lambda: len(roots(world, thread.channel)) >= 4)
    assert len(set(fired := dues())) == len(fired)
    assert fired[1] - fired[0] >= 4
    assert "late" in roots(world, thread.channel)[1].shown


@pytest.mark.slow
def test_a_card_that_holds_up_a_schedule_is_announced_once_and_again_hours_later(new_world):
    world = new_world()
    thread = world.thread(calls(("restart", "nightly")), Say("Done."))
    world.configure(ticking(thread, "* * * * * *"))
    world.start(bots=2)

    def notices():
        return [m for m in world.slack.messages(thread.channel) if "its last run still waits" in m.shown]

    until(lambda: world.logs.count("a tick waits") == 2 and notices())
    world.settle()
    assert (len(notices()), len(roots(world, thread.channel))) == (1, 1)
    assert notices()[0].pings == {ANA, ONCALL}
    [(id, tick)] = world.redis.client.hgetall("nod:ticks").items()
    world.redis.client.hset("nod:ticks", id, json.dumps(json.loads(tick) | {"due": time.time() - 2.5 * 3600}))
    assert "due for 2h" in until(lambda: notices()[1:])[0].shown
    world.settle()
    assert len(notices()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("was_absent", [False, True])
def test_a_schedule_makes_up_for_an_outage_but_not_for_its_absence(new_world, was_absent):
    world = new_world()
    thread = world.thread(Say("Handed over."))
    world.configure(config := ticking(thread, "0 9 1 1 *"))
    world.start(workers=0)
    [id] = until(lambda: world.redis.client.hkeys("nod:ticks"))
    if was_absent:
        world.restart("")
        until(lambda: world.redis.client.exists("nod:ticks:absent"))
    for process in world.processes:
        process.kill()
    world.redis.client.hset("nod:ticks", id, old := Tick(due=time.time() - 400 * 86400).model_dump_json())
    world.restart(config)
    until(lambda: world.redis.client.hget("nod:ticks", id) != old)
    assert bool(world.redis.client.keys("nod:journal:*")) != was_absent


def test_a_bad_cron_stops_start_up(new_world):
    world = new_world()
    world.configure(ticking(world.thread(), "0 25 * * *"))
    status, output = world.nod("bot")
    assert status and "triggers.handover.cron" in output and "Bad hour" in output


@pytest.mark.slow
def test_a_tick_that_a_restore_skips_is_announced(new_world):
    world = new_world()
    thread = world.thread(Say("Handed over."))
    world.configure(config := ticking(thread, "0 9 1 1 *"))
    world.start(workers=0)
    [id] = until(lambda: world.redis.client.hkeys("nod:ticks"))
    for process in world.processes:
        process.kill()
    world.redis.client.hset("nod:ticks", id, Tick(due=time.time() - 400 * 86400).model_dump_json())
    assert world.nod("restore", "--in-place")[0] == 0
    world.restart(config)
    [notice] = until(lambda: world.slack.messages(thread.channel))
    assert "cannot tell whether" in notice.shown and notice.pings == {ANA, ONCALL}
    until(lambda: json.loads(world.redis.client.hget("nod:ticks", id))["due"] > time.time() - 3600)
    world.settle()
    assert len(world.slack.messages(thread.channel)) == 1
