"""The Silence button is its tapper's request under the rules, and answers a page only if it mutes the alerts."""

import json
from functools import partial
from itertools import product
from math import inf

import pytest

from nod_demo.http_server import HttpServer, Response
from nod_demo.model import Say
from nod_demo.slack.faults import Fail
from tests.e2e.test_escalation import ended, later, minutes_to_page, state_of
from tests.e2e.test_incidents import opened, over, pages, send, shows
from tests.e2e.test_triggers import ENV, trigger, with_channel
from tests.harness.alerts import alert
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, World, calls, plan, report, step

RULES = """
[subagents.fixer]
description = "Fixes"
tools = ["*"]

[[rules]]
tool = "*"
when = 'has(alert.env) && alert.env == "prod"'
action = "deny"
"""
LISTED = {}  # Alertmanager's answer to each filter
SILENCE = {
    "id": "165511fb-c4ab-4cec-8d47-aa0bd3101d0a",
    "status": {"state": "active"},
    "matchers": [{"name": "pod", "value": "api-1", "isRegex": False, "isEqual": True}],
    "startsAt": "2026-01-01T00:00:00Z",
    "endsAt": "2026-01-01T01:00:00Z",
    "createdBy": "Ana",
    "comment": "",
}


def alertmanager(request):
    if request.path.endswith(SILENCE["id"]):
        return Response(200, "application/json", json.dumps(SILENCE).encode())
    if request.method != "POST":
        return Response(
            200, "application/json", json.dumps(LISTED.get(request.args.get("filter"), [])).encode()
        )
    status = 400 if "refused" in json.dumps(request.json) else 200
    return Response(status, "application/json", b'{"silenceID": "one"}')


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    server = HttpServer(0, alertmanager)
    server.start()
    pager = trigger("pages", more=f'runs_per_hour = 500\nescalate = [{{ to = "{BEN}" }}]')
    pager += trigger("outages", more='group_by = ["service"]')
    config = f'tools.alertmanager.url = "{server.url}"\n{pager}{RULES}'
    with World(tmp_path_factory.mktemp("world"), config, env=ENV) as world:
        world.exits.callback(server.stop)
        yield with_channel(world).start()


def tapped(world, **labels):
    thread = opened(world, Say("Looked."), Say("Looked again."), **labels)
    until(lambda: pages(thread))
    world.slack.tap(CARL, thread.root, "Silence")
    return thread


def is_paging(thread):
    thread.world.settle()
    return pages(thread)[-1].buttons == ["Acknowledge"]


def test_a_rule_on_the_alert_binds_it_and_the_paging_goes_on(world):
    thread = tapped(world, env="prod")
    until(lambda: thread.cards or any("Denied by rule 1" in post.shown for post in thread.posts))
    assert not thread.cards and is_paging(thread) and "owner nobody" in thread.root.shown


@pytest.mark.parametrize(("label", "ending"), [("Deny", "denied"), ("Approve", "failed")])
def test_one_that_mutes_nothing_answers_no_page_and_can_be_asked_again(world, label, ending):
    thread = tapped(world, pod="refused")
    thread.tap(label)
    thread.sees(f"alertmanager_silence: {ending}")
    assert is_paging(thread) and "owner nobody" in thread.root.shown
    world.slack.tap(CARL, thread.root, "Silence")
    thread.card(1)


def test_a_double_tap_makes_one_silence_which_is_told_in_words_and_ends_the_paging(world):
    thread = tapped(world)
    thread.card()
    world.slack.tap(CARL, thread.root, "Silence")
    thread.told(CARL, "asked for that silence already")
    thread.tap(user=ANA)
    thread.sees(f'Carl has silenced alertname="{thread.tag}", severity="page" for 1h.')
    shows(thread, f"owner <@{CARL}>")
    world.slack.tap(CARL, thread.root, "Silence")
    assert not is_paging(thread) and len(thread.cards) == 1
    assert not any("created_by" in post.shown for post in thread.posts)


@pytest.mark.parametrize("severity", ["critical", "warning"])
def test_it_answers_no_page_for_an_alert_that_joined_after_the_tap(world, severity):
    thread = tapped(world, severity="warning")
    thread.card()
    send(world, thread.alert, alert("Other", severity=severity), key=thread.tag)
    thread.sees("Looked again.")
    thread.tap()
    thread.sees("has silenced")
    assert is_paging(thread)


@pytest.mark.parametrize(
    ("name", "other", "taps"),
    [
        ("Other", {"severity": "warning", "host": "a"}, 2),
        ("", {"severity": "warning", "host": "b"}, 2),
        ("Other", {"severity": "critical", "host": "b"}, 2),
        ("Other", {"severity": "critical"}, 2),
        ("Other", {"severity": "critical", "host": "a"}, 1),
        ("", {"severity": "critical", "host": "b"}, 1),
    ],
)
def test_alerts_take_a_tap_each_where_one_silence_would_mute_more_than_fires(world, name, other, taps):
    thread = opened(world, Say("Looked."), Say("Looked again."), severity="critical", host="a")
    send(world, thread.alert, alert(name or thread.tag, **other), key=thread.tag)
    until(lambda: pages(thread))
    for index in range(taps):
        assert is_paging(thread)
        world.slack.tap(CARL, thread.root, "Silence")
        thread.tap(index=index)
        until(lambda index=index: [post for post in thread.posts if "has silenced" in post.shown][index:])
    until(lambda: not is_paging(thread))
    assert ("=~" in thread.sees("has silenced").shown) == (taps == 1)


@pytest.mark.parametrize(("name", "paging"), [("Other", True), ("", False)])
def test_an_edited_one_answers_the_page_only_if_it_still_mutes_the_alerts(world, name, paging):
    thread = tapped(world)
    thread.edit({"matchers": json.dumps([f'alertname="{name or thread.tag}"'])})
    thread.sees("has silenced")
    assert is_paging(thread) == paging


@pytest.mark.slow
def test_the_paging_begins_again_when_an_alert_outlasts_it(world):
    thread = tapped(world)
    thread.tap()
    shows(thread, f"owner <@{CARL}>")
    send(world, thread.alert)  # This was on its way already.
    assert not is_paging(thread)
    later(3600, thread)
    send(world, thread.alert)
    assert is_paging(thread) and "despite its silence" in pages(thread)[-1].shown


@pytest.mark.slow
def test_somebody_is_reached_when_it_ends_whoever_made_it(world):
    mute, threads = calls(("alertmanager_silence", {"matchers": ['pod="api-1"'], "duration": "1h"})), []
    for in_words, delegated in product([False, True], repeat=2):
        task = calls(("delegate", {"role": "fixer", "task": world.thread(mute, report).tag}))
        thread = opened(world, *[Say("Looked.")] * in_words, task if delegated else mute, report, pod="api-1")
        until(partial(pages, thread))
        if in_words:
            thread.say("mute it")
        thread.tap()
        assert minutes_to_page(ended(thread)) == inf
        threads.append(thread)
    by_button, owned, resolved = (tapped(world) for _ in range(3))
    for thread in (by_button, owned, resolved):
        thread.tap()
        shows(thread, f"owner <@{CARL}>")
    world.slack.tap(ANA, owned.root, "Acknowledge")
    shows(owned, f"owner <@{ANA}>")
    send(world, over(resolved.alert))
    resolved.sees("has resolved")
    later(3900, *threads, by_button, owned, resolved)
    for thread in (*threads, by_button):
        page = thread.sees("needs a person. Its silence has ended. I cannot tell whether it still fires")
        assert page.pings == {BEN}
    assert owned.sees("Its silence has ended").pings == {ANA} and is_paging(owned)
    assert not any("silence has ended" in post.shown for post in resolved.posts)


@pytest.mark.slow
def test_whoever_acknowledged_the_end_of_one_is_told_of_what_fires_next(world):
    """Its alert has resolved unseen, and holds the incident open for hours."""
    thread = opened(world, Say("Looked."), to="outages", service="shop")
    world.slack.tap(CARL, thread.root, "Silence")
    thread.tap()
    thread.sees("has silenced")
    later(3900, thread)
    world.slack.tap(ANA, thread.sees("Its silence has ended"), "Acknowledge")
    shows(thread, f"owner <@{ANA}>")

    def mentions_after(*alerts):
        world.settle()
        before = len(thread.posts)
        send(world, *alerts, to="outages")
        world.settle()
        return [post.pings for post in thread.posts[before:] if post.pings]

    first, again = (alert("Other", at=at, service="shop") for at in (10, 100))
    assert set().union(*mentions_after(first)) == {ANA}
    world.slack.tap(ANA, pages(thread)[-1], "Acknowledge")
    assert mentions_after(first) == mentions_after(over(first)) == []
    assert set().union(*mentions_after(again)) == {ANA}


@pytest.mark.slow
def test_whoever_acknowledged_is_called_after_one_of_two_is_lifted(world):
    mute = ("alertmanager_silence", {"matchers": ['pod="api-1"'], "duration": "30m"})
    shorten = calls(mute, ("alertmanager_unsilence", {"id": SILENCE["id"]}))
    thread = opened(world, Say("Looked."), shorten, report, pod="api-1")
    world.slack.tap(BEN, until(lambda: pages(thread))[0], "Acknowledge")
    world.slack.tap(CARL, thread.root, "Silence")
    thread.tap()
    thread.sees("has silenced")
    thread.say("make it half an hour")
    thread.tap(index=1)
    thread.tap(index=2)
    thread.sees("Results")
    later(600, thread)
    assert thread.sees("has not resolved", 5).pings == {BEN}


def test_the_approval_of_a_subagent_that_a_person_asked_for_answers_the_page(world):
    child = world.thread(calls(("restart", "delegated")), report)
    thread = opened(world, Say("Looked."), calls(("delegate", {"role": "fixer", "task": child.tag})), report)
    until(lambda: pages(thread))
    thread.say("fix it")
    thread.tap()
    assert minutes_to_page(ended(thread)) == 10 and not is_paging(thread)


@pytest.mark.parametrize("mention", [False, True])
def test_stop_in_the_thread_withdraws_it_and_it_can_be_asked_again(world, mention):
    thread = tapped(world)
    late = world.slack.tap_payload(ANA, thread.card(), "Approve")
    thread.say("stop") if mention else thread.reply_plainly(CARL, "stop")
    assert "No further tool will start" in thread.sees("Stopped by Carl", 5).shown
    world.slack.send(late)
    world.settle()
    assert "Withdrawn" in thread.card().shown and not any("has silenced" in p.shown for p in thread.posts)
    world.slack.tap(CARL, thread.root, "Silence")
    thread.card(1)


@pytest.mark.parametrize("at_once", [False, True])
def test_it_is_withdrawn_with_its_episode_and_cannot_mute_the_next(world, at_once):
    thread = tapped(world)
    late, again = world.slack.tap_payload(ANA, thread.card(), "Approve"), alert(thread.tag, at=100)
    send(world, over(thread.alert), *[again] * at_once)
    until(lambda: "Withdrawn" in thread.card().shown, 5)
    send(world, again)
    thread.sees("Looked again.")
    world.slack.send(late)
    assert is_paging(thread) and not any("has silenced" in post.shown for post in thread.posts)
    world.slack.tap(CARL, thread.root, "Silence")
    thread.tap(index=1)
    thread.sees("has silenced")


def test_it_waits_for_a_stop_that_is_still_being_verified(world, monkeypatch):
    thread, newcomer = tapped(world), "U0EVE0001"
    thread.card()
    world.slack.add_user(newcomer, "Eve")
    world.slack.channels[thread.channel].members.add(newcomer)
    with monkeypatch.context() as patch:
        patch.setattr(
            world.slack, "intercept", lambda _, given: Fail() if given.get("user") == newcomer else None
        )
        thread.say("stop", user=newcomer)
        thread.tap()
        until(lambda: "Approve" not in thread.card().buttons)
    thread.sees("Stopped by Eve")
    world.settle()
    assert "Withdrawn" in thread.card().shown and not any("has silenced" in p.shown for p in thread.posts)


@pytest.mark.parametrize("listed", ["the alert", "another", "a longer one", "an error"])
def test_a_fix_is_undone_only_if_alertmanager_still_lists_its_alert(world, listed):
    """Alertmanager keeps a muted alert's resolution to itself, whoever made the silence."""
    name = listed.replace(" ", "-")
    fix = step("restart", name, ("restart", f"undo-{name}")), {"until_resolved": "1s"}
    thread = opened(world, plan(*fix), report, pod="a")
    labels = thread.alert["labels"] | {"another": {"pod": "b"}, "a longer one": {"zone": "b"}}.get(listed, {})
    LISTED[f'alertname="{thread.tag}"'] = {} if listed == "an error" else [{"labels": labels}]
    thread.tap()
    until(lambda: world.ran(f"undo-{name}") or "Keep" in thread.cards[-1].buttons)
    assert bool(world.ran(f"undo-{name}")) == (listed == "the alert")


@pytest.mark.parametrize("newcomer", ["same", "other"])
def test_a_fix_is_not_undone_for_an_alert_of_another_name_that_came_later(world, newcomer):
    fix = step("restart", newcomer, ("restart", f"undo-{newcomer}")), {"until_resolved": "1s"}
    thread = opened(world, plan(*fix), report, report, service=newcomer, pod="a")
    card = thread.card()
    joined = alert(thread.tag if newcomer == "same" else "DiskFilling", at=100, service=newcomer, pod="a")
    LISTED[f'alertname="{joined["labels"]["alertname"]}"'] = [joined]
    send(world, joined, over(thread.alert), key=thread.tag)
    world.settle()
    world.slack.tap(ANA, card, "Approve")
    until(lambda: world.ran(f"undo-{newcomer}") or "Keep" in thread.cards[-1].buttons)
    assert bool(world.ran(f"undo-{newcomer}")) == (newcomer == "same")
    assert newcomer == "same" or "DiskFilling" in thread.cards[-1].shown


@pytest.mark.parametrize("label", ["service", "cluster", "instance", "back"])
def test_a_fix_is_not_undone_for_the_same_alert_about_something_else(world, label):
    """With "back", the other one had also fired before the plan, and had resolved."""
    name = f"elsewhere-{label}"
    fix = step("restart", name, ("restart", f"undo-{name}")), {"until_resolved": "1s"}
    thread = opened(world, Say("I looked."), plan(*fix), report, report, **{label: "a"})
    thread.sees("I looked.")
    if label == "back":
        send(world, thread.alert, earlier := alert(thread.tag, back="b"))
        send(world, thread.alert, over(earlier))
    thread.say("fix it")
    card = thread.card()
    joined = alert(thread.tag, at=60, **{label: "b"})
    LISTED[f'alertname="{thread.tag}"'] = [joined]
    send(world, joined, thread.alert)
    send(world, joined, over(thread.alert, at=70))
    world.slack.tap(ANA, card, "Approve")
    until(lambda: world.ran(f"undo-{name}") or "Keep" in thread.cards[-1].buttons)
    assert not world.ran(f"undo-{name}")


@pytest.mark.parametrize(
    "value", ["select " + "x" * 300, f"select {ENV['PAGES_SECRET']}"], ids=["cut", "masked"]
)
def test_a_label_that_nod_did_not_keep_whole_still_finds_its_alert(world, value):
    name = f"query-{len(value)}"
    fix = step("restart", name, ("restart", f"undo-{name}")), {"until_resolved": "1s"}
    thread = opened(world, plan(*fix), report, query=value)
    LISTED[f'alertname="{thread.tag}"'] = [{"labels": thread.alert["labels"]}]
    thread.tap()
    until(lambda: world.ran(f"undo-{name}") or "Keep" in thread.cards[-1].buttons)
    assert world.ran(f"undo-{name}")
    world.slack.tap(CARL, thread.root, "Silence")
    assert 'query=~\\"select (?s:.*)\\"' in thread.card(1).shown


def test_a_value_may_look_like_more_matchers(world):
    thread = tapped(world, subject="CN=shop.example.com,O=Shop")
    thread.tap()
    assert 'subject="CN=shop.example.com,O=Shop"' in thread.sees("has silenced").shown


@pytest.mark.slow
@pytest.mark.parametrize("then", ["Approve", "Deny", "asked for in words"])
def test_a_later_card_or_a_silence_in_words_leaves_the_paging_to_the_next_delivery(new_world, then):
    server = HttpServer(0, alertmanager)
    server.start()
    world = new_world(f'tools.alertmanager.url = "{server.url}"\n{trigger("pages")}', env=ENV)
    world.exits.callback(server.stop)
    with_channel(world).start()
    mute = ("alertmanager_silence", {"matchers": ['pod="muted"'], "duration": "1h"})
    in_words = then == "asked for in words"
    thread = opened(
        world, Say("Looked."), calls(mute if in_words else ("restart", then)), report, pod="muted"
    )
    until(lambda: pages(thread))
    if not in_words:
        world.slack.tap(CARL, thread.root, "Silence")
        thread.tap()
        shows(thread, f"owner <@{CARL}>")
    thread.say("do it")
    thread.tap("Approve" if in_words else then, index=0 if in_words else 1)
    thread.sees("Results:")
    later(3600, thread)
    assert not is_paging(thread)
    send(world, thread.alert)
    assert is_paging(thread) and "despite its silence" in pages(thread)[-1].shown


@pytest.mark.parametrize("asker", ["the run", "a person"])
@pytest.mark.parametrize(
    ("matcher", "minutes"), [('pod="api-1"', inf), ("pod=~api-.*", inf), ("pod=~api", 10), ("pod=db", 10)]
)
def test_a_silence_that_the_model_proposes_ends_the_paging_if_it_mutes_the_alerts(
    world, asker, matcher, minutes
):
    mute = calls(("alertmanager_silence", {"matchers": [matcher], "duration": "1h"}))
    thread = opened(world, *[Say("Looked.")] * (asker == "a person"), mute, report, pod="api-1")
    until(lambda: pages(thread))
    if asker == "a person":
        thread.say("mute it")
    thread.tap()
    assert minutes_to_page(ended(thread)) == minutes


@pytest.mark.parametrize("asker", ["the run", "a person", "a plan"])
def test_a_silence_that_is_lifted_no_longer_answers_the_page(world, asker):
    """Alertmanager does not send the alert again before its `repeat_interval`."""
    mute = ("alertmanager_silence", {"matchers": ['pod="api-1"'], "duration": "1h"})
    wanted = [mute, ("restart", "lifted"), ("alertmanager_unsilence", {"id": SILENCE["id"]})]
    fix = plan(*(step(*each) for each in wanted)) if asker == "a plan" else calls(*wanted)
    thread = opened(world, *[Say("Looked.")] * (asker == "a person"), fix, report, pod="api-1")
    until(lambda: pages(thread))
    if asker == "a person":
        thread.say("fix it quietly")
    for index in range(1 if asker == "a plan" else 3):
        thread.tap(index=index)
    thread.sees("has ended")
    assert minutes_to_page(ended(thread)) == 10


@pytest.mark.parametrize("then", ["nothing", "a fix", "another alert"])
def test_a_run_that_ends_under_a_silence_wakes_nobody_for_the_muted_alert(world, then):
    fix = [calls(("restart", "muted"))] * (then == "a fix")
    with world.holding(then):
        thread = opened(world, calls(("get_status", then)), *fix, Say("Looked."))
        until(lambda: world.ran(then))
        world.slack.tap(CARL, thread.root, "Silence")
        thread.tap()
        until(lambda: state_of(thread).escalation.owner)
        if then == "another alert":
            send(world, alert("Unmuted"), key=thread.tag)
    if fix:
        thread.tap(index=1)
    assert (minutes_to_page(ended(thread)) == inf) == (then != "another alert")


@pytest.mark.slow
def test_a_teams_own_tool_of_the_same_name_is_not_taken_for_a_silence(new_world):
    own = '[tools.commands.alertmanager_silence]\ndescription = "Mute it"\nargv = ["true"]\n'
    world = with_channel(new_world(own + trigger("pages"), env=ENV)).start()
    thread = opened(world, calls(("alertmanager_silence", {})), report)
    thread.tap()
    thread.sees("Results")
    assert minutes_to_page(ended(thread)) == 10
