"""A runbook runs as its file says, needs no model, and is trusted only as far as the config and its record allow."""

import shutil
import tomllib
from pathlib import Path

import pytest

from nod.store import keys
from nod_demo.model import HttpError, Say, Stall
from tests.e2e.test_triggers import ALERTS, roots, trigger, with_channel
from tests.harness.alerts import SECRET, alert, deliver, notification
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, World, calls, plan, report, step

CONFIG = f"""
tools.functions = ["ops.py", "runbooks.py", "fleet.py"]
{trigger("pages", more="runs_per_hour = 500")}
{trigger("narrow", more='tools = ["get_*"]')}
[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = "mend"
when = 'args.service == "barred"'
action = "deny"

[[rules]]
tool = "restore"
when = 'args.id.startsWith("denied")'
action = "deny"

[[rules]]
tool = "restore"
when = 'args.id.startsWith("grave")'
action = "ask"
quorum = 2

[[rules]]
tool = "snapshot"
when = 'runbook == ""'
action = "deny"
reason = "Use the runbook."

[[rules]]
tool = ["snapshot", "bounce", "restore"]
when = 'runbook == "earner"'
action = "allow"
unattended = true
earn = 2

[[rules]]
tool = ["snapshot", "bounce", "restore"]
when = 'runbook == "capped" && alert.team == "db"'
action = "allow"
unattended = true
limit = "2/24h"

[[rules]]
tool = "drain"
action = "allow"
unattended = true
limit = "1/1h"
"""
ELSEWHERE = f"""
[[rules]]
tool = "deploy"
when = 'runbook == "locker"'
action = "ask"
lock = "args.node"

[[rules]]
tool = "notify"
action = "allow"
lock = "args.name"

[[rules]]
tool = ["snapshot", "bounce", "deploy"]
when = 'runbook in ["relay", "veil"]'
action = "ask"
channel = "{ALERTS}"
"""
RUNBOOK = """
description = "Snapshot a service, then restart it"
params.service = { type = "string", pattern = "^[a-z{}.0-9-]+$" }

[on]
trigger = "pages"
when = 'alert.fix == "NAME"'
arguments = { service = "{alert.service}" }

[[steps]]
name = "snap"
tool = "snapshot"
arguments = { service = "{service}" }

[[steps]]
tool = "bounce"
arguments = { service = "{service}" }
undo = { tool = "restore", arguments = { id = "{steps.snap.id}" } }

[[steps]]
tool = "errors"
arguments = { service = "{service}" }
until = "result.count < {steps.snap.size} - 2"
within = "0.4s"
every = "0.2s"

[[steps]]
tool = "errors"
arguments = { service = "{service}" }
until = "result.count == 0"
"""
ON = """
description = "Restart it"
params.service = { type = "string", default = "all" }
on = { trigger = "pages", when = 'alert.fix == "NAME"', arguments = { service = "{alert.service}" } }
"""
OTHERS = {
    "plain": ON + 'steps = [{ tool = "restart", arguments = { name = "{service}" } }]',
    "resolver": ON
    + 'steps = [{ tool = "bounce", arguments = { service = "{service}" } }, { until_resolved = "10m" }]',
    "relay": ON
    + """steps = [
  { name = "snap", tool = "snapshot", arguments = { service = "{service}" } },
  { tool = "resize", arguments = { service = "{service}", size = "{steps.snap.size}" } },
  { tool = "errors", arguments = { service = "{service}" }, until = "{steps.snap.id}.endsWith('snap')" },
]""",
    "veil": ON
    + """steps = [
  { name = "snap", tool = "snapshot", arguments = { service = "{service}" } },
  { tool = "deploy", arguments = { node = "{steps.snap.id}", release = "v2" } },
  { tool = "errors", arguments = { service = "{service}" }, until = "result.absent == 0", within = "0.2s" },
]""",
}
OTHERS["locker"] = OTHERS["veil"]


def install(world, name, text=RUNBOOK):
    (world.folder / "runbooks").mkdir(exist_ok=True)
    (world.folder / f"runbooks/{name}.toml").write_text(text.replace("NAME", name))


def with_tools(world):
    for name in ("runbooks.py", "fleet.py"):
        shutil.copy(Path(__file__).parents[1] / "harness" / name, world.folder)


def prepared(world):
    with_tools(world)
    for name in ("mend", "earner", "capped"):
        install(world, name)
    for name, text in OTHERS.items():
        install(world, name, text)
    return with_channel(world).start()


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world"), CONFIG + ELSEWHERE, env={"PAGES_SECRET": SECRET}) as world:
        yield prepared(world)


@pytest.fixture
def own_world(tmp_path):
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET}) as world:
        yield prepared(world)


def page(world, *replies, to="pages", wait=True, **labels):
    thread = world.thread(*replies or [Say("I looked.")], channel=ALERTS)
    thread.alert = alert(thread.tag, **labels)
    assert deliver(world, notification(thread.alert), to).status_code == 202
    return rooted(world, thread) if wait else thread


def rooted(world, thread):
    thread.root = until(lambda: roots(world, thread.tag))[0]
    return thread


def heard(thread):
    return "\n".join(until(lambda: thread.requests)[-1].texts)


def fixed(world, service, fix="earner"):
    thread = page(world, fix=fix, service=service)
    thread.tap()
    thread.sees("with no model. The change is verified")
    return thread


def test_an_alert_begins_its_runbook_with_no_model(world):
    thread = page(world, fix="mend", service="pool")
    card = thread.card().shown
    assert "Runbook: mend" in card and "id (from the result of step 1)" in card
    assert world.ran("pool") == []
    thread.tap()
    thread.sees("The runbook mend has run, with no model. The change is verified")
    assert (world.ran("pool"), thread.requests) == (["snapshot", "bounce"], [])
    until(lambda: thread.card().buttons == ["Undo"])
    thread.tap("Undo")
    thread.tap(index=1)
    until(lambda: world.ran("pool")[2:] == ["restore pool-snap"])


def test_a_runbook_that_fails_is_undone_and_the_model_is_told(world):
    (world.folder / "stubborn-mule").touch()
    thread = page(world, fix="mend", service="mule")
    thread.tap()
    assert "Nod itself called mend" in heard(thread) and "> The plan failed. Its undos ran." in heard(thread)
    assert world.ran("mule") == ["snapshot", "bounce", "restore mule-snap"]


@pytest.mark.parametrize(
    ("labels", "told"),
    [
        ({"service": "a; rm -rf"}, "must match the pattern"),
        ({}, "service"),
        ({"service": "barred"}, "Denied by rule 2"),
    ],
)
def test_the_model_takes_over_from_a_runbook_that_does_not_fit(world, labels, told):
    thread = page(world, fix="mend", **labels)
    assert told in heard(thread).partition("Nod itself called mend")[2]
    assert not thread.cards


def test_a_denied_runbook_goes_to_the_model_and_is_not_asked_about_again(world):
    thread = page(world, calls(("mend", {"service": "refused"})), report, fix="mend", service="refused")
    thread.tap("Deny")
    thread.sees("denied earlier in this request")
    assert "> Denied by Ana" in heard(thread) and len(thread.cards) == 1


@pytest.mark.parametrize("first", ["runbook", "model"])
def test_an_alert_that_fires_again_during_its_run_begins_its_runbook_again(world, first):
    service = f"flapping-{first}"
    thread = page(world, calls(("get_status", service)), report, fix="plain", service=service)
    with world.holding(service):
        thread.tap("Approve" if first == "runbook" else "Deny")
        until(lambda: world.ran(service))
        deliver(world, notification(thread.alert | {"status": "resolved"}))
        deliver(world, notification(alert(thread.tag, at=60, fix="plain", service=service)))
        thread.sees("It is firing again")
    assert "Runbook: plain" in thread.card(1).shown
    thread.sees("has run, with no model" if first == "runbook" else "a new one begins")
    assert len(thread.requests) == (first == "model")


def test_a_model_that_hangs_on_a_new_alert_holds_up_no_step_check_or_undo(world):
    (world.folder / "stubborn-hung").touch()
    thread = page(world, [Stall(60), Say("Back again.")], fix="mend", service="hung")
    thread.card()
    deliver(world, notification(thread.alert, alert("AnotherKind"), key=thread.tag))
    until(lambda: thread.requests)
    thread.tap()
    thread.sees("Back again.")
    assert world.ran("hung") == ["snapshot", "bounce", "restore hung-snap"]
    assert "AnotherKind" in heard(thread) and len(thread.requests) == 2


def test_an_alert_that_the_model_failed_to_answer_is_read_after_the_runbook(world):
    thread = page(world, [HttpError(500), Say("Read at last.")], fix="plain", service="unread")
    thread.card()
    deliver(world, notification(thread.alert, alert("UnreadKind"), key=thread.tag))
    thread.sees("I will read this when it ends")
    thread.tap()
    thread.sees("Read at last.")
    assert "UnreadKind" in heard(thread)


@pytest.mark.slow
def test_after_a_restore_a_withdrawn_runbook_is_not_said_never_to_have_run(own_world):
    thread = page(own_world, fix="plain", service="restored")
    thread.card()
    for process in own_world.processes:
        process.kill()
    assert own_world.nod("restore", "--in-place")[0] == 0
    deliver(own_world.start(), notification(thread.alert | {"status": "resolved"}))
    assert "it may have run after the backup" in thread.sees("before the runbook plain ran").shown


@pytest.mark.slow
def test_an_alert_whose_trigger_is_gone_is_not_taken_to_fire_still(own_world):
    world = own_world
    install(world, "resolver", OTHERS["resolver"].replace("10m", "4s"))
    world.restart()
    thread = page(world, fix="resolver", service="unheard")
    thread.tap()
    thread.sees("Checking")
    shutil.rmtree(world.folder / "runbooks")
    world.restart('tools.functions = ["ops.py", "runbooks.py"]\n')
    assert "no longer has the trigger pages" in thread.sees("On hold: resolver").shown
    assert world.redis.client.llen(f"nod:journal:{thread.id}") < 40


def test_a_label_stays_a_value(world):
    thread = page(world, fix="mend", service="{steps.snap.id}")
    thread.tap()
    thread.sees("with no model")
    assert world.ran("{steps.snap.id}") == ["snapshot", "bounce"]


@pytest.mark.parametrize(
    ("service", "told"), [("lost", "no usable value for {steps.snap.id}"), ("denied", "Denied by rule 3")]
)
def test_a_step_does_not_run_if_its_undo_lacks_its_value_or_is_denied_with_it(world, service, told):
    thread = world.ask(calls(("mend", {"service": service})), report)
    thread.tap()
    assert told in thread.sees("Results:").shown
    assert world.ran(service) == ["snapshot"]


def test_stricter_terms_for_a_value_ask_again(world):
    thread = world.ask(calls(("mend", {"service": "grave"})), report)
    thread.tap()
    assert "grave-snap" in thread.card(1).shown and world.ran("grave") == ["snapshot"]
    assert "A value from an earlier step is now known" in thread.card(1).shown
    thread.tap(index=1)
    thread.tap(index=1, user=BEN)
    thread.sees("Results: The plan succeeded")


def test_a_number_can_come_from_a_step_and_no_result_reaches_a_card_elsewhere(world):
    thread = world.ask(calls(("relay", {"service": "private"})), report)
    [card] = until(lambda: [each for each in roots(world, "Runbook: relay") if each.buttons])
    world.slack.tap(ANA, card, "Approve")
    thread.sees("Results: The plan succeeded")
    until(lambda: "Done" in card.shown)
    assert world.ran("private") == ["snapshot", "resize 3"]
    assert "{steps.snap.id}.endsWith" in card.shown and "private-snap" not in card.shown


def test_a_hold_or_a_pointer_elsewhere_shows_no_value_that_a_tool_took_from_a_step(world):
    def waiting(text, button):
        return until(lambda: [each for each in roots(world, text) if button in each.buttons])[0]

    (world.folder / "veiled-snap").write_text("v1")
    thread = world.ask(calls(("veil", {"service": "veiled"})), report)
    world.slack.tap(ANA, waiting("Runbook: veil", "Approve"), "Approve")
    own_card = waiting("Step 2 (deploy)", "Approve")
    world.slack.command(BEN, thread.channel, "pending")
    assert "veiled-snap" not in thread.told(BEN, "deploy").shown + own_card.text
    world.slack.tap(ANA, own_card, "Approve")
    hold = waiting("On hold: veil", "Keep").shown
    assert "Undo runs: deploy" in hold and "veiled-snap" not in hold


def test_a_lock_that_a_later_value_names_is_kept_until_its_plan_ends(world):
    (world.folder / "taken-snap").write_text("v1")
    thread = world.ask(calls(("locker", {"service": "taken"})), report)
    thread.tap(), thread.tap(index=1)
    thread.sees("On hold: locker")
    other = world.ask(calls(("notify", "taken-snap")), report)
    other.sees("Waits for the lock")
    thread.tap("Undo", index=2)
    other.sees("Results: notified")
    assert world.ran("taken-snap") == ["deploy v2", "deploy v1", "notify"]


def test_the_threads_card_and_a_failed_check_show_a_value_once_it_is_known(world):
    (world.folder / "stubborn-known").touch()
    thread = world.ask(calls(("mend", {"service": "known"})), report)
    thread.tap()
    assert "3 - 2` did not pass" in thread.sees("Results:").shown
    until(lambda: "Failed" in thread.card().shown)
    card = thread.card().shown
    assert "(from the result of step 1): known-snap" in card and "{steps." not in card, card


def test_a_runbook_that_ends_with_its_alert_also_runs_where_there_is_none(world):
    thread = world.ask(calls(("resolver", {"service": "quiet"})), report)
    assert "until_resolved, is left out" in thread.card().shown
    thread.tap()
    thread.sees("Results: The plan succeeded")
    assert world.ran("quiet") == ["bounce"]


def test_alerts_that_disagree_on_a_label_do_not_get_the_default(world):
    assert "service: all" in page(world, fix="resolver").card().shown
    thread = world.thread(Say("I looked."), channel=ALERTS)
    deliver(world, notification(*(alert(thread.tag, fix="resolver", service=each) for each in "ab")))
    rooted(world, thread).sees("I looked.")
    assert not thread.cards


def test_a_plan_that_a_person_asks_for_under_an_alert_is_saved_for_that_alert(world):
    check = step("errors", {"service": "cache"}) | {"until": "result.count == 0"}
    fix = plan(
        step("bounce", {"service": "cache"}, undo=("restore", {"id": "eu/base"})),
        step("restart", "web"),
        check,
    )
    thread = page(
        world, Say("I looked."), fix, report, service="cache", pod="web-7d9f-x", zone="eu", team="e"
    )
    thread.sees("I looked.")
    thread.say("fix it")
    thread.tap()
    until(lambda: "Save as runbook" in thread.card().buttons)
    thread.tap("Save as runbook")
    [file] = until(lambda: [file for post in thread.posts for file in post.files])
    on = tomllib.loads(file.content.decode())["on"]
    assert on["arguments"] == {"service": "{alert.service}"}
    assert on["when"].split(" && ")[1:] == ['alert.pod == "web-7d9f-x"', 'alert.zone == "eu"']


@pytest.mark.slow
def test_a_failure_ends_trust_before_its_undos_have_run(own_world):
    world = own_world
    fixed(world, "one"), fixed(world, "two")
    (world.folder / "stubborn-mule").touch()
    (world.folder / "slow-mule-snap").touch()
    page(world, fix="earner", service="mule")
    until(lambda: "restore mule-snap" in world.ran("mule"))
    assert "this runbook has 0" in page(world, fix="earner", service="next").card().shown


def test_a_rule_can_bar_a_tool_outside_its_runbook(world):
    thread = world.ask(plan(step("snapshot", {"service": "bare"}), title="mend"), report)
    assert "Use the runbook." in thread.sees("Results:").shown and not thread.cards


def test_a_trigger_that_does_not_list_a_runbook_cannot_call_it(world):
    thread = page(world, calls(("mend", {"service": "unlisted"})), report, to="narrow")
    thread.sees("There is no tool named 'mend'")


def test_trust_is_earned_and_an_undo_takes_it_away(world):
    assert "has no earlier run" in fixed(world, "one").card().shown
    assert "Fixed this 1 of 1 time, last on" in fixed(world, "two").card().shown
    until(lambda: roots(world, "The runbook earner has earned trust"))
    assert "The runbook earner has earned trust" in world.nod("runs", "list")[1]
    thread = page(world, fix="earner", service="three")
    thread.sees("with no model. The change is verified")
    receipt = thread.sees("The rules let it start with no card")
    until(lambda: receipt.buttons == ["Undo"])
    world.slack.tap(CARL, receipt, "Undo")
    until(lambda: roots(world, "earner is no longer trusted, because someone tapped Undo"))
    card = page(world, fix="earner", service="four").card().shown
    assert "Fixed this 2 of 3 times" in card and "this runbook has 0" in card
    assert world.ran("four") == []


def test_a_limit_counts_each_plan_once_and_exactly(own_world):
    world = own_world.start(bots=0, workers=2)
    assert page(world, fix="capped", service="other", team="web").card().buttons[0] == "Approve"
    services = [f"s{n}" for n in range(6)]
    threads = [page(world, fix="capped", service=each, team="db", wait=False) for each in services]
    shown = [rooted(world, thread).sees("Runbook: capped").shown for thread in threads]
    world.settle()
    assert sum("that limit is reached" in each for each in shown) == 4
    assert sorted(world.ran(*services)) == ["bounce"] * 2 + ["snapshot"] * 2


def test_a_limit_holds_within_one_turn_and_the_change_is_shown(world):
    thread = page(world, calls(("drain", "first"), ("drain", "second")), report)
    thread.sees("A rule let this run with no card: drain")
    assert "second" in thread.card().shown and world.ran("first", "second") == ["drain"]


def test_nods_own_tools_are_not_shown_as_changes(world):
    wait = ("wait_and_resume", {"seconds": 1})
    thread = page(world, calls(("python", {"code": "1 + 1"})), calls(wait), report)
    thread.sees("Results: The time has passed")
    assert not any("A rule let this run" in post.shown for post in thread.posts)


def test_a_record_that_was_lost_as_it_was_told_holds_up_no_notice(world):
    redis = world.redis.client
    redis.hset("nod:record:absent", "told", "1")
    redis.sadd(keys.RUNBOOKS, "absent")
    until(lambda: redis.hget("nod:record:absent", "told") == "0")
    redis.srem(keys.RUNBOOKS, "absent")


def test_an_edit_asks_again_and_resets_the_record(own_world):
    world = own_world
    fixed(world, "one")
    until(lambda: world.redis.client.hget("nod:record:earner", "told") == "1")
    waiting = page(world, fix="earner", service="two")
    waiting.card()
    install(world, "earner", RUNBOOK.replace('within = "0.4s"', 'within = "0.5s"'))
    world.restart()
    until(lambda: roots(world, "because its file was edited"))
    waiting.tap()
    again = waiting.card(1).shown
    assert "file has changed" in again and "has no earlier run" in again and world.ran("two") == []


def test_a_verified_plan_becomes_a_runbook_that_works(own_world):
    world = own_world
    check = step("errors", {"service": "api"}) | {"until": "result.count == 0"}
    change = step("bounce", {"service": "api"}, undo=("restore", {"id": "{golden}"}))
    thread = page(world, plan(change, check, title="Bounce API, rapidly"), report, service="api")
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo", "Save as runbook"])
    thread.tap("Save as runbook", user=ANA)
    [file] = until(lambda: [file for post in thread.posts for file in post.files])
    assert tomllib.loads(file.content.decode())["on"]["arguments"] == {"service": "{alert.service}"}
    assert not (world.folder / "runbooks" / file.name).exists()

    (world.folder / "runbooks" / file.name).write_bytes(file.content)
    world.restart()
    asked = len(thread.requests)
    deliver(world, notification(alert(thread.tag, service="web"), key="another"))
    thread.root = until(lambda: roots(world, thread.tag)[1:])[0]
    assert "{golden}" in thread.card().shown and "Bounce <service>, rapidly" in thread.card().shown
    thread.tap()
    thread.sees("with no model. The change is verified")
    assert world.ran("web") == ["bounce"] and len(thread.requests) == asked


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('tool = "bounce"', 'tool = "bonce"', "steps[2]: there is no tool named 'bonce'"),
        (
            'tool = "bounce"',
            'tool = "earner"',
            "steps[2]: there is no tool named 'earner' that can be a step",
        ),
        ("{ id =", "{ key =", "steps[2].undo: restore"),
        ("steps.snap.id", "steps.snip.id", 'needs an earlier step with name = "snip"'),
        ('name = "snap"', 'nmae = "snap"', 'steps[1].nmae: unknown key. The nearest valid one is "name"'),
        (
            "result.count == 0",
            "result.name == '{service}'",
            "steps[4]: a placeholder in until is quoted for you",
        ),
        ('"pages"', "\u201cpages\u201d", "line 6, column 11). Make its curly quotes straight"),
        ('"pages"', '"narrow"', "add broken to triggers.narrow.tools"),
        ("{alert.service}", "{service}", "is not a label"),
    ],
)
def test_a_fault_in_a_file_is_named_with_its_place(tmp_path, old, new, fault):
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET}) as world:
        with_tools(world)
        install(world, "broken", RUNBOOK.replace(old, new))
        status, output = world.nod("tools")
        assert status and "runbooks/broken.toml" in output and fault in output


@pytest.mark.slow
def test_an_alert_that_went_stale_before_its_run_begins_no_runbook(new_world):
    """No label is shared by the firing alerts then, so the default would widen the change."""
    world = with_channel(new_world(trigger("pages", more='stale_after = "1s"'), env={"PAGES_SECRET": SECRET}))
    (world.folder / "runbooks").mkdir()
    book = OTHERS["plain"].replace("""when = 'alert.fix == "NAME"', """, "")
    (world.folder / "runbooks/plain.toml").write_text(book)
    thread = page(world.start(workers=0), Say("I looked."), service="one")
    until(lambda: "Stale" in thread.root.shown)
    world.start(bots=0)
    until(lambda: thread.cards or thread.requests)
    assert not thread.cards


@pytest.mark.slow
def test_a_warning_that_turns_critical_begins_the_runbook_for_that(own_world):
    install(own_world, "urgent", RUNBOOK.replace('alert.fix == "NAME"', 'alert.severity == "critical"'))
    (world := own_world).restart()
    thread = page(world, calls(("get_status", "api")), Say("It can wait."), service="api", severity="warning")
    thread.sees("It can wait.")
    world.settle()
    deliver(world, notification(alert(thread.tag, at=10, service="api", severity="critical")))
    assert "urgent" in thread.card().shown
