import random
from types import SimpleNamespace

import pytest

from nod.config.schema import Config
from nod.conversation.values import Definition, ToolSpec
from nod.policy.dead_rules import dead_rules
from nod.policy.rules import PLAIN, Traits, rules_for


def tool(name, traits=PLAIN, closed=True):
    schema = {"properties": {"text": {}}} | ({"additionalProperties": False} if closed else {})
    spec = ToolSpec(name=name, description="", parameters=schema)
    return SimpleNamespace(traits=traits, definition=Definition(spec=spec, implementation=""))


TOOLS = {name: tool(name) for name in ("get_logs", "get_secret", "set_secret", "cite")} | {
    "python": tool("python", Traits(harmless=True, pauses=True)),
    "time__now": tool("time__now", closed=False),
}


def config(rules, saved=False):
    return Config(
        model={"provider": "openai", "name": "test"},
        approvals={"approvers": ["U0ANA0001"]},
        clients={"ci": {"secret_env": "CI", "channel": "C0DEPLOYS"}},
        tools={"python": {"saved_tools": saved}, "mcp": {"db": {"command": ["db-server"]}}},
        rules=rules,
    )


def rule(action, tool, **keys):
    return {"action": action, "tool": tool, **keys}


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ([rule("allow", "get_*"), rule("deny", "get_secret")], "never reached, because rule 1"),
        ([rule("allow", "get_*"), rule("deny", ["cite", "get_secret"])], "'get_secret' is never"),
        ([rule("ask", "cite", when="true"), rule("deny", "cite", when="true")], "never reached"),
        ([rule("allow", "ci.*"), rule("deny", "ci.Bash")], "never reached"),
        ([rule("ask", "*"), rule("deny", "ci.*")], "never reached"),
        ([rule("deny", "cd.*")], "matches no tool"),
        ([rule("deny", "loki_query")], "matches no tool"),
        ([rule("allow", "*.Bash")], "matches no tool"),
        ([rule("deny", "pyth*")], "matches only python"),
        ([rule("deny", "cite", when='args.txt == "a"')], "args.txt is no parameter"),
        ([rule("deny", "get_*", when='"txt" in args')], "args.txt is no parameter"),
        ([rule("ask", "cite", lock="args['txt']")], "args.txt is no parameter"),
        ([rule("ask", "python", lock="'one'")], "lock is ignored for python"),
        ([rule("allow", "get_*"), rule("deny", "?et_secret")], None),
        ([rule("allow", "cite", when="true"), rule("deny", "cite")], None),
        ([rule("allow", "*"), rule("deny", "*"), rule("deny", "python")], None),
        ([rule("allow", "*"), rule("deny", "ci.*", when="has(args.any)")], None),
        ([rule("deny", "cite", when='args.text == "args.txt" && args.size() > 0 // args.no')], None),
        ([rule("deny", "time__now", when="has(args.extra)")], None),
    ],
)
def test_what_is_dead(rules, words):
    found = dead_rules(config(rules), TOOLS)
    assert [words in each for each in found] == [True] if words else found == []


def test_no_rule_that_can_fire_is_called_dead():
    chance = random.Random(1)
    globs = [
        "*",
        "get_*",
        "get_?",
        "*_secret",
        "ci*",
        "c*",
        "ci.*",
        "ci.B*",
        "*.Bash",
        "*Bash",
        "ci.Bash",
        "ci?Bash",
    ]
    globs += ["python", "db__*", "db__drop", "get_saved", "*e*", "[cg]*", "d*"]
    for _ in range(1500):
        saved = chance.random() < 0.3
        rules = [rule(chance.choice(["allow", "ask", "deny"]), chance.choice(globs)) for _ in range(4)]
        names = dict.fromkeys(["ci.Bash", "ci.Read", "ci.a_secret", "db__drop", "db__Bash"], PLAIN)
        names |= dict.fromkeys(["get_saved", "get_x", "cixBash"] if saved else [], PLAIN)
        names |= {name: each.traits for name, each in TOOLS.items()}
        loaded = config(rules, saved)
        fire = {
            f"Rule {n}" for name, traits in names.items() for n, _ in rules_for(loaded.rules, name, traits)
        }
        assert not fire & {each.partition(":")[0] for each in dead_rules(loaded, TOOLS)}, rules
