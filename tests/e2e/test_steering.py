"""Messages that arrive while a run works or a card waits."""

import re

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, GUEST, calls, report

CONFIG = """
[[rules]]
tool = "drain"
action = "ask"
self_approve = false
"""


def test_a_message_during_a_run_is_kept_for_it(world):
    with world.holding("busy"):
        thread = world.ask(calls(("get_status", "busy")), lambda request: Say(f"heard {request.latest}"))
        until(lambda: world.ran("busy"))
        thread.say("and the cache")
    thread.sees("and the cache")
    assert world.ran("busy") == ["get_status"]


def test_a_plain_reply_steers_only_from_the_requester_or_an_approver(world):
    with world.holding("steered"):
        thread = world.ask(calls(("get_status", "steered")), Say("done"), user=BEN)
        until(lambda: world.ran("steered"))
        for user, text in (
            (CARL, "from a colleague"),
            (GUEST, "from a guest"),
            (BEN, "only eu"),
            (ANA, "and us"),
        ):
            thread.reply_plainly(user, text)
        until(
            lambda: (
                "and us" in (last := world.redis.client.lindex(f"nod:journal:{thread.id}", -1))
                and '"said"' in last
            )
        )
    thread.sees("done")
    instructions = [text.splitlines()[-1].partition("UTC: ")[2] for text in thread.requests[-1].texts[1:]]
    assert instructions == ["only eu", "and us"]
    thread.reply_plainly(BEN, "thanks")
    world.settle()
    assert len(thread.requests) == 2


def test_a_question_while_a_card_waits_is_answered_and_changes_nothing(world):
    def second_turn(request):
        return Say("Because it is full.") if request.is_aside else report(request)

    thread = world.ask(calls(("drain", "asked")), second_turn)
    thread.card()
    thread.reply_plainly(ANA, "why that node?")
    thread.sees("Because it is full.")
    assert "Not run yet" in thread.requests[1].new_results[0]
    thread.tap(user=ANA)  # she did not become a requester
    thread.sees("drained asked")
    assert len(thread.cards) == 1
    assert re.search("why that node.*Because it is full", str(thread.requests[2].texts))


def test_a_plain_reply_just_after_a_run_gets_one_hint(world):
    thread = world.ask(Say("Done."), Say("Again."))
    thread.sees("Done.")
    for user in (CARL, BEN, CARL):
        thread.reply_plainly(user, "and the other one?")
    thread.say("more")
    thread.sees("Again.")
    hints = [m.only_for for m in world.slack.messages(thread.channel) if "unless you mention me" in m.shown]
    assert hints == [CARL]
