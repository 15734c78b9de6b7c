"""Approve for a while: what that covers, who can see it, and how it ends."""

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, calls, plan, report, step

CONFIG = """
[[rules]]
tool = "restart"
action = "ask"
grant = "1h"
grant_any = ["name"]
grant_uses = 3

[[rules]]
tool = "drain"
when = 'args.name == "brief"'
action = "ask"
grant = "1s"

[[rules]]
tool = "drain"
action = "ask"
quorum = 2
grant = "30m"
grant_any = ["fail"]
"""
HOUR = "Approve for 1h"


def restart(name, **more):
    return calls(("restart", {"name": name} | more))


def grants(world, user):
    channel = world.channel()
    world.slack.command(user, channel, "Grants")
    return until(lambda: world.slack.messages(channel))[0].shown


def endings(thread):
    return until(lambda: [record["reason"] for record in thread.audit if record["kind"] == "grant_ended"])


def test_calls_under_a_grant_or_in_a_plan_can_be_replayed(world):
    granted = world.ask(restart("past-card"), restart("past-grant"), report)
    planned = world.ask(plan(step("restart", "past-step", undo=("notify", "past-undo"))), report)
    granted.tap(HOUR)
    planned.tap()
    for thread in (granted, planned):
        thread.sees("Results")
    rule = '[[rules]]\ntool = "*"\naction = "deny"\n'
    draft = world.folder / "draft.toml"
    draft.write_text((world.folder / "nod.toml").read_text().partition("[[rules]]")[0] + rule)
    changes = world.nod("policy", "replay", str(draft))[1]
    assert [changes.count(f"past-{each}") for each in ("card", "grant", "step", "undo")] == [1] * 4


def test_a_grant_covers_its_uses_and_lists_them(world):
    thread = world.ask(*(restart(f"use-{n}") for n in range(5)), report)
    assert thread.card().buttons == ["Approve", HOUR, "Deny"]
    covers = f"3 more calls of `restart` in this thread, asked by <@{CARL}>, with the same arguments except `name`."
    assert covers in thread.card().shown
    thread.tap(HOUR)
    assert "use-4" in thread.card(1).shown
    card = thread.sees("The grant has ended: it was used up.")
    until(lambda: all(f'restart(name="use-{n}"): ok' in card.shown for n in (1, 2, 3)))
    assert (card.buttons, world.ran(*(f"use-{n}" for n in range(5)))) == ([], ["restart"] * 4)
    assert endings(thread) == ["it was used up"]


def test_other_arguments_requesters_and_threads_still_ask(world):
    thread = world.ask(
        restart("scope"), restart("scope", note="other"), Say("Done."), restart("scope"), report
    )
    thread.tap(HOUR)
    thread.tap("Deny", index=1)
    thread.sees("Done.")
    thread.say("again", user=BEN)
    assert "Approve" in thread.card(2).buttons
    assert "Approve" in world.ask(restart("scope"), report).card().buttons
    assert world.ran("scope") == ["restart"]


def test_a_card_that_was_waiting_runs_under_the_grant(world):
    thread = world.ask(calls(("restart", "pair-1"), ("restart", "pair-2")), report)
    thread.card(1)
    thread.tap(HOUR)
    thread.sees("Results: restarted pair-1 | restarted pair-2")
    until(lambda: "Covered by a grant" in thread.card(1).shown)
    assert thread.card(1).buttons == []


@pytest.mark.parametrize("how", ["revoked it", "said stop"])
def test_revoke_or_stop_ends_a_grant(world, how):
    thread = world.ask(restart(how), Say("Done."), restart(how), report)
    thread.tap(HOUR)
    thread.sees("Done.")
    until(lambda: thread.card().buttons == ["Revoke"])
    thread.say("grants")
    assert f'{how}"), with any name, for <@{CARL}>' in thread.told(CARL, "3 of 3 calls left").shown
    thread.tap("Revoke", user=CARL) if how == "revoked it" else thread.say("stop")
    assert thread.sees(f"The grant has ended: Carl {how}.").buttons == []
    assert how not in grants(world, CARL)
    thread.say("again")
    assert "Approve" in thread.card(1).buttons
    assert (world.ran(how), endings(thread)) == (["restart"], [f"Carl {how}"])


def test_a_grant_ends_by_itself_at_its_time(world):
    thread = world.ask(calls(("drain", "brief")), report)
    thread.tap("Approve for 1s")
    assert thread.sees("The grant has ended: its time was up.").buttons == []


def test_a_quorum_grants_together_and_a_failure_ends_it(world):
    drain, failing = calls(("drain", "both")), calls(("drain", {"name": "both", "fail": True}))
    thread = world.ask(drain, failing, drain, report)
    thread.tap("Approve for 30m")
    thread.sees(f"Approved for 30m by <@{ANA}>")
    assert world.ran("both") == []
    thread.tap("Approve for 30m", user=BEN)
    thread.sees("The grant has ended: a call did not succeed.")
    thread.card(1)
    assert (world.ran("both"), endings(thread)) == (["drain", "drain"], ["a call did not succeed"])


def test_one_plain_approval_means_no_grant(world):
    thread = world.ask(calls(("drain", "mixed")), calls(("drain", "mixed")), report)
    thread.tap("Approve for 30m")
    thread.tap(user=BEN)
    thread.sees("only this call is approved")
    thread.tap(index=1)
    until(lambda: thread.card(1).buttons == ["Approve", "Deny"])
    assert world.ran("mixed") == ["drain"]


def test_a_private_channels_grant_is_listed_only_for_its_members(world):
    thread = world.ask(restart("hidden"), report, channel=world.channel(private=True, members=[ANA, CARL]))
    thread.tap(HOUR)
    thread.sees("Results")
    assert "hidden" in grants(world, ANA)
    assert "hidden" not in grants(world, DORA)


def test_a_grant_outlives_a_restart_but_not_a_change_of_its_rule(new_world):
    world = new_world(CONFIG).start()
    thread = world.ask(restart("a"), Say("One."), restart("b"), Say("Two."), restart("c"), report)
    thread.tap(HOUR)
    thread.sees("One.")
    world.settle()
    world.restart()
    thread.say("next")
    thread.sees("Two.")
    assert "2 of 3 calls left" in grants(world, ANA)
    thread.sees("this grant covers up to 2 more calls")
    world.restart(CONFIG.replace("grant_uses = 3", "grant_uses = 4"))
    assert "No grant is in force" in grants(world, ANA)
    thread.say("next")
    thread.sees("The grant has ended: its rule or its tool changed.")
    thread.card(1)
    assert world.ran("a", "b", "c") == ["restart"] * 2
