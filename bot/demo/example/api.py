"""A tiny service: it records its pid and keeps a log, in the folder where it is started."""

import json
import os
import select
import signal
import sys
import time
from pathlib import Path

HEARTBEAT_SECONDS = 15


def log(line: str) -> None:
    with Path("api.log").open("a") as file:
        print(time.strftime("%H:%M:%S"), f"[{os.getpid()}]", line, file=file)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    log("started")
    draft = Path("api.json.new")
    draft.write_text(json.dumps({"pid": os.getpid(), "started": time.time()}))
    draft.replace("api.json")
    try:
        # Standard input closes when the demo ends, however it ends.
        while not select.select([sys.stdin], [], [], HEARTBEAT_SECONDS)[0]:
            log("healthy")
    finally:
        Path("api.json").unlink(missing_ok=True)
        log("stopped")


if __name__ == "__main__":
    main()
