"""At a reload, `nod up` starts a side's successor first, and retires the old process once that has loaded."""

import os
import signal
from contextlib import suppress

LOADED = "NOD_LOADED_FD"
# Like SIGTERM, but each running tool has its own time limit instead of the grace period.
RETIRE = signal.SIGUSR1


def take_over() -> bool:
    """Has this side's old process retired. Returns whether there is one."""
    if descriptor := os.environ.pop(LOADED, ""):
        with suppress(OSError):  # `nod up` is gone, so this process is about to stop.
            os.write(int(descriptor), b".")
        os.close(int(descriptor))
    return bool(descriptor)
