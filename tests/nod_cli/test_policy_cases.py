"""`nod policy test`, with no Redis, Slack token, model key or tool's secret."""

import json
import subprocess
import sys

import pytest

CONFIG = """
model = { provider = "anthropic", name = "test" }
approvals.approvers = ["U0ANA0001", "U0BEN0001"]
tools.functions = ["ops.py"]
tools.shell.enabled = true
tools.http.page = { description = "Page", url = "http://127.0.0.1:1/", headers.X-Key.env = "UNSET" }
clients.ci = { secret_env = "CI_TOKEN", channel = "C0DEPLOYS" }
rules = [
  { tool = "scale", when = 'now.getHours() < 6 || "file" in sources', action = "deny" },
  { tool = "scale", when = 'args.count == 0', action = "ask", quorum = 2 },
  { tool = "scale", when = '"S0ONCALL1" in groups', action = "allow" },
  { tool = "ci.*", when = 'channel == "C0DEPLOYS" && args.argv[0] == "ls"', action = "allow", unattended = true },
  { tool = "*", when = 'tool != "scale"', action = "allow" },
  { tool = "shell", when = 'args.comand == ""', action = "deny" },
]
"""
SCALE = 'tool = "scale", args.name = "api", at = 2026-03-02T12:00:00'
PASSING = [
    f'{SCALE}, expect = "ask", quorum = 1',
    f'{SCALE}, expect = "ask", quorum = 2, args.count = 0',
    f'{SCALE}, expect = " Allow", requester = "u0ben0001", groups = "S0ONCALL1"',
    f'{SCALE}, expect = "deny", sources = ["file"]',
    f'{SCALE}, expect = "invalid", args.count = "many"',
    'tool = "scale", args.name = "api", at = "2026-03-02T06:30+02:00", expect = "deny"',
    'tool = "page", expect = "allow"',
    'tool = "page", origin = "trigger:pages", expect = "ask"',
    'tool = "page", origin = "client:ci", expect = "ask"',
    'tool = "shell", args.command = "ls", expect = "allow"',
    'tool = "ci.command", args.argv = ["ls"], expect = "allow"',
    'tool = "ci.command", args.argv = ["rm"], origin = "client:ci", expect = "ask"',
]


@pytest.fixture
def run(nod, tmp_path):
    (tmp_path / "nod.toml").write_text(CONFIG)
    (tmp_path / "ops.py").write_text('def scale(name: str, count: int = 1):\n    """Scale."""\n')

    def run(*cases):
        text = "\ufeffcases = [\r\n" + "".join(f"{{ {case} }},\r\n" for case in cases) + "]"
        (tmp_path / "cases.toml").write_text(text)
        return nod("policy", "test", "cases.toml")

    return run


def test_cases_that_hold_pass_and_a_misspelt_argument_is_named(run, tmp_path):
    result = run(*PASSING)
    assert result.returncode == 0, result
    assert "12 passed, 0 failed, 1 warning(s)." in result.stdout and "Rule 6: args.comand" in result.stdout
    assert result.stdout.count("The config has no") == result.stdout.count("has no trigger pages") == 1
    assert not (tmp_path / "data").exists()


def test_every_failure_is_explained(run):
    failures = {
        f'{SCALE}, expect = "allow"': "Expected allow, but got ask, because no rule matches",
        f'{SCALE}, expect = "ask", args.count = 0, quorum = 3': "quorum of 3, but got 2, by rule 2",
        'tool = "scale", expect = "deny"': "but got invalid. Invalid arguments",
        'tool = "scal", expect = "ask"': "Did you mean scale?",
        'tool = "cd.command", expect = "ask"': "[clients.CLIENT]",
        'tool = "ci.command", origin = "slack", expect = "ask"': "only client:ci can",
        f'{SCALE}, expect = "ask", requester = "ana"': "requester: ",
    }
    result = run(PASSING[0], *failures)
    assert result.returncode == 1 and "1 passed, 7 failed" in result.stdout
    assert [words for words in failures.values() if words not in result.stdout] == []


@pytest.mark.parametrize(
    ("cases", "advice"),
    [
        ([f'{SCALE}, expct = "ask"'], '"expect"'),
        ([], "at least one"),
        ([f'{SCALE}, expect = "ask", quorum = []'], "quorum"),
    ],
)
def test_a_wrong_file_is_no_pass(run, cases, advice):
    result = run(*cases)
    assert result.returncode == 78 and advice in result.stderr


def test_explain_agrees_about_a_clients_own_tool(run, nod):
    said = json.loads(nod("policy", "explain", "ci.command", 'argv=["ls"]', "--json").stdout)
    assert (said["verdict"], said["rule"], said["facts"]["origin"]) == ("allow", 4, "client:ci")


def test_an_ascii_locale_costs_only_the_letters_that_it_lacks(run, tmp_path, clean_env):
    run(f'name = "Zoë scales", {SCALE}, expect = "deny"')
    env = clean_env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    argv = [sys.executable, "-m", "nod_cli", "policy", "test", "cases.toml"]
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "Zo\\xeb scales" in done.stdout) == (1, "", True)


def test_a_case_must_give_every_quorum_that_the_card_needs(run):
    steps = ", ".join(f'{{ tool = "scale", arguments = {{ name = "api", count = {n} }} }}' for n in (0, 1))
    plan = f'tool = "run_plan", args = {{ title = "Both", steps = [{steps}] }}, at = 2026-03-02T12:00:00'
    result = run(*(f'{plan}, expect = "ask", quorum = {each}' for each in ("[1, 2]", "2", "[2, 2]")))
    assert "1 passed, 2 failed" in result.stdout, result
    assert "Expected a quorum of 2, but got 2 and 1" in result.stdout
