import time

import pytest

from workers.tools.tool import Context, Result

FUNCTIONS = '''
import asyncio, pathlib, time

async def waits() -> str:
    """Waits."""
    try:
        await asyncio.sleep(100)
    finally:
        pathlib.Path("cleaned").touch()

async def exits() -> str:
    """Exits."""
    raise SystemExit(3)

def works() -> str:
    """Works."""
    time.sleep(0.2)
    return "whole"
'''


@pytest.mark.parametrize("rest", ["sleep 100", "yes", "exec sleep 100 >&- 2>&-"])
def test_a_command_is_killed(load, tmp_path, rest):
    began = tmp_path / "began"
    tool = load(commands={"c": {"description": "d", "argv": ["sh", "-c", f"touch {began}; {rest}"]}})["c"]
    result = tool.run({}, Context("c", began.exists))
    assert time.time() - began.stat().st_mtime < 2
    assert result.outcome == "unknown"
    assert result.text.startswith("Stopped: the command was killed.")


def test_only_async_functions_are_cancelled(load, tmp_path):
    tools, context = load(FUNCTIONS), Context("c", lambda: True)
    assert tools["waits"].run({}, context).outcome == "unknown" and (tmp_path / "cleaned").exists()
    assert tools["works"].run({}, context) == Result("ok", "whole")
    assert tools["exits"].run({}, Context("c")) == Result("failed", "SystemExit: 3")
