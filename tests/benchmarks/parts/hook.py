"""`nod gate --hook` on a call that a rule allows."""

import json
import sys
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.harness.clients import CONFIG, ENV, Clients

NOD = [Path(sys.executable).with_name("nod")]
EVENT = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {"file_path": "a"}})


def measure(model, quick):
    with installed(model, config=CONFIG, env=ENV) as nod, Clients(nod, nod.folder) as clients:
        times = [allowed(clients) for _ in range(8 if quick else 32)][1:]
    return {"figures": [figure("An allowed call, process start included", median(times), "ms", "under", 300)]}


def allowed(clients):
    began = time.monotonic()
    done = clients.run("gate", "--hook", "claude-code", input=EVENT, program=NOD)
    seconds = time.monotonic() - began
    assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "allow", done
    return seconds * 1000
