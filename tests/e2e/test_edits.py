"""An approver changes a call before it runs."""

from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, calls, report

CONFIG = """
[[rules]]
tool = "restart"
when = 'args.name == "db"'
action = "deny"

[[rules]]
tool = "restart"
when = 'args.name.startsWith("prod")'
action = "ask"
quorum = 2

[[rules]]
tool = "restart"
when = 'args.name.startsWith("strict")'
action = "ask"
quorum = 2
self_approve = false
"""


def test_an_edit_runs_in_place_of_the_call_and_the_model_is_told(world):
    thread = world.ask(calls(("restart", {"name": "wrong", "note": " keep me "})), report)
    assert thread.edit({}).body["response_action"] == "errors"
    world.slack.close_modal(ANA)
    assert thread.edit({"name": "right "}).ok
    assert "Ana edited the call" in thread.sees("restarted right").shown
    assert (world.ledger()[-1]["note"], world.ran("wrong")) == (" keep me ", [])
    until(lambda: "Replaced by the edited call" in thread.card(0).shown)


def test_an_edited_call_is_judged_anew_and_keeps_no_vote_but_the_editors(world):
    thread = world.ask(calls(("restart", "prod-a")), report)
    stale = world.slack.tap_payload(ANA, thread.card(), "Approve")
    thread.tap(user=ANA)
    thread.edit({"name": "db"}, user=BEN)
    thread.told(BEN, "not accepted")
    until(lambda: "Edit" in thread.card().menu)
    thread.tap("Edit", user=CARL)
    thread.told(CARL, "not an approver")
    thread.edit({"name": "prod-b"}, user=BEN)
    assert "1 of 2" in thread.card(1).shown
    assert world.slack.send(stale).ok
    thread.told(ANA, "settled")
    thread.tap(index=1)
    thread.sees("restarted prod-b")
    assert world.ran("prod-a", "db") == []


def test_an_edit_takes_the_types_of_the_schema(world):
    thread = world.ask(calls(("drain", "typed")), report)
    thread.edit({"fail": "true"})
    thread.sees("pods would not leave")


def test_a_denial_counts_while_an_edit_awaits_a_worker(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "first")), report)
    thread.card()
    world.settle()
    denial = world.slack.tap_payload(BEN, thread.card(), "Deny")
    world.workers[0].kill()
    thread.edit({"name": "second"})
    assert world.slack.send(denial).ok
    world.start(bots=0)
    thread.sees("Denied by Ben")
    assert world.ledger() == []


def test_a_refused_edit_stays_in_its_form(world):
    thread = world.ask(calls(("restart", "kept")), report)
    errors = thread.edit({"name": "db"}).body["errors"]
    assert list(errors) == ["field-0"] and "not accepted" in errors["field-0"]
    assert world.slack.submit(ANA, {"field-0": "mended"}).ok
    thread.sees("restarted mended")


def test_an_edited_card_says_who_changed_what_and_why_no_vote_is_left(world):
    thread = world.ask(calls(("restart", "strict-a")), report)
    thread.edit({"name": "strict-b", "note": "now"})
    shown = thread.card(1).shown
    assert f'<@{ANA}> changed name from "strict-a" to "strict-b", note from (not given) to "now".' in shown
    assert "Approvals start again after an edit. The editor is now a requester" in shown
    assert "0 of 2" in shown
