"""An approval covers the operator's own files that a function imports."""

import hashlib
import json
import subprocess
import sys

import pytest

# Python imports a module once, so each load takes a process, as a worker's does.
LOAD = """
import json, sys
from pathlib import Path
from workers.tools.source import public_functions
folder = Path(sys.argv[1])
found = public_functions(folder / "ops.py")
if edit := sys.argv[2]:
    (folder / "target.py").write_text(edit)
print(json.dumps({name: [digest, function()] for name, function, digest in found}))
"""
OTHER = "def other():\n    return 1"


@pytest.fixture
def start(tmp_path):
    def start(files, later_edit=""):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return json.loads(subprocess.check_output([sys.executable, "-c", LOAD, tmp_path, later_edit]))

    return start


@pytest.mark.parametrize(
    "source",
    [
        "from target import TARGET\ndef act(): return TARGET",
        "def act():\n    import target\n    return target.TARGET",
        "import kit\ndef act(): return kit.part.TARGET",
    ],
)
def test_the_digest_follows_imported_files(start, source):
    kit = {"kit/__init__.py": "from . import part", "kit/part.py": "import kit\nfrom target import *"}
    first = start({"ops.py": f"{source}\n{OTHER}", "target.py": "TARGET = 'staging'", **kit})
    assert start({"target.py": "TARGET = 'staging'  # for now"}) == first
    changed = start({"target.py": "TARGET = 'production'"})
    assert changed["act"][0] != first["act"][0] and changed["act"][1] == "production"
    assert changed["other"][0] == hashlib.sha256(OTHER.encode()).hexdigest()


def test_a_late_import_gets_the_file_that_was_digested(start):
    files = {
        "ops.py": "def act():\n    import target\n    return target.TARGET",
        "target.py": "TARGET = 'staging'",
    }
    assert start(files, later_edit="TARGET = 'production'")["act"][1] == "staging"
