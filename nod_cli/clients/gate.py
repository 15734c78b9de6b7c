"""`nod gate -- PROGRAM`: ask, wait, and run it here, once."""

import os
import shutil
import signal
from pathlib import Path

from nod.files import without_nuls
from nod.terminal import without_escapes
from nod_cli.clients.api import Api, GaveUp
from nod_cli.clients.asking import Call, say
from nod_cli.clients.program import CANNOT_RUN, run

MAX_PREVIEW = 100_000
REPORTING = 60.0  # seconds for which a finished program's outcome waits for Nod
NOT_FOUND = 127  # as in a shell
EMPTY = "The preview is empty, so it shows nothing of what this would do."


def gate(argv: list[str], name: str, reason: str | None, preview: str | None, timeout: float) -> int:
    if not shutil.which(argv[0]):
        status = CANNOT_RUN if os.sep in argv[0] and Path(argv[0]).exists() else NOT_FOUND
        raise GaveUp(f"{argv[0]!r} is not a program that can be run here, so nobody was asked.", status)
    request = {"tool": name, "arguments": {"argv": argv}, "run_by": "client", "reason": reason}
    request["preview"] = None if preview is None else read_preview(preview)

    call = Call(Api.from_environment(timeout))
    call.heed_signals()
    with call.withdrawn_on_failure(own=True):
        call.ask_anew(request)
        call.start()
        if call.api.stop:
            raise call.api.stop
    status, result = run(argv)

    call.api = call.api.within(REPORTING)
    call.heed_signals()
    call.finish(status == 0, result)
    if call.api.stop and call.api.stop.status == 128 + signal.SIGINT:
        return call.api.stop.status
    return status


def read_preview(name: str) -> str:
    try:
        with Path(name).open("rb") as file:
            data = file.read(MAX_PREVIEW + 1)
    except OSError as error:
        raise GaveUp(f"The preview {name!r} cannot be read: {error.strerror}.", os.EX_NOINPUT) from None
    if len(data) > MAX_PREVIEW:
        raise GaveUp(f"The preview {name!r} is over {MAX_PREVIEW:,} bytes. Attach a summary.", os.EX_DATAERR)
    decoded = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    if (text := without_nuls(decoded)) is None:
        raise GaveUp(f"The preview {name!r} is not text.", os.EX_DATAERR)
    if not without_escapes(text).strip():
        say(EMPTY)
        return EMPTY
    return text
