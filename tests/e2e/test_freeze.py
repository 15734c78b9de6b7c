"""The switch that holds every call except reads."""

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, calls, report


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


def test_a_question_about_the_freeze_does_not_switch_it(world):
    thread = world.ask(Say("Hello."), Say("Shall I explain?"))
    thread.sees("Hello.")
    thread.say("freeze?", user=ANA)
    thread.sees("Shall I explain?")
    assert not world.redis.client.exists("nod:freeze")
