"""Runs the gate's program, which hears each signal once, as it would with no gate before it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from nod_cli.clients.api import TOKEN
from nod_cli.clients.asking import ENDING_SIGNALS, on_signals, say

CANNOT_RUN = 126  # as in a shell
PASSED_ON = (*ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2)
SETTLE = 0.15  # seconds; `timeout` and systemd signal the gate first, and the others a moment later
WITNESS = """
import signal, sys
for line in sys.stdin:
    pending = int(line) in signal.sigpending()
    if pending:
        signal.sigwait([int(line)])
    print(int(pending), flush=True)
"""


def run(argv: list[str]) -> tuple[int, str]:
    """Returns the exit status as a shell would give it, and in words."""
    heard: set[int] = set()
    on_signals(heard.add, PASSED_ON)
    environment = {name: value for name, value in os.environ.items() if name != TOKEN}
    with witness() as went_to_all:
        try:
            child = subprocess.Popen(argv, env=environment, close_fds=False)  # a word may be /dev/fd/63
        except OSError as error:
            message = f"{argv[0]!r} could not be started: {error.strerror}."
            say(message)
            return CANNOT_RUN, message
        early = set(heard)  # The program may not have existed yet.
        while child.poll() is None:
            if numbers := set(heard):
                time.sleep(SETTLE)
                heard -= numbers
            for number in numbers:
                try:
                    # To Terraform and many others, a second signal means "do not clean up".
                    if not went_to_all(number) or number in early or os.getpgid(child.pid) != os.getpgrp():
                        child.send_signal(number)
                except ProcessLookupError:
                    break
                except PermissionError:  # as under sudo
                    say(
                        f"The program is another user's, so it goes on without {signal.Signals(number).name}."
                    )
            early -= numbers
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.1)
    if (status := child.returncode) < 0:
        return 128 - status, f"Ended by signal {-status}."
    return status, f"Exited with status {status}."


@contextmanager
def witness() -> Iterator[Callable[[int], bool]]:
    """Yields a test of whether a signal went to the whole process group, which its receiver cannot tell.

    The witness is an idle member of the group. It blocks these signals, so they stay pending until it is asked.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    try:
        process = subprocess.Popen(
            [sys.executable, "-ISc", WITNESS], bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def saw(number: int) -> bool:
        assert process.stdin and process.stdout
        with suppress(OSError):
            process.stdin.write(b"%d\n" % number)
        return process.stdout.readline() == b"1\n"

    with process:
        yield saw
        process.kill()
