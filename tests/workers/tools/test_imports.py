"""A module of the operator's that another would hide stops start-up."""

import os
import subprocess
import sys

import pytest

from nod.config.schema import Config
from nod.errors import SetupError
from workers.hooks import Hooks
from workers.tools.tool import Context


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("source", "hidden", "others"),
    [
        ("import workers", "workers.py", {}),
        ("from bot import restart", "bot/__init__.py", {}),
        ("def _later():\n    import nod", "nod.py", {}),
        ("def _later():\n    from workers import jobs", "workers/jobs.py", {}),
        ("def _later():\n    import queue", "queue.py", {}),
        ("def _later():\n    import time", "time.py", {}),
        ("def _later():\n    import tabnanny", "tabnanny.py", {}),
        ("import importlib\ndef _later(): importlib.import_module('redis')", "redis.py", {}),
        ("def _later():\n    import go_between", "workers.py", {"go_between.py": "import workers"}),
        (
            "def _later():\n    import kit",
            "bot.py",
            {"kit/__init__.py": "from . import a", "kit/a.py": "import bot"},
        ),
        ("import sys\nsys.path.insert(0, __file__[:-6] + 'lib')\nimport workers", "lib/workers.py", {}),
    ],
)
def test_a_hidden_module_is_named(load, write, tmp_path, source, hidden, others):
    write({hidden: "", **others})
    with pytest.raises(SetupError, match=f"in place of {tmp_path / hidden}. Rename"):
        load(f"{source}\ndef act(): pass")


@pytest.mark.parametrize("module", ["twin", "twins.one"])
def test_two_folders_cannot_share_a_name(load, write, tmp_path, module):
    file = module.replace(".", "/") + ".py"
    for side in "ab":
        write({f"{side}/ops.py": f"def {side}():\n    import {module}", f"{side}/{file}": ""})
    with pytest.raises(SetupError, match=f"{tmp_path}/a/{file} in place of {tmp_path}/b/{file}"):
        load(functions=["a/ops.py", "b/ops.py"])


def test_a_hooks_file_is_checked_too(load, write):
    write({"hooks.py": "def check(call):\n    import workers", "workers.py": ""})
    config = {"model": {"provider": "openai", "name": "m"}, "approvals": {"approvers": ["U012AB3CD"]}}
    with pytest.raises(SetupError, match=r"hooks\.py imports workers"):
        Hooks(Config.model_validate(config | {"hooks": {"before_tool": ["hooks.py:check"]}}))


def test_a_name_that_misleads_nobody_is_left_alone(load, write):
    source = (
        "import email, json\ndef act():\n    from spare.parts import word\n    return email.__name__ + word"
    )
    write({"email.py": source, "workers.py": "", "json/data.txt": "", "spare/parts.py": "word = '!'"})
    assert load(functions=["email.py"])["act"].run({}, Context("c")).text == "email!"


def test_a_module_that_hides_one_of_nods_is_named(write, tmp_path):
    write({"workers.py": "raise SystemExit('it ran')"})
    done = subprocess.run(
        [sys.executable, "-m", "nod_cli", "worker"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == os.EX_CONFIG
    assert f"{tmp_path}/workers.py hides Nod's own package workers" in done.stderr
