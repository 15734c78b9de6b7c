"""`nod report` and `/nod report`, on the trail that real runs leave."""

import json
import shutil

import pytest

from nod_demo.model import Say
from tests.e2e.test_triggers import ALERTS, ENV, roots, trigger, with_channel
from tests.harness.alerts import alert, deliver, notification
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, GUEST, World, plan, step

CONFIG = "prices.test = { input = 3, output = 15 }\n" + trigger("pages")
USED = (1000, 100)


def costing(reply):
    return Say(reply.text, reply.calls, usage=USED)


def fires(world, *replies, name=""):
    thread = world.thread(*map(costing, replies), channel=ALERTS)
    thread.alert = alert(name + thread.tag)
    deliver(world, notification(thread.alert))
    thread.root = until(lambda: roots(world, thread.tag))[0]
    return thread


def reported(world, *words):
    status, output = world.nod("report", "--json", *words)
    assert status == 0, output
    return json.loads(output)


def in_slack(world, channel, words="report"):
    known = len(world.slack.messages(channel))
    world.slack.command(CARL, channel, words)
    return until(lambda: [m for m in world.slack.messages(channel)[known:] if m.only_for == CARL])[0]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """One alert is fixed and another is noise. In another channel, one plan is denied and one undone."""
    with World(tmp_path_factory.mktemp("world"), CONFIG, env=ENV, lease="15s") as world:
        with_channel(world)
        world.start()
        fixed = fires(world, plan(step("restart", "api"), {"until_resolved": "1m"}), Say("It is fixed."))
        fixed.tap()
        until(lambda: world.ran("api"))
        deliver(
            world, notification(fixed.alert | {"status": "resolved", "endsAt": alert("", 50)["startsAt"]})
        )
        world.answer, world.fixed = fixed.sees("It is fixed."), fixed
        fires(world, Say("Cause: a blip\nVerdict: noise"), name="<!channel> ").sees("Verdict: noise")
        world.other = world.channel()
        for label in ("Deny", "Approve"):
            change = plan(step("drain", "n1", undo=("notify", "n1")))
            thread = world.ask(costing(change), costing(Say("Over.")), channel=world.other)
            thread.tap(label)
            thread.sees("Over.")
        assert thread.sees("Over.").buttons == []
        until(lambda: "Undo" in thread.card().buttons)
        thread.tap("Undo")
        until(lambda: world.ran("n1") == ["drain", "notify"] or thread.cards[1:])
        if thread.cards[1:]:
            thread.tap(index=1)
        until(lambda: world.ran("n1") == ["drain", "notify"])
        world.settle()
        yield world


def test_the_report_counts_what_happened(world):
    assert world.answer.buttons == ["Right", "Wrong"]
    for user, label, told in ((BEN, "Wrong", "wrong"), (ANA, "Right", "right"), (GUEST, "Wrong", "")):
        world.slack.tap(user, world.answer, label)
        world.fixed.told(user, told and f"marked that conclusion {told}")
    report = reported(world)
    pages, other = report["triggers"]["pages"], report["channels"][world.other]
    assert pages == report["channels"][ALERTS] and report["gaps"] == []
    assert (pages["incidents"], pages["right"], pages["wrong"], pages["plans_verified"]["value"]) == (
        2,
        1,
        0,
        1,
    )
    assert 0 < pages["time_to_card"]["median"] < pages["time_to_verified_fix"]["median"]
    assert 0 < pages["waiting_for_people"]["total"] < pages["time_to_verified_fix"]["median"]
    assert [other[f"plans_{what}"] for what in ("run", "approved", "denied", "undone")] == [1, 1, 1, 1]
    assert other["time_to_card"]["median"] is None and (other["incidents"], other["requests"]) == (0, 2)
    assert [each["called_noise"]["value"] for each in report["noisiest_alerts"]] == [0, 1]
    assert report["models"]["test"]["replies"] == 7
    assert report["total"]["tokens"] == {"value": 7700, "complete": True}
    assert report["total"]["cost"] == {"value": 7 * 0.0045, "complete": True}


@pytest.mark.slow
def test_slack_is_told_only_of_its_channel(world):
    here, there = in_slack(world, ALERTS), in_slack(world, world.other, "Report 7d")
    assert "Incidents: 2" in here.shown and "Tokens: 3,300" in here.shown and world.fixed.tag in here.shown
    assert not here.pings
    assert "Plans undone: 1" in there.shown and "Incidents: 0" in there.shown and "case-" not in there.shown


@pytest.mark.slow
def test_the_archive_is_read_and_its_absence_is_told(world):
    before = reported(world)
    assert world.nod("audit", "archive", "--to", "archive")[0] == 0
    assert reported(world) | {"since": ""} == before | {"since": ""}
    assert reported(world, "--since", "2099-01-01")["total"]["incidents"] == 0
    rows = [" ".join(line.split()) for line in world.nod("report")[1].splitlines()]
    assert {"Incidents 2", "Trigger pages", "test 7 7,000 700 0.03"} <= set(rows), rows
    shutil.rmtree(world.folder / "archive")
    assert "is missing" in world.nod("report")[1]
    assert "cannot read the audit trail's archive" in in_slack(world, ALERTS).shown
