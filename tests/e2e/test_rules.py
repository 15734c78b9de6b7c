"""Conditions, quorum, expiry, escalation, and where a card goes."""

import time

import pytest

from nod_demo.model import Say
from nod_demo.slack import Fail
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, ONCALL, calls, plan, report, step

APPROVALS = "C0APPROVE"
CONFIG = f"""
[[rules]]
tool = "drain"
when = 'args.name == "typed" && args.name > 3'
action = "allow"
approvers = ["{DORA}"]

[[rules]]
tool = "drain"
when = 'args.name == "forbidden" && args.missing == 1'
action = "deny"

[[rules]]
tool = "drain"
when = '"{ONCALL}" in groups && !args.fail && now.getFullYear("Europe/Berlin") > 2000 && channel != ""'
action = "allow"
"""
for name, demands in {
    "two": "quorum = 2",
    "other": "self_approve = false",
    "alone": f'self_approve = false\napprovers = ["{ANA}"]',
    "brief": 'expires = "1.5s"',
    "hasty": 'start_within = "0.5s"',
    "urgent": f'approvers = ["{ANA}"]\nescalate_after = "1.5s"\nescalate_to = ["{DORA}"]',
    "lapsed": f'expires = "1s"\nescalate_after = "0.3s"\nescalate_to = ["{CARL}"]',
    "routed": f'channel = "{APPROVALS}"\nnotify = true',
}.items():
    CONFIG += (
        f'[[rules]]\ntool = "restart"\nwhen = \'args.name.startsWith("{name}")\'\naction = "ask"\n{demands}\n'
    )


def test_a_condition_sees_the_requesters_groups_and_default_arguments(world):
    world.ask(calls(("drain", "mine")), report, user=BEN).sees("drained mine")
    world.ask(calls(("drain", "theirs")), report, user=CARL).card()


def test_a_condition_that_fails_never_falls_through(world):
    card = world.ask(calls(("drain", "typed")), report, user=BEN).card()
    assert "rule 1 could not be evaluated" in card.shown
    assert f"May approve: <@{DORA}>\n" in card.shown
    world.ask(calls(("drain", "forbidden")), report, user=BEN).sees("Denied. The condition of rule 2")
    assert world.ran("typed", "forbidden") == []


def test_a_quorum_needs_different_people_and_one_denial_settles_it(world):
    thread = world.ask(calls(("restart", "two-a")), report)
    assert "0 of 2" in thread.card().shown
    thread.tap()
    thread.tap()
    thread.told(ANA, "already")
    until(lambda: "1 of 2" in thread.card().shown)
    assert world.ran("two-a") == []
    thread.tap(user=BEN)
    thread.sees("restarted two-a")

    denied = world.ask(calls(("restart", "two-b")), report)
    denied.tap()
    denied.tap("Deny", user=BEN)
    denied.sees("Denied by Ben")
    assert world.ran("two-b") == []


def test_whoever_requested_or_steered_cannot_approve(world):
    with world.holding("steer"):
        thread = world.ask(calls(("get_status", "steer")), calls(("restart", "other-a")), report, user=ANA)
        until(lambda: world.ran("steer"))
        thread.say("restart it", user=BEN)
        until(lambda: '"said"' in world.redis.client.lindex(f"nod:journal:{thread.id}", -1))
    assert f"Asked by <@{BEN}>" in thread.card().shown
    for user in (ANA, BEN):
        thread.tap(user=user)
        thread.told(user, "someone else must approve")
    thread.tap(user=DORA)
    thread.sees("restarted other-a")


def test_a_card_that_nobody_could_approve_is_reported(world):
    world.ask(calls(("restart", "alone")), report, user=ANA).sees("Nobody can approve")


def test_a_card_expires_by_itself_and_a_late_tap_runs_nothing(world):
    thread = world.ask(calls(("restart", "brief")), report)
    late = world.slack.tap_payload(ANA, thread.card(), "Approve")
    thread.sees("Results: Expired")
    assert world.slack.send(late).ok
    thread.told(ANA, "expired")
    assert (thread.card().buttons, world.ran("brief")) == ([], [])


def test_an_approval_that_could_not_start_in_time_is_asked_again(world):
    thread = world.ask(calls(("restart", "hasty")), report)
    thread.card()
    world.slack.command(ANA, thread.channel, "freeze")
    until(lambda: world.redis.client.exists("nod:freeze"))
    try:
        thread.tap()
        assert "could not start in time" in thread.card(1).shown
    finally:
        world.slack.command(ANA, thread.channel, "unfreeze")
        until(lambda: not world.redis.client.exists("nod:freeze"))
    world.settle()
    assert world.ran("hasty") == []


def test_escalation_calls_in_a_second_set_who_may_then_decide(world):
    thread = world.ask(calls(("restart", "urgent")), report)
    thread.tap(user=DORA)
    thread.told(DORA, "not an approver")
    assert DORA in thread.sees("still waiting").pings
    world.direct(DORA, "needs your decision")
    thread.tap(user=DORA)
    thread.sees("restarted urgent")


def test_nobody_is_called_to_a_card_that_expired_while_slack_was_down(world):
    world.slack.intercept = lambda method, _: Fail(500) if method == "chat.postMessage" else None
    try:
        thread = world.ask(calls(("restart", "lapsed")), report, user=BEN)
        until(lambda: thread.requests[1:])
    finally:
        world.slack.intercept = None
    thread.sees("Results: Expired")
    assert not any("still waiting" in post.shown for post in thread.posts)


def test_a_rule_can_send_its_cards_to_a_channel_and_notify(world):
    world.slack.add_channel(APPROVALS, "approvals", members=[ANA])
    thread = world.ask(calls(("restart", "routed")), report)
    link = thread.sees(f"is in <#{APPROVALS}>")
    [card] = world.slack.messages(APPROVALS)
    assert card.ts.replace(".", "") in link.shown
    world.direct(BEN, card.ts.replace(".", ""))
    assert world.slack.tap(ANA, card, "Approve").ok
    thread.sees("restarted routed")
    assert thread.cards == []


@pytest.mark.parametrize("where", ["direct", "private"])
def test_a_request_in_private_reaches_an_approver(world, where):
    channel = world.slack.dm(CARL) if where == "direct" else world.channel(private=True, members=[CARL])
    thread = world.ask(calls(("restart", f"secluded-{where}")), report, channel=channel)
    copies = [world.direct(user, f"secluded-{where}") for user in (ANA, BEN)]
    assert world.slack.tap(BEN, copies[1], "Approve").ok
    thread.sees("restarted secluded")
    until(lambda: all("succeeded" in copy.shown for copy in copies))


def test_pending_and_the_home_tab_list_only_what_you_may_decide_and_see(world):
    world.ask(calls(("restart", "in-the-open")), report).card()
    world.ask(
        calls(("restart", "hidden")), report, channel=world.channel(private=True, members=[CARL, BEN])
    ).card()
    world.settle()
    asking = world.thread()
    for user in (ANA, BEN, CARL):
        world.slack.command(user, asking.channel, "Pending")
    assert "hidden" not in asking.told(ANA, "in-the-open").shown
    assert "hidden" in asking.told(BEN, "in-the-open").shown
    asking.told(CARL, "Nothing waits")
    assert world.slack.open_home(ANA).ok
    home = str(until(lambda: world.slack.home(ANA)))
    assert ("in-the-open" in home, "hidden" in home) == (True, False)


def test_the_operator_can_restrict_who_and_where(new_world):
    world = new_world(
        f'access = {{users = ["{ONCALL}"], channels = " c0approve", direct_messages = false}}\n'
    ).start()
    world.slack.add_channel(APPROVALS, "ops")
    world.ask(Say("no"), user=CARL, channel=APPROVALS).told(CARL, "not among the people")
    world.ask(Say("no"), user=BEN).told(BEN, "in this channel")
    world.ask(Say("no"), user=BEN, channel=world.slack.dm(BEN)).told(BEN, "direct messages")
    world.ask(Say("yes"), user=BEN, channel=APPROVALS).sees("yes")
    assert len(world.model.requests) == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("when = 'argz.name == 1'", "undeclared reference"),
        ("when = 'tool + \"x\"'", "true or false"),
        (f'quorum = 2\napprovers = ["{ANA}"]', "nobody could satisfy"),
        ('escalate_after = "1m"', "escalate_to"),
        ("when = 'channel == \"#prod\"'", "not a channel id"),
        ('channel = "#approvals"', "not a channel id"),
    ],
)
def test_a_rule_that_cannot_work_stops_start_up(new_world, rule, message):
    status, output = new_world(f'[[rules]]\ntool = "restart"\naction = "ask"\n{rule}\n').nod("worker")
    assert (status, message in output) == (78, True), output


def test_ids_in_a_condition_work_as_people_paste_them_and_the_strictest_rule_holds(new_world):
    world = new_world(f"""
[[rules]]
tool = "notify "
when = 'requester == "<@{CARL.lower()}|carl>" || "{ONCALL.lower()}" in groups'
action = " Deny"

[[rules]]
tool = "drain"
when = 'requester in ["{CARL}"]'
action = "ask"
quorum = 2
""").start()
    for user in (CARL, BEN):
        world.ask(calls(("notify", "pasted")), report, user=user).sees("Denied by rule 1")
    with world.holding("steer"):
        thread = world.ask(calls(("get_status", "steer")), calls(("drain", "node")), report)
        until(lambda: world.ran("steer"))
        thread.say("any news?", user=BEN)
        until(lambda: '"said"' in world.redis.client.lindex(f"nod:journal:{thread.id}", -1))
    assert "0 of 2" in thread.card().shown


FAILOVER = """
[[rules]]
tool = "drain"
when = 'runbook == ""'
action = "{alone}"
reason = "Use the runbook."

[[rules]]
tool = "drain"
action = "{in_runbook}"
"""


def with_failover(new_world, steps='{ tool = "drain", arguments = { name = "db" } }', **actions):
    world = new_world(FAILOVER.format(**actions))
    (world.folder / "runbooks").mkdir()
    (world.folder / "runbooks" / "failover.toml").write_text(f'description = "Fail over"\nsteps = [{steps}]')
    return world.start()


@pytest.mark.parametrize("first", [calls(("drain", "db")), plan(step("drain", "db"))], ids=["call", "plan"])
def test_what_a_person_denied_does_not_run_in_a_runbook_that_needs_no_card(new_world, first):
    world = with_failover(new_world, alone="ask", in_runbook="allow")
    thread = world.ask(first, calls(("failover", {})), report)
    thread.tap("Deny")
    assert "denied earlier in this request" in thread.sees("Results:").shown
    assert world.ran("db") == []


@pytest.mark.parametrize(
    "first", [calls(("drain", "second")), plan(step("drain", "second"))], ids=["call", "plan"]
)
def test_what_a_person_denied_does_not_run_once_its_limit_has_room(new_world, first):
    world = new_world('[[rules]]\ntool = "drain"\naction = "allow"\nlimit = "1/2s"\n').start()
    thread = world.ask(calls(("drain", "first")), first, calls(("drain", "second")), report)
    until(lambda: thread.cards and "Deny" in thread.card(-1).buttons)
    time.sleep(2)
    thread.tap("Deny", index=-1)
    assert "denied earlier in this request" in thread.sees("Results:").shown
    assert world.ran("second") == []


@pytest.mark.parametrize(
    "second",
    [
        'tool = "drain", arguments = { name = "{steps.find.1.name}" }',
        'tool = "notify", arguments = { name = "n2" }, '
        'undo = { tool = "drain", arguments = { name = "{steps.find.1.name}" } }',
    ],
    ids=["step", "undo"],
)
def test_what_a_person_denied_does_not_run_with_a_value_from_an_earlier_step(new_world, second):
    world = with_failover(
        new_world,
        f'{{ name = "find", tool = "get_nodes", arguments = {{ name = "db" }} }}, {{ {second} }}',
        alone="ask",
        in_runbook="allow",
    )
    thread = world.ask(calls(("drain", "n2")), calls(("failover", {})), report)
    thread.tap("Deny")
    assert "denied earlier in this request" in thread.sees("Results:").shown
    assert world.ran("n2") == []


def test_a_subagent_does_not_run_a_step_of_a_denied_plan_once_its_limit_has_room(new_world):
    world = new_world(
        'subagents.fixer = { description = "Fixes", instructions = "Fix.", tools = ["drain"] }\n'
        '[[rules]]\ntool = "drain"\naction = "allow"\nlimit = "1/2s"\n'
    ).start()
    fixer = world.thread(calls(("drain", "second")), report)
    delegate = calls(("delegate", {"role": "fixer", "task": fixer.tag}))
    thread = world.ask(calls(("drain", "first")), plan(step("drain", "second")), delegate, report)
    until(lambda: thread.cards and "Deny" in thread.card(-1).buttons)
    time.sleep(2)
    thread.tap("Deny", index=-1)
    assert "denied earlier in this request" in thread.sees("Results:").shown
    assert world.ran("second") == []


def test_a_call_that_a_rule_sends_to_its_runbook_gets_a_card_there(new_world):
    world = with_failover(new_world, alone="deny", in_runbook="ask")
    thread = world.ask(calls(("drain", "db")), calls(("failover", {})), report)
    until(lambda: thread.cards or thread.requests[2:])
    assert thread.cards
    thread.tap()
    thread.sees("The plan succeeded")
