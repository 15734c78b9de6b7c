"""`nod gate -- PROGRAM`: ask, wait, and run it here, once."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from nod_cli.clients.api import TOKEN, Api, GaveUp
from nod_cli.clients.asking import ENDING_SIGNALS, Call, on_signals, say

MAX_PREVIEW = 100_000
REPORTING = 60.0  # seconds for which a finished program's outcome waits for Nod
CANNOT_RUN, NOT_FOUND = 126, 127  # as in a shell


def gate(argv: list[str], name: str, reason: str | None, preview: str | None, timeout: float) -> int:
    if not shutil.which(argv[0]):
        status = CANNOT_RUN if os.sep in argv[0] and Path(argv[0]).exists() else NOT_FOUND
        raise GaveUp(f"{argv[0]!r} is not a program that can be run here, so nobody was asked.", status)
    request = {"tool": name, "arguments": {"argv": argv}, "run_by": "client", "reason": reason}
    request["preview"] = None if preview is None else read_preview(preview)

    call = Call(Api.from_environment(timeout))
    call.heed_signals()
    with call.withdrawn_on_failure(own=True):
        call.ask(request)
        call.start()
        if call.api.stop:
            raise call.api.stop
    status, result = run(argv)

    call.api = call.api.within(REPORTING)
    call.heed_signals()
    call.finish(status == 0, result)
    return status


def read_preview(name: str) -> str:
    try:
        with Path(name).open("rb") as file:
            data = file.read(MAX_PREVIEW + 1)
    except OSError as error:
        raise GaveUp(f"The preview {name!r} cannot be read: {error.strerror}.", os.EX_NOINPUT) from None
    if len(data) > MAX_PREVIEW:
        raise GaveUp(f"The preview {name!r} is over {MAX_PREVIEW:,} bytes. Attach a summary.", os.EX_DATAERR)
    text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    if "\0" in text:
        raise GaveUp(f"The preview {name!r} is not text.", os.EX_DATAERR)
    return text


def run(argv: list[str]) -> tuple[int, str]:
    """The exit status as a shell would give it, and in words."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int) -> None:
        if child is None:
            early.append(number)
        # A terminal signals the program too, and to many programs a second Ctrl-C means "do not clean up".
        elif not (number in (signal.SIGINT, signal.SIGQUIT) and in_foreground()):
            child.send_signal(number)

    on_signals(pass_on, (*ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2))
    environment = {name: value for name, value in os.environ.items() if name != TOKEN}
    try:
        child = subprocess.Popen(argv, env=environment, close_fds=False)  # a word may be /dev/fd/63
    except OSError as error:
        message = f"{argv[0]!r} could not be started: {error.strerror}."
        say(message)
        return CANNOT_RUN, message
    for number in early:
        child.send_signal(number)
    status = child.wait()
    if status < 0:
        return 128 - status, f"Ended by signal {-status}."
    return status, f"Exited with status {status}."


def in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
