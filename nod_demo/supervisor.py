"""Keeps the example service running, as systemd would."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RESTART_DELAY = 0.2


@contextmanager
def supervised(program: Path) -> Iterator[None]:
    """Run a Python program again whenever it ends. It must end when its standard input closes."""
    # Only this process holds the writing end, so the pipe closes even if the demo is killed.
    lifeline, held = os.pipe()
    done = threading.Event()

    def keep_running() -> None:
        while not done.is_set():
            argv = [sys.executable, "-I", str(program)]
            subprocess.run(argv, stdin=lifeline, cwd=program.parent, start_new_session=True)
            done.wait(RESTART_DELAY)

    thread = threading.Thread(target=keep_running, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        os.close(held)
        thread.join()
        os.close(lifeline)
