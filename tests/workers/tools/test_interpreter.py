import os
import signal
import subprocess
import sys
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from nod.config.tools import PythonConfig
from workers.tools.interpreter import LANGUAGE_NOTES, Calling, Interpreter, SnapshotLost
from workers.tools.tool import Result

TOOLS = {"restart", "list-nodes"}
FIBONACCI = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\n"


def interpreter(**config):
    return Interpreter(PythonConfig(**config), 2000)


def start(code, **config):
    return interpreter(**config).start(code, TOOLS, {})


def resume(step, value=None, error=None):
    return interpreter().resume(step.snapshot, TOOLS, value, error)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        (FIBONACCI + "fib(30)", Result("ok", "832040", structured=True)),
        ("{'a': [1, None]}", Result("ok", '{"a": [1, null]}', structured=True)),
        ("'text'", Result("ok", "text")),
        ("{1}", Result("ok", "{1}")),
        ("print('a', end='')\n[1]", Result("ok", "a\n[1]")),
        ("x = 1", Result("ok", "Done, with no output.")),
    ],
)
def test_returns_what_was_printed_and_the_last_expression(code, result):
    assert start(code) == result


def test_inputs_are_variables_and_threads_share_nothing():
    shared = interpreter()
    with ThreadPoolExecutor(12) as pool:
        texts = pool.map(lambda n: shared.start("n * 2", (), {"n": n}).text, range(24))
    assert list(texts) == [str(n * 2) for n in range(24)]


def test_each_call_pauses_and_nothing_is_repeated():
    step = start("print('before')\nact = restart\n[act(name=n) for n in list_nodes()]")
    assert (step.tool, step.arguments) == ("list-nodes", {})
    step = resume(step, ["a", "b"])
    assert (step.tool, step.arguments) == ("restart", {"name": "a"})
    assert resume(resume(step, 1), 2) == Result("ok", "before\n[1, 2]")


def test_resumes_in_another_process_which_imports_monty_only_then():
    program = """
import sys
from workers.tools.interpreter import Interpreter
from nod.config.tools import PythonConfig
interpreter = Interpreter(PythonConfig(), 200)
assert "pydantic_monty" not in sys.modules
print(interpreter.resume(sys.stdin.buffer.read(), (), 41).text)
"""
    snapshot = start("print('a')\nrestart() + 1").snapshot
    assert subprocess.check_output([sys.executable, "-c", program], input=snapshot) == b"a\n42\n"


@pytest.mark.parametrize(("kind", "raised"), [("denied", "PermissionError"), ("unknown", "RuntimeError")])
def test_an_error_is_raised_at_the_call(kind, raised):
    result = resume(start("print('a')\nrestart()"), error=(kind, "No."))
    assert result.outcome == "failed"
    assert result.text.startswith("a\nTraceback") and result.text.endswith(f"{raised}: No.")
    assert '"script", line 2' in result.text and "_nod" not in result.text
    catching = start(f"try:\n    restart()\nexcept {raised} as error:\n    print(error)")
    assert resume(catching, error=(kind, "No.")) == Result("ok", "No.\n")


def test_a_tool_that_went_during_a_pause_is_not_called():
    assert "NameError" in interpreter().resume(start("restart()\nrestart()").snapshot, ()).text


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("restart('a')", "TypeError: restart() takes keyword"),
        ("restart(a={1})", "TypeError: restart() takes only JSON"),
        ("restart(a=range(3))", "TypeError: restart() takes only JSON"),
        ("restart(a=float('nan'))", "TypeError: restart() takes only JSON"),
        ("reboot()", "NameError"),
        ("reboot", "NameError"),
        ("def (", "SyntaxError"),
        ("open('notes.txt')", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("x = 'a' * 200_000_000", "MemoryError"),
        ("import time\ntime.sleep(6 * 60)\ntime.sleep(6 * 60)", "TimeoutError"),
        ("x = 'a' * 9_000_000\nrestart()", "too much to store"),
        ("['a' * 1_000_000] * 1000", "too large"),
        ("[10 ** 5000]", ""),
    ],
)
def test_failures_are_results(code, reason):
    result = start(code, timeout="5s")
    assert result.outcome == "failed" and reason in result.text


def test_time_adds_up_across_pauses():
    limited = interpreter(timeout="0.3s")
    step = limited.start(FIBONACCI + "for _ in range(100):\n    fib(25)\n    restart()", TOOLS, {})
    while isinstance(step, Calling):
        step = limited.resume(step.snapshot, TOOLS)
    assert step.outcome == "failed" and "TimeoutError" in step.text


def test_endless_printing_does_not_grow_the_worker():
    start("1")
    tracemalloc.start()
    result = start("while True: print('a' * 10_000)", timeout="0.5s")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "TimeoutError" in result.text and len(result.text) <= 2000 and peak < 5_000_000


def test_a_crash_is_a_failed_result():
    def begin(session, printed):
        os.kill(session.worker_pid, signal.SIGKILL)
        return session.feed_start("1")

    assert interpreter().run(begin, ()).outcome == "failed"


def test_a_damaged_snapshot_is_lost():
    for snapshot in (b"", start("restart()").snapshot[:-9], zlib.compress(b'""\nanother format')):
        with pytest.raises(SnapshotLost):
            interpreter().resume(snapshot, TOOLS)


def test_the_modules_in_the_notes_exist():
    modules = LANGUAGE_NOTES.partition("import ")[2].partition(", and has")[0].replace(" and", ",")
    assert start(f"import {modules}").outcome == "ok"
