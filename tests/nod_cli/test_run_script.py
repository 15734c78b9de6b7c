"""`./run` picks an interpreter that the pinned packages have builds for, or says why there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Plays another interpreter: it answers `-c` as this one would after a change, and stops at making a venv.
PYTHON = """#!{python} -I
import platform, sys
platform.system, platform.libc_ver = lambda: "Linux", lambda: ("glibc", "2.36")
if "venv" in sys.argv:
    sys.exit("chose " + sys.argv[0].rpartition("/")[2])
if sys.argv[1] == "-c":
    import shutil, sysconfig
    {change}
    exec(sys.argv[2])
"""


@pytest.fixture
def run(tmp_path):
    def run(pythons):
        shutil.copy(Path(__file__).parents[2] / "run", tmp_path)
        (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
        for name, change in pythons.items():
            (tmp_path / name).write_text(PYTHON.format(python=sys.executable, change=change))
            (tmp_path / name).chmod(0o755)
        env = {"PATH": str(tmp_path), "REDIS_URL": "redis://127.0.0.1:1"}
        command = [shutil.which("bash"), tmp_path / "run", "--version"]
        return subprocess.run(command, env=env, capture_output=True, text=True).stderr

    return run


def test_a_python_that_is_too_new_is_passed_over(run):
    pythons = {"python3": "sys.version_info = (3, 15, 0)", "python3.14": "sys.version_info = (3, 14, 2)"}
    assert run(pythons) == "chose python3.14\n"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("sys.version_info = (3, 15, 0)", "python3 is Python 3.15"),
        ("sys.version_info = (3, 10, 0)", "python3 is Python 3.10"),
        ("platform.libc_ver = lambda: ('', '')", "Alpine"),
        ("platform.libc_ver = lambda: ('glibc', '2.17')", "glibc 2.28"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Intel Macs"),
    ],
)
def test_with_no_usable_python_the_cause_is_named(run, change, why):
    said = run({"python3": change})
    assert why in said and "3.11 to 3.14" in said and "chose" not in said


@pytest.mark.parametrize(
    ("config", "wanted"),
    [
        ("\ufeff[ tools.kubernetes ]\r\n", True),
        ('[tools]\nkubernetes.contexts = ["a"]', True),
        ("# [tools.kubernetes]\n[tools.mcp.kubernetes]", False),
        ("not TOML", False),
    ],
)
def test_the_kubernetes_client_is_installed_only_for_a_config_that_needs_it(tmp_path, config, wanted):
    shutil.copy(Path(__file__).parents[2] / "run", tmp_path)
    files = {
        "nod.toml": config,
        "pyproject.toml": "",
        "requirements.txt": "",
        "requirements-kubernetes.txt": "",
    }
    python = f'case "$*" in *"-m "*) ;; *) exec {sys.executable} "$@" ;; esac'  # it plays pip
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, text in (
        files | {".venv/bin/python": f"#!/bin/sh\n{python}", ".venv/bin/nod": "#!/bin/sh"}
    ).items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    env = {"PATH": os.environ["PATH"], "REDIS_URL": "redis://127.0.0.1:1"}
    done = subprocess.run([tmp_path / "run", "tools"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "Installing requirements-kubernetes.txt" in done.stderr) == (0, wanted)
