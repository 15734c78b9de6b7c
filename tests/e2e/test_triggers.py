"""Runs that an alert begins."""

import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nod.store import keys
from nod_demo.model import Say
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, GUEST, ROBOT, calls, plan, report, step

ALERTS = "C0ALERTS1"
ENV = {"PAGES_SECRET": SECRET}
RUNBOOK = (
    'description = "Fix"\non.trigger = "pages"\nsteps = [{ tool = "restart", arguments.name = "new" }]\n'
)
LATER = "2026-01-02T00:00:00Z"


def trigger(name, source="alertmanager", more=""):
    secret = "" if source == "slack" else 'secret_env = "PAGES_SECRET"'
    return f'[triggers.{name}]\nsource = "{source}"\n{secret}\nchannel = "{ALERTS}"\nprompt = "Find the cause."\n{more}\n'


CONFIG = (
    trigger("pages", more="runs_per_hour = 500\nwhen = 'event.commonLabels.severity == \"page\"'")
    + trigger("narrow", more='tools = ["get_*"]\nflap_window = "0.001s"')
    + trigger("few", more="runs_per_hour = 1")
    + trigger("duty", "pagerduty")
    + trigger("any", "webhook")
    + trigger("monitor", "slack", f'bots = ["B{ROBOT}"]')
    + f"""
[tools.commands.slow]
description = "Has a slow preview"
argv = ["true"]
preview = ["sleep", "0.5"]

[subagents.fixer]
description = "Fixes"
tools = ["*"]

[[rules]]
tool = "drain"
when = 'args.name == "cache"'
action = "allow"
unattended = true

[[rules]]
tool = "drain"
when = 'args.name == "personal" && requester != "{BEN}"'
action = "deny"
"""
)


@pytest.fixture(autouse=True)
def channel(request):
    if "world" in request.fixturenames:
        with_channel(request.getfixturevalue("world"))


def with_channel(world):
    if ALERTS not in world.slack.channels:
        world.slack.add_channel(ALERTS, "alerts", members=[ANA, BEN, CARL, GUEST])
    return world


def roots(world, text):
    return [m for m in world.slack.messages(ALERTS) if not m.thread_ts and not m.only_for and text in m.shown]


def alerted(world, *replies, trigger="pages"):
    thread = world.thread(*replies, channel=ALERTS)
    assert deliver(world, group(thread.tag), trigger).status_code == 202
    thread.root = until(lambda: roots(world, thread.tag))[0]
    return thread


def test_an_alert_is_material_and_its_run_may_only_read_or_do_what_is_marked_unattended(world):
    thread = alerted(
        world, calls(("get_status", "paged"), ("drain", "cache")), calls(("notify", "paged")), report
    )
    assert "an alert" in thread.card().shown
    assert (world.ran("paged"), world.ran("cache"), thread.root.pings) == (["get_status"], ["drain"], set())
    material, _, prompt = thread.requests[0].texts[0].partition("[End of the material.]")
    assert ("\n> " in material, "Errors are up" in material, prompt.endswith("Find the cause.")) == (
        True,
        True,
        True,
    )
    thread.tap()
    thread.sees("notified paged")
    assert thread.audit[0]["kind"] == "trigger"
    assert {each.get("origin") for each in thread.audit if each["kind"] == "verdict"} == {"trigger:pages"}


def test_steering_does_not_lift_the_limit_but_a_later_request_is_the_persons_own(world):
    with world.holding("steered"):
        thread = alerted(
            world,
            calls(("get_status", "steered")),
            calls(("notify", "1st")),
            report,
            calls(("notify", "2nd")),
            report,
        )
        until(lambda: world.ran("steered"))
        thread.say("go ahead", user=ANA)
        until(lambda: "request" in [each["kind"] for each in thread.audit])
    thread.tap("Deny")
    thread.sees("Denied by Ana")
    thread.say("do it now")
    thread.sees("notified 2nd")


def test_a_condition_on_the_requester_fails_closed(world):
    alerted(world, calls(("drain", "personal")), report).sees("could not be evaluated")


def test_a_trigger_has_only_its_tools_in_a_subagent_too(world):
    child = world.thread(calls(("restart", "outside")), report)
    thread = alerted(
        world, calls(("delegate", {"role": "fixer", "task": child.tag})), report, trigger="narrow"
    )
    thread.sees("no tool named 'restart'")
    assert ("restart" in thread.requests[0].tools, "run_plan" in thread.requests[0].tools) == (False, True)


def test_a_person_can_stop_it(world):
    thread = alerted(world, calls(("restart", "stopped")), report)
    thread.card()
    thread.say("stop")
    until(lambda: "Withdrawn" in thread.card().shown)


def test_repeats_and_new_members_only_change_the_count(world):
    thread = world.thread(Say("Looked."), channel=ALERTS)
    with ThreadPoolExecutor(8) as senders:
        answers = list(senders.map(lambda _: deliver(world, group(thread.tag)).json()["status"], range(16)))
    assert sorted(answers) == ["repeated"] * 15 + ["started"]
    deliver(world, group(thread.tag, "one", "two", "three"))
    until(
        lambda: roots(world, thread.tag) and "3 alerts · sent 17 times" in roots(world, thread.tag)[0].shown
    )
    world.settle()
    assert (len(roots(world, thread.tag)), len(thread.requests)) == (1, 1)


@pytest.mark.parametrize("by", ["the run", "a subagent"])
def test_a_resolution_withdraws_open_cards_and_no_more_are_posted(world, by):
    first = calls(("restart", "moot"))
    if by == "a subagent":
        first = calls(("delegate", {"role": "fixer", "task": world.thread(first, report).tag}))
    thread = alerted(world, first, calls(("restart", "moot-too")), report)
    thread.card()
    deliver(world, group(thread.tag, status="resolved"))
    thread.sees("Results: Withdrawn, because the alert has resolved")
    until(lambda: "Resolved" in thread.root.shown and "Withdrawn" in thread.card().shown)
    assert (len(thread.cards), world.ran("moot", "moot-too")) == (1, [])


@pytest.mark.parametrize(("first", "drains"), [("get_status", 0), ("restart", 1)])
@pytest.mark.parametrize("form", [calls, lambda call: plan(step(*call))], ids=["call", "plan"])
def test_a_run_begins_no_change_after_a_resolution_but_finishes_what_it_began(world, first, drains, form):
    def too_late(_):
        deliver(world, group(thread.tag, status="resolved"))
        return form(("drain", "cache"))

    before = len(world.ran("cache"))
    thread = world.thread(calls((first, "healthy")), too_late, report, channel=ALERTS)
    deliver(world, group(thread.tag))
    thread.root = until(lambda: roots(world, thread.tag))[0]
    if drains:
        thread.tap()
    assert ("Withdrawn, because the alert has resolved" in thread.sees("Results:").shown) != drains
    assert len(world.ran("cache")) == before + drains


@pytest.mark.parametrize(
    ("first", "drains"),
    [("wait", 0), ("sum", 0), ("script", 0), ("subagent", 0), ("script", 1), ("subagent", 1), ("plan", 1)],
)
def test_a_wait_a_script_or_a_subagent_begins_a_fix_only_by_a_change_of_its_own(world, first, drains):
    def too_late(_):
        deliver(world, group(thread.tag, status="resolved"))
        return calls(("drain", "cache"))

    tool, before = "drain" if drains else "get_nodes", len(world.ran("cache"))
    child = world.thread(calls((tool, "cache")), report)
    opening = {
        "wait": calls(("wait_and_resume", {"seconds": 0.1})),
        "sum": calls(("python", {"code": "print(1 + 1)"})),
        "script": calls(("python", {"code": f"{tool}(name='cache')"})),
        "subagent": calls(("delegate", {"role": "fixer", "task": child.tag})),
        "plan": plan(step(tool, "cache")),
    }
    thread = world.thread(opening[first], too_late, report, channel=ALERTS)
    deliver(world, group(thread.tag))
    thread.root = until(lambda: roots(world, thread.tag))[0]
    thread.sees("Results:")
    assert world.ran("cache")[before:].count("drain") == 2 * drains


@pytest.mark.parametrize("undone", [True, False])
def test_a_plan_that_failed_leaves_nothing_to_finish_after_a_resolution(world, undone):
    def too_late(_):
        deliver(world, group(thread.tag, status="resolved"))
        return calls(("drain", "cache"))

    name = f"tried-{undone}"
    undo = ("notify", name) if undone else None
    failing = plan(step("restart", name, undo), step("drain", {"name": name, "fail": True}))
    thread = alerted(world, failing, too_late, report)
    thread.tap()
    assert "Withdrawn, because the alert has resolved" in thread.sees("Results:").shown
    assert world.ran(name) == ["restart", "drain", *["notify"] * undone]


def test_a_resolution_leaves_a_plan_under_way(world):
    thread = alerted(world, plan(step("restart", "fix-1"), step("restart", "fix-2")), report)
    with world.holding("fix-1"):
        thread.tap()
        until(lambda: world.ran("fix-1"))
        deliver(world, group(thread.tag, status="resolved"))
        thread.sees("has resolved")
    thread.sees("The plan succeeded")


def test_flapping_reuses_the_thread_and_a_late_retry_starts_no_run(world):
    thread = alerted(world, Say("First look."), Say("Second look."))
    thread.sees("First look.")
    resolved = group(thread.tag, status="resolved")
    bodies = (resolved, resolved, group(thread.tag), resolved, group(thread.tag, started=LATER))
    assert [deliver(world, body).json()["status"] for body in bodies] == [
        "resolved",
        "ignored",
        "ignored",
        "ignored",
        "started",
    ]
    thread.sees("Second look.")
    assert (len(roots(world, thread.tag)), len(thread.requests)) == (1, 2)


def test_a_later_episode_gets_a_new_thread_and_hears_of_the_last(world):
    thread = alerted(world, calls(("get_status", "x")), Say("The disk was full."), trigger="narrow")
    thread.sees("The disk was full.")
    thread.say("run restart name=remembered")
    thread.tap()
    thread.sees("restart: ok")
    deliver(world, group(thread.tag, status="resolved"), "narrow")
    deliver(world, group(thread.tag, started=LATER), "narrow")
    until(lambda: len(roots(world, thread.tag)) == 2 and len(thread.requests) > 2)
    told = thread.requests[2].texts[0]
    assert (
        "it resolved at" in told,
        "restart (name: remembered): ok" in told,
        "The disk was full." in told,
    ) == (True, True, True)


def test_a_storm_is_one_list_from_which_an_alert_can_be_investigated(world):
    threads = [world.thread(calls(("notify", "stormy")), report, channel=ALERTS) for _ in range(4)]
    assert [deliver(world, group(each.tag), "few").json()["status"] for each in threads] == ["started"] + [
        "listed"
    ] * 3
    deliver(world, group(threads[1].tag, status="resolved"), "few")
    (storm,) = until(lambda: roots(world, "2 alert(s) from few"))
    assert storm.buttons == ["Investigate"] * 2
    first = next(block["accessory"]["value"] for block in storm.blocks if "accessory" in block)
    world.slack.tap(GUEST, storm, "Investigate", first)
    threads[2].told(GUEST, "guests")
    for tap in [world.slack.tap_payload(CARL, storm, "Investigate", first) for _ in range(2)]:
        assert world.slack.send(tap).ok
    until(lambda: storm.buttons == ["Investigate"])
    threads[2].root = until(lambda: roots(world, threads[2].tag))[0]
    threads[2].card()
    assert [len(each.requests) for each in threads[1:]] == [0, 1, 0]


def test_a_filter_ignores_and_one_that_fails_loses_nothing(world):
    assert deliver(world, group("quiet", severity="info")).json()["status"] == "ignored"
    assert deliver(world, group("unlabelled", severity="")).json()["status"] == "listed"
    assert "could not be evaluated" in until(lambda: roots(world, "unlabelled"))[0].shown


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"secret": "wrong"}, 401, "secret"),
        ({"secret": ""}, 401, "secret"),
        ({"content": b"{"}, 400, "not JSON"),
        ({"content": b"\xff"}, 400, "not JSON"),
        ({"content": b"[]"}, 400, "The body"),
        ({"content": b'{"status": "firing"}'}, 400, "alerts"),
        ({"content": b"[" * 40 + b"]" * 40}, 400, "nested"),
        ({"content": b"[" * 100_000}, 400, "nested"),
        ({"content": b" " * 1_000_001}, 413, "larger"),
    ],
    ids=range(9),
)
def test_a_bad_delivery_is_refused_with_its_cause(world, options, status, words):
    answer = deliver(world, **options)
    assert (answer.status_code, words in answer.json()["error"]["message"]) == (status, True)


def test_pagerduty_is_signed_numbered_and_sends_types_of_no_concern(world):
    thread = world.thread(Say("On it."), channel=ALERTS)

    def send(id, kind, secret=SECRET):
        body = json.dumps(
            {"event": {"id": id, "event_type": kind, "data": {"id": "PINC1", "title": thread.tag}}}
        ).encode()
        signature = f"v1={'0' * 64}, v1={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
        answer = deliver(
            world, trigger="duty", secret="", content=body, headers={"X-PagerDuty-Signature": signature}
        )
        return answer.json().get("status", answer.status_code)

    assert send("1", "incident.triggered", "another") == 401
    sent = [
        ("1", "incident.triggered"),
        ("2", "incident.annotated"),
        ("3", "incident.resolved"),
        ("1", "incident.triggered"),
    ]
    assert [send(*each) for each in sent] == ["started", "ignored", "resolved", "repeated"]
    until(lambda: roots(world, thread.tag) and "Resolved" in roots(world, thread.tag)[0].shown)


def test_any_json_is_an_event_and_a_bom_or_basic_authentication_will_do(world):
    thread = world.thread(Say("Noted."), channel=ALERTS)
    body = json.dumps([{"what": thread.tag, "odd": "\ud800"}])
    assert deliver(world, trigger="any", content=body.encode("utf-8-sig")).json()["status"] == "started"
    assert (
        deliver(world, trigger="any", content=body, secret="", auth=("x", SECRET)).json()["status"]
        == "repeated"
    )
    thread.root = until(lambda: roots(world, "An event"))[0]
    thread.sees("Noted.")


def test_only_a_named_bots_top_level_message_is_an_alert(world):
    thread, say = world.thread(Say("Triaged."), Say("More."), channel=ALERTS), world.slack.say
    chat = say(CARL, ALERTS, thread.tag)
    say(ROBOT, ALERTS, thread.tag, thread_ts=chat.ts)
    say(ROBOT, world.channel(), thread.tag)
    say(ROBOT, ALERTS, thread.tag, blocks=[{"type": "divider", "block_id": "nod:another:root"}])
    thread.root = say(ROBOT, ALERTS, "", attachments=[{"title": thread.tag, "text": "CPU is high"}])
    world.slack.redeliver(thread.root)
    thread.sees("Triaged.")
    world.settle()
    assert ["CPU is high" in request.texts[0] for request in thread.requests] == [True]
    thread.say("and now?")
    thread.sees("More.")


def test_the_secret_is_needed_to_start_and_an_outage_is_a_503(new_world):
    world = with_channel(new_world(trigger("pages")))
    status, output = world.nod("bot")
    assert (status, "PAGES_SECRET is not set" in output) == (78, True)
    world.start(workers=0, **ENV).redis.process.kill()
    assert deliver(world, group("lost")).status_code == 503


def test_a_persons_request_goes_before_triggered_runs(new_world):
    world = with_channel(new_world("workers.concurrency = 2\n" + trigger("pages"), env=ENV)).start()
    with world.holding("busy"):
        threads = [
            world.thread(calls(("get_status", "busy")), Say("Seen."), channel=ALERTS) for _ in range(4)
        ]
        for thread in threads:
            deliver(world, group(thread.tag))
        until(lambda: world.ran("busy"))
        world.ask(Say("At once.")).sees("At once.")
        assert len(world.ran("busy")) == 1
    until(lambda: all(len(thread.requests) == 2 for thread in threads))


def test_an_earlier_episodes_resolution_leaves_the_next_alone(world):
    thread = alerted(world, Say("First look."), calls(("restart", "anew")), report)
    thread.sees("First look.")
    deliver(world, resolved := group(thread.tag, status="resolved"))
    deliver(world, group(thread.tag, started=LATER))
    thread.card()
    assert deliver(world, resolved).json()["status"] == "ignored"
    thread.tap()
    thread.sees("restarted anew")
    assert deliver(world, group(thread.tag, status="resolved", started=LATER)).json()["status"] == "resolved"


def test_a_resolution_does_not_refuse_what_a_person_has_asked_for(world):
    thread = alerted(world, Say("Looked."), calls(("get_status", "own")), calls(("restart", "own")), report)
    thread.sees("Looked.")
    with world.holding("own"):
        thread.say("restart it anyway")
        until(lambda: world.ran("own"))
        deliver(world, group(thread.tag, status="resolved"))
    thread.tap()
    thread.sees("restarted own")


def test_an_undo_stays_within_the_limit_and_outlasts_a_resolution(world):
    thread = alerted(world, plan(step("restart", "fixed", undo=("notify", "undone"))), report)
    thread.tap()
    until(lambda: "Undo" in thread.card().buttons)
    thread.tap("Undo", user=CARL)
    thread.card(1)
    deliver(world, group(thread.tag, status="resolved"))
    thread.sees("The alert has resolved")
    assert world.ran("undone") == []
    thread.tap(index=1)
    until(lambda: world.ran("undone"))


def test_a_script_stays_within_the_limit_and_its_card_is_listed(world):
    thread = alerted(world, calls(("python", {"code": 'notify(name="scripted")'})), report)
    thread.card()
    thread.say("pending", user=ANA)
    assert "asked by the trigger" in thread.told(ANA, "scripted").shown
    assert world.ran("scripted") == []
    assert thread.tag in world.nod("runs", "list")[1]
    assert world.nod("runs", "show", thread.id)[0] == 0


@pytest.mark.slow
def test_a_run_does_not_outlive_its_trigger(new_world):
    roles = '[subagents.fixer]\ndescription = "Fixes"\ntools = ["*"]\n'
    world = with_channel(new_world(trigger("pages") + roles, env=ENV)).start()
    task = world.thread(calls(("restart", "orphan")), report).tag
    firsts = calls(("restart", "orphan")), calls(("delegate", {"role": "fixer", "task": task}))
    threads = [alerted(world, first, report) for first in firsts]
    for thread in threads:
        thread.card()
    world.settle()
    world.restart(roles)
    for thread in threads:
        thread.tap()
        until(lambda t=thread: world.ran("orphan") or any("I stopped" in post.shown for post in t.posts))
        assert world.ran("orphan") == [] and len(thread.requests) == 1
        thread.sees("the config no longer has the trigger pages")


@pytest.mark.slow
def test_an_alert_of_a_new_trigger_waits_for_a_worker_that_knows_it(new_world):
    world = with_channel(new_world(env=ENV)).start(bots=0)
    world.configure(trigger("pages"))
    (world.folder / "runbooks").mkdir()
    (world.folder / "runbooks/fix.toml").write_text(RUNBOOK)
    thread = alerted(world.start(workers=0), Say("Looked."))
    world.start(bots=0)
    until(lambda: thread.cards or thread.requests)
    assert not thread.requests


def test_an_approver_gets_the_thread_if_its_channel_is_lost(new_world):
    world = new_world(trigger("pages"), env=ENV).start()
    thread = world.thread(calls(("restart", "homeless")), report, channel=world.slack.dm(ANA))
    deliver(world, group(thread.tag))
    thread.root = world.direct(ANA, thread.tag)
    assert "could not be shown" in thread.root.shown
    thread.tap()
    thread.sees("restarted homeless")
    world.slack.rejected.clear()


def test_counts_that_wait_for_their_turn_hold_up_nothing_else(new_world):
    world = with_channel(new_world(trigger("pages"), env=ENV)).start()
    thread = alerted(world, calls(("restart", "counted")), report)
    thread.card()
    world.settle()
    spent = {keys.progress_updates(time.time() + ahead) + ":counts": 99 for ahead in (0, 60)}
    world.redis.client.mset(spent)
    deliver(world, group(thread.tag, "one", "two"))
    with world.holding("counted"):
        thread.tap()
        until(lambda: thread.progress)
    thread.sees("restarted counted")
    assert "2 alerts" not in thread.root.shown
    deliver(world, group(thread.tag, "one", "two", status="resolved"))
    until(lambda: "Resolved" in thread.root.shown)


def test_repeats_that_outpace_a_preview_do_not_keep_its_card_away(world):
    thread = alerted(world, calls(("slow", {})), report)

    def repeat_until(words):
        until(lambda: deliver(world, group(thread.tag)) and any(words in card.shown for card in thread.cards))

    repeat_until("slow")
    thread.tap()
    repeat_until("succeeded")
    assert len(thread.cards) == 1


def test_a_plan_cannot_wait_for_an_event_that_never_resolves(world):
    fix = plan(step("restart", "endless", ("drain", "endless")), {"until_resolved": "1s"})
    thread = world.thread(fix, report, channel=ALERTS)
    before = {m.ts for m in roots(world, "`any`")}
    deliver(world, {"what": thread.tag}, "any")
    thread.root = until(lambda: [m for m in roots(world, "`any`") if m.ts not in before])[0]
    until(lambda: thread.cards or len(thread.requests) > 1)
    assert not thread.cards and thread.sees("has no alert that can resolve")
