"""`nod chat` from the outside: through pipes, and on a pseudo-terminal."""

import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from nod_demo.model import Broken, Call, HttpError, ModelServer, Say
from tests.e2e.test_runbooks import RUNBOOK, install
from tests.harness.processes import free_port, until
from tests.harness.world import plan, step

pytestmark = pytest.mark.slow

NOD = [sys.executable, "-P", "-m", "nod_cli"]
HOSTILE = "a\x1b[2Jb\rc\x9b1m\x07\u202ed"
LONG = " ".join(f"word{n}" for n in range(900))
RULES = """
[tools.commands.restart]
description = "Restart a unit"
argv = ["echo", "restarted", "{unit}"]
preview = ["echo", "state of", "{unit}"]
params.unit = { type = "string" }

[tools.commands.get_nothing]
description = "Say down"
argv = ["printf", "down"]

[tools.commands.hang]
description = "Run out of time"
argv = ["sleep", "5"]
timeout = "0.1s"

[[rules]]
tool = "hang"
action = "allow"
lock = '"bed"'

[subagents.scribe]
description = "Writes notes"
tools = ["add_note"]

[[rules]]
tool = "restart"
when = '"S0INTERNS" in groups || origin != "terminal"'
action = "deny"

[[rules]]
tool = "restart"
when = 'args.unit == "db"'
action = "ask"
approvers = ["U0ANA0001", "S0DBA0001"]
quorum = 2
self_approve = false

[[rules]]
tool = "add_note"
action = "ask"
quorum = 3

[[rules]]
tool = "get_nothing"
action = "allow"
read_only = true
"""


def note(text):
    return Call("add_note", {"text": text})


REPLIES = {
    "note": Say("I will note it.", [note("one")]),
    "two notes": Say(calls=[note("one"), note("two")]),
    "db": Say(calls=[Call("restart", {"unit": "db"})]),
    "hostile": Say(HOSTILE, [Call("restart", {"unit": HOSTILE}), Call("no_such_tool", {HOSTILE: 1})]),
    "ask": Say(calls=[Call("ask_person", {"question": "Which one?", "choices": ["red", "green"]})]),
    "delegate": Say(calls=[Call("delegate", {"role": "scribe", "task": "note"})]),
    "plan": plan(
        step("add_note", {"text": "do"}, undo=("add_note", {"text": "undo"})),
        step("restart", {"unit": "web"}),
        step("get_nothing", {}) | {"until": "result == 'up'", "within": "1s", "every": "0.3s"},
    ),
    "hold": plan(
        step("add_note", {"text": "do"}, undo=("add_note", {"text": "undo"})),
        step("get_nothing", {}) | {"until": "result.errors == 0", "within": "0.2s", "every": "0.2s"},
    ),
    "hang": Say(calls=[Call("hang")]),
    "long": Say(LONG, pause=0.001),
    "endless": Say(LONG, pause=0.2),
    "hello": Say("Hello there."),
    "refuse": HttpError(401),
}


@pytest.fixture(scope="module")
def model():
    attempts = iter([Broken(Say("The first attempt breaks off.", pause=0.05)), Say("Second attempt.")])

    def script(request):
        if request.new_results and "UTC: hello" not in request.latest:
            return Say(f"Results: {' | '.join(request.new_results)}")
        words = request.latest.rpartition("UTC: ")[2]
        return next(attempts) if words == "flaky" else REPLIES[words]

    with ModelServer(script) as server:
        yield server
    assert server.rejected == []


class Project:
    """What `nod init` writes, with a local model, and variables that the chat must ignore."""

    def __init__(self, folder, model):
        self.folder, self.temporary, self.terminals = folder, folder / "tmp", []
        self.temporary.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TMPDIR": str(self.temporary),
            "TERM": "dumb",
        }
        self.env["REDIS_URL"] = f"unix://{folder}/absent.sock"
        self.run("init")
        self.config = folder / "nod.toml"
        self.starter = self.config.read_text()
        local = f'base_url = "{model.base_url("anthropic")}"\n# base_url'
        self.config.write_text(self.starter.replace("# base_url", local) + RULES)
        (folder / ".env").write_text(f"NOD_DATA_DIR={folder}/data\nNOD_WORKER_PORT={free_port()}\n")

    def run(self, *arguments, typed=""):
        done = subprocess.run(
            [*NOD, *arguments],
            input=typed.encode(),
            capture_output=True,
            cwd=self.folder,
            env=self.env,
            timeout=60,
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    def terminal(self):
        self.terminals.append(Terminal(self))
        return self.terminals[-1]

    @property
    def notes(self):
        path = self.folder / "notes.txt"
        return path.read_text().split() if path.exists() else []

    def processes(self):
        """All that work in this folder, Redis included."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(self.folder):
                    found.append(process)
        return found

    def is_clean(self):
        return not (self.processes() or list(self.temporary.iterdir()) or (self.folder / "data").exists())


class Terminal:
    def __init__(self, project):
        self.fd, theirs = pty.openpty()
        self.unread = b""
        take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen(
            [sys.executable, "-c", take_terminal, *NOD, "chat"],
            stdin=theirs,
            cwd=project.folder,
            env=project.env,
        )
        os.close(theirs)
        self.expect("\n> ")

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.fd], [], [], 30)[0], f"{text!r} is not in {self.unread!r}"
            self.unread += os.read(self.fd, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, keys, then):
        os.write(self.fd, keys.encode())
        return self.expect(then)

    def interrupt_prompt(self):
        """Python's input() misses a signal that comes between its prompt and its read."""
        if sys.platform == "linux":
            until(lambda: ") S " in Path(f"/proc/{self.process.pid}/stat").read_text())
        os.write(self.fd, b"\x03")


@pytest.fixture
def project(tmp_path, model):
    project = Project(tmp_path, model)
    yield project
    for terminal in project.terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.fd)
    until(project.is_clean)


def test_a_plan_is_shown_whole_and_followed_step_by_step(project):
    status, out, errors = project.run("chat", "plan", typed="y\n")
    assert (status, errors, project.notes) == (0, "", ["do", "undo"])
    for expected in (
        'Approval needed: the plan "The change"',
        '│ 1. add_note\n│      text = "do"\n',
        '│    Undo: add_note\n│      text = "undo"\n',
        "state of web\n│    No undo\n│ 3. Check with get_nothing",
        """Until "result == 'up'", every 0.3 s for up to 1 s""",
        "[2/3] ✓ restart: ok",
        '[3/3] … not yet · the result is "down"',
        "[3/3] ✗ get_nothing: failed",
        "[undo 1/3] ✓ add_note: ok",
    ):
        assert expected in out, out
    assert out.count("Approve?") == out.count("→ get_nothing") == 1


def test_a_lock_that_an_unknown_outcome_left_can_be_released(project):
    status, out, errors = project.run("chat", typed="hang\nhang\ny\nhang\nn\n")
    assert (status, errors) == (0, "")
    assert out.count("Release the lock?") == out.count("→ hang()") == 2, out


def test_a_piped_conversation(project):
    lines = [
        *("\ufeffdb", "perhaps", "  YES \r"),
        *("two notes", "No"),  # the second is withdrawn, and takes no answer
        *("ask", "2", "ask", "blue"),
        *("delegate", "y"),
        *('run add_note text="typed"', "y"),
        *("hostile", "y"),
        *("long", "flaky", "help", "note"),
    ]
    status, out, errors = project.run("chat", typed="\n".join(lines) + "\n")
    assert (status, errors) == (0, "")
    for expected in (
        '│   unit = "db"\n│ Runs as:\n│     echo restarted db\n│ Preview:\n│     state of db\n',
        "need 2 of U0ANA0001, S0DBA0001, other than the requester.",
        "Answer y or n.",
        '→ restart(unit="db")\n✓ restart: ok · restarted db\nResults: restarted db\n',
        '✗ add_note(text="one"): denied',
        '✗ add_note(text="two"): withdrawn',
        "need 3 of the approvers (none is listed yet).",
        "? Which one?\n  1. red\n  2. green\n",
        "Results: the user chose: green",
        "Results: the user replied: blue",
        "add_note, for the subagent scribe",
        "[scribe] ✓ add_note: ok",
        "a\\u001b[2Jb\\rc",
        "`run TOOL name=value …`",
    ):
        assert expected in out
    assert all(character.isprintable() for character in out.replace("\n", ""))
    assert LONG in out
    assert [out.count(text) for text in ("word0 ", "word899", "The first", "Second attempt.")] == [1] * 4
    assert project.notes == ["one", "typed"]  # the last card met the end of input
    assert project.is_clean()


@pytest.mark.parametrize(
    ("text", "typed", "status", "expected", "notes"),
    [
        ("note", "y\nhello\n", 0, "Results: Added to", ["one"]),
        ("run add_note text=a", "", 1, "denied", []),
        ("ask", "", 1, "Stopped by", []),
        ("refuse", "", 1, "The model failed", []),
    ],
)
def test_one_request(project, text, typed, status, expected, notes):
    found, out, _ = project.run("chat", text, typed=typed)
    assert (found, project.notes) == (status, notes)
    assert expected in out
    assert "Hello" not in out


def test_ctrl_c_stops_a_run_and_then_leaves(project):
    terminal = project.terminal()
    terminal.type("endless\n", "word0")
    assert "word899" not in terminal.type("\x03", "Stopped by")
    terminal.expect("\n> ")
    terminal.type("note\ny\n", "Approve? [y/N] ")  # typed ahead, so it must not count
    terminal.interrupt_prompt()
    terminal.expect("withdrawn")
    terminal.expect("\n> ")
    terminal.type("hello\n", "Hello there.")
    terminal.expect("\n> ")
    terminal.interrupt_prompt()
    assert terminal.process.wait(30) == 130
    assert project.notes == []
    assert project.is_clean()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_it_opens_no_port_and_leaves_nothing_behind(project, number):
    terminal = project.terminal()
    terminal.type("note\n", "Approve? [y/N] ")
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    processes = project.processes()
    assert len(processes) >= 4  # the chat, its keeper, the worker and Redis
    for descriptor in (each for process in processes for each in (process / "fd").iterdir()):
        with suppress(FileNotFoundError):
            assert str(descriptor.readlink()) not in listening
    os.killpg(terminal.process.pid, number)
    until(project.is_clean)
    assert project.notes == []


def test_a_worker_that_cannot_start_says_why_once(project):
    (project.folder / "ops.py").write_text("def broken(:\n")
    status, out, errors = project.run("chat", "hello")
    assert (status, out, errors.count("nod: ")) == (78, "", 1)
    assert "ops.py" in errors
    project.config.write_text(project.starter)
    status, out, errors = project.run("chat")
    assert (status, out, errors.count("\n")) == (78, "", 1)
    assert errors.startswith("nod: ANTHROPIC_API_KEY is not set.")


def test_only_the_chat_does_without_approvers(project):
    for command in ("up", "worker", "bot"):
        status, _, errors = project.run(command)
        assert status == 78
        assert "nobody may approve" in errors


def test_it_loads_no_slack_library_and_no_tool_code():
    code = "import sys, nod_cli.chat; print({'slack_sdk', 'slack_bolt', 'workers'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "set()\n"


def test_version():
    assert subprocess.check_output([*NOD, "--version"], text=True) == f"nod {version('nod')}\n"


def test_a_conversation_that_is_set_aside_ends_the_chat_with_the_cause(project):
    script = "redis-cli -s $(echo $REDIS_URL | cut -c8-) HSET nod:set-aside any Spoilt."
    tool = f'[tools.commands.spoil]\ndescription = "Spoil"\nargv = ["sh", "-c", "{script}; sleep 1"]\n'
    project.config.write_text(project.config.read_text() + tool + 'env = ["REDIS_URL"]\n')
    status, _, errors = project.run("chat", "run spoil", typed="y\n")
    assert (status, "cannot go on with this conversation. Spoilt." in errors) == (78, True)


def test_the_tools_and_rules_can_be_looked_at_before_there_are_approvers(project):
    assert "restart" in project.run("tools")[1]
    assert "Approvers: none yet" in project.run("policy", "explain", "add_note", "text=a")[1]


@pytest.mark.parametrize(
    ("typed", "asked", "told", "notes"),
    [
        ("t\nwhat?\nU\n", 3, "Its undos ran", ["do", "undo"]),
        ("Keep.\n", 1, "chose to keep it", ["do"]),
        ("", 1, "Still in effect: step 1", ["do"]),
    ],
)
def test_a_plan_on_hold_is_decided_at_the_prompt(project, typed, asked, told, notes):
    _, out, errors = project.run("chat", typed=f"hold\ny\n{typed}")
    assert "On hold: Nod cannot tell" in out and told in out, out + errors
    assert (out.count("Keep, undo or try again?"), project.notes) == (asked, notes)


def test_a_runbook_shows_its_record_and_its_later_values_and_then_a_receipt(project):
    shutil.copy(Path(__file__).parents[1] / "harness/runbooks.py", project.folder)
    install(project, "mend", re.sub(r"(?s)\[on\].*?\n\n", "", RUNBOOK))
    rules = """
[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = ["snapshot", "bounce", "restore"]
action = "allow"
earn = 1
"""
    project.config.write_text(
        project.config.read_text().replace("functions = [", 'functions = ["runbooks.py", ') + rules
    )
    status, output, _ = project.run("chat", typed="run mend service=a\ny\nrun mend service=b\n")
    card, receipt = output.split("┌ Starting the runbook mend")
    assert (
        status == 0 and "Approval needed: the runbook mend" in card and "It has not run in this chat" in card
    )
    assert 'id (from the result of step 1) = "{steps.snap.id}"' in card
    assert (
        "Fixed this 1 of 1 time" in receipt
        and "The change is verified" in receipt
        and "Approve?" not in receipt
    )
