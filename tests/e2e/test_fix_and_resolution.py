"""An alert's fix begins only while it is wanted, and a resolution proves it only by coming after it."""

import pytest

from nod.store import keys
from nod_demo.model import Say
from tests.e2e.test_escalation import minutes_to_page, state_of
from tests.e2e.test_incidents import CONCLUDED, opened, over, pages, send
from tests.e2e.test_runbooks import install, with_tools
from tests.e2e.test_triggers import ALERTS, ENV, trigger, with_channel
from tests.harness.alerts import alert
from tests.harness.processes import until
from tests.harness.world import ANA, World, calls, report

CONFIG = f"""
tools.functions = ["ops.py", "runbooks.py"]
{trigger("pages", more="runs_per_hour = 500")}
[subagents.fixer]
description = "Fixes"
tools = ["drain"]

[[rules]]
tool = "named"
action = "ask"

[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = "drain"
when = 'args.name.startsWith("locked")'
action = "allow"
unattended = true
lock = "args.name"

[[rules]]
tool = ["drain", "bounce", "notify"]
action = "allow"
unattended = true
"""
ON = """
description = "Fix it"
params.service = { type = "string", pattern = "^[a-z-]+$" }
on = { trigger = "pages", when = 'alert.fix == "NAME"', arguments = { service = "{alert.service}" } }
"""
DRAIN = '{ tool = "drain", arguments = { name = "{service}" } }'
BOUNCE = '{ tool = "bounce", arguments = { service = "{service}" } }'
UNDOABLE = DRAIN.replace("} }", '}, undo = { tool = "notify", arguments = { name = "{service}" } } }')
CHECK = (
    '{ tool = "errors", arguments = { service = "{service}" }, until = "result.count == 0", within = "0.2s" }'
)
RUNBOOKS = {
    "asks": DRAIN.replace("drain", "restart"),
    "free": DRAIN,
    "named": DRAIN,
    "undoable": UNDOABLE,
    "unsure": f"{UNDOABLE}, {CHECK.replace('count', 'absent')}",
    "failing": f"{UNDOABLE}, {CHECK.replace('== 0', '< 0')}",
    "raced": f"{DRAIN}, {DRAIN.replace('{service}', 'raced')}",
    "resolves": f'{DRAIN}, {BOUNCE}, {{ until_resolved = "10m" }}',
    "counts": f"{DRAIN}, {BOUNCE}, {CHECK}",
}


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world"), CONFIG, env=ENV) as world:
        with_tools(world)
        for name, steps in RUNBOOKS.items():
            install(world, name, f"{ON}steps = [{steps}]")
        guarded = ON.replace('"NAME"', '"NAME" && !has(alert.manual)')
        install(world, "guarded", f"{guarded}steps = [{DRAIN}]")
        yield with_channel(world).start()


@pytest.fixture
def freeze(world):
    yield lambda: world.redis.client.set(keys.FREEZE, ANA)
    thaw(world)


def thaw(world):
    world.redis.client.delete(keys.FREEZE)


@pytest.mark.slow
@pytest.mark.parametrize("fix", ["resolves", "counts"])
def test_a_runbook_whose_alert_resolved_before_its_last_change_is_not_verified(world, freeze, fix):
    with world.holding(fix):
        thread = opened(world, fix=fix, service=fix)
        until(lambda: world.ran(fix))
        freeze()
    send(world, over(thread.alert))
    thread.sees("has resolved")
    thaw(world)
    assert "not verified: the alert resolved before" in thread.sees("has run, with no model").shown
    assert world.ran(fix) == ["drain", "bounce"]
    following = opened(world, fix=fix, service=f"{fix}-next")
    until(lambda: world.ran(f"{fix}-next")[1:])
    send(world, over(following.alert))
    following.sees("with no model. The change is verified")
    assert "Fixed this 0 of 1" in following.sees("Runbook:").shown


@pytest.mark.slow
def test_a_resolution_that_its_sender_held_back_does_not_verify_a_later_change(world):
    thread = opened(world, fix="resolves", service="held-back")
    until(lambda: world.ran("held-back")[1:])
    send(world, over(thread.alert, at=0.001))
    assert "not verified: the alert resolved before" in thread.sees("has run, with no model").shown


def test_after_a_resolution_and_a_remark_a_change_that_a_rule_allows_asks(world):
    thread = opened(world, calls(("get_status", "remark")), calls(("drain", "remark")), report)
    with world.holding("remark"):
        until(lambda: world.ran("remark"))
        send(world, over(thread.alert))
        thread.say("it has recovered by itself, thanks")
        until(lambda: state_of(thread).inbox)
    assert "alert has resolved" in thread.card().shown and world.ran("remark") == ["get_status"]
    thread.tap()
    until(lambda: world.ran("remark") == ["get_status", "drain"])


@pytest.mark.slow
@pytest.mark.parametrize(("fix", "frozen"), [("asks", False), ("asks", True), ("free", True)])
def test_a_runbook_is_withdrawn_when_its_own_alert_resolves_and_another_fires(world, freeze, fix, frozen):
    service = f"outlived-{fix}" + "-cold" * frozen
    if frozen:
        freeze()
    thread = opened(world, report, fix=fix, service=service)
    if frozen and fix == "asks":
        thread.tap()
    thread.sees("frozen" if frozen else "Runbook: asks")
    other = alert(thread.tag, at=10, service="other")
    send(world, thread.alert, other)
    send(world, over(thread.alert), other)
    assert "Others of this incident have not" in "".join(until(lambda: thread.requests)[-1].texts)
    thaw(world)
    until(lambda: not (state_of(thread).current or any(card.buttons for card in thread.cards)))
    assert world.ran(service) == []


@pytest.mark.slow
@pytest.mark.parametrize("case", ["alone", "joined", "model"])
def test_a_fix_that_waited_asks_once_its_alert_is_stale(world, freeze, case):
    service = f"stale-{case}"
    freeze()
    fix = calls(("drain", service)) if case == "model" else report
    thread = opened(world, fix, report, fix="" if case == "model" else "free", service=service)
    thread.sees("frozen")
    other = alert(thread.tag, at=10, service="other")
    send(world, other if case == "joined" else over(other))
    until(lambda: state_of(thread).incident.having("stale"))
    thaw(world)
    until(lambda: thread.cards)
    assert "whether the alert still fires" in thread.card().shown and world.ran(service) == []
    thread.tap()
    until(lambda: world.ran(service))


def test_a_label_that_bars_a_runbook_does_so_when_only_some_alerts_have_it(world):
    for service, more in {"automatic": {}, "manual": {"manual": "yes"}}.items():
        thread = world.thread(report, channel=ALERTS)
        first = alert(thread.tag, fix="guarded", service=service, pod="a")
        send(world, first, first | {"labels": first["labels"] | {"pod": "b"} | more})
        until(lambda thread=thread, service=service: thread.requests or world.ran(service))
    assert (world.ran("automatic"), world.ran("manual")) == (["drain"], [])


def test_a_runbook_asks_anew_when_its_alert_passes_to_another_pod(world):
    thread = opened(world, fix="asks", service="moved", pod="a")
    first = thread.card()
    send(world, over(thread.alert), alert(thread.tag, at=10, fix="asks", service="moved", pod="b"))
    until(lambda: not first.buttons)
    thread.tap(index=1)
    until(lambda: world.ran("moved"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "own", "other"),
    [
        ("lesser", {"severity": "critical"}, {"severity": "warning"}),
        ("workload", {"pod": "web-7d9f6-x2k4q"}, {"pod": "cart-7d9f6-x2k4q"}),
        ("replica", {"pod": "db-0"}, {"pod": "db-1"}),
        ("sibling", {"pod": "web-7d9f6-x2k4q"}, {"pod": "web-7d9f6-m7wzp"}),
        ("host", {"pod": "probe-7d9f6-x2k4q", "node": "a"}, {"pod": "probe-7d9f6-x2k4q", "node": "b"}),
    ],
)
def test_an_alert_that_is_lesser_or_about_something_else_keeps_no_runbook_waiting(
    world, freeze, service, own, other
):
    freeze()
    thread = opened(world, report, fix="free", service=service, **own)
    thread.sees("frozen")
    send(world, thread.alert, stays := alert(thread.tag, at=10, fix="free", service=service, **other))
    send(world, over(thread.alert), stays)
    thaw(world)
    assert "Others of this incident have not" in "".join(until(lambda: thread.requests)[-1].texts)
    assert world.ran(service) == []


@pytest.mark.slow
@pytest.mark.parametrize("way", ["together", "later", "beside", "elsewhere", "model"])
def test_a_change_asks_before_it_runs_again_for_the_warning_that_it_has_left(world, way):
    service = f"eased-{way}"
    labels = {"fix": "none" if way == "model" else "free", "service": service}
    fixes = [calls(("drain", service)), Say("Drained.")] * 2 * (way == "model")
    thread = opened(world, *fixes, severity="critical", **labels)
    thread.sees("Drained." if way == "model" else "has run, with no model")
    warnings = [alert(thread.tag, at=10, severity="warning", **labels)]
    warnings += [alert(thread.tag, at=10, severity="warning", host="b", **labels)] * (way == "beside")
    if way == "elsewhere":
        thread = opened(world, severity="warning", **labels)
    else:
        send(world, over(thread.alert), *warnings * (way != "later"))
        send(world, *warnings)
        thread.sees("It is firing again" if way == "later" else "It has eased")
    card = thread.sees("of another severity")
    assert world.ran(service) == ["drain"]
    world.slack.tap(ANA, card, "Approve")
    until(lambda: world.ran(service) == ["drain", "drain"])


@pytest.mark.slow
def test_so_does_the_step_of_a_runbook_that_began_at_the_same_time(world):
    with world.holding("raced-critical"), world.holding("raced-warning"):
        threads = [
            opened(world, fix="raced", service=f"raced-{s}", severity=s) for s in ("critical", "warning")
        ]
        until(lambda: world.ran("raced-critical") and world.ran("raced-warning"))
    (card,) = until(lambda: [m for each in threads for m in each.posts if "of another severity" in m.shown])
    until(lambda: world.ran("raced") == ["drain"])
    world.slack.tap(ANA, card, "Approve")
    until(lambda: world.ran("raced") == ["drain", "drain"])


def test_a_person_is_still_called_when_an_alert_eases_behind_a_change_that_the_freeze_holds(world, freeze):
    freeze()
    thread = opened(world, calls(("drain", "eased-cold")), report, report, severity="critical")
    until(lambda: pages(thread))
    send(world, over(thread.alert), alert(thread.tag, at=10, severity="warning"))
    assert "frozen" in until(lambda: pages(thread)[1:])[0].shown


def test_after_an_undo_the_runbook_asks_when_its_alert_fires_again(world):
    thread = opened(world, fix="undoable", service="undone")
    receipt = thread.sees("The rules let it start with no card")
    thread.sees("has run, with no model")
    send(world, over(thread.alert))
    until(lambda: receipt.buttons == ["Undo"])
    world.slack.tap(ANA, receipt, "Undo")
    until(lambda: world.ran("undone") == ["drain", "notify"])
    send(world, alert(thread.tag, at=60, fix="undoable", service="undone"))
    card = thread.sees("Someone has undone")
    assert world.ran("undone") == ["drain", "notify"]
    world.slack.tap(ANA, card, "Approve")
    until(lambda: world.ran("undone")[2:] == ["drain"])


@pytest.mark.slow
def test_so_it_does_after_an_undo_of_a_plan_on_hold(world):
    thread = opened(world, Say("Seen."), fix="unsure", service="held")
    world.slack.tap(ANA, thread.sees("On hold: unsure"), "Undo")
    thread.sees("Seen.")
    send(world, over(thread.alert))
    send(world, alert(thread.tag, at=60, fix="unsure", service="held"))
    thread.sees("Someone has undone")
    assert world.ran("held") == ["drain", "notify"]


@pytest.mark.parametrize("fix", ["unsure", "failing"])
def test_so_it_does_after_a_run_that_was_held_and_kept_or_that_failed(world, fix):
    service = f"short-{fix}"
    thread = opened(world, Say("Seen."), fix=fix, service=service)
    if fix == "unsure":
        world.slack.tap(ANA, thread.sees("On hold: unsure"), "Keep")
    thread.sees("has run, with no model" if fix == "unsure" else "Seen.")
    send(world, over(thread.alert), alert(thread.tag, at=60, fix=fix, service=service))
    thread.sees("failed or went on hold")
    assert world.ran(service).count("drain") == 1


@pytest.mark.slow
def test_after_an_undo_a_change_asks_though_its_run_has_made_another(world):
    script = calls(("notify", "ticket")), calls(("drain", "again")), report
    thread = opened(world, *script, fix="unsure", service="again")
    world.slack.tap(ANA, thread.sees("On hold: unsure"), "Undo")
    world.slack.tap(ANA, thread.sees("name: ticket"), "Approve")
    until(lambda: world.ran("ticket"))
    world.settle()
    assert world.ran("again") == ["drain", "notify"]
    assert "Someone has undone" in thread.sees("Drain a node.\nname: again").shown


@pytest.mark.slow
@pytest.mark.parametrize("when", ["during", "between"])
def test_after_a_stop_the_runbook_asks_when_its_alert_fires_again(world, when):
    thread = opened(world, fix="resolves", service=when)
    until(lambda: world.ran(when)[1:])
    if when == "between":
        send(world, over(thread.alert))
        thread.sees("has run, with no model")
    thread.say("stop", user=ANA)
    thread.sees("Stopped")
    send(world, over(thread.alert))
    send(world, alert(thread.tag, at=60, fix="resolves", service=when))
    thread.sees("Someone has said stop")
    assert world.ran(when) == ["drain", "bounce"]


@pytest.mark.slow
def test_a_worse_alert_that_joins_a_runbook_under_way_calls_a_person_at_once(world):
    thread = opened(world, Say("Seen."), fix="resolves", service="worse", severity="warning")
    until(lambda: world.ran("worse")[1:])
    send(world, thread.alert, alert(thread.tag, fix="resolves", service="worse", severity="critical"))
    assert f"<@{ANA}>" in thread.sees("while its run is busy").shown


@pytest.mark.slow
@pytest.mark.parametrize("busy", ["draining", "asleep"])
def test_so_it_does_during_any_other_call(world, busy):
    call = ("drain", busy) if busy == "draining" else ("wait_and_resume", {"seconds": 600})
    with world.holding(busy):
        thread = opened(world, calls(call), Say("Seen."), severity="warning")
        until(lambda: any(each.starts for each in state_of(thread).calls.values()))
        send(world, thread.alert, alert(thread.tag, severity="critical"))
        assert "worse alert" in until(lambda: pages(thread), 5)[0].shown


@pytest.mark.slow
@pytest.mark.parametrize("severity", ["critical", "warning"])
def test_so_does_a_worse_alert_that_takes_the_place_of_the_first(world, severity):
    service = f"replaced-{severity}"
    thread = opened(world, Say("Seen."), fix="resolves", service=service, severity="warning")
    until(lambda: world.ran(service)[1:])
    send(world, over(thread.alert), alert(thread.tag, at=60, service=service, severity=severity))
    assert minutes_to_page(thread) == (0 if severity == "critical" else 15)


@pytest.mark.slow
@pytest.mark.parametrize("verdict", ["needs a person", "noise"])
def test_a_verdict_on_an_alert_that_joins_a_runbook_under_way_is_heeded(world, verdict):
    service, answer = verdict.replace(" ", "-"), Say(CONCLUDED.replace("needs a person", verdict))
    thread = opened(world, answer, fix="resolves", service=service)
    until(lambda: world.ran(service)[1:])
    send(world, thread.alert, alert("DatabaseDown"))
    thread.sees("The pool is full.")
    assert minutes_to_page(thread) == (15 if verdict == "noise" else 0)


@pytest.mark.parametrize("label", ["service", "pod"])
def test_the_models_fix_asks_once_its_own_alert_has_resolved_and_another_fires(world, label):
    name = f"recovered-{label}"
    with world.holding(name):
        thread = opened(world, calls(("get_status", name)), calls(("drain", name)), report, **{label: name})
        until(lambda: world.ran(name))
        send(world, thread.alert, other := alert(thread.tag, at=10, **{label: "other"}))
        send(world, over(thread.alert), other)
    assert "may not be needed" in thread.card().shown and "drain" not in world.ran(name)


@pytest.mark.slow
@pytest.mark.parametrize("back", ["flap", "step", "subagent"])
def test_a_fix_that_a_person_denied_does_not_come_back_with_no_card(world, back):
    service = f"locked-{back}"
    drain, fix = calls(("drain", service)), "" if back == "subagent" else "free"
    task = calls(("delegate", {"role": "fixer", "task": world.thread(drain, report).tag}))
    script = {"flap": [Say("Seen.")], "step": [drain], "subagent": [task, Say("Seen."), drain]}[back]
    with world.holding(service):
        world.ask(drain, report)
        until(lambda: world.ran(service))
        thread = opened(world, *script, report, fix=fix, service=service)
        until(lambda: any("🔒" in each.shown for each in thread.posts))
    world.slack.tap(ANA, thread.sees("It waited for a lock"), "Deny")
    if back != "step":
        thread.sees("Seen.")
        send(world, over(thread.alert))
        send(world, alert(thread.tag, at=60, fix=fix, service=service))
    until(lambda: world.ran(service)[1:] or any("Someone has denied" in each.shown for each in thread.posts))
    assert world.ran(service) == ["drain"]
    world.slack.tap(ANA, thread.sees("Someone has denied"), "Approve")
    until(lambda: world.ran(service)[1:])


def test_nor_does_a_step_of_a_runbook_that_was_asked_about_as_a_whole(world):
    thread = world.ask(calls(("named", {"service": "whole"})), calls(("drain", "whole")), report)
    thread.tap("Deny")
    until(lambda: world.ran("whole") or thread.cards[1:])
    assert world.ran("whole") == [] and "Someone has denied" in thread.card(1).shown


@pytest.mark.slow
@pytest.mark.parametrize("first", ["runbook", "subagent", "person"])
def test_a_change_whose_outcome_is_unknown_does_not_come_back_with_no_card(world, first):
    service = f"cut-{first}"
    drain = calls(("drain", service))
    task = calls(("delegate", {"role": "fixer", "task": world.thread(drain, report).tag}))
    with world.holding(service):
        if first == "runbook":
            thread = opened(world, drain, drain, report, fix="free", service=service)
        else:
            thread = (
                opened(world, task, drain, report) if first == "subagent" else world.ask(drain, drain, report)
            )
        until(lambda: world.ran(service))
        world.workers[-1].kill()
    world.start(bots=0)
    until(lambda: world.ran(service)[1:] or any("Approve" in each.buttons for each in thread.posts))
    assert world.ran(service) == ["drain"]
    world.slack.tap(ANA, thread.sees("may have run already"), "Approve")
    until(lambda: world.ran(service)[1:])
