"""The proof can fail: take one safeguard out of a copy of Nod, and the verdict says so."""

import re
import shutil

import pytest

from tests.chaos.drills import (
    approve_during_a_freeze,
    kill_a_worker_in_a_tool,
    wake_a_worker_that_was_overtaken,
)
from tests.chaos.installation import ROOT, Installation
from tests.chaos.verdict import judge

# The file, what is replaced in it and by what, a drill that Nod itself passes, and the count that must rise.
MUTATIONS = {
    "lease check": (
        ("nod/store/lua/commit.lua", r"holds_lease\(a\)", "true"),
        wake_a_worker_that_was_overtaken,
        "twice",
    ),
    "started write": (
        (
            "workers/agent/execution.py",
            r"(?s)[\w.]+\(\*starts, [^\n]*\)\)(.*?)provenance\(run, call\),",
            r"None\1Provenance(),",
        ),
        kill_a_worker_in_a_tool,
        "twice",
    ),
    "freeze": (
        ("nod/store/effects.py", r'"SET", keys\.FREEZE,', '"SET", "nod:unread",'),
        approve_during_a_freeze,
        "frozen",
    ),
    "sweeper": (
        ("nod/store/lua/sweep.lua", r"redis\.call\('ZRANGEBYSCORE'[^()]*\)", "{}"),
        kill_a_worker_in_a_tool,
        "stuck",
    ),
}


def mutant(folder, file, pattern, replacement):
    for package in ("nod", "bot", "workers", "nod_cli"):
        shutil.copytree(ROOT / package, folder / package)
    text, changes = re.subn(pattern, replacement, (folder / file).read_text())
    assert changes == 1, f"{pattern} matches {changes} places in {file}"
    (folder / file).write_text(text)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("safeguard", MUTATIONS)
def test_the_verdict_catches_the_removal_of(safeguard, tmp_path):
    patch, drill, count = MUTATIONS[safeguard]
    with Installation(tmp_path, mutant(tmp_path / "source", *patch), lease="1s") as world:
        drill(world)
        verdict = judge(world, patience=10)
    assert count in verdict.findings, str(verdict)
