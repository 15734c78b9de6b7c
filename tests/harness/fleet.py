"""Tools that bring their own undo and check. A node's release and its health are files."""

import json
import time
from pathlib import Path

HERE = Path(__file__).parent


def deploy(node: str, release: str) -> str:
    """Put a release on a node."""
    with (HERE / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"tool": f"deploy {release}", "name": node}) + "\n")
    while (HERE / f"hold-{node}-{release}").exists():
        time.sleep(0.02)
    (HERE / node).write_text(release)
    return f"{node} runs {release}"


def health(node: str) -> dict:
    """A release whose name begins with "bad" has errors, and one that begins with "mute" gives no figure."""
    release = (HERE / node).read_text()
    return {} if release.startswith("mute") else {"errors": int(release.startswith("bad"))}


def _undo(node, release):
    return {"tool": "deploy", "arguments": {"node": node, "release": (HERE / node).read_text()}}


def _check(node, release):
    return {
        "tool": "health",
        "arguments": {"node": node},
        "until": "result.errors == 0",
        "within": "0.6s",
        "every": "0.2s",
    }


deploy.undo = _undo
deploy.check = _check
