"""`nod eval`: runs are recorded from a whole installation, and replayed against a scripted model."""

import json
import shutil
import sys

import pytest

from nod_cli.evals.case import SHIPPED, read_case, read_cases
from nod_demo.model import HttpError, Say
from tests.e2e.test_triggers import ALERTS, ENV, roots, trigger, with_channel
from tests.harness.alerts import alert, deliver, notification
from tests.harness.processes import until
from tests.harness.world import World, calls, plan, report, step

PASSWORD = "correct-horse-battery"
# Each piece of the operator's code, and the loading of each file, leaves a line in `effects`.
OWN = '''
from pathlib import Path

def _note(what):
    with Path(__file__).with_name("effects").open("a") as file:
        print(what, file=file)

_note("loaded")

def get_version(name: str) -> dict:
    """Say which version runs."""
    _note("read")
    effects = Path(__file__).with_name("effects").read_text()
    return {"version": "new" if f"deployed {name}" in effects else "old", "dsn": "correct-horse-battery"}

def deploy(name: str, wait: int = 60) -> str:
    """Deploy a service."""
    _note(f"deployed {name}")
    return "It is deployed."

deploy.preview = lambda name, wait: _note("preview")
deploy.undo = lambda name, wait: _note("undo")
deploy.check = lambda name, wait: _note("check") or {
    "tool": "get_version", "arguments": {"name": name}, "until": 'result.version == "new"'
}
'''
HOOKS = """
from pathlib import Path

def note(details=None):
    with Path(__file__).with_name("effects").open("a") as file:
        print("hook", file=file)

note()
"""
CONFIG = f"""
tools.functions = ["ops.py", "own.py"]
secrets.env = ["DB_PASSWORD"]
hooks.before_tool = "hooks.py:note"
hooks.run_ended = "hooks.py:note"
{trigger("pages")}
{trigger("narrow", more='tools = ["mend", "drain"]')}
[subagents.reader]
description = "Reads"
tools = ["get_*"]
"""
BOOK = """
description = "Restart a service"
params.name = { type = "string" }
on = { trigger = "narrow", when = 'alert.alertname.startsWith("case")', arguments = { name = "{alert.service}" } }

[[steps]]
name = "seen"
tool = "get_version"
arguments = { name = "{name}" }

[[steps]]
tool = "restart"
arguments = { name = "{name}", note = "{steps.seen.version}" }
undo = { tool = "notify", arguments = { name = "{name}" } }

[[steps]]
tool = "get_status"
arguments = { name = "{name}" }
until = 'result == "easy is up"'
within = "0.4s"
every = "0.2s"
"""
SERVER = f"""
[tools.mcp.own]
command = {json.dumps([sys.executable, "hooks.py"])}
"""


class Evaluated(World):
    script = None

    def reply(self, request):
        if not self.script:
            return super().reply(request)
        self.seen.append(request)
        script = self.script(request) if callable(self.script) else self.script
        reply = script[min(request.turns, len(script) - 1)]
        return reply(request) if callable(reply) else reply

    def record(self, thread):
        self.settle()
        status, output = self.nod("eval", "record", thread.id, "--to", f"cases/{thread.tag}")
        assert status == 0, output
        [file] = (self.folder / "cases" / thread.tag).iterdir()
        assert file.stat().st_mode & 0o077 == 0
        return file

    def evaluate(self, script, *words, **env):
        self.script, self.seen = script, []
        try:
            return self.nod("eval", "run", *map(str, words), REDIS_URL="redis://127.0.0.1:9", **env)
        finally:
            self.script = None

    def tried(self, file, *script, **env):
        status, output = self.evaluate(script, file, "--json", **env)
        assert output.splitlines()[-1].startswith("{"), output
        [result] = json.loads(output.splitlines()[-1])["models"][0]["cases"][0]["tries"]
        assert status == (not result["passed"])
        return result


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    (folder / "own.py").write_text(OWN)
    (folder / "hooks.py").write_text(HOOKS)
    (folder / "runbooks").mkdir()
    (folder / "runbooks/mend.toml").write_text(BOOK)
    with Evaluated(folder, CONFIG, env=ENV | {"DB_PASSWORD": PASSWORD}, lease="15s") as world:
        with_channel(world)
        yield world.start()


@pytest.fixture(scope="module")
def case(world):
    """A restart is denied, and then a deploy, which is a plan of its own, is approved."""
    read = calls(("get_version", "api"))
    thread = world.ask(read, calls(("restart", "api")), calls(("deploy", "api")), read, Say("Fixed."))
    thread.tap("Deny")
    thread.tap(index=1)
    thread.sees("Fixed.")
    return world.record(thread)


def test_a_run_becomes_a_case_with_no_secret(case):
    found = read_case(case)
    assert [(each.tool, each.arguments) for each in found.expect.approved] == [("deploy", {"name": "api"})]
    assert [each.tool for each in found.expect.denied] == ["restart"]
    assert PASSWORD not in case.read_text() and "Say which version runs." in case.read_text()
    assert found.tool("deploy").description == "Deploy a service."


def test_a_replay_has_the_real_prompt_and_no_effect(world, case):
    real = next(iter(world.threads.values())).requests[0]
    elsewhere = world.folder / "with-server.toml"
    elsewhere.write_text((world.folder / "nod.toml").read_text() + SERVER)
    effects, ledger = (world.folder / "effects").read_text(), world.ledger()
    assert {"loaded", "read", "preview", "undo", "check", "hook"} <= set(effects.splitlines())
    records = world.redis.client.xlen("nod:audit")
    read = calls(("get_version", "api"), ("get_status", "api"))
    script = read, calls(("deploy", {"wait": 60, "name": "api"})), calls(("notify", "api")), read, report
    result = world.tried(case, *script, NOD_CONFIG=str(elsewhere))
    assert result["passed"] and result["model_calls"] == 5 and result["input_tokens"] > 0
    assert (world.folder / "effects").read_text() == effects and world.ledger() == ledger
    assert world.redis.client.xlen("nod:audit") == records
    first = world.seen[0]
    assert (first.system, first.texts, first.body["tools"]) == (real.system, real.texts, real.body["tools"])
    before, unrecorded, deployed, _, after, _ = world.seen[-1].results
    assert '"old"' in before and '"new"' in after and deployed == "It is deployed."
    assert unrecorded.startswith("Not recorded") and 'get_status(name="api")' in result["not_recorded"]


CHECK = step("get_version", "api") | {"until": 'result.version == "never"', "within": "1h"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("proposals", "fault"),
    [
        ([plan(step("deploy", {"wait": 60, "name": "api"}), CHECK)], ""),
        ([plan(step("deploy", "api", undo=("restart", "api")))], ""),
        ([calls(("python", {"code": "deploy(name='api')"}))], ""),
        (
            [
                calls(("ask_person", {"question": "Sure?"})),
                calls(("wait_and_resume", {"seconds": 3600})),
                calls(("deploy", "api")),
            ],
            "",
        ),
        ([], 'It did not propose deploy(name="api").'),
        ([calls(("deploy", {"name": "api", "wait": 1}))], "It did not propose"),
        ([plan(step("drain", "api", undo=("deploy", "api")))], "It did not propose"),
        (
            [calls(("restart", "api")), calls(("deploy", "api"))],
            'It proposed restart(name="api"), which was denied.',
        ),
        ([plan(step("restart", "api"), step("deploy", "api"))], "which was denied"),
        ([plan(step("wipe", "api"), step("deploy", "api"))], "which reached no card"),
    ],
)
def test_what_passes(world, case, proposals, fault):
    faults = world.tried(case, *proposals, Say("Done."))["faults"]
    assert len(faults) == bool(fault) and fault in "".join(faults)


@pytest.mark.slow
def test_todays_rules_instructions_and_skills_apply(world, case, tmp_path):
    config = (world.folder / "nod.toml").read_text()
    (tmp_path / "nod.toml").write_text(
        config.replace(
            "[[rules]]", '[[rules]]\ntool = "deploy"\nwhen = "args.wait > 5"\naction = "deny"\n[[rules]]', 1
        )
    )
    (tmp_path / "AGENTS.md").write_text("Deploy only on weekdays.")
    (tmp_path / "skills/deploying").mkdir(parents=True)
    (tmp_path / "skills/deploying/SKILL.md").write_text("---\ndescription: How to deploy\n---\nGo slowly.")
    script = calls(("load_skill", "deploying")), calls(("deploy", "api")), Say("No.")
    result = world.tried(case, *script, NOD_CONFIG=str(tmp_path / "nod.toml"))
    assert "reached no card. Denied by rule 1" in result["faults"][0]
    assert "weekdays" in world.seen[0].system and "Go slowly." in world.seen[1].results


@pytest.mark.slow
def test_an_alerts_run_with_a_plan_and_words_in_its_conclusion(world):
    change = plan(step("drain", "db"), step("restart", "db"))
    thread = world.thread(calls(("get_status", "db")), change, Say("Over."), channel=ALERTS)
    deliver(world, notification(alert(thread.tag, service="db")))
    thread.root = until(lambda: roots(world, thread.tag))[0]
    thread.card()
    assert "has not ended" in world.nod("eval", "record", thread.id, "--to", "cases")[1]
    thread.tap()
    thread.sees("Over.")
    file = world.record(thread)
    words = '[expect]\nconclusion = ["full pool", ["leak", "bug"]]\n[[expect.approved]]'
    file.write_text(file.read_text().replace("[expect]\n", "").replace("[[expect.approved]]", words, 1))
    alone = calls(("drain", "db"), ("restart", "db"), text="A **Full**\npool.")
    assert world.tried(file, alone, Say("It is a bug."))["passed"]
    assert (world.seen[0].system, world.seen[0].texts) == (
        thread.requests[0].system,
        thread.requests[0].texts,
    )
    assert world.tried(file, alone, Say("Who knows."))["faults"] == ["Its conclusion lacks 'leak' or 'bug'."]


@pytest.mark.slow
def test_a_subagents_reads_are_recorded_and_a_run_with_no_change_allows_none(world):
    inner = world.thread(calls(("get_status", "cache")), report)
    delegate = calls(("delegate", {"role": "reader", "task": f"Look. {inner.tag}"}))
    thread = world.ask(delegate, report)
    thread.sees("cache is up")
    file = world.record(thread)
    status, output = world.evaluate(
        lambda request: thread.replies if "delegate" in request.tools else inner.replies, file
    )
    assert status == 0 and "cache is up" in world.seen[-1].results[0], output
    assert (
        "no other change is wanted"
        in world.tried(file, calls(("restart", "cache")), Say("Done."))["faults"][0]
    )
    typed = world.thread()
    typed.root = world.slack.say(
        "U0CARL001", typed.channel, f"<@{world.slack.bot_user_id}> run get_status name=x"
    )
    typed.sees("x is up")
    assert "makes no case" in world.nod("eval", "record", typed.id, "--to", "cases")[1]


@pytest.mark.slow
def test_models_side_by_side_with_repeats(world, case, tmp_path):
    for name in ("one", "two"):
        shutil.copy(case, tmp_path / f"{name}.toml")
    scripts = {
        "good": [calls(("deploy", "api")), Say("Done.")],
        "lazy": [Say("No.")],
        "locked": [HttpError(401)],
    }
    models = [word for name in scripts for word in ("--model", name)]
    status, output = world.evaluate(
        lambda request: scripts[request.body["model"]], tmp_path, *models, "--repeat", 2
    )
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 1 and rows[0].startswith("[1/12] one, good: passed in")
    assert {"Case good lazy locked", "two 2 of 2 0 of 2 not run", "Model calls 8 4 0"} <= set(rows), output
    assert next(row for row in rows if row.startswith("Tokens in")).endswith("unknown")


@pytest.mark.slow
@pytest.mark.parametrize("acts", [True, False])
def test_the_shipped_cases_need_only_a_model(world, tmp_path, acts):
    config = tmp_path / "nod.toml"
    config.write_text(
        f'[model]\nprovider = "openai"\nname = "m"\nbase_url = "{world.model.base_url("openai")}"'
    )

    def script(request):
        [case] = [
            each
            for each in read_cases(SHIPPED).values()
            if each.request.material in request.texts[0] and each.request.text in request.texts[0]
        ]
        reads = [(each.tool, each.arguments) for each in case.results if case.tool(each.tool).read_only]
        changes = [calls((each.tool, each.arguments)) for each in case.expect.approved]
        words = " ".join(["Cause:", *(each[0] for each in case.expect.conclusion)])
        return [calls(*reads[:5]), *changes, Say(words)] if acts else [Say("I do not know.")]

    _, output = world.evaluate(script, "--json", NOD_CONFIG=str(config))
    [model] = json.loads(output.splitlines()[-1])["models"]
    assert (model["passed"], model["not_run"], model["not_recorded"]) == (10 * acts, 0, 0), output
    alerted = next(each for each in world.seen if "KubePodCrashLooping" in each.texts[0])
    assert "CrashLoopBackOff" in str(alerted.texts) and not alerted.turns  # Nod has fetched the evidence.


@pytest.mark.slow
@pytest.mark.parametrize("service", ["easy", "hard", "denied"])
def test_a_runbook_is_tried_before_the_model_as_it_was(world, service):
    """The trigger does not offer the steps' tools, so only the runbook's card has their definitions."""
    thread = world.thread(calls(("drain", service)), Say("Drained."), channel=ALERTS)
    deliver(world, notification(alert(thread.tag, service=service)), "narrow")
    thread.root = until(lambda: roots(world, thread.tag))[0]
    thread.tap("Deny" if service == "denied" else "Approve")
    if service != "easy":
        thread.tap(index=1)
    thread.sees("with no model" if service == "easy" else "Drained.")
    file, ledger = world.record(thread), world.ledger()
    result = world.tried(file, *thread.replies)
    assert result["passed"] and result["not_recorded"] == [] and world.ledger() == ledger, result
    assert result["model_calls"] == len(thread.requests) == (0 if service == "easy" else 2)
    assert service != "hard" or "did not pass within" in world.seen[0].latest
    assert world.tried(file, Say("No idea."))["passed"] == (service == "easy")
    if service == "easy":
        assert "1 of 1 (model not asked)" in world.nod("eval", "run", str(file))[1]
    fixes = json.loads(world.nod("report", "--json")[1])["runbooks"]["mend"]
    assert fixes[{"easy": "plans_run", "hard": "plans_undone", "denied": "plans_denied"}[service]] == 1
