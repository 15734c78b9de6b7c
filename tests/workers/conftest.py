import sys
import time
from textwrap import dedent

import pytest

from nod.config.schema import Config
from workers.registry import load_tools


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def load(source=None, **tools):
        if source is not None:
            (tmp_path / "ops.py").write_text(dedent(source))
            tools["functions"] = ["ops.py"]
        required = {"model": {"provider": "openai", "name": "m"}, "approvals": {"approvers": ["U012AB3CD"]}}
        return load_tools(Config.model_validate({**required, "tools": tools}))

    return load


@pytest.fixture
def wait_until():
    def wait_until(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait_until
