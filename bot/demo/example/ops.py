"""Each public function here is a tool. Its signature and docstring are what the model sees."""

import json
import os
import signal
import time
from pathlib import Path
from typing import Literal

FOLDER = Path(__file__).parent


def service_status(service: Literal["api"]) -> str:
    """Show whether a service is running, with its pid and uptime.

    Args:
        service: The service to look at.
    """
    process = _running(service)
    if not process:
        return f"{service} is not running."
    return f"{service} is running as pid {process['pid']}, up for {time.time() - process['started']:.0f} s."


def service_logs(service: Literal["api"], lines: int = 10) -> str:
    """Show the end of a service's log.

    Args:
        service: The service to look at.
        lines: How many lines to show.
    """
    return "\n".join((FOLDER / f"{service}.log").read_text().splitlines()[-max(lines, 1) :])


def restart_service(service: Literal["api"]) -> str:
    """Stop a service and wait until it is back.

    Args:
        service: The service to restart.
    """
    old = _running(service)
    if not old:
        raise RuntimeError(f"{service} is not running")
    os.kill(int(old["pid"]), signal.SIGTERM)  # its supervisor starts the next one
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        if (new := _running(service)) and new != old:
            return f"Restarted {service}: pid {old['pid']} is now pid {new['pid']}."
        time.sleep(0.05)
    raise TimeoutError(f"{service} did not come back")


def _running(service: str) -> dict[str, float] | None:
    try:
        return dict(json.loads((FOLDER / f"{service}.json").read_text()))
    except FileNotFoundError:
        return None
