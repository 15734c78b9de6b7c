"""Plans, grants and locks. Each row is a turn, what happens to it, and the real loop's next step."""

import json

import pytest

from tests.workers.agent.story import call

BEGUN = "work, ana approve, work"
CHECKING = "it reads ill, ok, work, ana approve, ok, work, ok, ok"
ON_HOLD = f"{CHECKING}, after 20, failed"
HOLDS = "other: begin write, other: work"
ABANDONS = "other: begin write, other: unknown"
RAN = "other: begin one, other: work, other: ana approve, other: ok"


@pytest.mark.parametrize(
    ("turn", "story", "step"),
    [
        ("plan write write", "work", "start write:rule"),
        ("plan one/two", "work, ana approve", "wait 100"),
        ("plan one/two", "work, ana approve, ben approve", "start run_plan:votes"),
        ("plan one one", f"{BEGUN}, work, after 90, work", "start one:plan"),
        ("plan one one", f"{BEGUN}, ok, after 50", "ask one"),
        ("plan one one", f"{BEGUN}, ok, after 50, work, ana edit", "wait 100"),
        ("plan one one", f"{BEGUN}, ok, one needs two", "ask one"),
        ("plan one apply", f"{BEGUN}, ok, apply asks", "ask apply"),
        ("plan one/write one/locked one", f"{BEGUN}, ok, ok, failed", "start locked:plan"),
        ("plan one/write one/locked one", f"{BEGUN}, ok, ok, failed, ok", "start write:plan"),
        ("plan one/write one/locked one", f"{BEGUN}, ok, ok, failed, failed", "failed"),
        ("plan one/write one", f"{BEGUN}, ok, unknown", "unknown"),
        ("plan one/write one", f"{BEGUN}, ok, failed, stop", "withdrawn"),
        ("plan one/write check", "", "start read:rule"),
        ("plan one/write check", "ok", "ask run_plan"),
        ("plan one/write check", CHECKING, "wait 10"),
        ("plan one/write check", f"{CHECKING}, after 20, ok", "start write:plan"),
        ("plan one/write check", ON_HOLD, "wait"),
        ("plan one/write check", f"{ON_HOLD}, after 9000, dan undo", "wait"),
        ("plan one/write check", f"{ON_HOLD}, after 9000, ben undo, work", "start write:plan"),
        ("plan one/write check", f"{ON_HOLD}, ben undo, work, after 50", "ask write"),
        ("plan one/write check", f"{ON_HOLD}, ben retry", "start read:plan"),
        ("plan one/write check", f"{ON_HOLD}, ben keep, work", "ok"),
        ("plan read/one check", ON_HOLD, "wait"),
        ("plan one/locked", "work, eve break_glass", "start run_plan:break_glass"),
        ("plan one/two", "work, eve break_glass", "wait 100"),
        ("plan one one", f"work, ana approve, {RAN}", "ask run_plan"),
        ("plan one one", f"{RAN}, {BEGUN}", "start one:plan"),
        ("one", f"work, ana approve, {RAN}", "ask one"),
        ("one", "work, ana deny, eve break_glass", "denied"),
        ("one", "work, ana grant, ok, begin one", "start one:grant"),
        ("one", "work, ana approve, ok, begin one", "ask one"),
        ("one", "work, ana grant, failed, lapse, begin one", "ask one"),
        ("one", "work, ana grant, ok, dan revoke, lapse, begin one", "ask one"),
        ("one", "work, ana grant, ok, after 200", "lapsed"),
        ("one", "work, ana grant, ok, one needs two", "lapsed"),
        ("one", "work, ana grant, ok, begin one one one, ok, ok, lapse", "ask one"),
        ("one", "work, ana grant, ok, begin plan one, work", "wait 100"),
        ("one", "work, ana grant, ok, begin one, a hook asks", "ask one"),
        ("two", "work, ana approve, ben grant, ok, begin two", "ask two"),
        ("schedule_request", "work, ana grant", "wait 100"),
        ("write", HOLDS, "queued"),
        ("write", f"{HOLDS}, work", "wait 1"),
        ("write", f"{HOLDS}, work, after 3600", "wait 15"),
        ("write", f"{HOLDS}, work, ana release", "wait 1"),
        ("write", f"{HOLDS}, work, other: work", "start write:rule"),
        ("write", f"{ABANDONS}, work, dan release", "wait 1"),
        ("write", f"{ABANDONS}, work, ana release", "start write:rule"),
        ("plan read/write", f"{HOLDS}, work", "wait 1"),
        ("plan read", f"plans are locked, {HOLDS}, work", "wait 1"),
        ("plan one", f"{BEGUN}, {HOLDS}, one is locked", "failed"),
    ],
)
def test_the_next_step(new_story, turn, story, step):
    assert new_story().tell(turn, story).work() == step


def test_the_account_of_a_hundred_steps_is_short_and_begins_with_what_is_still_in_effect(new_story):
    story, outcomes = new_story().tell("plan" + " free" * 100), iter(["ok"] * 99 + ["failed"])
    story.run = lambda *_: (next(outcomes), "x" * 5000, False)
    job = story.job("main")
    while not job.done:
        job.step()
    account = story.last("main", "finished")["text"]
    assert account.startswith("The plan failed. Still in effect: step 1, 2")
    assert len(account) < 9000


def test_undo_is_offered_for_a_day(new_story):
    story = new_story().tell("plan one/write", f"{BEGUN}, ok, work, work, after 86390")
    assert story.work() == "wait 10"
    assert offers_undo(story)
    story.happen("main", "after 10")
    assert (story.work(), offers_undo(story)) == ("undo_lapsed", False)
    story.happen("main", "ana undo")
    assert "offered for a day" in story.journals[story.ids["main"]][-1]["answer"]


def test_an_undo_asks_after_a_change_that_began_as_its_plan_ended(new_story):
    story = new_story()
    story.begin("main", [("run_plan", {"title": "t", "steps": [call("one/apply")]}), ("free", {"n": 0})])
    story.settle("main")
    story.happen("main", "ana approve")
    story.settle("main")
    story.happen("main", "ana undo")
    story.settle("child")
    assert story.last("child", "started", "asked")["type"] == "asked"


@pytest.mark.parametrize(("cluster", "step"), [("staging", "started"), ("prod", "asked")])
def test_an_undo_asks_if_its_default_has_changed(new_story, cluster, step):
    def default_to(cluster):
        params = {"n": {"type": "integer"}, "cluster": {"type": "string", "default": cluster}}
        revert = {"description": "Reverts.", "argv": ["true", "{n}", "{cluster}"], "params": params}
        story.settings["tools"]["commands"] = {"revert": revert}
        story.configure(revert={"action": "allow"})

    story = new_story()
    default_to("staging")
    story.tell("plan one/revert", f"{BEGUN}, ok, work, work")
    default_to(cluster)
    story.happen("main", "ana undo")
    story.settle("child")
    assert story.last("child", "started", "asked")["type"] == step
    if step == "asked":
        story.happen("child", "ana approve")
        story.settle("child")
    assert story.last("main", "undo_ended")["outcomes"] == ["ok"]


def offers_undo(story):
    return '"text": "Undo"' in json.dumps(story.nod.check_cards(story.ids["main"]))
