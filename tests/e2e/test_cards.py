"""What an approver sees, and whose tap counts."""

import json

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, GUEST, ONCALL, calls, report

LOUD = "<!channel> @here <@U0BEN0001> <!subteam^S0ONCALL1> https://evil.test/?q=1 *bold* &amp;"


def boxes(blocks):
    parts = (part for block in blocks if block["type"] == "rich_text" for part in block["elements"])
    return [part["elements"][0]["text"] for part in parts if part["type"] == "rich_text_preformatted"]


def test_the_card_shows_the_call_first_and_literally(world):
    arguments = {"name": "api\u202e\u200b ", "note": LOUD}
    card = world.ask(calls(("restart", arguments), text="It hangs.")).card()
    assert boxes(card.blocks) == [LOUD]
    assert card.shown.startswith("restart\nRestart a service.\nname: api⟨U+202E⟩⟨U+200B⟩⟨U+0020⟩\nnote\n")
    order = [card.shown.index(part) for part in ("api", "It hangs.", f"<@{CARL}>", "May approve")]
    assert order == sorted(order)
    assert "restart(name=" in card.text
    assert ONCALL in card.shown


def test_the_card_shows_the_defaults_that_a_call_leaves_out(world):
    assert "fail (default): false" in world.ask(calls(("drain", "n"))).card().shown


def test_nothing_from_the_model_pings_or_unfurls(world):
    thread = world.ask(calls(("restart", {"name": "x", "note": LOUD}), text=LOUD), Say(f"Done. {LOUD}"))
    thread.tap()
    answer = thread.sees("Done.")
    world.settle()
    assert answer.pings == set()
    assert thread.card().pings <= {CARL, ANA, ONCALL}
    assert not any(post.unfurls for post in thread.posts)


def test_only_approvers_decide(world):
    thread = world.ask(calls(("restart", "guarded")), report)
    thread.tap(user=CARL)
    thread.told(CARL, "not an approver")
    thread.tap("Deny", user=GUEST)
    thread.told(GUEST, "guests")
    assert thread.card().buttons == ["Approve", "Deny"]
    assert thread.card().menu == ["Deny with note", "Edit", "Stop"]
    assert world.ran("guarded") == []
    thread.tap(user=BEN)
    thread.sees("restarted guarded")


def test_group_membership_is_checked_at_the_tap(world, monkeypatch):
    thread = world.ask(calls(("restart", "left")), report)
    thread.card()
    monkeypatch.setitem(world.slack.groups, ONCALL, [BEN])
    thread.tap(user=DORA)
    thread.told(DORA, "not an approver")


def test_the_first_decision_wins_and_a_denial_reaches_the_model(world):
    thread = world.ask(calls(("restart", "contested")), report)
    late = world.slack.tap_payload(BEN, thread.card(), "Approve")
    thread.tap("Deny")
    assert world.slack.send(late).ok
    thread.sees("Results: Denied by Ana")
    thread.told(BEN, "already settled")
    world.settle()
    assert world.ran("contested") == []
    assert f"Denied by <@{ANA}>" in thread.card().shown
    assert thread.card().buttons == []


def test_a_double_tap_runs_the_call_once(world):
    thread = world.ask(calls(("restart", "twice")), report)
    first, second = (world.slack.tap_payload(ANA, thread.card(), "Approve") for _ in range(2))
    for payload in (first, first, second):
        assert world.slack.send(payload).ok
    thread.sees("Results")
    world.settle()
    assert world.ran("twice") == ["restart"]


def test_a_long_call_is_approved_from_a_modal_that_shows_all_of_it(world):
    note = "".join(f"line {number} é\n" for number in range(5500)) + "end"
    thread = world.ask(calls(("restart", {"name": "long", "note": note})), report)
    assert thread.card().buttons == ["Review", "Deny"]
    assert "Edit" not in thread.card().menu
    thread.tap("Review")
    modal = world.slack.modal(ANA)
    assert "".join(boxes(modal["blocks"])) == "long" + note
    assert modal["submit"]["text"] == "Approve"
    assert world.slack.submit(ANA).ok
    thread.sees("restarted long")
    assert world.ledger()[-1]["note"] == note


def test_a_call_too_long_for_one_modal_is_approved_on_its_last_page(world):
    thread = world.ask(calls(("restart", {"name": "paged", "note": "\u200b" * 20_000})), report)
    thread.tap("Review")
    shown = []
    while modal := world.slack.modal(ANA):
        assert world.ran("paged") == []
        shown.append(boxes(modal["blocks"]))
        assert world.slack.submit(ANA).ok
    assert len(shown) > 1
    assert "".join(box for page in shown for box in page) == "paged" + "⟨U+200B⟩" * 20_000
    thread.sees("restarted paged")


def test_a_long_answer_is_split_with_its_code_intact(world):
    code = "```json\n" + json.dumps(list(range(900)), indent=1) + "\n```"
    thread = world.ask(Say("word " * 1800 + f"\n\n{code}\n\nThe end."))
    thread.sees("The end.")
    parts = [block["text"] for post in thread.posts for block in post.blocks if block["type"] == "markdown"]
    assert len(parts) == 2
    assert code in parts[1]


def test_a_queued_card_says_what_it_waits_for(world):
    thread = world.ask(calls(("drain", "n1"), ("restart", "n1")), report)
    assert 'waits for drain(name="n1").' in thread.card(1).shown
    thread.tap(index=1)
    until(lambda: "Approved" in thread.card(1).shown)
    world.settle()
    assert world.ran("n1") == []
    thread.tap(index=0)
    thread.sees("Results: drained n1 | restarted n1")
    assert world.ran("n1") == ["drain", "restart"]


def test_the_model_reads_a_note_and_the_same_call_is_not_asked_again(world):
    again = calls(("restart", {"note": "", "name": "noted"}))
    thread = world.ask(calls(("restart", "noted")), again, report)
    thread.tap("Deny with note")
    assert world.slack.submit(ANA, {"note": "not at peak"}).ok
    thread.sees("denied earlier in this request")
    assert "not at peak" in thread.requests[1].new_results[0]
    until(lambda: "not at peak" in thread.card().shown)
    assert len(thread.cards) == 1


def test_a_tap_straight_after_an_approval_counts(world):
    thread = world.ask(calls(("drain", "hasty"), ("restart", "hasty")), report)
    denial = world.slack.tap_payload(BEN, thread.card(), "Deny")
    thread.tap(index=1)
    until(lambda: any(record["kind"] == "vote" for record in thread.audit))
    assert world.slack.send(denial).ok
    thread.sees("Denied by Ben")
    assert world.ran("hasty") == []


def test_a_default_that_is_not_equal_to_itself_asks_once(world):
    thread = world.ask(calls(("label", {"tags": []})), report)
    thread.tap()
    thread.sees("Results: labelled")


def test_a_refusal_opens_over_the_card(world):
    thread = world.ask(calls(("restart", "refused")), report)
    world.slack.close_modal(CARL)
    thread.tap(user=CARL)
    thread.told(CARL, "not an approver")
    assert "not an approver" in str(world.slack.modal(CARL))


def test_a_waiting_card_stands_alone_and_a_settled_one_shows_the_start_of_its_result(world):
    thread = world.ask(calls(("restart", "a\nb\nc\nd\ne")), report)
    thread.card()
    world.settle()
    assert thread.progress == []
    thread.tap()
    until(lambda: thread.card().shown.endswith("succeeded.\nResult\nrestarted a\nb\nc\nd\n…"))


def test_a_card_outside_the_thread_keeps_the_result_to_itself(world):
    thread = world.ask(
        calls(("restart", "discreet")), report, channel=world.channel(private=True, members=[CARL])
    )
    copy = world.direct(ANA, "discreet")
    assert world.slack.tap(ANA, copy, "Approve").ok
    until(lambda: "succeeded" in copy.shown and "restarted discreet" in thread.card().shown)
    assert "restarted" not in copy.shown


def test_the_buttons_of_a_card_from_before_the_menu_still_work(world):
    thread = world.ask(calls(("restart", "old")), report)
    for action in ("edit", "note"):
        payload = world.slack.tap_payload(ANA, thread.card(), "Deny")
        payload["actions"][0]["action_id"] = action
        assert world.slack.send(payload).ok
        assert world.slack.modal(ANA)["callback_id"] == action
        world.slack.close_modal(ANA)


def test_the_app_home_follows_the_cards_for_those_who_have_opened_it(world):
    assert world.slack.open_home(BEN).ok
    until(lambda: world.slack.home(BEN))
    thread = world.ask(calls(("restart", "homely")), report)
    until(lambda: "homely" in str(world.slack.home(BEN)))
    thread.tap()
    until(lambda: "homely" not in str(world.slack.home(BEN)))
    assert not world.slack.home(DORA)
