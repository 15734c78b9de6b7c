"""The right to approve follows who is on call."""

import json

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.rotas import FEED_KEY, TOKEN, RotaServer, always
from tests.harness.world import ANA, BEN, CARL, DORA, World, calls, plan, report, step

CONFIG = """
approvals.approvers = ["Rota:Primary"]
rotas.primary = {{ pagerduty = "PSCHED1", token_env = "PAGERDUTY_TOKEN", url = "{url}" }}
rotas.backup = {{ ical_env = "ROTA_FEED", people = {{ "Dora D" = "{dora}" }} }}

[[rules]]
tool = "notify"
when = '!("rota:backup" in groups)'
action = "deny"

[[rules]]
tool = "drain"
action = "ask"
approvers = ["{ana}"]
escalate_after = "1s"
escalate_to = ["rota:backup"]
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with RotaServer() as source:
        source.on_call, source.feed = ["Ben"], always("On call: Dora D")
        config = CONFIG.format(url=source.url, dora=DORA, ana=ANA)
        with World(tmp_path_factory.mktemp("rotas"), config, env=source.env) as world:
            for user in world.slack.users.values():
                user.email = f"{user.name.lower()}@example.com"
            yield world.start(), source
            stored = world.logs + json.dumps(world.slack.calls, default=str)
            assert TOKEN not in stored and FEED_KEY not in stored


def test_whoever_is_on_call_is_mentioned_and_the_tap_follows_a_handover(installed):
    world, source = installed
    thread = world.ask(calls(("restart", "handover")), report)
    assert "whoever is on call for `primary`" in thread.card().shown
    assert thread.sees("you are on call").pings == {BEN}
    world.slack.command(BEN, thread.channel, "pending")
    thread.told(BEN, "Waiting for you")
    source.on_call = ["Ana", "Dora"]
    thread.tap(user=BEN)
    thread.told(BEN, "You are not an approver")
    thread.tap(user=DORA)
    thread.sees("Results:")
    assert world.ran("handover") == ["restart"]


def test_a_rota_that_cannot_be_read_approves_nobody_and_says_why(installed):
    world, source = installed
    source.on_call = ["Ben"]
    thread = world.ask(calls(("restart", "unread")), report)
    thread.card()
    source.status = 503
    thread.tap(user=BEN)
    thread.told(BEN, "who is on call for primary: PagerDuty answered HTTP 503")
    world.ask(calls(("restart", "unread")), report).sees("PagerDuty answered HTTP 503")
    assert not world.ran("unread")
    source.status = 200
    thread.tap(user=BEN)
    thread.sees("Results:")


def test_a_hold_says_that_its_rota_cannot_be_read(installed):
    world, source = installed
    source.on_call = ["Ben"]
    unreadable = step("get_status", "held") | {
        "until": "result.errors == 0",
        "within": "0.2s",
        "every": "0.1s",
    }
    thread = world.ask(plan(step("restart", "held"), unreadable), report)
    thread.tap(user=BEN)
    thread.card(1)
    source.status = 503
    try:
        thread.tap("Keep", user=BEN, index=1)
        thread.told(BEN, "PagerDuty answered HTTP 503")
    finally:
        source.status = 200
    thread.tap("Keep", user=BEN, index=1)
    thread.sees("Results:")


def test_a_condition_asks_about_a_rota(installed):
    world, _ = installed
    for user in (CARL, DORA):
        world.ask(calls(("notify", user)), report, user=user).sees("Results:")
    assert (world.ran(CARL), world.ran(DORA)) == ([], ["notify"])


@pytest.mark.slow
def test_a_slow_rota_holds_up_only_the_tap_that_needs_it(installed):
    world, source = installed
    source.on_call = ["Ben"]
    waits, other = (world.ask(calls((tool, "slow")), report) for tool in ("restart", "drain"))
    assert other.sees("you are on call").pings == {DORA}
    source.answering.clear()
    waits.tap(user=BEN)
    other.tap(user=ANA)
    other.sees("Results:")
    world.ask(Say("Still here.")).sees("Still here.")
    assert world.ran("slow") == ["drain"]
    source.answering.set()
    until(lambda: world.ran("slow") == ["drain", "restart"])


@pytest.mark.slow
def test_the_commands_know_rotas(installed):
    world, source = installed
    source.on_call = ["Ben", "Zed"]
    world.model.script, script = lambda _: Say("ok"), world.model.script
    _, output = world.nod("doctor")
    world.model.script = script
    assert f"{BEN} (Ben) is on call in rota:primary now" in output
    assert f"{DORA} (Dora) is on call in rota:backup now" in output
    assert "no Slack user matches Zed" in output
    explain = ("policy", "explain", "notify", "name=x", "--as", DORA)
    assert "Denied by rule 1" in world.nod(*explain)[1]
    assert "Denied" not in world.nod(*explain, "--group", "rota:backup")[1]
    assert "rota:bakup has no [rotas.NAME] section" in world.nod(*explain, "--group", "rota:bakup")[1]
