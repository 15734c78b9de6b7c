"""What people see of a plan, and its Undo."""

import json

from nod_demo.model import Say
from nod_demo.slack import Error
from nod_demo.slack.display import shown
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, plan, report, step

CONFIG = """
[tools.commands.roll]
description = "Roll a node"
argv = ["echo", "roll", "{node}", "--to={version}"]
params.node = { type = "string" }
params.version = { type = "string" }

[tools.commands.apply]
description = "Apply a file"
argv = ["true", "{file}"]
preview = ["cat", "{file}"]
params.file = { type = "string" }
"""


def rolling(count=12, odd_one="v2"):
    def roll(n, version):
        return "roll", {"node": f"node-{n}", "version": version}

    steps = (step(*roll(n, odd_one if n == 7 else "v2"), undo=roll(n, "v1")) for n in range(1, count + 1))
    return plan(*steps, title="Roll out v2")


def test_twelve_similar_steps_say_what_they_share_once(world):
    card = world.ask(rolling(), report).card()
    assert (card.buttons, card.menu) == (["Approve", "Deny"], ["Deny with note", "Stop"])
    assert card.text == "Approve? Plan: Roll out v2 (12 steps: roll)"
    nodes = [f"node-{n}" for n in range(1, 13)]
    assert card.shown.splitlines()[:5] == [
        "Plan: Roll out v2",
        "Every roll step has version: v2, Runs as: echo roll ⟨node⟩ --to=v2",
        f"1\N{EN DASH}12. roll each node: {', '.join(nodes)}",
        "Way back (as planned), if it fails: roll each, in reverse, with the same node",
        "Every roll undo has version: v1, Runs as: echo roll ⟨node⟩ --to=v1",
    ]
    world.slack.command(ANA, channel := world.channel(), "pending")
    assert "|Plan: Roll out v2> (12 steps" in until(lambda: world.slack.messages(channel))[0].shown


def test_one_step_that_differs_is_never_hidden(world):
    card = world.ask(rolling(odd_one="v3"), report).card()
    assert "7. roll node: node-7, version: v3" in card.shown
    assert "8. roll node: node-8, version: v2" in card.shown


def test_undos_that_do_not_mirror_their_steps_are_listed(world):
    steps = [step("restart", name, undo=("drain", undone)) for name, undone in ("aa", "bb", "cx")]
    assert "Step 3\N{EN DASH}1: drain each name: x, b, a" in world.ask(plan(*steps), report).card().shown


def test_checks_previews_and_missing_undos_are_shown(world):
    (world.folder / "spec").write_text("replicas: 2\nimage: api\n")
    check = step("get_status", "api") | {"until": 'result == "up"', "within": "5m", "every": "10s"}
    card = world.ask(plan(step("apply", {"file": "spec"}), check, title="<!here> *now*"), report).card()
    assert card.shown.splitlines()[1:8] == [
        "1. apply file: spec, Runs as: true spec",
        *("Its preview", "replicas: 2", "image: api"),
        '2. Check: the result is "up" within 5m (now "api is up")',
        'Check (as planned), every 10s: get_status name: api, passes when: result == "up"',
        "No undo.",
    ]
    assert "here" not in card.pings


def test_a_long_plan_is_approved_from_a_review_of_all_of_it(world):
    thread = world.ask(rolling(100), report)
    assert thread.card().buttons == ["Review", "Deny"]
    assert "Every roll step has version: v2" in thread.card().shown
    assert "roll each, in reverse" in thread.card().shown
    thread.tap("Review")
    seen = ""
    while (modal := world.slack.modal(ANA))["submit"]["text"] == "Next page":
        seen += shown(modal["blocks"]) + "\n"
        world.slack.submit(ANA)
    seen += shown(modal["blocks"])
    assert f"each node: {', '.join(f'node-{n}' for n in range(1, 101))}\n" in seen
    assert "Every roll undo has version: v1" in seen
    world.slack.submit(ANA)
    card = thread.sees("✅ Done.", 60)
    assert "✅ 100. roll" in card.shown
    assert card.updates < 25


def test_the_checklist_follows_the_run(world):
    steps = [step("restart", f"live-{n}", undo=("notify", f"live-{n}")) for n in (1, 2)]
    thread = world.ask(plan(*steps, step("drain", {"name": "live-3", "fail": True})), Say("Sorry."))
    with world.holding("live-2"):
        thread.tap()
        card = thread.sees("⏳ 2. restart")
        assert ("✅ 1. restart" in card.shown, "▫️ 3. drain" in card.shown, card.buttons) == (True, True, [])
        until(lambda: "Step 2 of 3: Running `restart`" in card.shown and thread.progress)
        assert "Step" not in thread.progress[0].shown
    thread.sees("The change\n❌ Rolled back: drain (name: live-3, fail: true) failed.")
    assert all(text in card.shown for text in ("↩️ 1. restart", "❌ 3. drain", "pods would not leave"))
    assert card.buttons == []


def test_undo_is_a_new_request_and_is_offered_once(world):
    steps = [step("restart", f"undo-{n}", undo=("drain", f"undo-{n}")) for n in (1, 2)]
    thread = world.ask(plan(*steps), report, Say("Yes, undone."))
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo"])
    for tap in [world.slack.tap_payload(CARL, thread.card(), "Undo") for _ in range(2)]:
        world.slack.send(tap)
    thread.told(CARL, "each undo starts only once")
    assert thread.card(1).shown.startswith("Undo: The change") and "No undo" not in thread.card(1).shown
    assert thread.sees("Undo asked for by").buttons == []
    assert world.ran("undo-1", "undo-2") == ["restart"] * 2
    thread.tap(index=1)
    assert thread.sees("Undo: The change: ok").shown == "Undo: The change: ok"
    assert [each["name"] for each in world.ledger() if each["tool"] == "drain"][-2:] == ["undo-2", "undo-1"]
    card = thread.sees(f"The change\n↩️ Undone by <@{CARL}>").shown
    assert "Still in effect" not in card and "Done" not in card
    thread.say("is it undone?")
    thread.sees("Yes, undone.")
    assert "Carl tapped Undo on “The change”" in "".join(thread.requests[-1].texts)
    assert len(thread.cards) == 2


def test_an_undo_that_fails_leaves_no_green_card(world):
    failing = step("restart", "stuck", undo=("drain", {"name": "stuck", "fail": True}))
    thread = world.ask(plan(failing), report)
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo"])
    thread.tap("Undo")
    thread.tap(index=1)
    card = thread.sees("❌ Undo failed").shown
    assert "Still in effect: restart (name: stuck)." in card and "Done" not in card


def test_a_steps_own_card_names_its_plan_and_cannot_be_edited(world):
    thread = world.ask(plan(step("notify", "ahead"), step("restart", "own"), title="Bounce"), report)
    with world.holding("ahead"):
        thread.tap()
        until(lambda: world.ran("ahead"))
        other = world.ask(calls(("restart", "own")), report)
        other.tap()
        other.sees("Results")
    assert "Step 2 (restart) of the plan “Bounce”" in thread.card(1).shown
    thread.sees("Step 2 of 2: Waiting for approval on a card of its own")
    assert "Edit" not in thread.card(1).menu
    thread.tap(index=1)
    thread.sees("✅ Done.")


def test_a_plan_that_slack_refuses_at_full_length_goes_through_review(world):
    def refuse(method, arguments):
        too_long = method == "chat.postMessage" and len(json.dumps(arguments["blocks"])) > 6000
        return Error("msg_blocks_too_long") if too_long else None

    world.slack.intercept = refuse
    assert world.ask(rolling(odd_one="v3"), report).card().buttons == ["Review", "Deny"]
