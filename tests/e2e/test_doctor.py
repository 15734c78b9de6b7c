"""`nod doctor`, against a whole installation."""

import json
import re
import sys
from pathlib import Path

from nod_demo.model import Say
from tests.harness.world import ANA, GUEST, ONCALL, ROBOT, calls

BROKEN = f"""
approvals.approvers = ["{ANA}", "{GUEST}", "U0NOBODY1", "S0NOGROUP"]
approvals.quorum = 2
approvals.channel = "C0CARDS01"
secrets.env = ["DEPLOY_PASSWORD"]
hooks.run_ended = "hooks.py:page"
tools.commands.deploy = {{ description = "Deploy", argv = ["no-such-program"] }}
tools.mcp.gone.command = ["no-such-server"]

[[rules]]
tool = "restrat"
action = "deny"
"""


def lines(output, level):
    return "\n".join(line for line in output.splitlines() if line.startswith(level))


def test_doctor_passes_a_sound_installation(world, monkeypatch):
    monkeypatch.setattr(world.model, "script", lambda request: calls(("probe", {"word": "ready"})))
    status, output = world.nod("doctor", SLACK_APP_TOKEN=world.slack.app_token)
    assert status == 0, output
    for words in ("1 live worker", "1 live bot", "called a tool", "Socket Mode", f"{ONCALL} has 2"):
        assert words in lines(output, "ok")


def test_doctor_finds_every_fault_at_once(new_world):
    world = new_world(BROKEN, env={"DEPLOY_PASSWORD": "hunter2-hunter2"}, redis=("--appendonly", "no"))
    world.model.script = lambda request: Say("I cannot call tools.")
    world.slack.scopes.remove("files:write")
    world.slack.add_channel("C0CARDS01", "cards", has_bot=False)
    (world.folder / "AGENTS.md").write_bytes(b"\xff")
    (world.folder / "hooks.py").write_text(
        "import os\nprint(os.environ['DEPLOY_PASSWORD'])\nraise ValueError(os.environ['DEPLOY_PASSWORD'])"
    )
    status, output = world.nod("doctor", SLACK_APP_TOKEN="xapp-not-the-token")
    assert status == 1
    for words in (
        *("SLACK_APP_TOKEN", "files:write", "is a guest", "U0NOBODY1", "S0NOGROUP", "quorum of 2, and 1"),
        *("not in C0CARDS01", "appendonly yes", "No worker", "No bot", "did not call", "AGENTS.md"),
        *("hooks.py:page", "no-such-program", "tools.mcp.gone"),
    ):
        assert words in lines(output, "failure"), output
    assert "restrat" in lines(output, "warning")
    assert not re.search("Traceback|hunter2|not-the-token|broke off", output)


def test_doctor_checks_triggers(new_world):
    def trigger(name, keys, source="webhook", channel="C0ALERTS1"):
        return f'[triggers.{name}]\nsource = "{source}"\nchannel = "{channel}"\nprompt = "Look."\n{keys}\n'

    world = new_world(
        trigger("sound", 'secret_env = "LONG"\ntools = ["get_*", "run_plan"]')
        + trigger("weak", 'secret_env = "SHORT"\ntools = ["get_*", "promethus_*"]')
        + trigger("unset", 'secret_env = "ABSENT"', channel="C0ELSE001")
        + trigger("bots", f'bots = ["{ROBOT}", "B{ROBOT}", "{ANA}", "B0NOBODY1", "B0NOD0001"]', "slack"),
        env={"LONG": "hunter2-" * 4, "SHORT": "hunter2-two"},
    )
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    world.slack.add_channel("C0ALERTS1", "alerts")
    world.slack.add_channel("C0ELSE001", "else", has_bot=False)
    status, output = world.nod("doctor")
    assert status == 1 and not re.search("hunter2|broke off", output)
    assert output.count("ABSENT") == output.count("matches no tool") == 1
    for level, expected in {
        "ok": ("POST /triggers/sound", "Nod is in C0ALERTS1", f" {ROBOT} in", f"B{ROBOT} in"),
        "warning": ("SHORT, the secret of triggers.weak", "'promethus_*' in triggers.weak.tools"),
        "failure": ("ABSENT is not set", "not in C0ELSE001", "is a person", "B0NOBODY1", "is Nod"),
    }.items():
        for words in expected:
            assert words in lines(output, level), output


def test_doctor_goes_on_past_a_broken_config_to_the_private_redis(new_world):
    world = new_world("limits.stepz = 3\n")
    status, output = world.nod("doctor", REDIS_URL="", SLACK_BOT_TOKEN="xoxb-wrong")
    assert status == 1 and "stepz" in output and "rejects SLACK_BOT_TOKEN" in lines(output, "failure")
    assert "The private Redis" in lines(output, "ok") and "reaches the disk" in lines(output, "ok")
    assert not (world.folder / "data").exists()


def test_doctor_finds_what_would_keep_nod_up_from_starting(new_world):
    world = new_world()
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    taken, file = str(world.redis.port), str(world.folder / "ops.py")
    _, output = world.nod("doctor", REDIS_URL="", PORT=taken, NOD_DATA_DIR=file)
    assert "Change PORT" in lines(output, "failure") and "Set NOD_DATA_DIR" in lines(output, "failure")


def test_doctor_names_what_nod_would_ignore(new_world):
    server = [sys.executable, str(Path(__file__).parents[1] / "workers/tools/mcp/plain_server.py")]
    world = new_world(
        f'secrets.env = ["DB_PASWORD"]\ntools.mcp.ops.command = {json.dumps(server)}\n'
        'tools.mcp.ops.include = ["*o*", "lokk"]\ntools.mcp.ops.env = ["UNSET_ONE"]\n'
    )
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    (world.folder / "more.json").write_text('[{"name": "odd", "inputSchema": {"type": "string"}}]')
    (world.folder / "skills/disk").mkdir(parents=True)
    (world.folder / "skills/disk/skill.md").write_text("Run df.")
    (world.folder / ".env").write_text(
        "DB_PASSWORD=hunter2\n\nTOKEN: hunter2\nOPENROUTER_APIKEY=hunter2\nREGION=eu\nREGION=us\n"
    )
    status, output = world.nod(
        "doctor", SLACK_BOT_TOKEN=world.slack.app_token, SLACK_APP_TOKEN=world.slack.bot_token, REGION="ap"
    )
    assert status == 1 and not re.search("hunter2|broke off", output)
    for words in (
        "DB_PASWORD",
        "DB_PASSWORD is set",
        "BOT_TOKEN holds an app-level",
        "APP_TOKEN holds a bot",
    ):
        assert words in lines(output, "failure"), output
    for words in (
        *("disk/skill.md is ignored", "odd is skipped", "'lokk'", "UNSET_ONE", "Line 3 of"),
        *("mean OPENROUTER_API_KEY", "REGION is set again in line 6", "the environment sets it"),
    ):
        assert words in lines(output, "warning"), output


def test_doctor_names_grants_and_break_glass_that_cannot_work(new_world):
    world = new_world(
        'tools.commands.apply = { description = "Apply", argv = ["true"], preview = ["true"] }\n'
        '[[rules]]\ntool = ["apply", "restart"]\naction = "ask"\ngrant = "1h"\n'
        f'grant_any = ["name", "nome"]\nbreak_glass = ["{GUEST}"]\n'
    )
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    _, output = world.nod("doctor")
    warnings = lines(output, "warning")
    assert "no effect on apply" in warnings and "no effect on restart" not in warnings
    assert "'nome' in grant_any" in warnings and "'name' in grant_any" not in warnings
    assert f"{GUEST} (Gus) is a guest" in lines(output, "failure")


def test_doctor_checks_clients(new_world):
    client = '[clients.{}]\nsecret_env = "{}"\nchannel = "C0NOWHERE"\ntools = ["restart", "drian"]\n'
    tokens = {"ci": "CI_TOKEN", "twin": "CI_TOKEN", "unset": "NO_TOKEN"}
    world = new_world(
        "".join(client.format(*each) for each in tokens.items()), env={"CI_TOKEN": "guess-me-12"}
    )
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    _, output = world.nod("doctor")
    for words in ("same token", "NO_TOKEN", "C0NOWHERE"):
        assert words in lines(output, "failure"), output
    for words in ("short enough", "'drian' in clients.ci.tools"):
        assert words in lines(output, "warning"), output
    assert "same token" in world.nod("bot")[1]
