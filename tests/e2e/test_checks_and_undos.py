"""A check that cannot tell undoes nothing, and an undo is never stale, late or stuck."""

import json
import shutil
import time
from pathlib import Path

import httpx
import pytest

from nod.store import keys
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, World, calls, plan, report, step

ALERTS, CARDS, TOKEN = "C0ALERTS1", "C0CARDS01", "a-token-for-the-ci-job"
CONFIG = f"""
tools.functions = ["ops.py", "fleet.py"]

[triggers.pages]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{ALERTS}"
prompt = "Find the cause."

[clients.ci]
secret_env = "CI_TOKEN"
channel = "{ALERTS}"
tools = ["deploy"]

[tools.commands.get_file]
description = "Read a file"
argv = ["cat", "{{file}}"]
params.file = {{ type = "string" }}

[tools.commands.write]
description = "Write a number"
argv = ["sh", "-c", 'echo "$1" > "$0"', "{{file}}", "{{count}}"]
params.file = {{ type = "string" }}
params.count = {{ type = "integer" }}
undo = {{ tool = "write", arguments = {{ file = "{{file}}", count = "{{before}}" }}, before = ["cat", "{{file}}"] }}
check = {{ tool = "get_file", arguments = {{ file = "{{file}}" }}, until = "result == {{count}}" }}

[tools.commands.add_one]
description = "Add one to a number"
argv = ["sh", "-c", 'echo $(($(cat "$0") + 1)) > "$0"', "{{file}}"]
params.file = {{ type = "string" }}
undo = {{ tool = "write", arguments = {{ file = "{{file}}", count = "{{before}}" }}, before = ["cat", "{{file}}"] }}
check = ["sh", "check-one-more.sh", "{{file}}"]

[tools.commands.count_up]
description = "Add one to a number, with no undo of its own"
argv = ["sh", "-c", 'echo $(($(cat "$0") + 1)) > "$0"', "{{file}}"]
params.file = {{ type = "string" }}
check = ["sh", "check-one-more.sh", "{{file}}"]

[subagents.fixer]
description = "Fixes"
tools = ["*"]

[[rules]]
tool = "restart"
when = 'args.name == "pair"'
action = "ask"
quorum = 2
start_within = "2s"

[[rules]]
tool = "restart"
when = 'args.name == "leads"'
action = "ask"
approvers = ["{BEN}"]
start_within = "2s"

[[rules]]
tool = ["add_one", "write"]
when = 'args.file == "free-count"'
action = "allow"

[[rules]]
tool = "health"
action = "allow"
read_only = true

[[rules]]
tool = "deploy"
when = 'args.node == "free3"'
action = "allow"
expires = "0.5s"

[[rules]]
tool = "deploy"
when = 'args.node.startsWith("free")'
action = "allow"
unattended = true

[[rules]]
tool = "deploy"
action = "ask"
lock = "args.node"

[[rules]]
tool = ["restart", "drain"]
when = 'args.name.startsWith("locked")'
action = "ask"
lock = "args.name"

[[rules]]
tool = "drain"
when = 'args.name.startsWith("grave")'
action = "ask"
quorum = 2
break_glass = ["{BEN}"]
channel = "{CARDS}"

[[rules]]
tool = "restart"
when = 'args.name.startsWith("grave")'
action = "ask"
channel = "{ALERTS}"
"""


def prepared(world):
    shutil.copy(Path(__file__).parents[1] / "harness/fleet.py", world.folder)
    for channel in (ALERTS, CARDS):
        world.slack.add_channel(channel, channel.lower(), members=[ANA, BEN, CARL, DORA])
    return world.start()


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with World(
        tmp_path_factory.mktemp("world"), CONFIG, env={"PAGES_SECRET": SECRET, "CI_TOKEN": TOKEN}
    ) as world:
        yield prepared(world)


def put(world, name, content):
    (world.folder / name).write_text(content)


def check(file, **more):
    return (
        step("get_file", {"file": file})
        | {"until": "result.errors == 0", "within": "0.6s", "every": "0.2s"}
        | more
    )


def deploy(node, release):
    return calls(("deploy", {"node": node, "release": release}), text="The last release is at fault.")


def on_hold(world, name, *later):
    put(world, name, '{"errors": 1}')
    thread = world.ask(
        plan(step("restart", name, undo=("drain", name)), check(name), *later),
        report,
        channel=world.channel(members=[ANA, BEN, CARL]),
    )
    with world.holding(name):
        thread.tap()
        until(lambda: world.ran(name))
        put(world, name, "{}")
    assert thread.card(1).buttons == ["Keep", "Undo", "Try again"]
    return thread


def test_a_check_that_cannot_tell_puts_the_plan_on_hold_with_its_locks(world):
    thread = on_hold(world, "locked-kept", step("notify", "locked-kept"))
    assert ANA in thread.card(1).pings and "errors is missing" in thread.card(1).shown
    assert thread.card(1).shown.splitlines()[:3] == [
        "On hold: The change",
        "In effect: restart (name: locked-kept). Nod cannot tell whether errors is 0.",
        "Undo runs: drain name: locked-kept, fail (default): false",
    ]
    assert thread.sees("The change\n✋ *On hold.*").buttons == []
    other = world.ask(calls(("drain", "locked-kept")), report, channel=thread.channel)
    other.tap()
    assert "The plan “The change”" in other.sees("Waits for the lock").shown
    other.tap("Stop")
    other.sees("Stopped by")
    world.slack.command(BEN, thread.channel, "pending")
    thread.told(BEN, "is on hold")

    thread.tap("Keep", user=CARL, index=1)
    thread.told(CARL, "Only someone who could approve")
    thread.tap("Keep", user=BEN, index=1)
    told = thread.sees("Results:").shown
    assert "Ben chose to keep it" in told and "Still in effect: step 1." in told
    assert world.ran("locked-kept") == ["restart"]
    assert not world.redis.client.exists("nod:lock:locked-kept")
    assert not [
        card for card in world.redis.client.zrange("nod:waiting", 0, -1) if card.startswith(thread.id)
    ]


def test_undo_on_a_hold_runs_the_approved_undos(world):
    thread = on_hold(world, "undone")
    thread.tap("Undo", index=1)
    thread.sees("Its undos ran")
    assert (world.ran("undone"), len(thread.cards)) == (["restart", "drain"], 2)


def test_try_again_gives_the_check_its_time_again(world):
    thread = on_hold(world, "retried", step("notify", "retried"))
    thread.tap("Try again", index=1)
    thread.card(2)
    put(world, "retried", '{"errors": 0}')
    thread.tap("Try again", index=2)
    thread.sees("Results: The plan succeeded. The change is verified")
    assert world.ran("retried") == ["restart", "notify"]


def test_undo_on_a_second_hold_asks_no_more(world):
    thread = on_hold(world, "twice-held")
    thread.tap("Try again", index=1)
    thread.tap("Undo", index=2)
    thread.sees("Its undos ran")
    assert len(thread.cards) == 3


def test_a_check_that_is_false_after_a_hold_fails_and_its_undo_asks(world):
    thread = on_hold(world, "refuted")
    put(world, "refuted", '{"errors": 1}')
    thread.tap("Try again", index=1)
    assert "outside Nod" in thread.card(2).shown and world.ran("refuted") == ["restart"]
    thread.tap(index=2)
    until(lambda: "Rolled back" in thread.card().shown)
    assert "❌ 2. Check" in thread.card().shown


def test_a_step_may_choose_to_undo_on_an_error(world):
    thread = world.ask(
        plan(step("restart", "probe", undo=("drain", "probe")), check("absent", on_error="undo")), report
    )
    assert "If it cannot be read, the plan is undone." in thread.card().shown
    assert "(now unreadable)\nIt cannot be read: " in thread.card().shown
    thread.tap()
    thread.sees("Its undos ran")


def test_a_check_that_was_true_before_must_stay_true_and_verifies_nothing(world):
    put(world, "calm", '{"errors": 0}')
    steps = step("restart", "calm", undo=("drain", "calm")), check("calm", within="2s")
    quiet = world.ask(plan(*steps), report)
    assert "It is true already" in quiet.card().shown and "stays so for 1s" in quiet.card().shown
    quiet.tap()
    quiet.sees("Results: The plan succeeded. The change is not verified")
    loud = world.ask(plan(*steps), report)
    assert loud.card().shown.count("⚠️") == 1
    loud.tap()
    until(lambda: '"type":"checked"' in "".join(world.redis.client.lrange(f"nod:journal:{loud.id}", 0, -1)))
    put(world, "calm", '{"errors": 1}')
    loud.sees("Its undos ran")


def test_a_lone_call_is_a_plan_with_its_tools_undo_and_check(world):
    put(world, "n1", "bad1")
    thread = world.ask(deploy("n1", "v2"), report)
    assert thread.card().shown.splitlines()[:7] == [
        "deploy: n1, v2",
        "The model said: The last release is at fault.",
        "deploy node: n1, release: v2",
        "Check: errors is 0 within 0.6s (now 1)",
        "Check (the tool's own), every 0.2s: health node: n1, passes when: result.errors == 0",
        "Way back (the tool's own), if it fails:",
        "deploy node: n1, release: bad1",
    ]
    thread.edit({"release": "v3"})
    thread.tap(index=1)
    assert "The change is verified" in thread.sees("n1 runs v3\n[Nod]").shown
    assert world.ran("n1") == ["deploy v3"]


def test_a_tools_undo_takes_the_place_of_the_models(world):
    put(world, "n2", "v1")
    wrong = step("deploy", {"node": "n2", "release": "bad2"}, undo=("wipe", "n2"))
    thread = world.ask(plan(wrong), report)
    thread.tap()
    thread.sees("Its undos ran")
    assert world.ran("n2") == ["deploy bad2", "deploy v1"]


def test_a_typed_call_of_a_command_gets_its_undo_and_check(world):
    put(world, "replicas", "3\n")
    thread = world.thread()
    thread.root = world.slack.say(
        CARL, thread.channel, f"<@{world.slack.bot_user_id}> run write file=replicas count=5"
    )
    assert "write file: replicas, count: 3" in thread.card().shown and "(now 3)" in thread.card().shown
    thread.tap()
    thread.sees("The change is verified")


def test_a_clients_call_and_a_scripts_undo_themselves_with_no_card(world):
    put(world, "free1", "v1")
    api = httpx.Client(
        base_url=f"{world.bots[-1].url}/v1", headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False
    )
    id = api.post("/calls", json={"tool": "deploy", "arguments": {"node": "free1", "release": "bad"}}).json()[
        "id"
    ]
    until(lambda: api.get(f"/calls/{id}").json()["status"] == "failed")
    assert world.ran("free1") == ["deploy bad", "deploy v1"]
    code = "deploy(node='free1', release='v2') + '!'"
    world.ask(calls(("python", {"code": code})), report).sees("free1 runs v2!")


def scripted_hold(world, node):
    put(world, node, "v1")
    thread = world.ask(calls(("python", {"code": f"deploy(node='{node}', release='mute')"})), report)
    thread.tap()
    assert "On hold" in thread.card(1).shown
    return thread


def test_a_stop_ends_the_hold_of_a_scripts_call(world):
    thread = scripted_hold(world, "stopped-node")
    thread.say("stop")
    assert thread.sees("It was then stopped.").buttons == []
    thread.sees("⏹️ Stopped.")


@pytest.mark.slow
def test_the_model_hears_that_a_scripts_change_was_kept_unverified(world):
    thread = scripted_hold(world, "kept-node")
    thread.tap("Keep", index=1)
    assert "not verified: a check could not tell, and Ana chose" in thread.sees("Results:").shown


@pytest.mark.slow
def test_a_fix_that_waited_for_a_lock_is_not_asked_about_again_once_its_alert_has_resolved(world):
    fix = world.thread(
        plan(step("restart", "locked-moot", undo=("drain", "locked-moot"))), report, channel=ALERTS
    )
    with world.holding("locked-moot"):
        world.ask(calls(("drain", "locked-moot")), report).tap()
        until(lambda: world.ran("locked-moot"))
        deliver(world, group(fix.tag))
        fix.root = until(lambda: [m for m in world.slack.messages(ALERTS) if fix.tag in m.shown])[0]
        fix.tap()
        fix.sees("Waits for the lock")
        deliver(world, group(fix.tag, status="resolved"))
        fix.sees("has resolved")
    until(lambda: "Withdrawn, because the alert has resolved" in fix.card().shown)
    assert (len(fix.cards), world.ran("locked-moot")) == (1, ["drain"])


def test_a_fix_that_is_proposed_as_its_alert_resolves_does_not_wait_for_the_freeze(world):
    def too_late(_):
        deliver(world, group(fix.tag, status="resolved"))
        return deploy("free-late", "v2")

    put(world, "free-late", "v1")
    fix = world.thread(too_late, report, channel=ALERTS)
    world.slack.command(ANA, world.channel(), "freeze")
    until(lambda: world.redis.client.exists("nod:freeze"))
    try:
        deliver(world, group(fix.tag))
        fix.root = until(lambda: [m for m in world.slack.messages(ALERTS) if fix.tag in m.shown])[0]
        fix.sees("Results: Withdrawn, because the alert has resolved")
    finally:
        world.slack.command(ANA, world.channel(), "unfreeze")
        until(lambda: not world.redis.client.exists("nod:freeze"))


def test_an_undo_that_the_freeze_held_asks_since_its_check_may_pass_by_now(world):
    put(world, "thaw", '{"errors": 1}')
    chosen = on_hold(world, "thaw-chosen")
    thread = world.ask(plan(step("restart", "thaw", undo=("drain", "thaw")), check("thaw")), report)
    try:
        with world.holding("thaw"):
            thread.tap()
            until(lambda: world.ran("thaw"))
            world.slack.command(ANA, world.channel(), "freeze")
            until(lambda: world.redis.client.exists("nod:freeze"))
        chosen.tap("Undo", index=1)
        for each in (thread, chosen):
            each.sees("because Nod is frozen")
        put(world, "thaw", '{"errors": 0}')
    finally:
        world.slack.command(ANA, world.channel(), "unfreeze")
        until(lambda: not world.redis.client.exists("nod:freeze"))
    chosen.sees("Its undos ran")
    assert "The check may pass by now" in thread.card(1).shown
    assert world.ran("thaw") == ["restart"]
    thread.tap(index=1)
    thread.sees("Its undos ran")


def test_a_plan_with_no_card_gets_one_for_its_hold(world):
    put(world, "free2", "v1")
    thread = world.ask(deploy("free2", "mute"), report)
    assert "On hold" in thread.card(1).shown
    thread.tap("Undo", index=1)
    thread.sees("Its undos ran")
    assert world.ran("free2") == ["deploy mute", "deploy v1"]


def test_an_undo_that_cannot_be_worked_out_is_asked_about(world):
    thread = world.ask(deploy("free-unknown", "v2"), report)
    assert "could not work out its undo" in thread.card().shown and "No undo." in thread.card().shown
    assert world.ran("free-unknown") == []


def test_an_undo_that_went_stale_behind_a_lock_is_asked_about_again(world):
    put(world, "n3", "v1")
    first, second = (world.ask(deploy("n3", release), report) for release in ("v2", "bad3"))
    assert "release: v1" in second.card().shown
    with world.holding("n3-v2"):
        first.tap()
        until(lambda: world.ran("n3"))
        second.tap()
        second.sees("Waits for the lock")
    assert "release: v2" in second.card(1).shown and "has changed since the last card" in second.card(1).shown
    second.tap(index=1)
    second.sees("Its undos ran")
    assert world.ran("n3") == ["deploy v2", "deploy bad3", "deploy v2"]


def test_an_undo_that_changes_during_the_plan_is_on_its_steps_card(world):
    put(world, "n4", "v1")
    thread = world.ask(plan(step("restart", "n4"), step("deploy", {"node": "n4", "release": "bad4"})), report)
    with world.holding("n4"):
        thread.tap()
        until(lambda: world.ran("n4"))
        put(world, "n4", "v7")
    assert "Way back (the tool's own): deploy node: n4, release: v7" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("Its undos ran")
    assert world.ran("n4") == ["restart", "deploy bad4", "deploy v7"]
    approved = thread.card().shown
    assert "release: v1" in approved and "release: v7" not in approved and "has changed since" in approved


@pytest.mark.parametrize("file", ["count", "free-count"])
def test_a_check_that_went_stale_with_its_undo_undoes_nothing(world, file):
    written = json.dumps(check(file, until="result == %d"))
    put(world, "check-one-more.sh", f"printf '{written}' $(($(cat $1) + 1))")
    put(world, file, "1")
    thread = world.ask(plan(step("notify", file), step("add_one", {"file": file})), report)
    cards = int(file == "count")
    with world.holding(file):
        if cards:
            thread.tap()
        until(lambda: world.ran(file))
        put(world, file, "7")
    assert "Its check no longer fits" in thread.card(cards).shown
    thread.tap(index=cards)
    hold = until(lambda: [card for card in thread.cards if "Keep" in card.buttons])[0]
    assert "worked out for an earlier state" in hold.shown
    world.slack.tap(ANA, hold, "Keep")
    thread.sees("not verified")
    assert (world.folder / file).read_text() == "8\n"


def test_nor_does_one_whose_undo_the_model_wrote(world):
    written = json.dumps(check("counted", until="result == %d"))
    put(world, "check-one-more.sh", f"printf '{written}' $(($(cat $1) + 1))")
    put(world, "counted", "1")
    counting = step("count_up", {"file": "counted"}, ("write", {"file": "counted", "count": 1}))
    thread = world.ask(plan(counting), report)
    thread.card()
    put(world, "counted", "7")
    thread.tap()
    until(lambda: (world.folder / "counted").read_text() == "1\n" or "Keep" in thread.cards[-1].buttons)
    assert "worked out for an earlier state" in thread.cards[-1].shown
    assert (world.folder / "counted").read_text() == "8\n"


def test_an_undo_that_changes_while_its_steps_own_card_waits_is_asked_about_again(world):
    put(world, "free4", "v1")
    thread = world.ask(
        plan(step("notify", "free4"), step("deploy", {"node": "free4", "release": "bad"})), report
    )
    with world.holding("free4"):
        until(lambda: world.ran("free4"))
        (world.folder / "free4").unlink()
    assert "could not work out its undo" in thread.card().shown
    put(world, "free4", "v7")
    thread.tap()
    assert "release: v7" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("Its undos ran")
    assert world.ran("free4") == ["notify", "deploy bad", "deploy v7"]


def test_the_models_undo_is_asked_about_again_after_another_change_under_its_lock(world):
    thread = world.ask(plan(step("restart", "locked-1", undo=("notify", "locked-1"))), report)
    thread.card()
    other = world.ask(calls(("drain", "locked-1")), report)
    other.tap()
    other.sees("Results")
    thread.tap()
    assert "its undos may be out of date" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("The plan succeeded")


def test_no_undo_runs_after_a_steps_card_has_expired(world):
    put(world, "free3", "v1")
    first = step("notify", "brief", undo=("notify", "brief-undo"))
    thread = world.ask(plan(first, step("deploy", {"node": "free3", "release": "v2"})), report)
    with world.holding("brief"):
        until(lambda: world.ran("brief"))
        (world.folder / "free3").unlink()
    assert "Still in effect: step 1." in thread.sees("was not approved in time").shown
    thread.sees("Results")
    assert world.ran("brief-undo", "free3") == []


def undoable(world, name, *replies):
    thread = world.ask(plan(step("restart", name, undo=("notify", name))), *replies)
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo"])
    return thread


def test_undo_waits_behind_nothing_in_the_thread(world):
    thread = undoable(world, "first", calls(("drain", "next")), report)
    thread.card(1)
    thread.tap("Undo")
    thread.sees("Undo: The change: ok")
    assert (world.ran("first"), thread.card(1).buttons) == (["restart", "notify"], ["Approve", "Deny"])


def test_undo_asks_before_it_lands_on_a_later_change_and_a_denial_leaves_it_on_offer(world):
    thread = undoable(world, "second", calls(("notify", "later")), report)
    thread.sees("notified later")
    thread.tap("Undo")
    assert "would land on top of it" in thread.card(1).shown
    thread.tap("Deny", index=1)
    assert thread.sees("Nothing was undone").buttons == ["Undo"]
    thread.tap("Undo")
    thread.card(2)
    thread.say("stop")
    thread.sees("No further tool will start")
    until(lambda: thread.card().buttons == ["Undo"])
    assert world.ran("second") == ["restart"]


def test_break_glass_and_the_channel_of_a_plan_follow_its_strictest_step(world):
    world.ask(plan(step("restart", "grave"), step("drain", "grave")), report)
    card = until(lambda: world.slack.messages(CARDS))[0]
    world.slack.tap(BEN, card, "Break glass")
    world.slack.submit(BEN, {"note": "Alone."})
    until(lambda: world.ran("grave") == ["restart", "drain"])


@pytest.mark.parametrize("reference", ["{{steps[0].result.id}}", "${step1.output}", "<id from step 1>"])
def test_a_reference_to_a_result_is_refused(world, reference):
    thread = world.ask(plan(step("restart", "x", undo=("drain", reference))), report)
    thread.sees("cannot use another's result")


def test_undo_restores_a_value_that_looks_like_a_reference(world):
    put(world, "blank", "{{result}}")
    thread = world.ask(deploy("blank", "v2"), report)
    thread.tap()
    thread.sees("Results")
    thread.tap("Undo")
    thread.tap(index=1)
    until(lambda: world.ran("blank") == ["deploy v2", "deploy {{result}}"])


def test_a_stop_with_no_mention_reaches_an_undo(world):
    thread = world.ask(plan(step("restart", "hush", undo=("drain", "hush"))), report)
    thread.tap()
    thread.sees("Results")
    thread.tap("Undo")
    thread.card(1)
    thread.reply_plainly(ANA, "stop")
    until(lambda: "Withdrawn" in thread.card(1).shown)
    assert world.ran("hush") == ["restart"]


def test_a_stop_names_a_lone_change_once(world):
    put(world, "halted-lone", "v1")
    thread = world.ask(deploy("halted-lone", "mute"), report)
    thread.tap()
    thread.card(1)
    thread.say("stop")
    assert "deploy: Still" not in thread.sees("Still in effect: deploy.").shown


def test_an_undo_that_is_stopped_before_its_card_goes_by_its_title(world):
    put(world, "unasked", "v1")
    thread = world.ask(deploy("unasked", "v2"), report)
    thread.tap()
    until(lambda: "Undo" in thread.card().buttons)
    world.settle()
    world.workers[0].freeze()
    try:
        thread.tap("Undo")
        until(lambda: "Undo" not in thread.card().buttons)
        thread.say("stop")
        thread.sees("Stopped by")
    finally:
        world.workers[0].thaw()
    assert "Undo: deploy: withdrawn" in thread.sees(": withdrawn").shown


def test_stop_leaves_one_message_in_words(world):
    steps = step("restart", "halt", undo=("drain", "halt")), check("never", within="1m")
    thread = world.ask(calls(("notify", "before")), plan(*steps), report)
    thread.tap()
    until(lambda: world.ran("halt"))
    thread.say("stop")
    notice = thread.sees("Done: notify (name: before): ok.")
    world.settle()
    assert "The change: Still in effect: step 1." in notice.shown
    assert thread.posts == [thread.card(), notice]


def test_until_resolved_waits_for_the_threads_alerts(world):
    fix = plan(step("restart", "paged", undo=("drain", "paged")), {"until_resolved": "1h"})
    world.ask(fix, report).sees("This thread has no alert")
    thread = world.thread(fix, report, channel=ALERTS)
    deliver(world, group(thread.tag))
    thread.root = until(lambda: [m for m in world.slack.messages(ALERTS) if thread.tag in m.shown])[0]
    assert "the alerts resolve within 1h" in thread.card().shown
    thread.tap()
    thread.sees("⏳ Checking")
    deliver(world, group(thread.tag, status="resolved"))
    thread.sees("The change is verified")


def test_time_away_renews_nothing(new_world):
    world = prepared(new_world(CONFIG, env={"PAGES_SECRET": SECRET, "CI_TOKEN": TOKEN}))
    put(world, "slow", '{"errors": 1}')
    thread = world.ask(
        plan(step("restart", "away"), check("slow", within="1s", every="1s"), step("drain", "away")), report
    )
    thread.tap()
    until(lambda: '"type":"checked"' in world.redis.client.lindex(f"nod:journal:{thread.id}", -1))
    world.workers[0].kill()
    put(world, "slow", '{"errors": 0}')
    back_at = time.time() + 4.2
    until(lambda: time.time() > back_at)
    world.start(bots=0)
    assert "read the check long after its time" in thread.card(1).shown
    assert world.ran("away") == ["restart"]
    thread.tap(index=1)
    thread.sees("The plan succeeded")


@pytest.mark.slow
def test_what_passes_only_long_after_its_time_verifies_nothing(new_world):
    world = prepared(new_world(CONFIG, env={"PAGES_SECRET": SECRET, "CI_TOKEN": TOKEN}))
    put(world, "by hand", '{"errors": 1}')
    probe, resolves = check("by hand", within="3s", every="1s"), {"until_resolved": "3s"}
    begun, unbegun = (world.ask(plan(step("restart", name), probe), report) for name in ("begun", "unbegun"))
    late, timely = (world.thread(plan(step("restart", n), resolves), report, channel=ALERTS) for n in "ab")
    for thread in (late, timely):
        deliver(world, group(thread.tag))
        thread.root = until(lambda t=thread: [m for m in world.slack.messages(ALERTS) if t.tag in m.shown])[0]
    threads = unbegun, begun, late, timely
    until(lambda: all(thread.cards for thread in threads))
    with world.holding("unbegun"):
        for thread in threads:
            thread.tap()
        until(lambda: len(world.ran("begun", "unbegun", "a", "b")) == 4)
        world.workers[0].terminate()
        until(lambda: not world.redis.client.exists(keys.lease("worker", begun.id)))
        time.sleep(0.5)
    world.workers[0].wait()
    deliver(world, group(timely.tag, status="resolved"))
    time.sleep(6.5)
    put(world, "by hand", '{"errors": 0}')
    deliver(world, group(late.tag, status="resolved"))
    world.start(bots=0)
    for thread in (begun, unbegun, late):
        assert "not verified: a check passed only long after its time" in thread.sees("Results:").shown
    assert "The change is verified" in timely.sees("Results:").shown


def test_an_undo_asks_before_it_lands_on_a_later_change_to_the_same_thing(world):
    for node in ("free-near", "free-far"):
        put(world, node, "v1")
    near, far = (world.ask(deploy(node, "mute"), report) for node in ("free-near", "free-far"))
    near.card(1), far.card(1)
    world.ask(deploy("free-near", "v5"), report).sees("Results")
    near.tap("Undo", index=1), far.tap("Undo", index=1)
    assert "would land on top of it" in near.card(2).shown
    far.sees("Its undos ran")
    assert world.ran("free-near") == ["deploy mute", "deploy v5"]
    near.tap(index=2)
    near.sees("Its undos ran")


def test_a_default_that_is_spelt_out_hides_no_later_change_from_an_undo(world):
    spelt = {"name": "spelt", "note": ""}
    thread = world.ask(plan(step("restart", spelt, undo=("restart", spelt)), check("absent")), report)
    thread.tap()
    thread.card(1)
    other = world.ask(calls(("restart", "spelt")), report)
    other.tap()
    other.sees("Results")
    thread.tap("Undo", index=1)
    assert "would land on top of it" in thread.card(2).shown


def world_with_zones(new_world):
    config = (
        CONFIG.replace('"fleet.py"', '"fleet.py", "zones.py"')
        + '[[rules]]\ntool = "move"\naction = "allow"\n'
    )
    return new_world(config, env={"PAGES_SECRET": SECRET, "CI_TOKEN": TOKEN})


@pytest.mark.slow
def test_a_new_default_moves_no_allowed_step_check_or_undo_of_a_plan_under_way(new_world):
    world = world_with_zones(new_world)
    tools = (
        'def move(to: str, zone: str = "test"):\n    "Move."\n    return "moved in " + zone\n'
        'def get_load(zone: str = "test"):\n    "Read."\n    return {"errors": 0} if zone == "live" else {}\n'
    )
    put(world, "zones.py", tools)
    prepared(world)
    move = step("move", {"to": "new"}, undo=("move", {"to": "old"}))
    stepped = world.ask(plan(move | {"undo": step("restart", "zoned")}, check("later"), move), report)
    stepped.tap()
    stepped.card(1)
    checked = world.ask(plan(move, check("") | step("get_load", {})), report)
    checked.card(1)
    put(world, "zones.py", tools.replace('= "test"', '= "live"'))
    put(world, "later", '{"errors": 0}')
    world.restart()
    stepped.tap("Try again", index=1), checked.tap("Try again", index=1)
    assert "zone (default): live" in stepped.card(2).shown and "A default" in stepped.card(2).shown
    assert "A default" in checked.card(2).shown
    checked.tap("Undo", index=2)
    assert "A default" in checked.card(3).shown
    checked.tap(index=3)
    checked.sees("moved in live")


@pytest.mark.slow
def test_a_new_default_moves_no_call_of_a_plan_that_has_no_card(new_world):
    world = world_with_zones(new_world)
    tools = (
        'def move(name: str, to: str, zone: str = "test"):\n    "Move."\n    return "moved in " + zone\n'
        'def get_load(zone: str = "test"):\n    "Read."\n    return {"errors": int(zone == "test")}\n'
    )
    put(world, "zones.py", tools)
    put(world, "gate", '{"errors": 1}')
    prepared(world)

    def move(name, **more):
        return step("move", {"name": name, "to": "new", **more}, undo=("move", {"name": name, "to": "old"}))

    gate = check("gate", within="1m")
    undone = world.ask(plan(move("a"), gate, step("get_file", {"file": "absent"})), report)
    stepped = world.ask(plan(gate, move("b")), report)
    checked = world.ask(plan(move("c"), gate | step("get_load", {})), report)
    spelt = world.ask(plan(gate, move("d", zone="test")), report)
    for thread in (undone, stepped, checked, spelt):
        until(
            lambda t=thread: '"checked"' in "".join(world.redis.client.lrange(f"nod:journal:{t.id}", 0, -1))
        )
    put(world, "zones.py", tools.replace('str = "test"', 'str = "live"'))
    world.restart()
    put(world, "gate", '{"errors": 0}')
    spelt.sees("moved in test")
    assert "A default" in undone.card().shown
    assert "A default" in stepped.card().shown
    assert "A default" in checked.card(1).shown
    checked.tap("Keep", index=1)
    until(lambda: "Undo" in checked.card().buttons)
    checked.tap("Undo")
    assert "A default" in checked.card(2).shown


def test_undo_after_keep_asks_about_a_change_during_the_hold_and_again_about_one_since_its_card(world):
    def change_elsewhere(note):
        other = world.ask(calls(("restart", {"name": "kept-late", "note": note})), report)
        other.tap()
        other.sees("Results")

    thread = on_hold(world, "kept-late")
    change_elsewhere("first")
    thread.tap("Keep", index=1)
    until(lambda: "Undo" in thread.card().buttons and "Keep" not in thread.card().buttons)
    thread.tap("Undo")
    assert "would land on top of it" in thread.card(2).shown
    change_elsewhere("second")
    thread.tap(index=2)
    assert "would land on top of it" in thread.card(3).shown and "drain" not in world.ran("kept-late")


def test_undo_asks_after_a_change_under_its_steps_lock(world):
    thread = world.ask(plan(step("restart", "locked-step", undo=("notify", "locked-step"))), report)
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo"])
    other = world.ask(calls(("drain", "locked-step")), report)
    other.tap()
    other.sees("Results")
    thread.tap("Undo")
    assert "would land on top of it" in thread.card(1).shown and "notify" not in world.ran("locked-step")


def test_a_check_that_healed_before_the_tap_verifies_nothing(world):
    put(world, "healed", '{"errors": 1}')
    thread = world.ask(plan(step("restart", "healed"), check("healed")), report)
    thread.card()
    put(world, "healed", '{"errors": 0}')
    thread.tap()
    assert "is not verified" in thread.sees("Results").shown


def test_one_tap_on_try_again_renews_no_quorum_of_two(world):
    put(world, "brief", "{}")
    thread = world.ask(plan(step("restart", "brief"), check("brief"), step("restart", "pair")), report)
    thread.tap(), thread.tap(user=BEN)
    held_at = float(thread.card(1).ts)
    until(lambda: time.time() > held_at + 2)
    put(world, "brief", '{"errors": 0}')
    thread.tap("Try again", index=1, user=DORA)
    assert "start_within" in thread.card(2).shown and world.ran("pair") == []


def test_try_again_renews_no_approval_that_only_someone_else_may_give(world):
    put(world, "unread", "{}")
    thread = world.ask(plan(step("restart", "unread"), check("unread"), step("restart", "leads")), report)
    thread.tap(user=BEN)
    held_at = float(thread.card(1).ts)
    until(lambda: time.time() > held_at + 2)
    put(world, "unread", '{"errors": 0}')
    thread.tap("Try again", index=1, user=DORA)
    until(lambda: thread.cards[2:] or world.ran("leads"))
    assert world.ran("leads") == [] and "start_within" in thread.card(2).shown


@pytest.mark.parametrize(("voter", "renews"), [(DORA, False), (BEN, True)])
def test_a_steps_card_renews_only_what_its_voters_could_approve(world, voter, renews):
    name, before = f"late-{voter}", world.ran("leads")
    with world.holding(name):
        thread = world.ask(plan(step("notify", name), step("drain", name), step("restart", "leads")), report)
        thread.tap(user=BEN)
        until(lambda: world.ran(name))
        world.slack.command(BEN, thread.channel, "freeze")
        until(lambda: [m for m in world.slack.messages(thread.channel) if "is frozen" in m.shown])
    time.sleep(3)
    world.slack.command(BEN, thread.channel, "unfreeze")
    thread.tap(user=voter, index=1)
    until(lambda: thread.cards[2:] or world.ran("leads") != before)
    assert (world.ran("leads") != before) == renews
    if not renews:
        assert "start_within" in thread.card(2).shown
        thread.tap("Deny", user=BEN, index=2)
    thread.sees("Results")


def test_the_undos_after_one_that_failed_are_still_offered(world):
    failing = ("drain", {"name": "last", "fail": True})
    thread = world.ask(
        plan(step("restart", "early", undo=("notify", "early")), step("restart", "last", undo=failing)),
        report,
    )
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo"])
    thread.tap("Undo"), thread.tap(index=1)
    thread.sees("pods would not leave")
    until(lambda: thread.card().buttons == ["Undo"])
    thread.tap("Undo"), thread.tap(index=2)
    until(lambda: world.ran("early", "last") == ["restart", "restart", "drain", "notify"])


def test_a_subagents_change_counts_for_its_thread_and_stop_reaches_its_undo(world):
    put(world, "delegated", "v1")
    thread = world.thread()
    task = {
        "role": "fixer",
        "task": f"Deploy {(helper := world.thread(deploy('delegated', 'v2'), report)).tag}",
    }
    thread.replies = [calls(("delegate", task)), calls(("notify", "after-it")), report]
    thread.root = world.slack.say(CARL, thread.channel, f"<@{world.slack.bot_user_id}> go {thread.tag}")
    thread.tap()
    thread.sees("Results")
    until(lambda: "Undo" in thread.card().buttons)
    thread.tap("Undo")
    assert "would land on top of it" in thread.card(1).shown and helper.requests
    thread.say("stop")
    thread.sees("No further tool will start")
    until(lambda: thread.card(1).buttons == [])


def test_the_undo_of_a_subagents_change_is_asked_in_the_thread_that_nod_began(world):
    put(world, "slashed", "v1")
    task = {"role": "fixer", "task": f"Deploy {world.thread(deploy('slashed', 'v2'), report).tag}"}
    thread = world.thread(calls(("delegate", task)), report)
    assert world.slack.command(CARL, thread.channel, f"go {thread.tag}").ok
    thread.root = until(lambda: world.slack.messages(thread.channel))[0]
    thread.tap()
    until(lambda: "Undo" in thread.card().buttons)
    thread.tap("Undo")
    assert thread.card(1).shown.startswith("Undo: ")


@pytest.mark.slow
def test_a_kept_plan_that_needed_no_card_offers_undo(world):
    put(world, "cardless", "{}")
    thread = world.ask(
        plan(step("notify", "cardless", ("notify", "cardless-undo")), check("cardless")), report
    )
    thread.tap("Keep", index=1)
    until(lambda: thread.card().buttons == ["Undo"])
    thread.tap("Undo")
    until(lambda: world.ran("cardless-undo"))


def test_todays_approvers_decide_a_hold_whose_own_are_gone(tmp_path):
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET, "CI_TOKEN": TOKEN}) as world:
        thread = on_hold(prepared(world), "orphan")
        world.restart(f'approvals.approvers = ["{CARL}", "U0ELSE001"]\n{CONFIG}')
        thread.tap("Keep", user=ANA, index=1)
        thread.told(ANA, "Only someone who could approve")
        thread.tap("Keep", user=CARL, index=1)
        thread.sees("Carl chose to keep it")


@pytest.mark.slow
def test_one_slow_answer_does_not_show_that_a_check_stays_true(world):
    lasting = step("get_status", "hung") | {"until": 'result == "hung is up"', "within": "3.5s", "for": "3s"}
    thread = world.ask(plan(step("restart", "slow", undo=("drain", "slow")), lasting), report)
    gate = world.folder / "hold-hung"
    with world.holding("slow"):
        thread.tap()
        until(lambda: world.ran("slow"))
        tried = len(world.ran("hung"))
        gate.touch()
    until(lambda: len(world.ran("hung")) > tried)
    time.sleep(4)
    gate.unlink()
    thread.sees("On hold: The change", 5)
