import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

DEPLOYED_MANIFEST = Path(__file__).parents[2] / "deploy" / "slack-manifest.json"


def test_init_gives_the_deployed_manifest_as_a_file_and_a_link(nod, tmp_path):
    linked = re.search(r"manifest_json=(\S+)", nod("init").stdout)[1]
    assert json.loads(unquote(linked)) == json.loads(DEPLOYED_MANIFEST.read_text())
    assert (tmp_path / "slack-manifest.json").read_text() == DEPLOYED_MANIFEST.read_text()


def test_init_overwrites_nothing(nod, tmp_path):
    (tmp_path / "ops.py").write_text("mine")
    assert nod("init").returncode == 0
    assert (tmp_path / "ops.py").read_text() == "mine"
    assert (tmp_path / "nod.toml").exists()


def test_an_unfilled_starter_says_what_to_do(nod):
    nod("init")
    result = nod("up")
    assert result.returncode == 78
    assert result.stderr.count("Copy member ID") == 1
    assert "Traceback" not in result.stderr


def test_tools_shows_the_rules_and_takes_no_text_for_markup(nod, tmp_path):
    nod("init")
    config = tmp_path / "nod.toml"
    command = '[tools.commands.hi]\ndescription = "[/bold] :smile:"\nargv = ["true"]\n'
    config.write_text(config.read_text().replace("approvers = []", 'approvers = ["U1"]') + command)
    listing = nod("tools").stdout
    assert re.search(r"get_disk_usage +allow, read-only \(rule 1\)", listing)
    assert re.search(r"add_note +ask", listing)
    assert "[/bold] :smile:" in listing


@pytest.mark.parametrize(
    ("side", "foreign"), [("bot", "workers.registry"), ("workers", "slack_sdk")], ids=["bot", "worker"]
)
def test_each_side_loads_only_its_own_code(spawn, side, foreign):
    process = spawn(f"import sys, nod_cli.main, {side}.serve; print({foreign!r} in sys.modules)")
    assert process.stdout.readline() == "False\n"
