"""No origin is a way round the rules, a denial or [access]."""

import json
import time

import pytest

from nod_demo.model import Say
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, OUTSIDER, calls, plan, report, step

ALERTS, LATER = "C0ALERTS1", "2026-01-02T00:00:00Z"
ENV = {"PAGES_SECRET": SECRET}
CONFIG = f"""
access.users = ["{BEN}", "{CARL}", "{DORA}"]
access.shared_channels = false

[triggers.pages]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{ALERTS}"
prompt = "Find the cause."
tools = ["drain", "restart", "label", "get_status"]

[subagents.fixer]
description = "Fixes"
tools = ["restart", "label", "get_status"]

[[rules]]
tool = "drain"
when = 'origin == "slack" && requester == "{CARL}"'
action = "deny"
reason = "Carl drains through the runbook."

[[rules]]
tool = "drain"
action = "allow"
unattended = true

[[rules]]
tool = "restart"
when = 'args.name.startsWith("granted")'
action = "ask"
grant = "1h"
grant_any = ["name"]

[[rules]]
tool = "restart"
when = '"thread" in sources && args.name != "agreed"'
action = "deny"

[[rules]]
tool = "restart"
action = "ask"
self_approve = false
reason = "A restart drops connections."

[[rules]]
tool = "label"
when = 'origin != "slack" && has(alert.env) && alert.env == "staging"'
action = "allow"
unattended = true

[[rules]]
tool = "get_status"
when = 'origin != "slack" && has(alert.env) && alert.env == "prod" && args.name == "mixed"'
action = "deny"
"""
MEMBERS = [ANA, BEN, CARL, DORA]


def ask(world, *replies, **options):
    return world.ask(*replies, channel=world.channel(members=MEMBERS), **options)


def alert(world, *replies, **labels):
    world.slack.add_channel(ALERTS, "alerts", members=MEMBERS)
    thread = world.thread(*replies, channel=ALERTS)
    deliver(world, group(thread.tag, **labels))
    thread.root = until(lambda: [m for m in world.slack.messages(ALERTS) if thread.tag in m.shown])[0]
    return thread


def schedule(world, user, *replies):
    """Returns the run that is to come, once `tick` is called."""
    run = world.thread(*replies, channel=world.channel(members=MEMBERS))
    wanted = {"prompt": f"Check {run.tag}", "cron": "0 9 * * *", "timezone": "UTC"}
    asked = world.ask(calls(("schedule_request", wanted)), report, user=user, channel=run.channel)
    asked.tap()
    asked.sees("Scheduled.")
    return run


def tick(world, run):
    """Makes the schedule overdue, and returns its id."""
    redis = world.redis.client
    (fields,) = (s for s in map(json.loads, redis.hvals("nod:schedules")) if s["channel"] == run.channel)
    redis.hset("nod:schedules", fields["id"], json.dumps(fields | {"at": time.time() - 3 * 86400}))
    return fields["id"]


def begun(world, run):
    tick(world, run)
    run.root = until(lambda: [m for m in world.slack.messages(run.channel) if "⏰" in m.shown])[0]


def test_someone_who_steers_an_alerts_run_keeps_their_own_rules(world):
    thread = alert(world, calls(("ask_person", {"question": "Which?"})), calls(("drain", "steered")), report)
    thread.sees("Which?")
    thread.say("that one", user=CARL)
    assert "applies to Carl" in thread.sees("Results: Denied by rule 1").shown
    assert world.ran("steered") == []


def test_the_author_of_a_schedule_keeps_their_own_rules_and_the_thread_is_told_why(world):
    run = schedule(world, CARL, calls(("drain", "nightly")), Say("I could not."))
    begun(world, run)
    run.sees("I could not.")
    assert "Carl drains through the runbook." in run.sees("drain: Denied").shown
    assert "Carl drains through the runbook." in run.requests[-1].results[0]
    assert world.ran("nightly") == []


def test_an_alert_that_fires_during_a_persons_request_begins_its_own(world):
    thread = alert(
        world, Say("Seen."), calls(("get_status", "slow")), Say("Up."), calls(("notify", "borrowed")), report
    )
    thread.sees("Seen.")
    deliver(world, group(thread.tag, status="resolved"))
    with world.holding("slow"):
        thread.say("look", user=BEN)
        until(lambda: world.ran("slow"))
        deliver(world, group(thread.tag, started=LATER))
        thread.say("and be quick", user=BEN)
        until(
            lambda: (
                "be quick" in world.redis.client.lindex(f"nod:journal:{thread.id}", -1).partition('"said"')[2]
            )
        )
    thread.sees("no tool named 'notify'")
    persons, alerts = thread.requests[2:4]
    assert "be quick" in persons.latest and "Find the cause" not in persons.texts[-2]
    assert "notify" in persons.tools and "notify" not in alerts.tools
    assert world.ran("borrowed") == []


def test_the_author_of_a_schedule_still_counts_after_a_colleague_says_yes(world):
    run = schedule(world, BEN, Say("Shall I?"), calls(("restart", "agreed")), report)
    begun(world, run)
    run.sees("Shall I?")
    run.say("yes", user=DORA)
    assert "A restart drops connections." in run.card().shown
    run.tap(user=BEN)
    run.told(BEN, "someone else must approve")
    assert world.ran("agreed") == []


def test_a_denied_plan_is_not_forgotten(world):
    steps = [step("restart", "granted-db"), step("notify", "nobody")]
    thread = ask(
        world,
        calls(("restart", "granted-web")),
        plan(*steps),
        plan(*steps, title="Quite another change"),
        calls(("restart", "granted-cache")),
        calls(("restart", "granted-db")),
        report,
    )
    thread.tap("Approve for 1h")
    thread.tap("Deny", index=1)
    assert "granted-db" in thread.card(2).shown and "Quite another" not in thread.card(2).shown
    assert "these same steps was denied" in thread.requests[3].new_results[0]
    assert (world.ran("granted-cache"), world.ran("granted-db")) == (["restart"], [])


def test_a_denial_in_a_subagent_binds_its_sibling_and_outlives_a_stop(world):
    def task(*replies):
        return "delegate", {"role": "fixer", "task": world.thread(*replies, report).tag}

    wanted = calls(("restart", "granted-sub"))
    first, second = (
        task(wanted, calls(("get_status", "lingers"))),
        task(calls(("get_status", "later")), wanted),
    )
    thread = ask(world, calls(first, second), calls(("restart", "granted-other")), wanted, report)
    with world.holding("lingers"):
        with world.holding("later"):
            thread.tap("Deny")
            until(lambda: world.ran("lingers"))
        sibling = world.threads[second[1]["task"]]
        assert "was denied earlier" in until(lambda: sibling.requests[2:])[0].new_results[0]
        thread.say("stop")
        thread.sees("Stopped by")
    world.settle()
    thread.say("go on")
    thread.tap("Approve for 1h", index=1)
    assert "granted-sub" in thread.card(2).shown


def test_an_approver_whom_access_leaves_out_cannot_read_notes(world):
    world.slack.command(ANA, channel := world.channel(members=MEMBERS), "memory")
    assert "not among the people" in until(lambda: world.slack.messages(channel))[0].shown


def test_an_approver_whom_access_leaves_out_cannot_undo(world):
    thread = ask(world, plan(step("restart", "kept", undo=("notify", "undone"))), report)
    thread.tap()
    until(lambda: "Undo" in thread.card().buttons)
    thread.tap("Undo", user=ANA)
    thread.told(ANA, "not among the people who may use me")
    assert world.ran("undone") == []


@pytest.mark.parametrize("change", ["shared", "removed"])
def test_a_schedule_does_not_outlive_its_access_and_an_operator_can_cancel_it(world, change):
    run = schedule(world, DORA, Say("Secret figures."))
    try:
        if change == "shared":
            world.slack.channels[run.channel].members.add(OUTSIDER)
        else:
            world.slack.users[DORA].deleted = True
            world.restart()
        id = tick(world, run)
        places = [world.slack.dm(ANA) if change == "shared" else run.channel]
        until(lambda: [m for m in world.slack.messages(*places) if f"nod schedules cancel {id}" in m.shown])
    finally:
        world.slack.users[DORA].deleted = False
    assert run.requests == []
    assert id in world.nod("schedules", "list")[1]
    assert world.nod("schedules", "cancel", f" {id.upper()}")[0] == 0
    assert not world.redis.client.hexists("nod:schedules", id)
    assert "no schedule" in world.nod("schedules", "cancel", id)[1]


def test_an_answer_stays_out_of_a_channel_that_was_shared_meanwhile(world):
    with world.holding("books"):
        thread = ask(world, calls(("get_status", "books")), Say("Secret figures."))
        until(lambda: world.ran("books"))
        world.slack.channels[thread.channel].members.add(OUTSIDER)
    world.direct(CARL, "Secret figures.")
    assert thread.posts == []


def test_a_quoted_message_with_a_file_is_a_source(world):
    thread = world.thread(calls(("restart", "quoted")), report, channel=world.channel(members=MEMBERS))
    thread.root = world.slack.say(
        DORA, thread.channel, f"restart it {thread.tag}", files=[("log.txt", b"a log")]
    )
    world.slack.shortcut(BEN, thread.root, "ask_about_this")
    thread.sees("Denied by rule 4")


def test_what_a_typed_call_brought_into_the_history_is_a_source(world):
    thread = world.thread(calls(("restart", "typed")), report, channel=world.channel(members=MEMBERS))
    thread.root = world.slack.say(DORA, thread.channel, f"restart it {thread.tag}")
    thread.say("run get_status name=db", user=BEN)
    thread.sees("db is up")
    thread.say("go on", user=BEN)
    thread.sees("Denied by rule 4")


def test_the_model_is_told_what_the_rules_make_certain(world):
    thread = ask(world, calls(("wipe", "all")), report)
    thread.sees("Results: Denied by rule")
    described = {tool["name"]: tool["description"] for tool in thread.requests[0].body["tools"]}
    assert "wipe" not in described and "[" not in described["drain"]
    assert described["get_status"].endswith("[Read-only, and runs at once.]")
    assert described["notify"].endswith("[Runs with no approval.]")
    assert described["label"].endswith("[Asks for approval.]")


def test_a_subagent_is_judged_by_the_alerts_that_fire_now(world):
    before, after = (calls(("label", {"tags": [each]})) for each in ("before", "after"))
    task = world.thread(before, calls(("get_status", "joining")), after, report)
    with world.holding("joining"):
        thread = alert(world, calls(("delegate", {"role": "fixer", "task": task.tag})), env="staging")
        until(lambda: world.ran("joining"))
        both = group(thread.tag, "one", "two", env="staging")
        both["alerts"][1]["labels"]["env"] = "prod"
        deliver(world, both)
    until(lambda: thread.cards or task.requests[3:])
    assert task.requests[1].new_results == ["labelled"] and not task.requests[3:]
    assert "after" in thread.card().shown
    assert world.nod("policy", "replay", "nod.toml")[1].splitlines()[-1].startswith("0 of")


def test_a_strict_rule_on_a_label_holds_when_the_alerts_disagree_on_it(world):
    world.slack.add_channel(ALERTS, "alerts", members=MEMBERS)
    thread = world.thread(calls(("get_status", "mixed")), report, channel=ALERTS)
    both = group(thread.tag, "one", "two", env="staging")
    both["alerts"][1]["labels"]["env"] = "prod"
    deliver(world, both)
    assert "Denied" in until(lambda: thread.requests[1:])[0].results[0]


def test_someone_who_taps_investigate_keeps_their_own_rules(world):
    thread = alert(world, Say("Seen."), calls(("drain", "tapped")), report)
    thread.sees("Seen.")
    until(lambda: "Investigate" in thread.root.buttons)
    world.slack.tap(CARL, thread.root, "Investigate")
    assert "applies to Carl" in thread.sees("Results:").shown
    assert world.ran("tapped") == []
