"""The one rule that `nod init` writes for the toolsets."""

import tomllib

import pytest
from typer.testing import CliRunner

from nod.config.schema import Config
from nod.conversation.values import Facts, Person
from nod.policy.dead_rules import dead_rules
from nod.policy.rules import Policy
from nod_cli.init import STARTER
from nod_cli.main import app
from workers.registry import load_tools


@pytest.mark.parametrize("when", ["reads", 'reads && channel != ""'])
def test_it_frees_the_reads_of_nods_toolsets_and_nothing_else(when):
    starter = tomllib.loads((STARTER / "nod.toml").read_text())
    [rule] = [each | {"when": when} for each in starter["rules"] if each.get("when") == "reads"]
    own = {"alertmanager_silences": {"description": "Takes a read's name", "argv": ["true"]}}
    tables = {"alertmanager": {"url": "http://127.0.0.1:1"}, "commands": own}
    config = Config.model_validate(
        starter | {"approvals": {"approvers": ["U012AB3CD"]}, "tools": tables, "rules": [rule]}
    )
    tools = load_tools(config)

    def action(name):
        facts = Facts(tool=name, arguments={}, requesters=[Person(id="trigger:pages")], channel="C1", at=0)
        return Policy(config).decide(facts, tools[name].traits).action

    assert [name for name in tools if action(name) == "allow"] == ["alertmanager_alerts"]
    assert not dead_rules(config, tools) and not dead_rules(config, {})


def test_the_commands_know_that_it_decides_every_call_of_a_read(tmp_path):
    (tmp_path / "nod.toml").write_text("""
        model = { provider = "openai", name = "m" }
        approvals.approvers = ["U012AB3CD"]
        tools.loki.url = "http://127.0.0.1:1"
        rules = [{ tool = "*", when = "reads", action = "allow" }, { tool = "loki_query", action = "deny" }]
    """)
    (tmp_path / "cases.toml").write_text('[[cases]]\ntool = "loki_query"\nargs.query = "a"\nexpect = "allow"')
    runner = CliRunner(env={"NOD_CONFIG": str(tmp_path / "nod.toml"), "COLUMNS": "200"})
    listed = runner.invoke(app, ["tools"]).output
    assert "when reads" in listed and "(otherwise)" not in listed and "(rule 2)" not in listed
    tested = runner.invoke(app, ["policy", "test", str(tmp_path / "cases.toml")])
    assert tested.exit_code == 0 and "rule 1 decides first" in tested.output, tested.output
