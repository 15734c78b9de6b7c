"""Starting the model's process, writing plans for it, and checking them against what it saw."""

import itertools
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.harness.processes import Process, free_port, until


@dataclass(frozen=True)
class Plan:
    """Allowed calls, then perhaps one that needs approval, then an answer."""

    calls: int = 0
    gated: bool = False
    delay: float = 0
    serial: int = field(default_factory=itertools.count(1).__next__)

    def __str__(self):
        return f"plan-{self.serial}-{self.calls}-{self.gated:d}-{self.delay * 1000:.0f}"

    @property
    def requests(self):
        return self.calls + self.gated + 1


class Model:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/v1"
        self.client = httpx.Client(trust_env=False)

    def runs(self):
        return self.client.get(self.url).json()

    def completed(self, plans):
        """What the model saw of each plan. Each step must have come once, with its tool's real result."""
        runs = self.runs()
        seen = [runs[str(plan)] for plan in plans]
        for plan, run in zip(plans, seen, strict=True):
            assert (run["requests"], run["wrong"]) == (plan.requests, 0), (plan, run)
        return seen


@contextmanager
def running_model(folder):
    port = free_port()
    argv = [sys.executable, "-I", str(Path(__file__).with_name("model_server.py")), str(port)]
    process = Process(argv, folder / "model.log")
    try:
        until(lambda: "ready" in process.output)
        yield Model(port)
    finally:
        process.kill()
