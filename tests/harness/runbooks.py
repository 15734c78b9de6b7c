"""Tools for runbooks. A service's errors are a file, and a restart clears them unless it is stubborn."""

import json
import time
from pathlib import Path

HERE = Path(__file__).parent


def _record(tool, name):
    with (HERE / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"tool": tool, "name": name}) + "\n")


def snapshot(service: str) -> dict:
    """Save a service's state. One whose name begins with "lost" gives no id."""
    _record("snapshot", service)
    return {} if service.startswith("lost") else {"id": f"{service}-snap", "size": 3}


def bounce(service: str) -> str:
    """Restart a service."""
    _record("bounce", service)
    if not (HERE / f"stubborn-{service}").exists():
        (HERE / f"errors-{service}").write_text("0")
    return "bounced"


def restore(id: str) -> str:
    """Put a snapshot back."""
    _record(f"restore {id}", id.removesuffix("-snap"))
    while (HERE / f"slow-{id}").exists():
        time.sleep(0.02)
    return "restored"


def resize(service: str, size: int) -> str:
    """Give a service's disk a size."""
    _record(f"resize {size}", service)
    return "resized"


def errors(service: str) -> dict:
    """A service has errors until it is restarted."""
    file = HERE / f"errors-{service}"
    return {"count": int(file.read_text()) if file.exists() else 1}
