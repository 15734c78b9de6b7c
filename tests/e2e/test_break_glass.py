"""One person's word in an emergency, and the review that follows."""

from nod_demo.slack.display import shown
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, ONCALL, calls, plan, report, step

CONFIG = f"""
[[rules]]
tool = "restart"
action = "ask"
quorum = 2
break_glass = ["{ONCALL}"]
"""


def break_glass(thread, reason, user=BEN):
    thread.tap("Break glass", user=user)
    return thread.slack.submit(user, {"note": reason})


def pending(world, user):
    channel = world.channel()
    world.slack.command(user, channel, "pending")
    return until(lambda: world.slack.messages(channel))[0].shown


def test_it_runs_at_once_and_stays_pending_until_another_approver_acknowledges(world):
    thread = world.ask(calls(("restart", "night")), report)
    assert thread.card().buttons == ["Approve", "Deny", "Break glass"]
    assert "reason" in break_glass(thread, "  ").body["errors"]["note"]
    world.slack.submit(BEN, {"note": "Checkout is down <!channel>"})
    thread.sees("Results: restarted night")
    for user in (ANA, DORA):
        alarm = world.direct(user, "Checkout is down <!channel>")
        assert f"<@{BEN}> broke the glass" in alarm.text
        assert "channel" not in alarm.pings
    assert [user for user in (ANA, BEN, CARL, DORA) if "night" in pending(world, user)] == [ANA, DORA]
    world.slack.open_home(ANA)
    until(lambda: "night" in shown(world.slack.homes.get(ANA, {}).get("blocks")))

    for user in (BEN, CARL):
        thread.tap("Acknowledge", user=user)
        thread.told(user, "Another approver")
    thread.tap("Acknowledge", user=DORA)
    assert thread.sees(f"Acknowledged by <@{DORA}>").buttons == []
    assert "night" not in pending(world, ANA)
    until(lambda: "night" not in shown(world.slack.homes[ANA]["blocks"]))
    assert [each["permit"] for each in thread.audit if each["kind"] == "start"] == ["break_glass"]


def test_someone_else_is_refused_before_typing_a_reason(world):
    thread = world.ask(calls(("restart", "not-yours")), report)
    thread.tap("Break glass", user=ANA)
    thread.told(ANA, "You may not break the glass")
    assert "submit" not in (world.slack.modal(ANA) or {})
    assert world.ran("not-yours") == []


def test_it_does_not_pass_a_denial(world):
    thread = world.ask(calls(("restart", "refused")), report)
    thread.tap("Break glass", user=BEN)
    thread.tap("Deny")
    world.slack.submit(BEN, {"note": "please"})
    thread.told(BEN, "already settled")
    assert world.ran("refused") == []


def test_the_modal_shows_all_of_a_call_that_the_card_could_not(world):
    thread = world.ask(calls(("restart", {"name": "long", "note": "x" * 4000 + "the end"})), report)
    assert "the end" not in thread.card().shown
    thread.tap("Break glass", user=BEN)
    assert "the end" in shown(world.slack.modal(BEN)["blocks"])


def test_whoever_reviews_a_broken_glass_can_see_the_whole_call(world):
    thread = world.ask(calls(("restart", {"name": "vast", "note": "x" * 4000 + "the end"})), report)
    break_glass(thread, "no time")
    thread.sees("Results: restarted vast")
    until(lambda: sorted(thread.card().buttons) == ["Acknowledge", "Review"])
    thread.tap("Review", user=ANA)
    modal = until(lambda: world.slack.modal(ANA))
    assert "the end" in shown(modal["blocks"]) and "submit" not in modal


def test_approvers_who_cannot_see_the_card_acknowledge_a_copy(world):
    private = world.channel(private=True, members=[BEN, CARL, DORA])
    thread = world.ask(calls(("restart", "unseen")), report, channel=private)
    break_glass(thread, "no time")
    copy = world.direct(ANA, "unseen")
    until(lambda: "unseen" in pending(world, ANA))
    world.slack.tap(ANA, copy, "Acknowledge")
    thread.sees(f"Acknowledged by <@{ANA}>")


def test_on_a_plan_they_must_break_or_meet_the_terms_of_every_step_and_undo(world):
    mixed = world.ask(plan(step("restart", "mixed", undo=("drain", "mixed"))), report)
    mixed.tap("Break glass", user=CARL)
    mixed.told(CARL, "may not break the glass")
    thread = world.ask(plan(step("restart", "all-1"), step("restart", "all-2")), report)
    break_glass(thread, "both are down")
    thread.sees("The plan succeeded")
    assert world.ran("all-1", "all-2") == ["restart"] * 2


def test_it_does_not_pass_the_freeze(new_world):
    world = new_world(CONFIG).start()
    thread = world.ask(calls(("restart", "frozen")), report)
    thread.card()
    thread.say("freeze", user=ANA)
    thread.sees("Nod is frozen")
    break_glass(thread, "now")
    thread.sees("Held, because Nod is frozen")
    assert world.ran("frozen") == []
