import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness.processes import Process, free_port, until
from workers.tools.tool import Result

SDK = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
HEADERS = {"Authorization": {"env": "MCP_TOKEN", "prefix": "Bearer"}}


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """A server's section, and a function that starts it."""
    monkeypatch.setenv("MCP_TOKEN", "open-sesame")
    port = free_port()
    with ExitStack() as exits:

        def start():
            process = Process([*SDK, str(port)], tmp_path / f"{free_port()}.log")
            exits.callback(process.kill)
            until(lambda: "running on" in process.output, 60)
            return process

        yield (
            {"url": f"http://127.0.0.1:{port}/mcp?key=hidden", "headers": HEADERS, "retry_for": "0.5s"},
            start,
        )


@pytest.mark.slow
def test_a_server_may_come_late_change_die_and_return(connect, remote):
    section, start = remote
    servers = connect(s=section)
    assert "url" in servers.down_for("s__add") and not servers.tools
    start()
    until(lambda: not servers.problems(), 40)
    assert servers.run("s__add", a=1, b=2) == Result("ok", '{"sum": 3}', structured=True)
    implementation = servers.tools["s__add"].definition.implementation
    assert "/mcp" in implementation and "hidden" not in implementation and "sesame" not in implementation
    servers.run("s__grow")
    until(lambda: "s__new" in servers.tools)
    assert servers.run("s__die").outcome == "unknown"
    assert servers.run("s__add", a=1, b=2).text.startswith("It did not run")
    start()
    assert servers.run("s__add", a=1, b=2).outcome == "ok"


def test_credentials_and_addresses_that_are_wrong_say_so(connect, remote, monkeypatch):
    section, start = remote
    process = start()
    monkeypatch.delenv("UNSET", raising=False)
    servers = connect(
        refused=section | {"headers": {}},
        unset=section | {"headers": {"Authorization": {"env": "UNSET"}}},
        lost=section | {"url": section["url"].replace("/mcp", "/other")},
        s=section,
    )
    assert "credentials (HTTP 401)" in servers.problems()["refused"]
    assert "UNSET" in servers.problems()["unset"]
    assert "Not Found" in servers.problems()["lost"]
    process.kill()
    assert servers.run("s__add", a=1, b=2).outcome == "failed"
