import json
import re

import pytest

from nod.store import keys

HEAD = """
model = { provider = "anthropic", name = "test" }
approvals.approvers = ["U0ANA0001", "U0BEN0001"]
tools.functions = ["ops.py"]
"""
RULES = """
[[rules]]
tool = "scale"
when = 'now.getHours() < 6'
action = "deny"

[[rules]]
tool = "scale"
when = '"S0ONCALL1" in groups && args.count < 3'
action = "allow"

[[rules]]
tool = "sc*"
action = "ask"
quorum = 2
expires = "30m"
"""
NOON = ("--at", "2026-03-02T12:00")


@pytest.fixture(autouse=True)
def installation(tmp_path):
    (tmp_path / "nod.toml").write_text(HEAD + RULES)
    (tmp_path / "ops.py").write_text(
        'def scale(name: str, count: int = 1):\n    """Scale."""\n    open("ran", "w")\n'
    )
    yield
    assert not (tmp_path / "ran").exists()


def test_explain_shows_each_rule_and_the_terms(nod):
    said = nod("policy", "explain", "scale", "name=a b", "count=2", *NOON).stdout
    assert '{"name": "a b", "count": 2}' in said
    assert re.search(r"Rule 1 .*: false\nRule 2 .*: false\nRule 3 .*: no condition", said)
    assert "ask, by rule 3" in said and "Quorum: 2" in said and "Expires after: 30m" in said

    said = nod("policy", "explain", "scale", "name=a", "--group", "s0oncall1", *NOON).stdout
    assert "allow, by rule 2" in said and "Rule 3 (ask): not reached" in said
    assert "deny, by rule 1" in nod("policy", "explain", "scale", "name=a", "--at", "2026-03-02").stdout


@pytest.mark.parametrize(
    ("words", "advice"),
    [("scal", "Did you mean scale?"), ("scale api", "name=value"), ("scale name=a count=x", "count")],
)
def test_explain_says_what_to_correct(nod, words, advice):
    result = nod("policy", "explain", *words.split())
    assert result.returncode == 78 and advice in result.stderr


def test_tools_shows_conditions_and_quorum(nod):
    listing = nod("tools").stdout
    assert "when now.getHours() < 6" in listing and "ask, quorum 2 (rule 3)" in listing


def test_replay_lists_what_would_change(nod, store, tmp_path):
    def judged(hour, call, verdict="ask", **facts):
        record = {"conversation": "c", "call": call, "tool": "scale", "arguments": {"name": call}}
        record |= {"person": "U0CARL001", "verdict": verdict, "rule": 0, **facts}
        store.redis.xadd(keys.AUDIT, {"r": json.dumps(record)}, hour * 3_600_000)

    judged(1, "night\x1b")
    judged(2, "night\x1b")
    judged(3, "bad", "invalid")
    judged(12, "oncall", groups=["S0ONCALL1"])
    judged(13, "same", not_in=["S0ONCALL1"])
    demands = [{"quorum": 2, "approvers": ["U0ANA0001", "U0BEN0001"], "self_approve": True}]
    judged(14, "unchanged", not_in=["S0ONCALL1"], demands=demands)
    (tmp_path / "nod.toml").write_text(HEAD + 'approvals.expires = "30m"')
    (tmp_path / "new.toml").write_text(HEAD + RULES)
    night, oncall, same, quorum, count = nod("policy", "replay", "new.toml").stdout.splitlines()
    assert "ask (no rule) -> deny (rule 1)" in night and night.isprintable()
    assert "-> allow (rule 2)" in oncall
    assert "ask (no rule) -> ask (rule 3)" in same and quorum == "  quorum: 1 -> 2"
    assert count == "3 of 4 verdict(s) would change."


PERMITS = """
[[rules]]
tool = "scale"
when = '"file" in sources && origin == "terminal"'
action = "deny"

[[rules]]
tool = "scale"
action = "ask"
grant = "1h"
grant_any = ["count"]
break_glass = ["U0BEN0001"]
lock = "args.name"
"""


def test_grants_break_glass_locks_origin_and_sources_are_shown(nod, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    (tmp_path / "nod.toml").write_text(HEAD + PERMITS)
    explain = ("policy", "explain", "scale", "name=api", "--source", "file")
    said = nod(*explain).stdout
    for line in ("Grant: 1h, up to 20 more call(s), with any count", "glass: U0BEN0001", 'Lock: "api"'):
        assert line in said
    assert "deny, by rule 1" in nod(*explain, "--origin", "Terminal").stdout
    listed = nod("tools").stdout
    assert all(words in listed for words in ("grant 1h", "break glass U0BEN0001", "lock args.name"))


@pytest.mark.parametrize(
    ("action", "addition", "line"),
    [
        ("ask", 'break_glass = ["U0BEN0001"]', 'break_glass: [] -> ["U0BEN0001"]'),
        ("ask", 'grant = "1h"', "grant: null -> 3600.0"),
        ("allow", "read_only = true", "read_only: false -> true"),
        ("ask", 'reason = "Only words."', ""),
        ("ask", 'approvers = ["U0BEN0001", "U0ANA0001"]', ""),
        ("allow", 'expires = "5m"', ""),
        ("deny", "read_only = true", ""),
    ],
)
def test_replay_compares_every_term_that_matters_to_the_call(nod, store, tmp_path, action, addition, line):
    record = {"call": "a", "tool": "scale", "arguments": {"name": "a"}, "person": "U0CARL001", "rule": 1}
    store.redis.xadd(keys.AUDIT, {"r": json.dumps(record | {"verdict": action})})
    rules = f'{HEAD}[[rules]]\ntool = "scale"\naction = "{action}"\n'
    (tmp_path / "nod.toml").write_text(rules)
    (tmp_path / "new.toml").write_text(rules + addition)
    *said, count = nod("policy", "replay", "new.toml").stdout.splitlines()
    assert count.startswith("1 of 1" if line else "0 of 1") and said[1:] == [f"  {line}"] * bool(line)


def test_replay_of_the_config_itself_says_what_it_cannot_compare(nod, store):
    record = {"call": "a", "tool": "scale", "arguments": {"name": "a"}, "verdict": "deny"}
    store.redis.xadd(keys.AUDIT, {"r": json.dumps(record)})
    assert "break_glass were not compared" in nod("policy", "replay", "nod.toml").stdout
