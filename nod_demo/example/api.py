"""A tiny service: it reads its settings, records its pid and keeps a log, in the folder where it starts."""

import json
import os
import select
import signal
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

HEARTBEAT_SECONDS = 15
STARTED = time.time()

NODES = range(1, 13)
# Each node prices baskets with the release that it runs. v3 forgets that a basket may be empty.
RELEASES: dict[str, Callable[[list[float]], float]] = {
    "v1": sum,
    "v2": lambda basket: round(sum(basket), 2),
    "v3": lambda basket: sum(basket) - min(basket) / 10,
}
BASKETS: list[list[float]] = [[], [4.5], [1.2, 3.0], [9.99, 0.5, 2.0]]

settings: dict[str, str] = {}


def log(line: str) -> None:
    with Path("api.log").open("a") as file:
        print(time.strftime("%H:%M:%S"), f"[{os.getpid()}]", line, file=file)


def release_of(node: int) -> str:
    file = Path(f"node-{node}.release")
    return file.read_text() if file.exists() else "v1"


def fails(release: str, basket: list[float]) -> bool:
    try:
        RELEASES[release](basket)
    except ValueError:
        return True
    return False


def health() -> dict[str, object]:
    nodes = {node: release_of(node) for node in NODES}
    failures = [fails(release, basket) for release in nodes.values() for basket in BASKETS]
    return {"errors": round(sum(failures) / len(failures), 3), "nodes": nodes}


def load_settings() -> None:
    settings.update(tomllib.loads(Path("api.toml").read_text()))
    log(f"log level is {settings['log_level']}")
    draft = Path("api.json.new")
    draft.write_text(json.dumps({"pid": os.getpid(), "started": STARTED, **settings, **health()}))
    draft.replace("api.json")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    reloads, ask = os.pipe()  # a reload inside the handler could be interrupted by the next
    signal.signal(signal.SIGHUP, lambda *_: os.write(ask, b"."))
    log("started")
    load_settings()
    try:
        # Standard input closes when the demo ends, however it ends.
        while sys.stdin not in (ready := select.select([sys.stdin, reloads], [], [], HEARTBEAT_SECONDS)[0]):
            if ready:
                os.read(reloads, 1024)
                load_settings()
                continue
            log("healthy")
            if settings["log_level"] == "debug":
                log(f"used {time.process_time():.3f} s of processor time")
    finally:
        Path("api.json").unlink(missing_ok=True)
        log("stopped")


if __name__ == "__main__":
    main()
