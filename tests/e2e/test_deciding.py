"""Notes, edits, previews, the freeze, typed calls, secrets, and the record of it all."""

import json

import pytest

from nod_demo.model import Call, HttpError, Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, calls, report

PASSWORD = "correct&horse-battery"
ENV = {"DEPLOY_PASSWORD": PASSWORD}
CONFIG = """
secrets.env = ["DEPLOY_PASSWORD"]

[tools.commands.apply]
description = "Apply a plan"
argv = ["echo", "applied", "{file}"]
preview = ["cat", "{file}"]
params.file = { type = "string" }

[[rules]]
tool = "restart"
when = 'args.name == "db"'
action = "deny"

[[rules]]
tool = "restart"
when = 'args.name.startsWith("prod")'
action = "ask"
quorum = 2
"""


def audit(world, thread):
    records = (json.loads(entry["r"]) for _, entry in world.redis.client.xrange("nod:audit"))
    return [record for record in records if record["conversation"] == thread.id]


def edit(thread, values, user=ANA, index=0):
    thread.tap("Edit", user=user, index=index)
    inputs = {
        b["label"]["text"]: b["block_id"] for b in thread.slack.modal(user)["blocks"] if b["type"] == "input"
    }
    return thread.slack.submit(user, {inputs[name]: text for name, text in values.items()})


def test_the_model_reads_a_note_and_the_same_call_is_not_asked_again(world):
    again = calls(("restart", {"note": "", "name": "noted"}))
    thread = world.ask(calls(("restart", "noted")), again, report)
    thread.tap("Deny with note")
    assert world.slack.submit(ANA, {"note": "not at peak"}).ok
    thread.sees("denied earlier in this request")
    assert "not at peak" in thread.requests[1].new_results[0]
    until(lambda: "not at peak" in thread.card().shown)
    assert len(thread.cards) == 1


def test_an_edit_runs_in_place_of_the_call_and_the_model_is_told(world):
    thread = world.ask(calls(("restart", {"name": "wrong", "note": " keep me "})), report)
    assert edit(thread, {}).body["response_action"] == "errors"
    world.slack.close_modal(ANA)
    assert edit(thread, {"name": "right "}).ok
    assert "Ana edited the call" in thread.sees("restarted right").shown
    assert (world.ledger()[-1]["note"], world.ran("wrong")) == (" keep me ", [])
    until(lambda: "Replaced by the edited call" in thread.card(0).shown)


def test_an_edited_call_is_judged_anew_and_keeps_no_vote_but_the_editors(world):
    thread = world.ask(calls(("restart", "prod-a")), report)
    stale = world.slack.tap_payload(ANA, thread.card(), "Approve")
    thread.tap(user=ANA)
    edit(thread, {"name": "db"}, user=BEN)
    thread.told(BEN, "not accepted")
    until(lambda: "Edit" in thread.card().buttons)
    edit(thread, {"name": "prod-b"}, user=CARL)
    thread.told(CARL, "not an approver")
    edit(thread, {"name": "prod-b"}, user=BEN)
    assert "1 of 2" in thread.card(1).shown
    assert world.slack.send(stale).ok
    thread.told(ANA, "settled")
    thread.tap(index=1)
    thread.sees("restarted prod-b")
    assert world.ran("prod-a", "db") == []


def test_an_edit_takes_the_types_of_the_schema(world):
    thread = world.ask(calls(("drain", "typed")), report)
    edit(thread, {"fail": "true"})
    thread.sees("pods would not leave")


def test_a_preview_that_changed_is_shown_and_asked_about_again(world):
    (world.folder / "plan").write_text("replicas: 2\n")
    thread = world.ask(calls(("apply", {"file": "plan"})), report)
    assert "Preview\nreplicas: 2" in thread.card().shown
    (world.folder / "plan").write_text("replicas: 0\n")
    thread.tap()
    assert "-replicas: 2\n+replicas: 0" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("Results: applied plan")
    assert [record["kind"] for record in audit(world, thread)].count("start") == 1


def test_a_failed_preview_is_shown_and_can_be_approved(world):
    thread = world.ask(calls(("apply", {"file": "absent"})), report)
    assert "The preview failed" in thread.card().shown
    thread.tap()
    thread.sees("Results: applied absent")


def test_a_freeze_holds_all_but_reads_until_it_ends(world):
    desk = world.thread()
    world.slack.command(CARL, desk.channel, "freeze")
    desk.told(CARL, "Only an approver")
    world.slack.command(ANA, desk.channel, "Freeze.")
    until(lambda: any("is frozen" in message.shown for message in world.slack.messages(desk.channel)))

    allowed = world.ask(calls(("get_status", "cold"), ("notify", "cold")), report)
    allowed.sees("notify is held")
    approved = world.ask(calls(("restart", "cold")), report)
    approved.tap()
    until(lambda: "Held, because Nod is frozen" in approved.card().shown)
    assert world.ran("cold") == ["get_status"]

    approved.say("unfreeze", user=BEN)
    approved.sees("restarted cold")
    allowed.sees("notified cold")


def test_a_typed_call_needs_no_model_and_takes_a_phones_quotes(world):
    thread = world.thread(HttpError(500))
    world.slack.command(CARL, thread.channel, "Run restart name=typed-call note=“two words —force”")
    thread.root = until(lambda: world.slack.messages(thread.channel))[0]
    thread.tap()
    thread.sees("restart: ok\nrestarted typed-call")
    assert world.ledger()[-1]["note"] == "two words --force"
    thread.say("run drain name=n fail=maybe")
    thread.sees("drain: invalid")
    thread.say("run wipe name=disk")
    thread.sees("wipe: denied")
    assert thread.requests == []
    world.ask(Say("a request"), text="run the numbers").sees("a request")


@pytest.mark.parametrize("secret", [PASSWORD, "ghp_" + "a1B2" * 9], ids=["listed", "shaped"])
def test_secrets_reach_neither_the_journal_nor_the_model_nor_slack(world, secret):
    thread = world.ask(
        Say(f"It is {secret}", [Call("get_variable", {"name": "DEPLOY_PASSWORD"})], thinking="hm"),
        calls(("notify", {"name": f"use {secret}"})),
        report,
        text=world.slack.markup(f"try {secret}"),
    )
    thread.sees("hold a secret")
    world.settle()
    assert thread.requests[1].new_results == ["[secret]"]
    assert "thinking" not in str(thread.requests[1].body["messages"])
    journal = world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)
    seen = [
        journal,
        audit(world, thread),
        [r.body for r in thread.requests],
        thread.posts,
        world.logs,
        world.ledger(),
    ]
    assert secret not in str(seen)
    assert "horse-battery" not in str(seen)


def test_the_audit_trail_tells_the_story_and_outlives_the_conversation(world):
    thread = world.ask(calls(("get_status", "told"), ("restart", "told")), report)
    thread.tap(user=CARL)
    thread.told(CARL, "not an approver")
    thread.tap()
    thread.sees("Results")
    story = [(record["kind"], record["person"], record.get("tool")) for record in audit(world, thread)]
    assert sorted(story, key=str) == sorted(
        [
            ("request", CARL, None),
            ("verdict", CARL, "restart"),
            ("refused_tap", CARL, "restart"),
            ("vote", ANA, "restart"),
            *((kind, CARL, tool) for kind in ("start", "outcome") for tool in ("get_status", "restart")),
        ],
        key=str,
    )
    id = thread.id
    assert world.nod("runs", "purge", id)[0] == 0
    assert id in world.nod("audit", "export", "--person", ANA, "--tool", "restart")[1]
    assert world.nod("audit", "verify")[0] == 0


def test_an_edit_that_changes_the_preview_is_shown_before_it_runs(world):
    for name in ("mild", "drastic"):
        (world.folder / name).write_text(name.upper())
    thread = world.ask(calls(("apply", {"file": "mild"})), report)
    edit(thread, {"file": "drastic"})
    assert "DRASTIC" in thread.card(1).shown
    thread.tap(index=1)
    thread.sees("Results")


def test_typed_arguments_that_nest_too_deep_are_refused(world):
    deep = "[" * 300 + "]" * 300
    thread = world.ask(calls(("label", {"tags": []})), report)
    assert "nested" in str(edit(thread, {"tags": deep}).body["errors"])
    world.slack.close_modal(ANA)
    typed = world.thread()
    typed.root = world.slack.say(CARL, typed.channel, f"<@{world.slack.bot_user_id}> run label tags={deep}")
    typed.sees("nested more than 32")


def test_a_default_that_is_not_equal_to_itself_asks_once(world):
    thread = world.ask(calls(("label", {"tags": []})), report)
    thread.tap()
    thread.sees("Results: labelled")


def test_a_denial_counts_while_an_edit_awaits_a_worker(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "first")), report)
    thread.card()
    world.settle()
    denial = world.slack.tap_payload(BEN, thread.card(), "Deny")
    world.workers[0].kill()
    edit(thread, {"name": "second"})
    assert world.slack.send(denial).ok
    world.start(bots=0)
    thread.sees("Denied by Ben")
    assert world.ledger() == []


def test_a_preview_that_kills_its_worker_is_given_up(new_world):
    world = new_world(lease="1s")
    with (world.folder / "ops.py").open("a") as ops:
        ops.write("\nrestart.preview = lambda name, note: os.kill(os.getpid(), signal.SIGKILL)\n")
    thread = world.start().ask(calls(("restart", "api")), report)
    for _ in range(3):
        until(lambda: not world.workers[-1].alive)
        world.workers.append(world.launch("worker"))
    assert "The preview failed" in thread.card().shown
    thread.tap()
    thread.sees("restarted api")


def test_chatter_during_a_preview_does_not_cost_the_card_its_preview(new_world):
    world = new_world()
    with (world.folder / "ops.py").open("a") as ops:
        ops.write(
            "\ndef _plan(name, note):\n"
            "    _record('plan', str(len((HERE / 'ledger').read_text().splitlines())))\n"
            "    return 'the plan'\n"
            "restart.preview = _plan\n"
        )
    gates = [world.folder / f"hold-{number}" for number in range(4)]
    for gate in gates:
        gate.touch()
    thread = world.start().ask(calls(("restart", "api")), report)
    for number, gate in enumerate(gates):
        until(lambda name=str(number): world.ran(name))
        world.slack.say(ANA, thread.channel, f"<@{world.slack.bot_user_id}> help", thread_ts=thread.root.ts)
        until(
            lambda count=number + 1: (
                "".join(world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)).count('"dismissed"')
                == count
            )
        )
        gate.unlink()
    assert "the plan" in thread.card().shown


def test_a_question_about_the_freeze_does_not_switch_it(world):
    thread = world.ask(Say("Hello."), Say("Shall I explain?"))
    thread.sees("Hello.")
    thread.say("freeze?", user=ANA)
    thread.sees("Shall I explain?")
    assert not world.redis.client.exists("nod:freeze")


def test_a_tap_straight_after_an_approval_counts(world):
    thread = world.ask(calls(("drain", "hasty"), ("restart", "hasty")), report)
    denial = world.slack.tap_payload(BEN, thread.card(), "Deny")
    thread.tap(index=1)
    until(lambda: any(record["kind"] == "vote" for record in audit(world, thread)))
    assert world.slack.send(denial).ok
    thread.sees("Denied by Ben")
    assert world.ran("hasty") == []
