"""Installing the peers, and driving one in a process of its own."""

import json
import select
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.places import CACHE, ROOT

PINS = Path(__file__).with_name("requirements.txt")
VENV = CACHE / "peers"
CUT_OFF = 40


def install():
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == PINS.read_text():
        return
    print(f"Installing the peers into {VENV}", flush=True)
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([VENV / "bin/python", "-m", "pip", "install", "--quiet", "-r", PINS], check=True)
    stamp.write_text(PINS.read_text())


def version(package):
    return dict(line.split("==") for line in PINS.read_text().split())[package]


@contextmanager
def peer(module, model):
    """Gives a function from a plan to the bytes stored and the time of approval, or None if cut off."""

    def run(plan):
        print(plan, file=process.stdin, flush=True)
        if not select.select([process.stdout], [], [], CUT_OFF)[0]:
            process.kill()
            return None
        stored, approved, answer = json.loads(process.stdout.readline())
        assert answer == f"Finished {plan}", answer
        return stored, approved

    with tempfile.TemporaryDirectory() as folder:
        argv = [VENV / "bin/python", "-m", "tests.benchmarks.peers", module, model.url, folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # With no environment, no proxy, key or tracing setting of the user's reaches a peer.
        with subprocess.Popen(argv, cwd=ROOT, env={}, **pipes) as process:
            try:
                yield run
            finally:
                process.kill()
