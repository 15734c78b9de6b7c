"""A tiny service: it reads its settings, records its pid and keeps a log, in the folder where it starts."""

import json
import os
import select
import signal
import sys
import time
import tomllib
from pathlib import Path

HEARTBEAT_SECONDS = 15
STARTED = time.time()

settings: dict[str, str] = {}


def log(line: str) -> None:
    with Path("api.log").open("a") as file:
        print(time.strftime("%H:%M:%S"), f"[{os.getpid()}]", line, file=file)


def load_settings() -> None:
    settings.update(tomllib.loads(Path("api.toml").read_text()))
    log(f"log level is {settings['log_level']}")
    draft = Path("api.json.new")
    draft.write_text(json.dumps({"pid": os.getpid(), "started": STARTED, **settings}))
    draft.replace("api.json")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.signal(signal.SIGHUP, lambda *_: load_settings())
    log("started")
    load_settings()
    try:
        # Standard input closes when the demo ends, however it ends.
        while not select.select([sys.stdin], [], [], HEARTBEAT_SECONDS)[0]:
            log("healthy")
            if settings["log_level"] == "debug":
                log(f"used {time.process_time():.3f} s of processor time")
    finally:
        Path("api.json").unlink(missing_ok=True)
        log("stopped")


if __name__ == "__main__":
    main()
