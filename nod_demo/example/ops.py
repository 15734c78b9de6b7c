"""Each public function here is a tool. Its signature and docstring are what the model sees."""

import difflib
import json
import os
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import Field

FOLDER = Path(__file__).parent
# time to follow a plan, and to stop it
_DEPLOY_SECONDS = float(os.environ.get("NOD_DEMO_DEPLOY_SECONDS") or 2.5)
_Process = dict[str, Any]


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
    old = _signal(service, signal.SIGTERM)  # its supervisor starts the next one
    new = _wait_for(service, lambda process: process["pid"] != old["pid"])
    return f"Restarted {service}: pid {old['pid']} is now pid {new['pid']}."


def set_log_level(service: Literal["api"], level: Literal["info", "debug"]) -> str:
    """Change a running service's log level.

    Args:
        service: The service to change.
        level: The new level.
    """
    _replace(f"{service}.toml", _settings_with(service, level))
    _signal(service, signal.SIGHUP)
    process = _wait_for(service, lambda process: process["log_level"] == level)
    return f"{service} (pid {process['pid']}) now logs at level {level}."


def service_health(service: Literal["api"]) -> dict[str, object]:
    """Show the share of a service's requests that fail, as errors, and the release on each of its nodes.

    Args:
        service: The service to look at.
    """
    process = _wait_for(service, lambda process: True)
    return {"errors": process["errors"], "nodes": process["nodes"]}


def deploy(node: Annotated[int, Field(ge=1, le=12)], release: Literal["v1", "v2", "v3"]) -> str:
    """Put a release on one of the api's 12 nodes.

    Args:
        node: The node's number.
        release: The release to run there.
    """
    time.sleep(_DEPLOY_SECONDS)
    _switch(node, release)
    return f"Node {node} runs {release}."


def _switch(node: int, release: str) -> None:
    _replace(f"node-{node}.release", release)
    _signal("api", signal.SIGHUP)
    _wait_for("api", lambda process: process["nodes"][str(node)] == release)


def _undo_deploy(node: int, release: str) -> dict[str, object] | None:
    runs = _wait_for("api", lambda process: True)["nodes"][str(node)]
    return None if runs == release else {"tool": "deploy", "arguments": {"node": node, "release": runs}}


def _check_deploy(node: int, release: str) -> dict[str, object]:
    health = {"tool": "service_health", "arguments": {"service": "api"}}
    return health | {"until": "result.errors < 0.01", "within": "6s", "every": "2s"}


deploy.undo = _undo_deploy  # type: ignore[attr-defined]
deploy.check = _check_deploy  # type: ignore[attr-defined]


def _settings_diff(service: str, level: str) -> str:
    name = f"{service}.toml"
    old, new = (FOLDER / name).read_text().splitlines(), _settings_with(service, level).splitlines()
    return "\n".join(difflib.unified_diff(old, new, name, name, n=0, lineterm="")) or "No change."


set_log_level.preview = _settings_diff  # type: ignore[attr-defined]


def _settings_with(service: str, level: str) -> str:
    return re.sub(r"(?m)^log_level = .*", f'log_level = "{level}"', (FOLDER / f"{service}.toml").read_text())


def _replace(name: str, text: str) -> None:
    """All at once, since the service may be reading it."""
    draft = FOLDER / f"{name}.{uuid4()}"
    draft.write_text(text)
    draft.replace(FOLDER / name)


def _signal(service: str, number: int) -> _Process:
    process = _running(service)
    if not process:
        raise RuntimeError(f"{service} is not running")
    os.kill(process["pid"], number)
    return process


def _wait_for(service: str, ready: Callable[[_Process], bool]) -> _Process:
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        if (process := _running(service)) and ready(process):
            return process
        time.sleep(0.05)
    raise TimeoutError(f"{service} did not come back")


def _running(service: str) -> _Process | None:
    try:
        return dict(json.loads((FOLDER / f"{service}.json").read_text()))
    except FileNotFoundError:
        return None
