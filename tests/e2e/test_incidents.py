"""An incident: each alert is tracked, one outage is one thread, and a person is reached."""

import hmac
import json
import time

import pytest

from nod.store import keys
from nod_demo.model import HttpError, Say
from tests.e2e.test_triggers import ALERTS, ENV, roots, trigger, with_channel
from tests.harness.alerts import SECRET, alert, deliver, notification
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, ONCALL, calls, plan, report, step

CONCLUDED = "The pool is full.\n\n**Cause:** A leak in v2.\n**Confidence:** high\n**Verdict:** needs a person"
TIERS = f'escalate = [{{ to = "{CARL}" }}, {{ to = "{ONCALL}", after = "1.5s" }}]'
CONFIG = (
    'tools.alertmanager.url = "http://127.0.0.1:9"\n'
    + trigger("pages", more="runs_per_hour = 500")
    + trigger("manual", more="when = 'event.commonLabels.severity == \"page\"'")
    + trigger("outages", more='group_by = ["service"]')
    + trigger("tiers", more=TIERS)
    + trigger("unread", more=f'escalate = [{{ to = "S0MISSING" }}, {{ to = "{BEN}", after = "1h" }}]')
    + trigger("flapping", more=f'escalate = [{{ to = "{CARL}" }}, {{ to = "{BEN}", after = "3s" }}]')
    + trigger("first", more=f'escalate = [{{ to = "{BEN}" }}, {{ to = "{ONCALL}", after = "1h" }}]')
    + trigger("helpless", more=f'escalate = [{{ to = "{CARL}" }}, {{ to = "{ONCALL}", after = "1h" }}]')
    + trigger("brief", more='stale_after = "1s"')
    + trigger("few", more="runs_per_hour = 4")
    + trigger("flaps", more="runs_per_hour = 3")
    + trigger("duty", "pagerduty")
    + """
[subagents.fixer]
description = "Fixes"
tools = ["*"]

[[rules]]
tool = "alertmanager_silence"
action = "ask"
"""
)


@pytest.fixture(autouse=True)
def channel(request):
    if "world" in request.fixturenames:
        with_channel(request.getfixturevalue("world"))


def send(world, *alerts, to="pages", **fields):
    return deliver(world, notification(*alerts, **fields), to).json()["status"]


def opened(world, *replies, to="pages", **labels):
    """The thread of one alert, which is `thread.alert`."""
    thread = world.thread(*replies, channel=ALERTS)
    thread.alert = alert(thread.tag, **labels)
    assert send(world, thread.alert, to=to) == "started"
    thread.root = until(lambda: roots(world, thread.tag))[0]
    return thread


def over(firing, at=50):
    return firing | {"status": "resolved", "endsAt": alert("", at=at)["startsAt"]}


def shows(thread, *words):
    until(lambda: all(each in thread.root.shown for each in words))


def pages(thread):
    return [post for post in thread.posts if "needs a person." in post.shown]


def heard(thread):
    return "\n".join(thread.requests[-1].texts)


def test_the_first_message_is_the_incident_and_the_approvers_are_told_once(world):
    thread = opened(world, Say(CONCLUDED), pod="a")
    shows(
        thread, "Cause (high confidence): A leak in v2.", "severity page", "pod=a", "Runbook (wiki.example)"
    )
    assert thread.root.buttons == ["Acknowledge", "Investigate", "Silence"]
    assert 'rate(errors{job=\\"api\\"}[5m]) > 0.1' in heard(thread)
    assert "nobody is there" in thread.requests[0].system
    assert until(lambda: pages(thread))[0].pings == {ANA, ONCALL}
    direct = world.direct(DORA, thread.tag)  # She is not in the channel, so a mention would not reach her.
    send(world, thread.alert)
    world.slack.tap(DORA, direct, "Acknowledge")
    world.direct(DORA, "You own that incident")
    thread.sees("Dora has acknowledged it")
    until(lambda: direct.buttons == pages(thread)[0].buttons == [])
    world.slack.tap(BEN, thread.root, "Acknowledge")
    shows(thread, f"owner <@{BEN}>")
    thread.say("thanks")
    until(lambda: len(thread.requests) == 2)
    assert ("nobody is there" in thread.requests[1].system, len(pages(thread))) == (False, 1)
    world.slack.command(CARL, ALERTS, "status")
    assert f"owner <@{BEN}>" in thread.told(CARL, thread.tag).shown


@pytest.mark.slow
def test_a_resolved_alert_beside_a_new_one_is_a_new_episode(world):
    thread = opened(world, Say("First look."), Say("Second look."), pod="a")
    thread.sees("First look.")
    assert send(world, over(thread.alert)) == "resolved"
    assert send(world, over(thread.alert), alert(thread.tag, at=60, pod="b")) == "started"
    thread.sees("Second look.")
    shows(thread, "Firing", "pod=b")


def test_a_new_kind_is_named_and_heard_while_the_card_waits_and_a_repeat_costs_nothing(world):
    thread = opened(world, calls(("restart", "kinds")), Say("The database matters more."), severity="warning")
    thread.card()
    twin, worse = alert(thread.tag, severity="warning", pod="b"), alert("DatabaseDown", severity="critical")
    assert send(world, thread.alert, twin) == "repeated"
    assert send(world, thread.alert, twin, worse, key=thread.tag) == "started"
    thread.sees("Also firing: DatabaseDown")
    thread.sees("The database matters more.")
    shows(thread, "DatabaseDown", "severity critical")
    assert ("DatabaseDown" in heard(thread), len(thread.requests), len(thread.cards)) == (True, 2, 1)
    assert "DatabaseDown" in until(lambda: pages(thread)[1:])[0].shown


@pytest.mark.slow
def test_a_cards_direct_message_names_the_alert_and_the_change_and_the_app_home_lists_it(world):
    thread = opened(world, calls(("restart", "named")), report)
    assert 'name="named"' in world.direct(DORA, f"{thread.tag} needs your decision").shown
    world.slack.open_home(CARL)
    until(lambda: thread.tag in str(world.slack.homes.get(CARL)))


def test_a_page_says_where_the_outage_is(world):
    thread = opened(world, Say("Looked."), to="outages", service="checkout")
    assert f"{thread.tag} service=checkout needs a person" in until(lambda: pages(thread))[0].text


def test_the_title_passes_to_an_alert_that_still_fires(world):
    thread = opened(world, Say("Looked."), Say("Looked again."), to="outages", service="titled")
    send(world, alert("StillDown", service="titled"), to="outages")
    send(world, over(thread.alert), to="outages")
    shows(thread, "🔥 StillDown service=titled")


def test_when_does_not_drop_a_page_in_a_mixed_group(world):
    thread = world.thread(Say("Seen."), channel=ALERTS)
    mixed = alert("CpuThrottled", severity="warning"), alert(thread.tag)
    assert send(world, *mixed, to="manual") == "started"
    until(lambda: thread.requests)


@pytest.mark.slow
@pytest.mark.parametrize("west", [{"labels": {"cluster": "west"}}, {"url": "http://west.example"}])
def test_two_clusters_that_send_one_key_are_told_apart(world, west):
    thread = opened(world, Say("East."), Say("West too."), cluster="east")
    thread.sees("East.")
    other, url = alert(thread.tag, at=10, **west.get("labels", {"cluster": "east"})), west.get("url")
    assert send(world, other, url=url) == "started"
    thread.sees("West too.")
    assert send(world, over(thread.alert)) == "repeated"
    shows(thread, "Firing", f"✅ {thread.tag}", f"🔥 {thread.tag}")
    assert send(world, over(other), url=url) == "resolved"


@pytest.mark.slow
def test_a_truncated_resolution_leaves_the_card(world):
    thread = opened(world, calls(("restart", "cut")), report)
    thread.card()
    assert send(world, over(thread.alert), truncatedAlerts=50) == "repeated"
    shows(thread, "cannot tell", "50 more")
    assert "Approve" in thread.card().buttons
    assert send(world, over(thread.alert)) == "resolved"
    until(lambda: "Withdrawn" in thread.card().shown)


@pytest.mark.slow
def test_a_merged_pagerduty_incident_has_not_resolved(world):
    thread = world.thread(calls(("restart", "merged")), report, channel=ALERTS)

    def post(kind, minute, **data):
        event = {"id": kind, "event_type": kind, "occurred_at": f"2026-01-01T00:{minute}:00Z"}
        body = json.dumps({"event": event | {"data": {"id": "P1", "title": thread.tag} | data}}).encode()
        signed = {"X-PagerDuty-Signature": f"v1={hmac.new(SECRET.encode(), body, 'sha256').hexdigest()}"}
        return deliver(world, trigger="duty", content=body, headers=signed).json()["status"]

    post("incident.triggered", 10)
    thread.root = until(lambda: roots(world, thread.tag))[0]
    thread.card()
    assert post("incident.resolved", 11, resolve_reason={"type": "merge_resolve_reason"}) == "repeated"
    shows(thread, "cannot tell", "merged")
    assert "Approve" in thread.card().buttons


@pytest.mark.slow
def test_a_double_tap_on_acknowledge_is_announced_once(world):
    thread = opened(world, Say("I looked."))
    until(lambda: pages(thread))
    for _ in range(2):
        world.slack.tap(ANA, thread.root, "Acknowledge")
    thread.told(ANA, "You own that incident already")
    thread.sees("has acknowledged")
    assert sum("has acknowledged" in post.shown for post in thread.posts) == 1


def test_a_new_episode_ends_the_last_ones_question(world):
    thread = opened(world, calls(("ask_person", {"question": "Which pod?"})), Say("Second look."))
    thread.sees("Which pod?")
    assert "has a question" in until(lambda: pages(thread))[0].shown
    send(world, over(thread.alert))
    send(world, alert(thread.tag, at=60))
    thread.sees("Second look.")
    until(lambda: "Not answered" in thread.sees("Which pod?").shown)


@pytest.mark.parametrize("end", ["denied", "failed"])
def test_a_run_that_fixed_nothing_says_that_it_still_fires(world, end):
    first = calls(("restart", "still")) if end == "denied" else [HttpError(401), Say("Looked again.")]
    thread = opened(world, first, Say("Denied."), Say("Looked again."))
    if end == "denied":
        thread.tap("Deny")
    notice = thread.sees("the alert still fires")
    assert notice.pings == ({ANA} if end == "denied" else set())
    world.slack.tap(CARL, notice, "Investigate")
    thread.sees("Looked again.")


@pytest.mark.slow
def test_an_alert_that_its_group_leaves_out_is_stale_and_holds_back_no_other(world):
    thread = opened(world, Say("Looked."), pod="silenced")
    later = alert(thread.tag, at=60, pod="b")
    assert send(world, later) == "started"
    shows(thread, "Stale", "left it out")
    assert send(world, over(later, at=70)) == "resolved"
    until(lambda: ["Resolved" in root.shown for root in roots(world, thread.tag)] == [False, True])
    assert send(world, thread.alert) == "repeated"
    shows(thread, "Firing")


@pytest.mark.slow
def test_an_alert_that_is_never_heard_of_again_becomes_stale(world):
    thread = opened(world, Say("Looked."), to="brief")
    shows(thread, "Stale", "nothing was heard of it for 1s")


@pytest.mark.slow
def test_group_by_gives_an_outage_one_thread_one_card_and_one_tap(world):
    def script(request):
        return Say("The same cause.") if request.is_aside else report(request)

    thread = opened(world, calls(("restart", "outage")), script, to="outages", service="shop")
    thread.card()
    others = [alert(f"Symptom{n}", service="shop") for n in range(8)]
    assert [send(world, each, to="outages") for each in others] == ["started"] * 5 + ["repeated"] * 3
    shows(thread, *(f"Symptom{n}" for n in range(8)))
    thread.tap()
    thread.sees("restarted outage")
    assert (len(thread.cards), roots(world, "Symptom0")) == (1, [thread.root])


def test_a_run_is_told_what_else_fires_and_what_was_just_changed_in_its_channel(world):
    sibling = opened(world, calls(("restart", "sibling")), report)
    sibling.tap()
    sibling.sees("restarted sibling")
    elsewhere = world.ask(calls(("notify", "a private matter")), report)
    elsewhere.sees("notified")
    thread = opened(world, Say("Seen."))
    thread.sees("Seen.")
    told = heard(thread)
    assert f"Also firing: {sibling.tag}" in told and "restart (name: sibling): ok" in told
    assert "Changed in another channel" in told and "a private matter" not in told


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["none", "Acknowledge", "Approve", "a subagent's Approve", "resolved"])
def test_the_tiers_are_climbed_until_someone_answers(world, answer):
    first = calls(("restart", "climb"))
    if "subagent" in answer:
        first = calls(("delegate", {"role": "fixer", "task": world.thread(first, report).tag}))
    thread = opened(world, first, report, to="tiers")
    [page] = until(lambda: pages(thread))
    if answer == "Acknowledge":
        world.slack.tap(CARL, page, answer)
    elif answer == "resolved":
        send(world, over(thread.alert), to="tiers")
    elif answer != "none":
        thread.tap()
    world.settle()
    assert [each.pings for each in pages(thread)] == [{CARL}, {ONCALL}][: 2 if answer == "none" else 1]


def test_a_tier_that_cannot_be_read_passes_to_the_next_with_the_reason(world):
    thread = opened(world, Say("Looked."), to="unread")
    page = until(lambda: pages(thread)[1:])[0]
    assert (page.pings, "cannot tell who is in the user group S0MISSING" in page.shown) == ({BEN}, True)
    world.slack.rejected.clear()


@pytest.mark.slow
def test_a_fix_gets_ten_minutes_to_take_effect(world):
    thread = opened(world, calls(("restart", "slowly")), report)
    thread.tap()
    thread.sees("restarted slowly")
    until(lambda: 500 < (world.redis.client.zscore(keys.due("bot"), thread.id) or 0) - time.time() <= 600)
    assert not any("still fires" in post.shown for post in thread.posts)


@pytest.mark.slow
def test_a_hold_fetches_a_person_again_and_a_stale_alert_is_no_verdict(world):
    check = {"until_resolved": "3s"}
    thread = opened(world, plan(step("restart", "held", undo=("notify", "held")), check), report, to="brief")
    until(lambda: pages(thread))
    thread.tap()
    until(lambda: any("Keep" in post.buttons for post in thread.posts) and pages(thread)[1:])
    assert world.ran("held") == ["restart"]


@pytest.mark.slow
def test_until_resolved_waits_for_every_alert(world):
    thread = opened(world, plan(step("restart", "both"), {"until_resolved": "10m"}), report)
    send(world, thread.alert, twin := alert(thread.tag, pod="b"))
    with world.holding("both"):  # The check is read again only when its verdict changes.
        thread.tap()
        until(lambda: world.ran("both"))
        send(world, over(thread.alert), twin)
    until(lambda: "1 firing" in "".join(world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)))
    assert not [post for post in thread.posts if "The plan succeeded" in post.shown]
    send(world, over(twin))
    thread.sees("The plan succeeded")


@pytest.mark.slow
def test_a_resolution_leaves_the_card_of_a_persons_own_request(world):
    thread = opened(world, Say("Looked."), calls(("restart", "mine")), report)
    thread.sees("Looked.")
    thread.say("restart it")
    thread.card()
    send(world, over(thread.alert))
    thread.sees("has resolved")
    thread.tap()
    thread.sees("restarted mine")


@pytest.mark.slow
def test_what_is_said_in_a_direct_message_reaches_no_other_run(new_world):
    world = new_world(trigger("pages", more='flap_window = "0.001s"'), env=ENV).start()
    replies = Say("Looked."), calls(("notify", "a secret")), Say("It was a secret.")
    thread = world.thread(*replies, channel=world.slack.dm(ANA))
    send(world, alert(thread.tag))
    thread.root = world.direct(ANA, thread.tag)
    world.direct(BEN, "An incident needs a person")
    thread.say("and?", user=ANA)
    thread.sees("It was a secret.")
    world.slack.rejected.clear()
    send(with_channel(world), alert(thread.tag, at=60))
    until(lambda: thread.requests[3:])
    assert ("Looked." in heard(thread), "a secret" in heard(thread)) == (True, False)


@pytest.mark.slow
def test_noise_only_delays_the_page_by_an_hour(world):
    thread = opened(world, Say("Cause: A test alert.\nConfidence: high\nVerdict: noise"))
    shows(thread, "A test alert.")
    until(lambda: 3500 < (world.redis.client.zscore(keys.due("bot"), thread.id) or 0) - time.time() <= 3600)
    assert pages(thread) == []


def test_silence_goes_through_the_rules_and_waits_behind_no_card(world):
    thread = opened(world, calls(("restart", "loud")), report, pod='a."b')
    thread.card()
    world.slack.tap(CARL, thread.root, "Silence")
    card = thread.card(1)
    assert all(each in card.shown for each in ("alertmanager_silence", thread.tag, "pod=", CARL)), card.shown
    thread.tap("Deny", index=1)
    thread.sees("alertmanager_silence: denied")
    assert "Approve" in thread.card().buttons


@pytest.mark.slow
def test_noise_leaves_room_for_the_worst_which_is_taken_first_and_notifies_meanwhile(world):
    def fire(severity):
        thread = world.thread(Say("Seen."), channel=ALERTS)
        return send(world, alert(thread.tag, severity=severity), to="few"), thread

    outcomes, threads = zip(*map(fire, ["warning"] * 5 + ["critical"] * 2), strict=True)
    assert outcomes == ("started",) * 3 + ("listed",) * 2 + ("started", "listed")
    last = threads[-1]
    last.root = until(lambda: roots(world, "3 alert(s) from few"))[0]
    assert last.tag in until(lambda: pages(last))[0].shown
    world.redis.client.rpop(keys.runs("few"))  # An hour has passed since the first run.
    until(lambda: last.requests)
    until(lambda: "2 alert(s) from few" in last.root.shown)
    assert [len(each.requests) for each in threads[3:5]] == [0, 0]


@pytest.mark.slow
def test_an_alerts_flaps_count_once(world):
    thread = opened(world, Say("Seen."), to="flaps")
    for at in range(100, 2000, 100):
        send(world, over(alert(thread.tag, at=at - 100), at=at - 50), to="flaps")
        assert send(world, alert(thread.tag, at=at), to="flaps") == "started"
    assert send(world, alert(thread.tag, at=2000), to="flaps") == "listed"
    thread.sees("not investigated: it has fired 20 times in an hour")
    opened(world, Say("Seen."), to="flaps")


@pytest.mark.slow
def test_alerts_leave_a_fifth_of_the_days_tokens_to_people(new_world):
    world = with_channel(new_world("limits.daily_tokens = 1000\n" + trigger("pages"), env=ENV)).start()
    opened(world, Say("Costly.", usage=(790, 10))).sees("Costly.")
    refused = opened(world, Say("Never said."))
    refused.sees("four fifths of the limit")
    until(lambda: pages(refused))
    world.ask(Say("Helping.")).sees("Helping.")


@pytest.mark.slow
def test_an_alert_that_flaps_faster_than_a_tiers_time_still_passes_that_tier(world):
    thread = opened(world, Say(CONCLUDED), to="flapping")
    for episode in range(1, 8):
        page = until(lambda: [each for each in pages(thread) if CARL in each.pings][episode - 1 :])[0]  # noqa: B023
        until(lambda: time.time() > float(page.ts) + 1)  # noqa: B023
        if any(BEN in each.pings for each in pages(thread)):
            return
        send(world, over(thread.alert, at=episode * 100 - 1), to="flapping")
        thread.alert = alert(thread.tag, at=episode * 100)
        send(world, thread.alert, to="flapping")
    pytest.fail("The second tier was never told.")


@pytest.mark.parametrize(("to", "woken"), [("first", {BEN}), ("helpless", {ANA, ONCALL})])
def test_a_card_wakes_no_later_tier_if_the_first_can_approve_it(world, to, woken):
    thread = opened(world, calls(("restart", f"quiet-{to}")), report, to=to)
    assert thread.card().pings == woken
    until(lambda: pages(thread))
    thread.tap()  # Ana may approve all the same.
    thread.sees("Results: restarted")
    assert any(thread.tag in each.shown for each in world.slack.messages(world.slack.dm(DORA))) == (
        to != "first"
    )


def test_a_critical_alert_that_inhibits_its_warning_joins_its_thread(world):
    thread = opened(
        world, plan(step("restart", "queue"), {"until_resolved": "20s"}), report, severity="warning"
    )
    thread.card()
    critical = alert(thread.tag, at=10, severity="critical")
    assert send(world, critical) == "started"
    shows(thread, "critical")
    thread.tap()
    until(lambda: world.ran("queue"))
    send(world, over(critical), over(thread.alert))
    thread.sees("The change is verified")
    assert roots(world, thread.tag) == [thread.root]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "early", "named"),
    [
        ({"alertname": "DiskFilling", "severity": "warning"}, True, "(DiskFilling)"),
        ({"severity": "warning"}, False, "severity=warning)"),
        ({"pod": "cart-7d9f6-x2k4q"}, True, "pod=cart-7d9f6-x2k4q)"),
        ({"pod": "cart-7d9f6-x2k4q"}, False, "pod=cart-7d9f6-x2k4q)"),
        ({"pod": "web-7d9f6-m7wzp"}, True, "pod=web-7d9f6-m7wzp)"),
    ],
)
def test_a_fix_that_ends_one_alert_is_not_undone_for_another_in_its_thread(new_world, other, early, named):
    world = with_channel(new_world(trigger("pages"), env=ENV)).start()
    fix = plan(step("restart", "web", undo=("drain", "web")), {"until_resolved": "2s"})
    thread = world.thread(fix, report, channel=ALERTS)
    own = {"pod": "web-7d9f6-x2k4q", "severity": "critical"}
    labels = {"alertname": thread.tag} | own | other
    errors, stays = alert(thread.tag, **own), alert(labels.pop("alertname"), **labels)
    send(world, errors, *[stays] * early, key=thread.tag)
    thread.root = until(lambda: roots(world, thread.tag))[0]
    with world.holding("web"):
        thread.tap()
        until(lambda: world.ran("web"))
        send(world, over(errors), stays, key=thread.tag)
    assert named in thread.card(1).shown.partition("others do")[2]
    assert world.ran("web") == ["restart"]
