"""The first, small sample of stored data. It is never written again; `write` stores the complete ones."""

from pathlib import Path

from nod_demo.model import Call, Say
from tests.harness.world import calls, report

CONFIG = 'approvals.expires = "36500d"\n'
# Each conversation is left waiting for approval. What its thread shows once that is given:
CONVERSATIONS = {
    "Results: restarted api": [
        calls(("get_status", "api")),
        Say("It hangs.", [Call("restart", {"name": "api", "note": "é ✓"})], thinking="a restart should do"),
        report,
    ],
    "restarted worker": [
        calls(("python", {"code": "print(get_status(name='worker'))\nrestart(name='worker')"})),
        report,
    ],
}


def path(version):
    return Path(__file__).with_name(f"version-{version}.json")
