"""`nod runs`, against a whole installation."""

import json
import re

import pytest

from nod_demo.slack import Error
from tests.harness.processes import until
from tests.harness.world import CARL, calls, report

CONFIG = """
subagents.helper = { description = "Helps", tools = ["restart"] }
"""


def listed(world, *options):
    return json.loads(world.nod("runs", "list", "--json", *options)[1])


def test_purging_a_running_call_says_so_and_records_it_even_with_a_broken_config(new_world):
    world = new_world().start()
    with world.holding("cut"):
        thread = world.ask(calls(("notify", "cut")), report)
        until(lambda: world.ran("cut"))
        world.configure("bogus = 1\n")
        assert "notify had started" in world.nod("runs", "purge", thread.id)[1]
    last = json.loads(world.nod("audit", "export")[1].splitlines()[-1])
    assert (last["kind"], last["tool"], last["outcome"]) == ("outcome", "notify", "unknown")


@pytest.mark.slow
@pytest.mark.parametrize("sessions", [False, True])
def test_a_purged_run_keeps_no_button(world, sessions):
    if not sessions:
        world.slack.intercept = lambda method, _: (
            Error("not_allowed") if method.startswith("agents.") else None
        )
    (waiting := world.ask(calls(("restart", "purged")), report)).card()
    with world.holding("purged"):
        running = world.ask(calls(("notify", "purged")), report)
        (approved := world.ask(calls(("drain", "purged")), report)).tap()
        until(lambda: running.progress and "drain" in world.ran("purged") and approved.card().buttons == [])
        for thread in (waiting, running, approved):
            assert world.nod("runs", "purge", thread.id)[0] == 0
            until(lambda t=thread: not any(each.buttons for each in world.slack.messages(t.channel)))
            until(lambda t=thread: not world.slack.statuses.get((t.channel, t.root.ts)))
    waiting.sees("removed this conversation")
    approved.sees("the outcome is unknown")
    assert "overflow" not in str([each.blocks for each in approved.posts])


def test_a_run_is_listed_and_told(world):
    thread = world.ask(calls(("restart", "api")), report, text="go \x1b[2J\u202e")
    thread.card()
    [row] = listed(world, "--status", "waiting")
    assert (row["id"], row["requester"], row["channel"]) == (thread.id, CARL, thread.channel)
    thread.tap()
    thread.sees("Results")

    table = world.nod("runs", "list")[1]
    assert re.search(f"{thread.id} .* finished .* go ", table)
    link = f"https://x.slack.com/archives/{thread.channel}/p1000000000000001?thread_ts={thread.root.ts}&cid=C"
    timeline = world.nod("runs", "show", link)[1]
    assert re.search(
        r"(?s)Carl.*needs 1 of.*Ana .* voted to approve.*restart \(call .*\): ok in \d", timeline
    )
    assert (table + timeline).replace("\n", "").isprintable()


def test_a_damaged_run_is_shown_and_purged_with_its_subagent(world):
    task = world.thread(calls(("restart", "db")), report)
    thread = world.ask(calls(("delegate", {"role": "helper", "task": task.tag})), report)
    thread.card()
    world.settle()
    id, redis = thread.id, world.redis.client
    redis.rpush(f"nod:journal:{id}", "damaged")
    shown = json.loads(world.nod("runs", "show", id, "--json")[1])
    [child] = shown["subagents"]
    assert shown["status"] == shown["events"][-1]["type"] == "unreadable"
    assert f"Purge {id}" in world.nod("runs", "purge", child)[1]

    link = f"https://x.slack.com/archives/{thread.channel}/p{thread.root.ts.replace('.', '')}"
    assert "1 waiting call(s)" in world.nod("runs", "purge", link)[1]
    assert not redis.exists(f"nod:journal:{id}", f"nod:journal:{child}", "nod:waiting")


def test_listing_folds_only_what_it_needs(new_world):
    world = new_world(redis=("--appendonly", "no"))
    fill = """for n = 0, 4999 do
      local head = '{"v":1,"at":' .. n .. ',"type":'
      redis.call('RPUSH', 'nod:journal:' .. n,
        head .. '"received","id":"a","user":"U1","place":{"channel":"C1"},"text":"hi"}',
        head .. '"said","of":"a","person":{"id":"U1"},"text":"hi"}')
      if n > 0 then redis.call('RPUSH', 'nod:journal:' .. n, head .. '"heard","count":1,"prompt":"p"}',
        head .. '"replied","reply":{"stop":"done","text":"Hello"}}') end
    end"""
    world.redis.client.eval(fill, 0)
    world.redis.client.config_resetstat()
    assert [row["id"] for row in listed(world, "--limit", "2")] == ["4999", "4998"]
    assert [row["id"] for row in listed(world, "--status", "running")] == ["0"]
    assert world.redis.client.info("commandstats")["cmdstat_lrange"]["calls"] == 3
    assert "raise --limit" in world.nod("runs", "list")[1]
    assert "raise --limit" not in world.nod("runs", "list", "--status", "running")[1]
