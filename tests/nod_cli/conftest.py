import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from nod.store.connection import Store
from tests.harness.forked import Fork
from tests.harness.processes import Process, RedisServer

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def clean_env(tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "NOD_DATA_DIR": str(tmp_path / "data")}


@pytest.fixture
def nod(tmp_path, tmp_path_factory, clean_env):
    def nod(*arguments):
        folder = tmp_path_factory.mktemp("output")
        out, errors = folder / "out", folder / "errors"
        status = Process(arguments, out, errors, Fork, cwd=tmp_path, env=clean_env).wait()
        return subprocess.CompletedProcess(arguments, status, out.read_text(), errors.read_text())

    return nod


@pytest.fixture
def store(tmp_path, clean_env):
    """A Redis that the `nod` fixture's commands use too."""
    server = RedisServer(tmp_path)
    clean_env["REDIS_URL"] = server.url
    yield Store(server.url)
    server.process.kill()


@pytest.fixture
def spawn(tmp_path, clean_env):
    """Runs Python code in a process group of its own, which ends with the test."""
    started = []

    def spawn(code, **variables):
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", code],
            cwd=tmp_path,
            env=clean_env | variables,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield spawn
    for process in started:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


@pytest.fixture
def eventually():
    def eventually(condition, ignoring=()):
        deadline = time.monotonic() + 40
        while time.monotonic() < deadline:
            with suppress(ignoring):
                if value := condition():
                    return value
            time.sleep(0.05)
        pytest.fail("The condition never held")

    return eventually


@pytest.fixture(scope="session", params=["wheel", "git"])
def installed_nod(request, tmp_path_factory):
    """The `nod` executable of an installation made from a copy of the working tree."""
    folder = tmp_path_factory.mktemp("installed")
    source, scripts = folder / "source", folder / "venv" / "bin"

    def run(*command):
        subprocess.run(command, cwd=source, check=True)

    for package in ("nod", "bot", "workers", "nod_cli", "nod_demo"):
        shutil.copytree(CHECKOUT / package, source / package)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)
    run(sys.executable, "-m", "venv", scripts.parent)
    if request.param == "wheel":
        run(scripts / "pip", "wheel", "-q", "--no-deps", "-w", folder, ".")
        [requirement] = folder.glob("*.whl")
    else:
        run("git", "init", "-q")
        run("git", "add", ".")
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Copy")
        requirement = f"git+{source.as_uri()}"
    run(scripts / "pip", "install", "-q", "-c", CHECKOUT / "requirements.txt", requirement)
    shutil.rmtree(source)
    return scripts / "nod"
