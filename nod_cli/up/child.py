"""A process that is started again when it dies, and that ends when its parent is killed."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
STEADY_AFTER = 30.0  # a process that lived this long was not in a crash loop

Launch = Callable[[], subprocess.Popen[bytes]]


class Child:
    def __init__(self, name: str, launch: Launch, relaunch: Launch | None = None) -> None:
        self.name, self.restarted = name, False
        self._relaunch = relaunch or launch
        self._pause = FIRST_PAUSE
        self._start(launch)

    def _start(self, launch: Launch) -> None:
        self.process = launch()
        self._started_at = time.monotonic()
        self._restart_at: float | None = None

    def keep_alive(self) -> None:
        """Call this often. It never blocks, and pauses for longer after each quick death."""
        status, now = self.process.returncode, time.monotonic()
        if status is None:
            # A death is acted on at the next call, so that the caller sees the status first.
            self.process.poll()
        elif self._restart_at is None:
            if now - self._started_at > STEADY_AFTER:
                self._pause = FIRST_PAUSE
            report(f"{self.name} ended with status {status}; starting it again in {self._pause:g} s.")
            self._restart_at = now + self._pause
            self._pause = min(self._pause * 2, LONGEST_PAUSE)
        elif now >= self._restart_at:
            self.restarted = True
            self._start(self._relaunch)


def stop(*children: Child, patience: float = 60) -> None:
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + patience
    for child in children:
        try:
            child.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            report(f"{child.name} did not stop within {patience:g} s; killing it.")
            child.process.kill()
            child.process.wait()


def report(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(message, file=sys.stderr, flush=True)


LIFELINE = "NOD_LIFELINE_FD"


@contextmanager
def offer_lifeline() -> Iterator[int]:
    """Yield a descriptor for children to inherit. It reads as closed once this process is gone."""
    theirs, ours = os.pipe()
    try:
        yield theirs
    finally:
        os.close(theirs)
        os.close(ours)


def hold_lifeline() -> None:
    if inherited := os.environ.pop(LIFELINE, None):
        os.set_inheritable(int(inherited), False)
        threading.Thread(target=_stop_when_cut, args=[int(inherited)], name="lifeline", daemon=True).start()


def _stop_when_cut(descriptor: int) -> None:
    os.read(descriptor, 1)
    os.kill(os.getpid(), signal.SIGTERM)
