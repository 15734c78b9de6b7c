"""An MCP server's tools take the same path as any other."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report

SERVER = Path(__file__).parents[1] / "workers/tools/mcp/plain_server.py"
CONFIG = f"tools.mcp.ops.command = {json.dumps([sys.executable, str(SERVER)])}\n"


def received(world):
    file = world.folder / "calls"
    return file.read_text().split() if file.exists() else []


def test_a_tool_annotated_read_only_still_gets_a_card(world):
    thread = world.ask(calls(("ops__look", "api")), report)
    thread.card()
    assert "look" not in received(world)
    thread.tap()
    thread.sees("Results: look saw api")


def test_a_server_killed_mid_call_is_outcome_unknown_and_the_next_call_works(world):
    thread = world.ask(calls(("ops__hang", {})), report)
    thread.tap()
    until(lambda: "hang" in received(world))
    os.kill(int((world.folder / "pid").read_text()), signal.SIGKILL)
    thread.sees("Results: outcome unknown")
    following = world.ask(calls(("ops__changed", "db")), report)
    following.tap()
    following.sees("Results: changed saw db")
    assert received(world).count("hang") == 1


@pytest.mark.slow
def test_with_a_server_down_a_worker_serves_other_tools_and_its_card_stays_open(new_world):
    world = new_world(CONFIG).start()
    waiting = world.ask(calls(("ops__look", "api")), report)
    waiting.card()
    (world.folder / "down").touch()
    world.restart()
    world.ask(calls(("get_status", "api")), report).sees("Results: api is up")
    waiting.tap("Approve", user=CARL)  # decides nothing, but wakes the conversation
    waiting.told(CARL, "")
    (world.folder / "down").unlink()
    until(lambda: "MCP server connected" in world.workers[-1].output, 40)
    waiting.tap()
    waiting.sees("Results: look saw api")
    assert (len(waiting.cards), received(world)) == (1, ["look"])


@pytest.mark.slow
def test_a_call_approved_while_its_server_is_down_runs_once_it_is_back(new_world):
    world = new_world(CONFIG).start()
    thread = world.ask(calls(("ops__look", "api")), report)
    thread.card()
    (world.folder / "down").touch()
    world.restart()
    thread.tap()
    until(lambda: "MCP call waits" in world.workers[-1].output)
    (world.folder / "down").unlink()
    thread.sees("Results: look saw api")
    assert (len(thread.cards), received(world)) == (1, ["look"])


@pytest.mark.slow
def test_a_call_that_waits_for_its_server_is_not_sent_after_a_freeze(new_world):
    world = new_world(CONFIG).start()
    thread = world.ask(calls(("ops__look", "api")), report)
    thread.card()
    (world.folder / "down").touch()
    world.restart()
    thread.tap()
    until(lambda: "MCP call waits" in world.workers[-1].output)
    world.slack.command(ANA, thread.channel, "freeze")
    until(lambda: world.redis.client.exists("nod:freeze"))
    (world.folder / "down").unlink()
    thread.sees("It did not run: Nod was frozen")
    assert received(world) == []
