import fcntl
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nod.config.load import load_config
from nod.errors import InvalidArguments, SetupError
from workers.tools import shell as shell_module
from workers.tools.shell import ShellTool, remove_workspace, workspaces
from workers.tools.tool import Context

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")

CONFIG = """
model = { provider = "openai", name = "m" }
approvals.approvers = ["U012AB3CD"]
tools.output_kept = 5000
[tools.shell]
enabled = true
"""
# The lock is free again only when the detached process has died.
DETACH = "exec 9>lock; flock 9; setsid sleep 300 >/dev/null 2>&1 & touch started; "


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.delenv("REDIS_URL", raising=False)
    (tmp_path / "config").mkdir()

    def shell(settings=""):
        (path := tmp_path / "config/nod.toml").write_text(CONFIG + settings)
        return ShellTool(load_config(path), tmp_path / "data")

    return shell


@pytest.fixture
def system_folder(monkeypatch):
    """Shows a folder that the test made, as /usr is shown."""

    def system_folder(source):
        mounts = shell_module.Sandbox.mounts
        monkeypatch.setattr(shell_module, "SYSTEM", (*shell_module.SYSTEM, str(source)))
        # The sandbox's own /tmp would hide the folder, and so prove nothing.
        monkeypatch.setattr(
            shell_module.Sandbox,
            "mounts",
            lambda *args: ("/scratch" if a == "/tmp" else a for a in mounts(*args)),
        )

    return system_folder


def run(tool, command, conversation="c1"):
    tool.check({"command": command})
    return tool.run({"command": command}, Context(conversation))


def is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_each_conversation_keeps_its_own_workspace_and_no_tmp(shell, tmp_path):
    tool = shell()
    assert run(tool, "echo kept > note; touch /tmp/gone; chmod 0 .").outcome == "ok"
    assert run(shell(), "pwd; cat note; ls /tmp").text == "/workspace\nkept\n"
    assert run(tool, "cat note", "c2").outcome == "failed"
    assert sorted(workspaces(tmp_path / "data")) == ["c1", "c2"]
    assert run(tool, "true", "../c1").outcome == "failed"


def test_a_failure_has_its_code_and_output(shell):
    result = run(shell(), "echo oh | awk '{print $1}' >&2; exit 3")
    assert (result.outcome, result.text) == ("failed", "Exit code 3.\noh\n")


@pytest.mark.parametrize("arguments", [{}, {"command": ""}, {"command": "a\0"}, {"command": "a" * 40_000}])
def test_unusable_commands_are_invalid(shell, arguments):
    with pytest.raises(InvalidArguments):
        shell().check(arguments)


def test_nods_variables_files_and_processes_are_out_of_sight(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("NOD_TEST_CANARY", "yellow")
    tool = shell()
    assert "yellow" not in run(tool, "env; cat /proc/*/environ").text
    assert run(tool, f"test -e {tmp_path}").outcome == "failed"
    assert run(tool, "echo /proc/[0-9]*").text == "/proc/1 /proc/2\n"
    assert {f"/etc/{name}" for name in run(tool, "ls -A /etc").text.split()} <= set(shell_module.SYSTEM)


def test_private_paths_are_covered_inside_a_system_folder(shell, system_folder, tmp_path, monkeypatch):
    system_folder(tmp_path)
    (tmp_path / "redis").mkdir()
    (tmp_path / "redis/socket").touch()
    monkeypatch.setenv("REDIS_URL", f"unix://{tmp_path}/redis/socket")
    (tmp_path / "installed/redis").mkdir(parents=True)
    monkeypatch.setenv("NOD_INSTALLED_DATA_DIR", str(tmp_path / "installed"))
    (tmp_path / "public").write_text("public\n")
    (tmp_path / "variables").write_text("# private\n")
    (tmp_path / "config/.env").symlink_to(tmp_path / "variables")
    command = (
        f"cd {tmp_path}; find config data installed redis -mindepth 1; cat public variables; touch new; true"
    )
    assert run(shell(), f"exec 2>/dev/null; {command}").text == "public\n"
    assert not (tmp_path / "new").exists()


def test_a_config_directly_in_a_system_folder_is_refused(shell, system_folder, tmp_path):
    system_folder(tmp_path / "config")
    with pytest.raises(SetupError, match="Move them"):
        shell()


def test_it_has_no_capabilities_and_little_that_is_writable(shell):
    tool = shell()
    status = dict(line.split(":\t", 1) for line in run(tool, "cat /proc/self/status").text.splitlines())
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0}
    assert status["NoNewPrivs"] == "1"
    mounts = [
        line.split() for line in run(tool, "cut -d' ' -f2,4 /proc/mounts | cut -d, -f1").text.splitlines()
    ]
    writable = {path for path, mode in mounts if mode == "rw" and not path.startswith("/dev/")}
    assert writable == {"/tmp", "/workspace"}


@pytest.mark.parametrize(("network", "outcome"), [("false", "failed"), ("true", "ok")])
def test_the_network_is_there_only_when_configured(shell, network, outcome):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert run(shell(f"network = {network}"), command).outcome == outcome


def test_the_network_is_refused_beside_a_redis_with_no_password(shell, monkeypatch, tmp_path):
    monkeypatch.setenv("REDIS_URL", "redis://127.0.0.1:1/0")
    closed = shell()
    with pytest.raises(SetupError, match="no password"):
        shell("network = true")
    for url in ("redis://:long-password@127.0.0.1:1/0", f"unix://{tmp_path}/redis.sock"):
        monkeypatch.setenv("REDIS_URL", url)
        assert shell("network = true").definition != closed.definition


def test_memory_files_tmp_and_output_are_capped(shell, tmp_path):
    tool = shell("memory_mb = 64\nfile_mb = 2\ntmp_mb = 1")
    assert run(tool, "dd if=/dev/zero of=/dev/null bs=8M count=1").outcome == "ok"
    assert run(tool, "dd if=/dev/zero of=/dev/null bs=100M count=1").outcome == "failed"
    assert run(tool, "ulimit -v unlimited").outcome == "failed"
    assert run(tool, "head -c 3M /dev/zero > big").outcome == "failed"
    assert (tmp_path / "data/workspaces/c1/big").stat().st_size == 2 << 20
    for folder in ("/tmp", "/dev/shm"):
        assert "No space left" in run(tool, f"head -c 1500K /dev/zero > {folder}/big").text
    text = run(tool, "seq 100000").text
    assert len(text) <= 5000 and text.endswith("100000\n")


@pytest.mark.parametrize(("ending", "outcome"), [("true", "ok"), ("sleep 300", "unknown")])
def test_everything_dies_with_the_call(shell, tmp_path, wait_until, ending, outcome):
    assert run(shell('timeout = "2s"'), DETACH + ending).outcome == outcome
    wait_until(lambda: is_free(tmp_path / "data/workspaces/c1/lock"))


def test_everything_dies_with_a_killed_worker(shell, tmp_path, wait_until):
    shell()
    script = f"""
from workers.tools.shell import *
from nod.config.load import load_config
tool = ShellTool(load_config(Path("{tmp_path}/config/nod.toml")), Path("{tmp_path}/data"))
tool.run({{"command": "{DETACH} sleep 300"}}, Context("c1"))
"""
    workspace = tmp_path / "data/workspaces/c1"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[3]) as worker:
        try:
            wait_until((workspace / "started").exists)
            assert not is_free(workspace / "lock")
        finally:
            worker.kill()
    wait_until(lambda: is_free(workspace / "lock"))


def test_start_up_names_the_fix_where_there_is_no_sandbox(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="install bubblewrap"):
        shell()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create new namespace'; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(SetupError, match=r"(?s)No permissions.*max_user_namespaces"):
        shell()
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SetupError, match="needs Linux"):
        shell()


def test_removal_copes_with_locked_and_deep_folders_and_follows_no_link(shell, tmp_path):
    data, outside = tmp_path / "data", tmp_path / "outside"
    assert not list(workspaces(data))
    outside.mkdir()
    (outside / "file").touch(mode=0o400)
    command = f"mkdir -p locked/inner {'deep/' * 1100} && ln -s {outside} link && chmod 0 locked ."
    assert run(shell(), command).outcome == "ok"
    (data / "workspaces/c2").symlink_to(outside)
    for conversation in ("c1", "c2", "absent"):
        remove_workspace(data, conversation)
    assert not list(workspaces(data))
    assert (outside / "file").stat().st_mode & 0o777 == 0o400
    with pytest.raises(ValueError, match="not a conversation"):
        remove_workspace(data, "..")


def test_stop_kills_the_command(shell, tmp_path):
    context = Context("c", (tmp_path / "data/workspaces/c/began").exists)
    result = shell().run({"command": "touch began; sleep 100"}, context)
    assert result.outcome == "unknown" and result.text.startswith("Stopped: the command was killed")


def test_a_killed_command_may_have_acted(shell):
    assert run(shell(), "kill -KILL $$").outcome == "unknown"
