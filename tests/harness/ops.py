"""Tools for the tests. Each keeps its own ledger outside Redis, so that nothing is taken on Nod's word."""

import json
import os
import signal
import time
from pathlib import Path

HERE = Path(__file__).parent


def _record(tool, name, **more):
    with (HERE / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"tool": tool, "name": name, "pid": os.getpid(), **more}) + "\n")
    while (HERE / f"hold-{name}").exists():
        time.sleep(0.02)


def restart(name: str, note: str = "") -> str:
    """Restart a service."""
    _record("restart", name, note=note)
    return f"restarted {name}"


def drain(name: str, fail: bool = False) -> str:
    """Drain a node."""
    _record("drain", name)
    if fail:
        raise RuntimeError("pods would not leave")
    return f"drained {name}"


def notify(name: str) -> str:
    """Allowed, but not to be repeated."""
    _record("notify", name)
    return f"notified {name}"


def label(tags: list, weight: float = float("nan")) -> str:
    """Takes any list."""
    return "labelled"


def wipe(name: str) -> str:
    """Always denied."""
    _record("wipe", name)
    return "wiped"


def get_status(name: str, crash: bool = False) -> str:
    """Look at a service."""
    _record("get_status", name)
    if crash:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"{name} is up"


def get_nodes(name: str) -> list[dict[str, str | bool]]:
    """List a cluster's nodes."""
    _record("get_nodes", name)
    return [{"name": f"n{number}", "healthy": number == 1} for number in (1, 2, 3)]


def get_variable(name: str) -> str:
    """Read the worker's environment."""
    return os.environ.get(name, "unset")
