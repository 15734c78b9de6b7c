import json
import subprocess
import sys

import pytest
from platformdirs import user_cache_path

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
RELEASE = "2026.10.19"


def installed(package):
    folder = user_cache_path("nod-tests") / f"{package}-{RELEASE}"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", f"{package}=={RELEASE}"], check=True)
        (folder / "installed").touch()
    return str(folder / "bin" / package)


def test_time(connect):
    servers = connect(time={"command": [installed("mcp-server-time")], "connect_timeout": "60s"})
    assert list(servers.tools) == ["time__convert_time", "time__get_current_time"]
    result = servers.run(
        "time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
    )
    assert result.structured and "T21:00" in json.loads(result.text)["target"]["datetime"]
    assert servers.run("time__get_current_time", timezone="Mars/Olympus").outcome == "failed"


def test_git(connect, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / "notes.txt").write_text("hello")
    servers = connect(git={"command": [installed("mcp-server-git")], "connect_timeout": "60s"})
    repository = {"repo_path": str(tmp_path)}
    assert servers.run("git__git_add", **repository, files=["notes.txt"]).outcome == "ok"
    assert servers.run("git__git_commit", **repository, message="Add notes").outcome == "ok"
    assert "Add notes" in servers.run("git__git_log", **repository).text
    assert servers.run("git__git_checkout", **repository, branch_name="missing").outcome == "failed"
