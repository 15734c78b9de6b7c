"""A tool that brings its own undo and check. Each target's version is a file beside the ledger."""

import json
import time
from pathlib import Path

HERE = Path(__file__).parent


def _version(name):
    file = HERE / f"version-{name}"
    return file.read_text() if file.exists() else "v1"


def roll(name: str, to: str) -> str:
    """Put a version on a target."""
    with (HERE / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"tool": "roll", "name": f"{name}-{to}"}) + "\n")
    (HERE / f"version-{name}").write_text(to)
    time.sleep(0.2)
    return f"{name} runs {to}"


def get_health(name: str) -> dict:
    """The version "mute" gives no figure, and only "good" has no errors."""
    return {} if _version(name) == "mute" else {"errors": int(_version(name) != "good")}


def _undo(name, to):
    # Once its plan has begun, this outlasts the `start_within` of its rule.
    if to == "late" and f'"{name}"' in (HERE / "ledger").read_text():
        time.sleep(2.5)
    return {"tool": "roll", "arguments": {"name": name, "to": _version(name)}}


def _check(name, to):
    check = {"tool": "get_health", "arguments": {"name": name}, "until": "result.errors == 0"}
    return check | {"within": "2s", "every": "1s"}


roll.undo, roll.check = _undo, _check
