"""The demo's scripted model and example tools, without its page."""

import json
import shutil

import httpx
import pytest

from nod_demo.agent import EXAMPLE, supervised
from nod_demo.monitor import Monitor
from nod_demo.script import script
from tests.harness.processes import until


@pytest.mark.slow
def test_twelve_nodes_take_one_tap_and_a_bad_release_rolls_itself_back(new_world):
    world = new_world(
        "[[rules]]" + (EXAMPLE / "nod.toml").read_text().partition("[[rules]]")[2],
        "openai",
        env={"NOD_DEMO_DEPLOY_SECONDS": "0"},
    )
    for name in ("api.py", "api.toml", "ops.py"):
        shutil.copy(EXAMPLE / name, world.folder)
    world.model.script = script

    def releases():
        return list(json.loads((world.folder / "api.json").read_text())["nodes"].values())

    with supervised(world.folder / "api.py"):
        world.start()
        good = world.ask(text="roll out V2")
        good.card()
        assert releases() == ["v1"] * 12
        good.tap()
        good.sees("The plan succeeded")
        assert releases() == ["v2"] * 12

        bad = world.ask(text="try v3")
        bad.tap()
        until(lambda: releases() == ["v3"] * 3 + ["v2"] * 9)
        bad.sees("The plan failed. Its undos ran.")
        assert releases() == ["v2"] * 12
        assert len(good.cards) == len(bad.cards) == 1


def test_breaking_the_api_fires_a_new_alert_or_says_why_not(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monitor, sent = Monitor(tmp_path), []
    monitor.send = lambda status, since: sent.append(status)

    def refuse(*_):
        raise httpx.ConnectError("The bot is away.")

    with supervised(tmp_path / "api.py"):
        monitor.break_service()
        monitor.ops._switch(7, "v3")  # as a plan that was stopped leaves it
        monitor.break_service()
        assert sent == ["firing", "resolved", "firing"]
        monitor.send = refuse
        with pytest.raises(RuntimeError, match="did not take the alert"):
            monitor.break_service()
