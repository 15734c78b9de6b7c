"""Ends the bot and the worker when `nod up` is killed, so that the next start finds its port free."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

VARIABLE = "NOD_LIFELINE_FD"


@contextmanager
def offer() -> Iterator[int]:
    """Yield a descriptor for children to inherit. It reads as closed once this process is gone."""
    theirs, ours = os.pipe()
    try:
        yield theirs
    finally:
        os.close(theirs)
        os.close(ours)


def hold() -> None:
    if inherited := os.environ.pop(VARIABLE, None):
        os.set_inheritable(int(inherited), False)
        threading.Thread(target=_stop_when_cut, args=[int(inherited)], name="lifeline", daemon=True).start()


def _stop_when_cut(descriptor: int) -> None:
    os.read(descriptor, 1)
    os.kill(os.getpid(), signal.SIGTERM)
