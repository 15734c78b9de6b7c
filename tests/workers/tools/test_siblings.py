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


KIT = {
    "kit/__init__.py": "import importlib\n__all__ = ['net']\ndef load(name): return importlib.import_module(name)",
    "kit/db.py": "",
    "kit/net.py": "import kit\nfrom target import *",
    "bare/deep.py": "TARGET = 'staging'",
    "target.py": "TARGET = 'staging'",
    "state.py": "S = {}\ndef use(name): S['to'] = name\ndef get(): return S['to']",
    "plugin.py": "import state\nstate.use('staging')",
}
OWN = "_S = []\ndef _use(name): _S.append(name)\ndef act(): return _S[0]\n"
SHARED = "from state import S, get, use\ndef act(): return get()\n"


@pytest.mark.parametrize(
    "source",
    [
        "from target import TARGET\ndef act(): return TARGET",
        "def act():\n    import target\n    return target.TARGET",
        "import kit.db\nfrom kit.net import TARGET\ndef act(): return kit.net.TARGET",
        "import kit\ndef act(): return kit.load('kit.net').TARGET",
        "from kit import *\ndef act(): return net.TARGET",
        "from bare import deep\ndef act(): return deep.TARGET",
        "import plugin, state\ndef act(): return state.get()",
        SHARED + "CONTEXT = 'staging'\nuse(CONTEXT)",
        SHARED + "_before = use('staging')",
        SHARED + "S['to'] = 'staging'",
        OWN + "_use('staging')",
        OWN + "_before = _use('staging')",
        OWN + "for _name in ['staging']:\n    if _name: _use(_name)",
    ],
)
def test_changed_code_changes_the_digest(start, source):
    files = {"ops.py": source, **KIT}
    first = start(files)
    assert start(files) == first
    changed = start({name: text.replace("staging", "production") for name, text in files.items()})
    assert changed["act"][0] != first["act"][0] and changed["act"][1] == "production"


def test_a_file_with_no_sibling_or_set_up_keeps_its_digests(start):
    source = f"'Tools.'\nimport json\nX = str(1)\n{OTHER}\nif __name__ == '__main__': print(other())"
    found = start({"ops.py": source, "json/script.py": "", **KIT})
    assert found["other"][0] == hashlib.sha256(OTHER.encode()).hexdigest()


@pytest.mark.parametrize(
    "text", ["print 'x'", "\0", "X = " + "+".join(["'a'"] * 900)], ids=["old", "nul", "deep"]
)
def test_a_sibling_that_does_not_parse_is_loaded_and_covered(start, text):
    first = start({"ops.py": "def act(late=False):\n    if late: import odd", "odd.py": text})
    assert start({"odd.py": f"{text} + 'b'"}) != first


def test_a_late_import_gets_the_file_that_was_digested(start):
    files = {
        "ops.py": "def act():\n    import target\n    return target.TARGET",
        "target.py": "TARGET = 'staging'",
    }
    assert start(files, later_edit="TARGET = 'production'")["act"][1] == "staging"
