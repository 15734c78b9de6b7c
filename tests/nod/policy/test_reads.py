"""The one rule that `nod init` writes for the toolsets."""

import tomllib

import pytest

from nod.config.schema import Config
from nod.conversation.values import Facts, Person
from nod.policy.dead_rules import dead_rules
from nod.policy.rules import Policy
from nod_cli.init import STARTER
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
