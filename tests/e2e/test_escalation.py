"""Where an incident meets the other features: a person is reached when one is needed, and only then."""

import hmac
import json
import shutil
import time
from itertools import pairwise
from math import inf
from pathlib import Path

import pytest

from nod.conversation.escalation import needs_person
from nod.store import journal, keys
from nod.store.connection import Store
from nod_demo.model import HttpError, Say
from nod_demo.slack.faults import Error, Fail
from tests.e2e.test_incidents import opened, over, pages, send, shows
from tests.e2e.test_triggers import ALERTS, ENV, roots, trigger, with_channel
from tests.harness.alerts import SECRET, alert, deliver
from tests.harness.processes import until
from tests.harness.rotas import RotaServer
from tests.harness.world import ANA, BEN, CARL, DORA, ONCALL, World, calls, plan, report, step

pytestmark = pytest.mark.slow

TIERS = f'runs_per_hour = 500\nescalate = [{{ to = "{CARL}" }}, {{ to = "{BEN}", after = "1h" }}]'
CONFIG = f"""
tools.functions = ["ops.py", "runbooks.py"]
{trigger("pages", more=TIERS)}
{trigger("brief", more='stale_after = "1s"')}
{trigger("plain")}
{trigger("hook", "webhook")}
{trigger("mended", "webhook")}
[subagents.fixer]
description = "Fixes"
tools = ["*"]

[[rules]]
tool = "restart"
when = 'has(alert.env) && alert.env == "prod"'
action = "deny"

[[rules]]
tool = "restart"
when = 'args.name == "by two"'
action = "ask"
quorum = 2

[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = "bounce"
when = 'runbook != ""'
action = "allow"
unattended = true
"""
RUNBOOK = """
description = "Restart a service"
params.service = {{ type = "string", pattern = "^[a-z]+$" }}
on = {{ trigger = "{trigger}", when = '{when}', arguments = {{ service = "{service}" }} }}
steps = [{{ tool = "bounce", arguments = {{ service = "{{service}}" }} }}, {check}]
"""
CHECK = (
    '{ tool = "errors", arguments = { service = "{service}" }, '
    'until = "result.count == 0", within = "0.4s", every = "0.2s" }'
)
CHECKS = {"mend": CHECK, "blind": "", "unsure": CHECK.replace("count", "absent")}
QUESTION = calls(("ask_person", {"question": "Which pod?", "choices": ["Left", "Right"]}))
NOISE = Say("Cause: A test.\nConfidence: high\nVerdict: noise")


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world"), CONFIG, env=ENV) as world:
        shutil.copy(Path(__file__).parents[1] / "harness/runbooks.py", world.folder)
        (folder := world.folder / "runbooks").mkdir()
        for name, check in CHECKS.items():
            on = {"trigger": "pages", "when": f'alert.fix == "{name}"', "service": "{alert.service}"}
            (folder / f"{name}.toml").write_text(RUNBOOK.format(check=check, **on))
        (folder / "hooked.toml").write_text(
            RUNBOOK.format(check=CHECK, trigger="mended", when="true", service="hooked")
        )
        yield with_channel(world).start()


def state_of(thread):
    return journal.read(Store(thread.world.redis.url), thread.id).state


def minutes_to_page(thread):
    """Nobody can wait for these timers, so this reads when the first tier is due."""
    state = state_of(thread)
    return round(max(state.escalation.needed_at - time.time(), 0) / 60) if needs_person(state) else inf


def ended(thread):
    until(lambda: (state := state_of(thread)).calls and not state.current)
    return thread


def hooked(world, *replies, to="hook"):
    thread = world.thread(*replies, channel=ALERTS)
    deliver(world, {"title": thread.tag}, to)
    thread.root = until(lambda: roots(world, thread.tag))[0]
    return thread


def test_a_runbook_that_works_wakes_nobody_and_neither_does_a_later_request_in_its_thread(world):
    thread = ended(opened(world, calls(("restart", "later")), report, fix="mend", service="works"))
    assert minutes_to_page(thread) == 10
    send(world, over(thread.alert))
    thread.sees("has resolved")
    thread.say("restart it")
    until(lambda: any("Approve" in card.buttons for card in thread.cards))
    assert (minutes_to_page(thread), pages(thread)) == (inf, [])


@pytest.mark.parametrize(
    ("fix", "service", "why"),
    [("mend", "mule", "investigation"), ("blind", "blind", "nothing verified"), ("unsure", "unsure", "card")],
)
def test_a_runbook_that_fails_is_unverified_or_holds_reaches_a_person(world, fix, service, why):
    (world.folder / "stubborn-mule").touch()
    thread = opened(world, HttpError(401), fix=fix, service=service)
    page = until(lambda: pages(thread))[0]
    assert page.pings == {CARL} and why in page.shown


@pytest.mark.parametrize(("runbook", "minutes"), [("mend", 10), ("blind", 0)])
def test_the_verdict_fixed_counts_only_if_a_check_verified_the_change(world, runbook, minutes):
    fixed = Say("Cause: A leak.\nConfidence: high\nVerdict: fixed")
    thread = opened(world, calls((runbook, {"service": f"own{runbook}"})), fixed)
    assert minutes_to_page(ended(thread)) == minutes


def test_a_card_gives_the_cause_in_one_line_and_its_page_ends_with_it(world):
    words = "It leaks.\n**Cause:** A leak.\n**Confidence:** high\n**Verdict:** needs a person"
    thread = opened(world, calls(("restart", "worded"), text=words), report)
    shown, [page] = thread.card().shown, until(lambda: pages(thread))
    assert "It leaks." in shown and "Cause (high confidence): A leak." in shown and "Verdict" not in shown
    send(world, over(thread.alert))
    until(lambda: page.buttons == [] and "no longer waits" in page.shown)


def test_a_later_tier_is_not_told_of_a_card_that_has_expired(new_world):
    tiers = f'escalate = [{{ to = "{CARL}" }}, {{ to = "{BEN}", after = "6s" }}]'
    world = with_channel(
        new_world('approvals.expires = "2s"\n' + trigger("pages", more=tiers), env=ENV)
    ).start()
    thread = opened(world, calls(("restart", "expired")), report)
    assert "has ended" in until(lambda: pages(thread)[1:])[0].shown


def test_a_runbook_that_the_freeze_holds_reaches_a_person(world):
    world.redis.client.set(keys.FREEZE, ANA)
    try:
        thread = opened(world, Say("Unused."), fix="mend", service="frozen")
        assert "frozen" in until(lambda: pages(thread))[0].shown
    finally:
        world.redis.client.delete(keys.FREEZE)


def test_a_model_that_is_away_for_a_minute_no_longer_holds_back_the_page(world):
    thread = opened(world, HttpError(529, headers={"retry-after": "300"}))
    thread.sees("The model is busy")
    assert minutes_to_page(thread) == 1


def test_a_model_that_comes_back_at_once_may_still_call_it_noise(world):
    thread = opened(world, [HttpError(529), NOISE])
    thread.sees("A test.")
    assert minutes_to_page(thread) == 60


@pytest.mark.parametrize(
    ("replies", "button", "minutes"),
    [
        ((calls(("drain", {"name": "stuck", "fail": True})), report), "Approve", 10),
        ((calls(("restart", "then down")), HttpError(401)), "Approve", 10),
        ((calls(("restart", "refused")), report), "Deny", inf),
        ((calls(("restart", "stopped")), report), "Stop", inf),
    ],
    ids=["the fix fails", "the model fails", "denied", "stopped"],
)
def test_whoever_approves_a_fix_may_go_back_to_bed(world, replies, button, minutes):
    thread = opened(world, *replies)
    thread.tap(button)
    assert minutes_to_page(ended(thread)) == minutes


UNSURE = step("errors", {"service": "unsure"}) | {
    "until": "result.absent == 0",
    "within": "0.4s",
    "every": "0.2s",
}


@pytest.mark.parametrize(
    ("fix", "taps", "minutes"),
    [
        (calls(("restart", "asked for")), ["Approve"], 10),
        (plan(step("restart", "held"), UNSURE), ["Approve"], 10),
        (plan(step("restart", "kept"), UNSURE), ["Approve", "Keep"], 10),
        (calls(("restart", "unwanted")), ["Deny"], inf),
    ],
    ids=["it runs", "it holds", "it is kept", "denied"],
)
def test_a_fix_that_a_person_asks_for_must_also_end_the_alert(world, fix, taps, minutes):
    thread = opened(world, Say("Looked."), fix, report)
    until(lambda: pages(thread))
    thread.say("fix it")
    for index, label in enumerate(taps):
        thread.tap(label, index=index)
    until(lambda: not state_of(thread).current or (thread.cards[1:] and not taps[1:]))
    assert minutes_to_page(thread) == minutes
    send(world, over(thread.alert))
    assert minutes_to_page(thread) == inf


def acknowledge(thread, user, on=None):
    before = state_of(thread).escalation.answered_at
    thread.world.slack.tap(user, on or thread.root, "Acknowledge")
    until(lambda: state_of(thread).escalation.answered_at > before)


@pytest.mark.parametrize("first", ["Acknowledge", "Approve"])
def test_a_fix_that_leaves_it_firing_calls_whoever_acknowledged_and_then_the_tiers(world, first):
    thread = opened(world, calls(("restart", f"after {first}")), report)
    until(lambda: pages(thread))
    if first == "Acknowledge":
        acknowledge(thread, ANA)
    thread.tap(user=ANA)
    ended(thread)
    if first == "Approve":
        acknowledge(thread, ANA)
    assert minutes_to_page(thread) == 10
    later(600, thread)
    assert "has not resolved" in until(lambda: pages(thread)[1:])[0].shown
    until(lambda: 500 < (world.redis.client.zscore(keys.due("bot"), thread.id) or 0) - time.time() <= 600)
    assert [page.pings for page in pages(thread)] == [{CARL}, {ANA}]
    later(600, thread)
    page = until(lambda: pages(thread)[2:])[0]
    assert page.pings == {CARL}
    acknowledge(thread, ANA, page)
    assert minutes_to_page(thread) == inf


@pytest.mark.parametrize("waits", [calls(("restart", "next")), QUESTION], ids=["a card", "a question"])
def test_what_waits_after_an_acknowledgement_calls_only_its_owner_who_can_acknowledge_that_too(world, waits):
    thread = opened(world, calls(("restart", "first")), waits, report)
    until(lambda: pages(thread))
    acknowledge(thread, ANA)
    assert minutes_to_page(thread) == inf
    thread.tap(user=BEN)
    acknowledge(thread, ANA, until(lambda: pages(thread)[1:])[0])
    assert minutes_to_page(thread) == inf
    assert [page.pings for page in pages(thread)] == [{CARL}, {ANA}]


@pytest.mark.parametrize(("paged", "minutes"), [(True, inf), (False, 10)])
def test_the_end_of_a_run_is_no_news_to_whoever_acknowledged_its_page(world, paged, minutes):
    with world.holding(name := f"busy {paged}"):
        thread = opened(world, calls(("get_status", name)), Say("Seen."), Say("Seen again."))
        until(lambda: world.ran(name))
        if paged:
            send(world, thread.alert, alert("Down", severity="critical"))
            until(lambda: pages(thread))
        acknowledge(thread, ANA)
    assert minutes_to_page(ended(thread)) == minutes


def test_an_acknowledgement_answers_a_fix_that_is_known_to_have_failed(world):
    thread = opened(world, calls(("drain", {"name": "known", "fail": True})), report)
    thread.tap(user=ANA)
    thread.sees("still fires")
    acknowledge(thread, ANA)
    assert minutes_to_page(thread) == inf


@pytest.mark.parametrize("waits", ["held back", "slept on"])
def test_an_approval_whose_run_comes_to_no_end_fetches_a_person_again(world, waits):
    thread = opened(world, calls(("restart", waits)), calls(("wait_and_resume", {"seconds": 7200})))
    [page] = until(lambda: pages(thread))
    if waits == "held back":
        world.redis.client.set(keys.FREEZE, ANA)
    try:
        thread.tap()
        until(lambda: not page.buttons)
        assert minutes_to_page(thread) == 15
        later(900, thread)
        page = until(lambda: pages(thread)[1:])[0]
    finally:
        world.redis.client.delete(keys.FREEZE)
    assert page.pings == {CARL} and "has not resolved" in page.shown


@pytest.mark.parametrize("delegated", [False, True])
def test_the_climb_goes_on_until_a_card_has_all_its_approvals(world, delegated):
    child = world.thread(fix := calls(("restart", "by two")), report)
    thread = opened(
        world, calls(("delegate", {"role": "fixer", "task": child.tag})) if delegated else fix, report
    )
    until(lambda: pages(thread))
    thread.tap()
    until(lambda: "1 of 2" in thread.card().shown)
    assert minutes_to_page(thread) == 0
    thread.tap(user=BEN)
    assert minutes_to_page(ended(thread)) == 10


@pytest.mark.parametrize("delegated", [False, True])
@pytest.mark.parametrize("name", ["by two", "by one"])
def test_an_edit_answers_the_page_only_as_the_approval_that_it_is(world, name, delegated):
    child = world.thread(fix := calls(("restart", "unedited")), HttpError(401))
    first = calls(("delegate", {"role": "fixer", "task": child.tag})) if delegated else fix
    thread = opened(world, first, HttpError(401))
    [page] = until(lambda: pages(thread))
    thread.edit({"name": name})
    if name == "by two":
        thread.card(1)
        assert minutes_to_page(thread) == 0
        thread.tap(user=BEN, index=1)
    assert minutes_to_page(ended(thread)) == 10
    until(lambda: not page.buttons)


@pytest.mark.parametrize("running", [False, True], ids=["nothing", "a side question"])
def test_a_stop_of_anything_but_the_alerts_run_answers_no_page(world, running):
    thread = opened(world, Say("Looked."), calls(("wait_and_resume", {"seconds": 600})))
    until(lambda: pages(thread))
    if running:
        thread.say("watch it")
        until(lambda: state_of(thread).calls)
    thread.say("stop")
    thread.sees("Stopped by Carl")
    assert (minutes_to_page(thread), state_of(thread).escalation.owner) == (0, None)


def test_a_question_after_an_approval_fetches_a_person_again_and_its_answer_ends_the_climb(world):
    thread = opened(world, calls(("restart", "asks")), QUESTION, calls(("wait_and_resume", {"seconds": 600})))
    until(lambda: pages(thread))
    thread.tap()
    assert "has a question" in until(lambda: pages(thread)[1:])[0].shown
    world.slack.tap(ANA, thread.sees("Which pod?"), "Left")
    until(lambda: thread.requests[2:])
    assert minutes_to_page(thread) == inf


@pytest.mark.parametrize("waits", ["question", "subagent"])
def test_a_worse_alert_does_not_put_off_a_climb(world, waits):
    child = world.thread(calls(("restart", "worse")), report)
    first = QUESTION if waits == "question" else calls(("delegate", {"role": "fixer", "task": child.tag}))
    thread = opened(world, first, Say("Noted."), severity="warning")
    until(lambda: pages(thread))
    send(world, thread.alert, alert("DatabaseDown", severity="critical"))
    assert "DatabaseDown" in until(lambda: pages(thread)[1:])[0].shown


@pytest.mark.parametrize("call", [("restart", "asked for"), ("wait_and_resume", {"seconds": 3600})])
def test_a_worse_alert_does_not_wait_behind_a_persons_request(world, call):
    thread = opened(world, NOISE, calls(call), severity="warning")
    thread.sees("Verdict: noise")
    thread.say("see to it")
    until(lambda: thread.cards or any("Waiting until" in each.shown for each in thread.progress))
    send(world, thread.alert, alert("Down", severity="critical"))
    page = until(lambda: pages(thread), 5)[0]
    assert page.pings == {CARL} and "A worse alert" in page.shown


def test_a_worse_alert_that_flaps_beside_another_counts_as_worse_once(world):
    thread = opened(world, Say("Seen."), severity="warning")
    thread.sees("Seen.")
    outcomes = []
    for at in range(100, 900, 100):
        outcomes.append(send(world, thread.alert, worse := alert("Flaps", at=at, severity="critical")))
        send(world, thread.alert, over(worse, at=at + 50))
    assert outcomes == ["started"] * 5 + ["repeated"] * 3


@pytest.mark.parametrize(("act", "minutes"), [("Acknowledge", 0), ("Deny", 10)])
def test_an_owner_is_told_when_a_warning_turns_critical_again(world, act, minutes):
    replies = Say("Seen."), calls(("restart", "disk")), Say("Done."), Say("It is back.")
    thread = opened(world, *replies, severity="warning")
    thread.sees("Seen.")
    send(world, thread.alert, critical := alert(thread.tag, at=10, severity="critical"))
    thread.tap("Deny" if act == "Deny" else "Approve", user=BEN)
    thread.sees("Done.")
    if act == "Acknowledge":
        world.slack.tap(BEN, thread.root, act)
        until(lambda: state_of(thread).escalation.acknowledged)
    send(world, thread.alert, over(critical))
    assert send(world, thread.alert, alert(thread.tag, at=600, severity="critical")) == "started"
    thread.sees("It is back.")
    assert [post for post in thread.posts if "Also firing" in post.shown][-1].pings == {BEN}
    assert minutes_to_page(ended(thread)) == minutes


@pytest.mark.parametrize(("away", "told"), [("stale", "was stale"), ("resolved", "whether it is back")])
def test_so_is_one_whose_critical_alert_returns_beside_a_warning_with_its_old_start(world, away, told):
    thread = opened(world, Say("Seen."), severity="critical")
    send(world, thread.alert, warning := alert("Slow", at=10, severity="warning"))
    world.slack.tap(BEN, until(lambda: pages(thread))[0], "Acknowledge")
    thread.sees("has acknowledged")
    send(world, warning, *[over(thread.alert)] * (away == "resolved"), key=thread.tag)
    send(world, thread.alert, warning)
    assert thread.sees(told, 5).pings == {BEN}


@pytest.mark.parametrize("severity", ["critical", "warning"])
def test_whoever_acknowledged_is_told_of_another_kind_of_alert(world, severity):
    thread = opened(world, Say("Seen."), severity="warning")
    world.slack.tap(BEN, until(lambda: pages(thread))[0], "Acknowledge")
    shows(thread, f"owner <@{BEN}>")
    send(world, thread.alert, alert("DatabaseDown", severity=severity))
    assert thread.sees("Also firing: DatabaseDown").pings == {BEN}


def test_an_owner_is_told_of_another_host_that_the_same_exporter_reports(world):
    thread = opened(world, Say("Seen."), pod=(pod := "probe-7d9f6-x2k4q"), node="a")
    world.slack.tap(BEN, until(lambda: pages(thread))[0], "Acknowledge")
    thread.sees("has acknowledged")
    send(world, thread.alert, alert(thread.tag, at=10, pod=pod, node="b"))
    assert thread.sees("node=b").pings == {BEN}


@pytest.mark.parametrize("act", ["Acknowledge", "Deny"])
def test_an_owner_is_told_once_of_the_same_alert_about_something_else(world, act):
    thread = opened(
        world, calls(("restart", "export")), Say("Seen."), container="app", pod="export-7d9f6-x2k4q"
    )
    page = until(lambda: pages(thread))[0]
    world.slack.tap(BEN, thread.card() if act == "Deny" else page, act)
    thread.sees("still fires" if act == "Deny" else "has acknowledged")
    firing = [thread.alert, alert(thread.tag, container="app", pod="export-5c8b4-m7wzp")]
    send(world, *firing)
    assert minutes_to_page(thread) == inf
    for at in (100, 200):
        send(world, *firing, other := alert(thread.tag, at=at, container="app", pod="checkout-7d9f6-x2k4q"))
        send(world, *firing, over(other, at=at + 50))
    assert minutes_to_page(thread) == 10
    send(world, *firing, alert("Last"))
    thread.sees("Also firing: Last")
    told, _ = [post for post in thread.posts if "Also firing" in post.shown]
    assert told.pings == {BEN} and f"{thread.tag} pod=checkout-" in told.shown


def test_whoever_denied_its_card_is_told_of_another_kind_of_alert(world):
    thread = opened(world, calls(("restart", "wrong")), Say("Seen."), calls(("restart", "right")), report)
    thread.tap("Deny", user=BEN)
    thread.sees("still fires")
    thread.say("restart the other one", user=BEN)
    thread.card(1)
    send(world, thread.alert, alert("DiskFull"))
    assert thread.sees("Also firing: DiskFull").pings == {BEN}


@pytest.mark.parametrize("acknowledged", [True, False])
def test_a_new_kind_reaches_a_person_after_a_flapping_one_has_used_up_the_wakes(world, acknowledged):
    thread = opened(world, NOISE)
    thread.sees("Verdict: noise")
    if acknowledged:
        world.slack.tap(BEN, thread.root, "Acknowledge")
        shows(thread, f"owner <@{BEN}>")
    for flap in range(1, 7):
        send(world, thread.alert, slow := alert("Slow", at=flap * 100))
        send(world, thread.alert, over(slow, at=flap * 100 + 50))
    until(lambda: not state_of(thread).current)  # Its first message may wait a minute for a redraw.
    asked = len(thread.requests)
    assert not pages(thread)
    send(world, thread.alert, alert("DiskFull", at=900))
    told = thread.sees("Also firing: DiskFull")
    assert told.pings == {BEN} if acknowledged else until(lambda: pages(thread))[0].pings == {CARL}
    assert len(thread.requests) == asked


def test_a_stale_incident_that_fires_again_says_so_and_fetches_a_person(world):
    thread = opened(world, calls(("restart", "silenced")), report, to="brief")
    until(lambda: pages(thread))
    thread.tap("Deny")
    shows(ended(thread), "Stale")
    send(world, thread.alert, to="brief")
    assert "was stale" in until(lambda: pages(thread)[1:])[0].shown


def test_a_subagents_hold_is_still_escalated_in_the_next_episode(world):
    child = world.thread(calls(("unsure", {"service": "sub"})), report)
    thread = opened(world, calls(("delegate", {"role": "fixer", "task": child.tag})), report)
    until(lambda: pages(thread))
    send(world, over(thread.alert))
    send(world, alert(thread.tag, at=60))
    until(lambda: pages(thread)[1:])


def test_an_event_that_cannot_resolve_wakes_nobody_once_it_is_fixed(world):
    approved = hooked(world, calls(("restart", "event")), report)
    approved.tap()
    verified = hooked(world, Say("Unused."), to="mended")
    assert [minutes_to_page(ended(each)) for each in (approved, verified)] == [inf, inf]


@pytest.mark.parametrize("link", ["https://[wiki]/disk", "https://nod:a-long-password@wiki.example/disk"])
def test_a_link_that_cannot_be_parsed_does_not_cost_the_alert(world, link):
    thread = world.thread(Say("Seen."), channel=ALERTS)
    send(world, alert(thread.tag) | {"annotations": {"runbook_url": link}})
    thread.root = until(lambda: roots(world, thread.tag))[0]
    until(lambda: pages(thread))


def test_an_incident_that_is_set_aside_goes_to_the_approvers(world):
    thread = opened(world, NOISE)
    thread.sees("A test.")
    journal.quarantine(Store(world.redis.url), thread.id, "A test did it.")
    world.direct(DORA, f"{thread.tag} in <#{ALERTS}> needs a person")


@pytest.mark.parametrize("fault", [Fail(503), Error("account_inactive")], ids=repr)
def test_a_page_outlasts_slack_refusing_every_post(world, fault):
    world.slack.intercept = lambda method, _: fault if method == "chat.postMessage" else None
    thread = world.thread(Say("Seen."), channel=ALERTS)
    send(world, alert(thread.tag))
    until(lambda: thread.requests)
    world.slack.intercept = None
    thread.root = until(lambda: roots(world, thread.tag))[0]
    assert [each.pings for each in until(lambda: pages(thread))] == [{CARL}]


def test_a_page_that_reached_nobody_goes_out_when_the_rota_is_back(new_world):
    with RotaServer() as source:
        source.on_call, source.status = ["Dora"], 503
        config = 'approvals.approvers = ["rota:primary"]\n' + source.section(Dora=DORA) + trigger("pages")
        world = with_channel(new_world(config, env=ENV | source.env)).start()
        thread = opened(world, Say("Seen."))
        assert "HTTP 503" in until(lambda: pages(thread))[0].shown
        until(lambda: 5 < (world.redis.client.zscore(keys.due("bot"), thread.id) or 0) - time.time() <= 30)
        source.status = 200
        world.restart()  # A bot keeps a rota's answer for up to a minute.
        world.redis.client.zadd(keys.due("bot"), {thread.id: 0})
        world.direct(DORA, "needs a person")
        assert [each.pings for each in pages(thread)] == [set(), {DORA}]


@pytest.mark.parametrize("fix", [calls(("restart", "thawed")), plan(step("restart", "thawed"))])
def test_a_fix_that_the_freeze_holds_does_not_run_once_its_alert_has_resolved(world, fix):
    world.redis.client.set(keys.FREEZE, ANA)
    try:
        thread = opened(world, fix, report)
        thread.tap()
        until(lambda: "frozen" in thread.card().shown)
        send(world, over(thread.alert))
        thread.sees("Results: Withdrawn, because the alert has resolved")
    finally:
        world.redis.client.delete(keys.FREEZE)
    until(lambda: "Withdrawn" in thread.card().shown)
    assert world.ran("thawed") == []


def stop(world):
    for process in world.processes:
        process.kill()


def later(seconds, *threads):
    """Nod is away for that long."""
    stop(world := threads[0].world)
    for thread in threads:
        client, key = world.redis.client, keys.journal(thread.id)
        for index, event in enumerate(map(json.loads, client.lrange(key, 0, -1))):
            client.lset(key, index, json.dumps(event | {"at": event["at"] - seconds}))
        client.zadd(keys.due("bot"), {thread.id: 0})
    world.start()


@pytest.mark.parametrize(
    ("act", "severity"), [("Acknowledge", "warning"), ("Acknowledge", "page"), ("Deny", "warning")]
)
def test_a_new_alert_calls_the_tiers_once_its_owners_answer_is_old(new_world, act, severity):
    config = trigger("pages", more=f'{TIERS}\nstale_after = "7d"')
    world = with_channel(new_world(config, env=ENV)).start()
    thread = opened(
        world,
        calls(("restart", "shift")) if act == "Deny" else Say("Seen."),
        NOISE,
        NOISE,
        severity="warning",
    )
    page = until(lambda: pages(thread))[0]
    world.slack.tap(BEN, thread.card() if act == "Deny" else page, act)
    until(lambda: (state := state_of(thread)).escalation.answered and not state.current)
    later(2 * 86400, thread)
    told = len(pages(thread))
    send(world, thread.alert, alert("DatabaseDown", severity=severity))
    page = until(lambda: pages(thread)[told:], 8)[0]
    assert page.pings == {CARL} and thread.sees("Also firing: DatabaseDown").pings == {BEN}
    world.slack.tap(BEN, page, "Acknowledge")
    until(lambda: minutes_to_page(thread) == inf)


def test_an_alert_that_returns_at_once_with_its_old_start_reaches_a_person_and_runs_nothing(new_world):
    world = with_channel(new_world(trigger("pages"), env=ENV)).start()
    thread = opened(world, Say("Seen."))
    world.slack.tap(BEN, until(lambda: pages(thread))[0], "Acknowledge")
    shows(thread, f"owner <@{BEN}>")
    assert [send(world, each) for each in (over(thread.alert), thread.alert)] == ["resolved", "ignored"]
    thread.sees("I cannot tell whether it is back")
    shows(thread, "Last resolved", "whether it is back")
    assert minutes_to_page(thread) == 1
    later(60, thread)
    page = until(lambda: pages(thread)[1:])[0]
    assert (page.pings, "is back" in page.shown, len(thread.requests)) == ({ANA, ONCALL}, True, 1)
    send(world, over(thread.alert))
    until(lambda: page.buttons == [])


def test_an_alert_that_may_be_back_verifies_no_change(world):
    thread = opened(world, plan(step("restart", "doubted"), {"until_resolved": "1s"}), report)
    with world.holding("doubted"):
        thread.tap()
        until(lambda: world.ran("doubted"))
        for each in (over(thread.alert), thread.alert):
            send(world, each)
    until(lambda: thread.cards[1:] or thread.requests[1:])
    assert not thread.requests[1:] and "Keep" in thread.card(1).buttons


def test_an_incident_that_loses_its_trigger_reaches_the_approvers_once(new_world):
    world = with_channel(new_world(trigger("pages", more=TIERS), env=ENV)).start()
    thread = opened(world, Say("Looked."))
    until(lambda: pages(thread))
    world.configure(trigger("other", more=TIERS))
    later(3600, thread)
    world.settle()
    assert [page.pings for page in pages(thread)] == [{CARL}, {ANA, ONCALL}]


def test_a_late_delivery_that_its_resolution_follows_wakes_nobody(world):
    thread = opened(world, NOISE)
    for each in (over(thread.alert), thread.alert, over(thread.alert)):
        send(world, each)
    assert minutes_to_page(thread) == inf


def test_a_deactivated_person_is_passed_over_and_approves_nothing(new_world):
    config = f'approvals.approvers = ["{CARL}"]\n{trigger("pages", more=TIERS)}'
    world = with_channel(new_world(config, env=ENV)).start()
    world.slack.users[CARL].deleted = True
    thread = opened(world, calls(("restart", "gone")), report)
    page = until(lambda: pages(thread)[1:])[0]
    assert page.pings == {BEN} and "no active Slack account for Carl" in page.shown
    thread.sees("Nobody can approve")


def test_an_owner_outside_the_channel_is_told_directly(world):
    thread = opened(world, Say("Seen."), to="plain", severity="warning")
    world.slack.tap(DORA, world.direct(DORA, f"{thread.tag} needs a person"), "Acknowledge")
    shows(thread, f"owner <@{DORA}>")
    send(world, thread.alert, alert("CacheDown", severity="critical"), to="plain")
    world.direct(DORA, "Also firing: CacheDown")


def test_one_card_notifies_each_approver_once(new_world):
    world = with_channel(new_world(trigger("pages"), env=ENV)).start()
    thread = opened(world, calls(("restart", "once")), report)
    until(lambda: pages(thread))
    world.direct(DORA, thread.tag)
    world.settle()
    assert [post.pings for post in thread.posts if post.pings] == [{ANA, ONCALL}]
    assert sum(thread.tag in each.shown for each in world.slack.messages(world.slack.dm(DORA))) == 1


def test_unanswered_tiers_are_reminded_ever_less_often_and_the_default_tier_never(new_world):
    config = trigger("pages", more=f'escalate = [{{ to = "{CARL}" }}]') + trigger("plain")
    world = with_channel(new_world(config, env=ENV)).start()
    tiered, plain = (opened(world, Say("Seen."), to=to) for to in ("pages", "plain"))
    until(lambda: pages(tiered) and pages(plain))
    later(2 * 3600, tiered, plain)
    page = until(lambda: pages(tiered)[1:])[0]
    assert page.pings == {CARL} and "Nobody has answered yet" in page.shown
    world.settle()
    assert 7100 < world.redis.client.zscore(keys.due("bot"), tiered.id) - time.time() < 7300
    assert len(pages(plain)) == 1


def test_whoever_comes_on_call_is_told_of_an_unanswered_page(new_world):
    with RotaServer() as source:
        source.on_call = ["Ben"]
        config = (
            'approvals.approvers = ["rota:primary"]\n' + source.section(Ana=ANA, Ben=BEN) + trigger("pages")
        )
        world = with_channel(new_world(config, env=ENV | source.env)).start()
        thread = opened(world, calls(("restart", "handover")), report)
        until(lambda: pages(thread))
        assert thread.sees("you are on call").pings == {BEN}
        source.on_call = ["Ben", "Ana"]
        later(60, thread)
        page = until(lambda: pages(thread)[1:])[0]
        assert page.pings == {ANA} and "Nobody has answered yet" in page.shown
        thread.tap(user=ANA)
        thread.sees("restarted handover")


@pytest.mark.parametrize(
    ("old", "new"), [("[]", '["service"]'), ('["service"]', '["pod"]'), ('["pod"]', "[]")]
)
def test_an_open_incident_outlives_a_change_of_group_by(new_world, old, new):
    world = with_channel(new_world(trigger("pages", more=f"group_by = {old}"), env=ENV)).start()
    thread = opened(world, Say("Seen."), service="shop", pod="a")
    world.restart(trigger("pages", more=f"group_by = {new}"))
    assert [send(world, each) for each in (thread.alert, over(thread.alert))] == ["repeated", "resolved"]
    shows(thread, "Resolved")
    assert roots(world, thread.tag) == [thread.root]


def test_after_a_restore_the_climb_goes_on_and_no_alert_is_known_to_fire(new_world):
    config = f'tools.functions = ["ops.py", "runbooks.py"]\n{trigger("pages", more=TIERS)}'
    world = with_channel(new_world(config, env=ENV))
    shutil.copy(Path(__file__).parents[1] / "harness/runbooks.py", world.folder)
    waiting = opened(world.start(), Say("Seen."))
    undoable = {
        "tool": "bounce",
        "arguments": {"service": "x"},
        "undo": {"tool": "restore", "arguments": {"id": "x"}},
    }
    fixed = opened(world, calls(("run_plan", {"title": "Fix", "steps": [undoable]})), report)
    fixed.tap()
    fixed.sees("Results:")
    send(world, over(fixed.alert))
    until(lambda: pages(waiting))
    world.settle()
    stop(world)
    for _ in range(2):
        status, output = world.nod("restore", "--in-place")
        assert status == 0 and "0 unfinished" in output, output
    later(3600, waiting)
    shows(waiting, "Stale", "restored from a backup")
    assert [each.pings for each in until(lambda: pages(waiting)[1:])] == [{BEN}]
    assert send(world, waiting.alert) == "repeated"
    shows(waiting, "Firing")
    fixed.tap("Undo")
    assert "Possibly run already" in fixed.card(1).shown
    fixed.tap(index=1)
    until(lambda: world.ran("x") == ["bounce", "restore x"])


def test_a_pagerduty_incident_is_not_stale_for_want_of_a_repeat(new_world):
    world = with_channel(new_world(trigger("duty", "pagerduty"), env=ENV)).start()
    thread = world.thread(Say("Seen."), channel=ALERTS)
    event = {"id": "1", "event_type": "incident.triggered", "data": {"id": "P1", "title": thread.tag}}
    body = json.dumps({"event": event | {"occurred_at": "2026-01-01T00:00:00Z"}}).encode()
    signed = {"X-PagerDuty-Signature": f"v1={hmac.new(SECRET.encode(), body, 'sha256').hexdigest()}"}
    deliver(world, trigger="duty", content=body, headers=signed)
    thread.root = until(lambda: roots(world, thread.tag))[0]
    until(lambda: pages(thread))
    later(2 * 86400, thread)
    world.settle()
    assert state_of(thread).incident.status == "firing"


def test_a_rule_on_an_alerts_labels_binds_a_run_that_begins_once_it_is_stale(world):
    thread = opened(world, Say("Seen."), calls(("restart", "stale")), report, to="brief", env="prod")
    thread.sees("Seen.")
    shows(thread, "Stale")
    world.slack.tap(ANA, thread.root, "Investigate")
    until(lambda: thread.cards or len(thread.requests) == 3)
    assert not thread.cards and "denied" in thread.sees("Results:").shown.lower()


def test_a_verified_fix_after_a_wrong_one_raises_no_alarm(world):
    check = step("errors", {"service": "second"}) | {"until": "result.count == 0"}
    fix = plan(step("bounce", {"service": "second"}), check)
    thread = opened(world, calls(("drain", {"name": "wrong", "fail": True})), fix, Say("Mended."))
    thread.tap()
    thread.tap(index=1)
    thread.sees("Mended.")
    assert minutes_to_page(thread) == 10
    send(world, over(thread.alert))
    thread.sees("has resolved")
    assert not any("still fires" in post.shown for post in thread.posts)


def storm(new_world, tiers=""):
    """Its one run of the hour is spent, so every other alert is listed."""
    world = with_channel(new_world(trigger("pages", more=f"runs_per_hour = 1\n{tiers}"), env=ENV)).start()
    opened(world, NOISE).sees("A test.")
    listing = world.thread(channel=ALERTS)
    listing.alerts = [alert(f"Storm{number}") for number in range(4)]
    assert send(world, listing.alerts[0]) == "listed"
    listing.root = until(lambda: roots(world, "alert(s) from pages"))[0]
    until(lambda: pages(listing))
    return world, listing


def test_listed_alerts_that_return_at_once_share_their_lists_page(new_world):
    world, listing = storm(new_world)
    for status in (lambda each: each, over, lambda each: each):
        for each in listing.alerts:
            send(world, status(each))
    ids = state_of(listing).listed
    assert not any(needs_person(journal.read(Store(world.redis.url), id).state) for id in ids)
    send(world, over(listing.alerts[3]))
    later(300, listing)
    page = until(lambda: pages(listing)[1:])[0]
    assert "Storm0 (may be back), Storm1 (may be back), Storm2 (may be back) needs" in page.shown
    shows(listing, "3 alert(s)", "Storm2 (may be back)", "1 resolved")
    assert send(world, alert("Storm0", at=100)) == "listed"
    for each in listing.alerts[1:3]:
        send(world, over(each))
    until(lambda: "1 alert(s)" in listing.root.shown and "may be back" not in listing.root.shown, 70)
    assert (len(pages(listing)), minutes_to_page(listing)) == (2, 0)


def test_a_listed_alert_that_may_be_back_stays_in_doubt_in_its_own_thread(new_world):
    world, listing = storm(new_world)
    send(world, over(listing.alerts[0]))
    thread = world.thread(Say("Looked."), Say("Looked again."), channel=ALERTS)
    for each in (back := alert(thread.tag), over(back), back):
        send(world, each)
    shows(listing, "1 alert(s)", f"{thread.tag} (may be back)")
    world.slack.tap(CARL, listing.root, "Investigate")
    [thread.root] = until(lambda: [each for each in roots(world, thread.tag) if each.ts != listing.root.ts])
    thread.sees("Looked.")
    assert f"❔ {thread.tag}" in thread.root.shown and "Resolved" not in thread.root.shown
    assert thread.root.buttons == ["Acknowledge", "Investigate"]
    assert "cannot tell whether it is back" in "".join(thread.requests[0].texts)
    later(60, thread)
    assert "cannot tell whether it is back" in until(lambda: pages(thread))[0].shown
    world.slack.tap(CARL, thread.root, "Investigate")
    thread.sees("Looked again.")
    send(world, over(back))
    until(lambda: "Resolved" in thread.root.shown and not thread.root.buttons)


@pytest.mark.parametrize("ends", ["acknowledged", "resolved"])
def test_a_list_rests_between_climbs_and_still_passes_an_unanswered_tier(new_world, ends):
    world, listing = storm(new_world, f'escalate = [{{ to = "{CARL}" }}, {{ to = "{BEN}", after = "4m" }}]')
    if ends == "acknowledged":
        world.slack.tap(CARL, pages(listing)[0], "Acknowledge")
        listing.sees("has acknowledged")
    for last, each in pairwise(listing.alerts):
        if ends == "resolved":
            send(world, over(last))
        send(world, each)
    assert (minutes_to_page(listing), len(pages(listing))) == (5, 1)
    later(300, listing)
    woken = [{CARL}, {CARL}] + [{BEN}] * (ends == "resolved")
    until(lambda: [each.pings for each in pages(listing)] == woken)


def test_a_card_does_not_count_on_a_deactivated_approver(new_world):
    world = with_channel(new_world(trigger("pages", more='escalate = [{ to = "S0NIGHT01" }]'), env=ENV))
    world.slack.groups["S0NIGHT01"] = [BEN, CARL]
    world.slack.users[BEN].deleted = True
    assert ANA in opened(world.start(), calls(("restart", "left")), report).card().pings


@pytest.mark.slow
@pytest.mark.parametrize("away", ["the bot", "everything"])
def test_no_fix_is_undone_for_want_of_a_resolution_that_could_not_arrive(new_world, away):
    world = with_channel(new_world(trigger("pages"), env=ENV)).start()
    fix = step("restart", "deaf", ("drain", "deaf")), {"until_resolved": "10s"}
    thread = opened(world, plan(*fix), report)
    thread.tap()
    thread.sees("⏳ Checking")
    back_at = time.time() + 11
    world.bots[0].kill() if away == "the bot" else stop(world)
    until(lambda: time.time() > back_at)
    world.start(workers=away == "everything")
    until(lambda: "drain" in world.ran("deaf") or "Keep" in thread.cards[-1].buttons)
    assert world.ran("deaf") == ["restart"] and "may have missed" in thread.cards[-1].shown
    thread.tap("Try again", index=1)
    thread.tap(index=2)
    until(lambda: "drain" in world.ran("deaf"))


@pytest.mark.parametrize("button", ["Acknowledge", "Right"])
def test_a_run_goes_on_once_a_tap_that_held_it_is_verified(world, button):
    name, newcomer = f"behind {button}", f"U0{button[:5].upper()}01"
    world.slack.add_user(newcomer, "Eve")
    world.slack.channels[ALERTS].members.add(newcomer)
    thread = opened(world, NOISE, calls(("get_status", name)), calls(("restart", name)))
    verdict = thread.sees("Verdict")
    with world.holding(name):
        world.slack.tap(ANA, thread.root, "Investigate")
        until(lambda: world.ran(name))
        world.slack.intercept = lambda _, given: Fail() if given.get("user") == newcomer else None
        world.slack.tap(newcomer, verdict if button == "Right" else thread.root, button)
    until(lambda: world.redis.client.zscore(keys.due("worker"), thread.id) is None)
    world.slack.intercept = None
    assert name in thread.card().shown


def test_an_alert_that_returns_during_each_run_does_not_put_off_the_page(new_world):
    world = with_channel(new_world(CONFIG, env=ENV))
    shutil.copy(Path(__file__).parents[1] / "harness/runbooks.py", world.folder)
    (world.folder / "runbooks").mkdir()
    on = {"trigger": "pages", "when": "true", "service": "looping"}
    (world.folder / "runbooks/mend.toml").write_text(RUNBOOK.format(check='{ until_resolved = "10m" }', **on))
    thread = opened(world.start(), NOISE, pod="a")
    thread.sees("Checking")
    later(480, thread)
    send(world, over(thread.alert), alert(thread.tag, at=60, pod="b"))
    thread.sees("It is firing again")
    assert minutes_to_page(thread) == 7
    later(480, thread)
    assert until(lambda: pages(thread))[0].pings == {CARL}
