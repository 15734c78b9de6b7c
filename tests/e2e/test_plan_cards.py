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
    assert card.shown.splitlines()[:5] == [
        "Plan: Roll out v2",
        "Every roll step has version: v2, Runs as: echo roll ⟨node⟩ --to=v2",
        *(f"{n}. roll node: node-{n}" for n in (1, 2, 3)),
    ]
    assert card.shown.splitlines()[14:17] == [
        "Way back (as planned), if a step or a check fails:",
        "Every roll undo has version: v1, Runs as: echo roll ⟨node⟩ --to=v1",
        "\N{EM SPACE}Step 12: roll node: node-12",
    ]
    world.slack.command(ANA, channel := world.channel(), "pending")
    assert "|Plan: Roll out v2> (12 steps" in until(lambda: world.slack.messages(channel))[0].shown


def test_one_step_that_differs_is_never_hidden(world):
    card = world.ask(rolling(odd_one="v3"), report).card()
    assert "7. roll node: node-7, version: v3" in card.shown
    assert "8. roll node: node-8, version: v2" in card.shown


def test_checks_previews_and_missing_undos_are_shown(world):
    (world.folder / "spec").write_text("replicas: 2\nimage: api\n")
    check = step("get_status", "api") | {"until": 'result == "up"', "within": "5m", "every": "10s"}
    card = world.ask(plan(step("apply", {"file": "spec"}), check, title="<!here> *now*"), report).card()
    assert card.shown.splitlines()[1:9] == [
        "1. apply file: spec, Runs as: true spec",
        *("Its preview", "replicas: 2", "image: api"),
        '2. Check (as planned): the result is "up" within 5m.',
        '\N{EM SPACE}Now: the result is "api is up"',
        '\N{EM SPACE}Every 10s, get_status name: api, passes when: result == "up"',
        "No undo.",
    ]
    assert "here" not in card.pings


def test_a_long_plan_is_approved_from_a_review_of_all_of_it(world):
    thread = world.ask(rolling(100), report)
    assert thread.card().buttons == ["Review", "Deny"]
    assert "Every roll step has version: v2" in thread.card().shown
    thread.tap("Review")
    seen = ""
    while (modal := world.slack.modal(ANA))["submit"]["text"] == "Next page":
        seen += shown(modal["blocks"]) + "\n"
        world.slack.submit(ANA)
    seen += shown(modal["blocks"])
    assert all(f"\n{n}. roll node: node-{n}\n" in seen for n in range(1, 101))
    assert all(f"Step {n}: roll node: node-{n}\n" in seen for n in range(1, 101))
    world.slack.submit(ANA)
    card = thread.sees("Done: 100 of 100 steps", 60)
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
    thread.sees("Failed after 2 of 3 steps.\nUndone: step 1, 2.")
    assert all(text in card.shown for text in ("↩️ 1. restart", "❌ 3. drain", "pods would not leave"))
    assert card.buttons == []


def test_undo_is_a_new_request_and_is_offered_once(world):
    steps = [step("restart", f"undo-{n}", undo=("drain", f"undo-{n}")) for n in (1, 2)]
    thread = world.ask(plan(*steps), report, Say("Yes, undone."))
    thread.tap()
    until(lambda: thread.card().buttons == ["Undo"])
    for tap in [world.slack.tap_payload(CARL, thread.card(), "Undo") for _ in range(2)]:
        world.slack.send(tap)
    thread.told(CARL, "until one starts")
    assert "Plan: Undo: The change" in thread.card(1).shown
    assert thread.sees("asked to undo it").buttons == []
    assert world.ran("undo-1", "undo-2") == ["restart"] * 2
    thread.tap(index=1)
    thread.sees("Undo: The change: ok")
    assert [each["name"] for each in world.ledger() if each["tool"] == "drain"][-2:] == ["undo-2", "undo-1"]
    assert "Still in effect" not in thread.sees("Undone: step 1, 2.").shown
    thread.say("is it undone?")
    thread.sees("Yes, undone.")
    assert "Carl tapped Undo on “The change”" in "".join(thread.requests[-1].texts)
    assert len(thread.cards) == 2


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
    thread.sees("Done: 2 of 2")


def test_a_plan_that_slack_refuses_at_full_length_goes_through_review(world):
    def refuse(method, arguments):
        too_long = method == "chat.postMessage" and len(json.dumps(arguments["blocks"])) > 6000
        return Error("msg_blocks_too_long") if too_long else None

    world.slack.intercept = refuse
    assert world.ask(rolling(), report).card().buttons == ["Review", "Deny"]
