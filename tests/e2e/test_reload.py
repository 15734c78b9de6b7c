"""An edited config: `nod doctor` names who lacks it, and SIGHUP hands `nod up` over to it."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from nod.store.connection import Store
from nod.store.server import live_processes
from nod_demo.model import Say
from nod_demo.slack import Fail
from tests.e2e.test_triggers import ENV, RUNBOOK, alerted, trigger, with_channel
from tests.harness.processes import free_port, until
from tests.harness.world import calls, report

DENY = '[[rules]]\ntool = "notify"\naction = "deny"\n'
# A session of its own, whose terminal is its standard input if that is one.
IN_SESSION = """
import fcntl, os, signal, sys, termios
if os.isatty(0):
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[1]))
os.execv(sys.executable, [sys.executable, "-m", "nod_cli", "up"])
"""


@pytest.fixture
def start_up(tmp_path):
    started, log = [], tmp_path / "up.log"

    def start(world, on_hangup="SIG_DFL", stdin=subprocess.DEVNULL, **more):
        port = free_port()
        with log.open("w") as out:
            argv = [sys.executable, "-c", IN_SESSION, on_hangup]
            env = world.environment() | {"PORT": str(port)} | more
            up = subprocess.Popen(argv, env=env, stdin=stdin, stdout=out, stderr=out, start_new_session=True)
        started.append(up)
        up.says = lambda words, times=1: until(lambda: log.read_text().count(words) >= times, 90)
        up.says("Nod is up")
        up.says("worker ready")
        world.slack.request_url = f"http://127.0.0.1:{port}/slack/events"
        up.url = f"http://127.0.0.1:{port}"
        return up

    yield start
    for up in started:
        up.terminate()
        up.wait()


def test_doctor_names_the_processes_that_are_out_of_date(new_world):
    world = new_world().start()
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    bot, worker = (f":{each.pid} runs with" for each in (world.bots[0], world.workers[0]))
    for name, addition in (("nod.toml", "# only a comment\n"), ("ops.py", "LIMIT = 3\n")):
        with (world.folder / name).open("a") as file:
            file.write(addition)
    output = world.nod("doctor")[1]
    assert f"{worker} tool or hook code that differs" in output and bot not in output
    world.configure(DENY)
    output = world.nod("doctor")[1]
    assert f"{worker} a config" in output and f"{bot} a config" in output


@pytest.mark.slow
def test_sighup_keeps_the_old_config_until_the_new_one_loads(new_world, start_up):
    world, keys = new_world(), 'model.key_env = "MODEL_KEY"\n'
    world.configure(keys)
    (world.folder / ".env").write_text("MODEL_KEY=the-old-key\n")
    up = start_up(world)
    waiting = world.ask(calls(("restart", "api")), report)
    waiting.card()

    world.configure("limits.stepz = 3\n")
    up.send_signal(signal.SIGHUP)
    up.says("stepz")
    world.configure(keys + DENY)
    sound = (ops := world.folder / "ops.py").read_text()
    ops.write_text(sound + "import no_such_module\n")
    up.send_signal(signal.SIGHUP)
    up.says("no_such_module")
    up.says("keeps the old config", 2)
    world.ask(calls(("notify", "old")), report).sees("Results")

    ops.write_text(sound)
    (world.folder / ".env").write_text("MODEL_KEY=the-new-key\n")
    up.send_signal(signal.SIGHUP)
    up.says("handed over")
    (later := world.ask(calls(("notify", "new")), report)).sees("Denied by rule 1", 60)
    waiting.tap()
    waiting.sees("Results")
    assert (world.ran("old", "new", "api"), len(waiting.cards)) == (["notify", "restart"], 1)
    assert later.requests[0].headers["x-api-key"] == "the-new-key"


@pytest.mark.slow
def test_a_slow_tool_neither_holds_up_a_reload_nor_is_cut_off_by_it(new_world, start_up):
    world = new_world('workers.grace = "0.3s"\n', lease="20s")
    up = start_up(world, NOD_WORKER_PORT=str(free_port()))
    with world.holding("slow"):
        (slow := world.ask(calls(("restart", "slow")), report)).tap()
        until(lambda: world.ran("slow"))
        for reloads in (1, 2):
            up.send_signal(signal.SIGHUP)
            up.says("handed over", reloads)
            world.ask(calls(("notify", "meanwhile")), report).sees("Results: notified", 60)
    slow.sees("Results: restarted slow")
    pids = [entry["pid"] for entry in world.ledger()]
    assert len(set(pids)) == 3
    until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids[:2]))


@pytest.mark.slow
def test_a_retiring_worker_that_is_told_to_stop_has_only_the_grace_period(new_world):
    world = new_world('workers.grace = "0.3s"\n').start()
    with world.holding("slow"):
        world.ask(calls(("notify", "slow")), report)
        until(lambda: world.ran("slow"))
        world.workers[0].popen.send_signal(signal.SIGUSR1)
        until(lambda: not live_processes(Store(world.redis.url), "worker"))
        assert world.workers[0].alive
        world.workers[0].terminate()
        assert world.workers[0].wait(20) == 0


@pytest.mark.slow
def test_in_a_terminal_sighup_reloads_and_closing_it_stops(new_world, start_up):
    window, terminal = pty.openpty()
    up = start_up(new_world(), stdin=terminal)
    up.send_signal(signal.SIGHUP)
    up.says("handed over")
    os.close(terminal)
    os.close(window)
    assert up.wait(60) == 0


@pytest.mark.slow
def test_under_nohup_it_outlives_its_terminal(new_world, start_up):
    window, terminal = pty.openpty()
    up = start_up(world := new_world(), "SIG_IGN", terminal)
    os.close(terminal)
    os.close(window)
    world.ask(calls(("notify", "alive")), report).sees("Results")
    assert up.poll() is None


@pytest.mark.slow
def test_a_changed_runbook_reloads_by_itself_unless_it_is_faulty_or_other_files_changed(new_world, start_up):
    up = start_up(world := new_world())
    (world.folder / "runbooks").mkdir()
    file = world.folder / "runbooks/tell.toml"
    text = 'description = "Tell"\n[[steps]]\ntool = "notify"\narguments.name = "WHO"\n'

    def told():
        return world.ask(calls(("tell", {})), report).sees("Results", 60).shown

    for times, who in enumerate(("first", "second"), 1):
        file.write_text(text.replace("WHO", who))
        up.says("handed over", times)
        assert "The plan succeeded" in told() and world.ran(who) == ["notify"]
    file.write_text(text.replace("notify", "notfy"))
    up.says("no tool named 'notfy'")
    up.says("keeps the old config")
    assert "The plan succeeded" in told()
    file.unlink()
    up.says("handed over", 3)
    assert "no tool named 'tell'" in told()

    world.configure(DENY)
    file.write_text(text)
    up.says("and so have other files")
    assert "no tool named 'tell'" in told()


@pytest.mark.slow
def test_an_alert_that_arrives_during_a_reload_gets_the_new_runbook(new_world, start_up):
    up = start_up(world := with_channel(new_world(trigger("pages"), env=ENV)))
    (world.folder / "runbooks").mkdir()
    (world.folder / "runbooks/fix.toml").write_text(RUNBOOK)
    up.says("Nod is reloading")
    with patch.object(world, "bots", [up]):
        thread = alerted(world, Say("Looked."))
    until(lambda: thread.cards or thread.requests, 60)
    assert not thread.requests


@pytest.mark.slow
def test_a_side_that_crashes_starts_again_from_the_files_that_last_loaded(new_world, start_up):
    up = start_up(world := new_world())
    (world.folder / "runbooks").mkdir()
    (world.folder / "helper.py").touch()
    with (ops := world.folder / "ops.py").open("a") as file:
        file.write("import helper\n")
    runbook = world.folder / "runbooks/tell.toml"
    runbook.write_text('description = "Tell"\n[[steps]]\ntool = "notify"\narguments.name = "kept"\n')
    up.send_signal(signal.SIGHUP)
    up.says("handed over")
    world.ask(calls(("notify", "before")), report).sees("Results", 60)

    world.configure("limits.stepz = 3\n")
    for file in (ops, world.folder / "runbooks/new.toml", world.folder / "AGENTS.md", world.folder / ".env"):
        file.write_bytes(b"\xff broken")
    runbook.unlink()
    (world.folder / "helper.py").write_text("raise ValueError('a broken import')")
    up.send_signal(signal.SIGHUP)
    up.says("keeps the old config")
    os.kill(world.ledger()[-1]["pid"], signal.SIGKILL)
    up.says("The worker ended with status 78")  # An import is not kept, but the bot stays up meanwhile.
    thread = world.ask(calls(("tell", {})), report)
    (world.folder / "helper.py").write_text("")
    thread.sees("The plan succeeded", 60)
    thread.sees("I am working without AGENTS.md")
    assert world.ran("kept") == ["notify"]


@pytest.mark.slow
def test_a_reload_is_refused_if_slack_rejects_a_token_but_not_if_slack_is_down(new_world, start_up):
    world = new_world()
    given, dotenv = world.environment(), world.folder / ".env"
    sound = f"SLACK_BOT_TOKEN={given.pop('SLACK_BOT_TOKEN')}\n"
    given.pop("SLACK_APP_TOKEN", None)
    dotenv.write_text(sound + f"SLACK_APP_TOKEN={world.slack.app_token}\n" * world.socket)
    with patch.object(world, "environment", lambda: given):
        up = start_up(world)

    def reload(variables, answer, refusals):
        dotenv.write_text(variables)
        up.send_signal(signal.SIGHUP)
        up.says(answer)
        up.says("keeps the old config", refusals)

    reload("SLACK_BOT_TOKEN=xoxb-mistyped\n", "rejects SLACK_BOT_TOKEN", 1)
    reload(sound + "SLACK_APP_TOKEN=xapp-mistyped\n", "rejects SLACK_APP_TOKEN", 2)
    with patch.object(world.slack, "bot_user_id", "U0OTHER01"):
        reload(sound, "serves another Slack app", 3)
    world.ask(calls(("notify", "still")), report).sees("Results")

    failures = [Fail()]
    world.slack.intercept = lambda method, _: failures.pop() if failures and method == "auth.test" else None
    reload(sound, "handed over", 3)
