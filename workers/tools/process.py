"""Running one process, so that nothing it started outlives the call."""

import codecs
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path

from workers.tools.output import Output, capped
from workers.tools.tool import POLL_SECONDS, Result, never

Process = subprocess.Popen[bytes]

PIPE_BYTES = 1 << 20  # one read of this size empties a pipe
CHILD_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)  # as a shell, bwrap or Docker reports it

_running: set[Process] = set()
_lock = threading.Lock()


def run_process(
    argv: list[str],
    *,
    env: dict[str, str],
    cwd: Path,
    timeout: float,
    output: Output,
    ok_codes: Container[int] = (0,),
    stopped: Callable[[], bool] = never,
) -> Result:
    try:
        process = start(argv, env, cwd)
    except (OSError, ValueError) as error:
        return Result("failed", capped(f"Could not start {argv[0]}: {error}", output.limit))
    with process:
        try:
            chunks = read_until_exit(process, time.monotonic() + timeout, stopped)
            for text in codecs.iterdecode(chunks, "utf-8", errors="replace"):
                output.add(text)
            code = process.poll()
        finally:
            interrupted = not finish(process)
    if code is not None and code in ok_codes:
        text = output.text()
        return Result("ok", text or f"Exit code {code}, with no output.", empty=not text.strip())
    if code is None or (interrupted and code < 0):
        reason = f"Timed out after {timeout:g}s" if code is None else "The worker stopped"
        if stopped():
            reason = "Stopped"
        return Result("unknown", output.text(f"{reason}: the command was killed.\n"))
    if code < 0:
        return Result("unknown", output.text(f"Ended by signal {-code}.\n"))
    if code in CHILD_KILLED:
        return Result("unknown", output.text(f"Exit code {code}, which means that it was killed.\n"))
    return Result("failed", output.text(f"Exit code {code}.\n"))


def kill_all() -> None:
    """End every running command. A worker calls this as it exits."""
    with _lock:
        while _running:
            kill_group(_running.pop())


def start(argv: list[str], env: dict[str, str], cwd: Path) -> Process:
    with _lock:
        process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        _running.add(process)
    return process


def finish(process: Process) -> bool:
    """End the process's group. False if kill_all got there first."""
    with _lock:
        if process not in _running:
            return False
        _running.remove(process)
        kill_group(process)
    return True


def kill_group(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
        os.killpg(process.pid, signal.SIGKILL)


def read_until_exit(process: Process, deadline: float, stopped: Callable[[], bool]) -> Iterator[bytes]:
    """Follows the process rather than the pipe, which a background child may hold open for ever."""
    assert process.stdout
    pipe = process.stdout.fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while process.poll() is None and time.monotonic() < deadline and not stopped():
            if selector.select(POLL_SECONDS):
                if chunk := os.read(pipe, PIPE_BYTES):
                    yield chunk
                else:  # it has closed its output, and may run on
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
        if selector.select(0):
            yield os.read(pipe, PIPE_BYTES)
