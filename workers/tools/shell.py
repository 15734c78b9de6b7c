"""The shell tool: its bubblewrap sandbox, and the workspace that it keeps for each conversation."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from nod.config.environment import INSTALLED_DATA_DIR, Environment
from nod.config.load import config_path
from nod.config.schema import Config
from nod.config.tools import ShellConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments, SetupError
from nod.masking import mask
from workers.tools.arguments import check_arguments
from workers.tools.output import Output
from workers.tools.process import run_process
from workers.tools.tool import Context, Result, Tool, never

WORKSPACES = "workspaces"
CONVERSATION_ID = re.compile(r"[\w-]+")
PARAMETERS: Json = {
    "type": "object",
    # Linux takes 128 kB in one argument, and a character can be four bytes.
    "properties": {"command": {"type": "string", "minLength": 1, "maxLength": 32_000}},
    "required": ["command"],
    "additionalProperties": False,
}
WORKSPACE = "/workspace"
NOBODY = "65534"
ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin",
    "HOME": WORKSPACE,
    "LANG": "C.UTF-8",
}
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release"),
    *("/etc/passwd", "/etc/group"),
)
FOR_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/services", "/etc/protocols"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ca-certificates/extracted"),
    *("/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust/extracted"),
)
OR_DISABLE = "or set tools.shell.enabled = false."


class ShellTool(Tool):
    def __init__(self, config: Config, data_dir: Path) -> None:
        settings = config.tools.shell
        self.data_dir = data_dir.absolute()
        self.timeout = settings.timeout or config.tools.timeout
        self.limit = config.tools.output_kept
        self.definition = Definition(
            spec=ToolSpec(name="shell", description=describe(settings, self.timeout), parameters=PARAMETERS),
            implementation=settings.model_dump_json(),
        )
        redis = redis_address()
        has_password = redis.password or parse_qs(redis.query).get("password")
        if settings.network and redis.scheme in ("redis", "rediss") and not has_password:
            raise SetupError(
                "With tools.shell.network = true, a command could reach Redis and forge approvals, since "
                "REDIS_URL has no password. Give Redis one, use a Unix socket, or turn the network off."
            )
        private = [self.data_dir, config.folder, config.folder / ".env", config_path()]
        if installed := os.environ.get(INSTALLED_DATA_DIR):
            private.append(Path(installed))
        if redis.scheme == "unix":  # hide the folder, since a restart replaces the socket
            private.append(Path(unquote(redis.path)).resolve().parent)
        self.sandbox = Sandbox(settings, private)

    def check(self, arguments: Json) -> None:
        check_arguments(PARAMETERS, arguments)
        if "\0" in arguments["command"]:
            raise InvalidArguments("command: it cannot hold a NUL character")

    def run(self, arguments: Json, context: Context) -> Result:
        try:
            workspace = open_workspace(self.data_dir, context.conversation)
            return self.sandbox.run(
                arguments["command"], workspace, self.timeout, Output(self.limit), context.stopped
            )
        except (OSError, ValueError, SetupError) as error:
            return Result("failed", f"Could not prepare the sandbox: {error}")


def describe(settings: ShellConfig, timeout: float) -> str:
    return (
        f"Run a bash command in a sandbox {'with' if settings.network else 'with no'} network access. "
        f"It starts in {WORKSPACE}, whose files are kept for this conversation. The system's programs are "
        "there, read-only; the host's other files, processes and variables are not. "
        f"Background processes and /tmp end with the call, which may take {timeout:g}s."
    )


def redis_address() -> SplitResult:
    try:
        return urlsplit(Environment.read().redis_url or "")
    except ValueError:
        raise SetupError(
            "REDIS_URL is not a Redis URL such as redis://127.0.0.1:6379/0. Correct it."
        ) from None


def workspace_path(data_dir: Path, conversation: str) -> Path:
    if not CONVERSATION_ID.fullmatch(conversation):
        raise ValueError(f"{conversation!r} is not a conversation's id")
    return data_dir.absolute() / WORKSPACES / conversation


def open_workspace(data_dir: Path, conversation: str) -> Path:
    workspace = workspace_path(data_dir, conversation)
    for folder in (data_dir, workspace.parent, workspace):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    workspace.chmod(0o700)  # an earlier command may have locked itself out
    return workspace


def workspaces(data_dir: Path) -> Iterator[str]:
    """The ids of the conversations that have a workspace."""
    names = (path.name for path in (data_dir / WORKSPACES).glob("*"))
    return filter(CONVERSATION_ID.fullmatch, names)


def remove_workspace(data_dir: Path, conversation: str) -> None:
    """Uses chmod and rm, which follow no link inside it and, unlike shutil.rmtree, cope with any depth."""
    workspace = workspace_path(data_dir, conversation)
    if workspace.is_symlink():
        workspace.unlink()
    elif workspace.exists():
        subprocess.run(["chmod", "-R", "u+rwX", workspace], capture_output=True)
        removal = subprocess.run(["rm", "-rf", workspace], capture_output=True)
        if removal.returncode:
            raise OSError(
                f"Could not remove {workspace}: {mask(removal.stderr.decode(errors='replace'))[:500]}"
            )


class Sandbox:
    def __init__(self, settings: ShellConfig, private: Iterable[Path]) -> None:
        """`private` files and folders stay out of sight even where they lie in a system folder."""
        if sys.platform != "linux":
            raise SetupError(f"The shell's sandbox needs Linux. Run the worker there, {OR_DISABLE}")
        if not (program := shutil.which("bwrap")):
            raise SetupError(
                "The shell needs bubblewrap. Install it (sudo apt-get install bubblewrap, "
                f"or your system's package of that name), {OR_DISABLE}"
            )
        self.program = program
        self.settings = settings
        self.private = tuple(private)
        self.shown = [Path(path) for path in (*SYSTEM, *(FOR_NETWORK if settings.network else ()))]
        self.self_test()

    def self_test(self) -> None:
        with TemporaryDirectory() as workspace:
            result = self.run("true", Path(workspace), 30, Output(1000))
        if result.outcome != "ok":
            raise SetupError(
                f"The shell's sandbox does not start: {' '.join(result.text.split())}\n"
                "It needs bash, bubblewrap 0.8 or newer, and user namespaces: set the sysctl "
                "user.max_user_namespaces above 0 and, where it exists, kernel.unprivileged_userns_clone to 1. "
                "On Ubuntu, give bwrap an AppArmor profile that allows userns. In a container, lift the seccomp "
                f"and AppArmor profiles and unmask /proc. Do that (see docs/shell.md), {OR_DISABLE}"
            )

    def run(
        self,
        command: str,
        workspace: Path,
        timeout: float,
        output: Output,
        stopped: Callable[[], bool] = never,
    ) -> Result:
        argv = [self.program, *self.isolation(), *self.mounts(workspace), "--", *self.limited(command)]
        # bwrap gets no more than the command does, since its environment can be read in /proc/1.
        return run_process(
            argv, env=ENVIRONMENT, cwd=Path("/"), timeout=timeout, output=output, stopped=stopped
        )

    def isolation(self) -> list[str]:
        # No --new-session: run_process starts one, with no terminal, and kills by its process group.
        return [
            *("--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent"),
            *(["--share-net"] if self.settings.network else []),
            *("--cap-drop", "ALL", "--uid", NOBODY, "--gid", NOBODY, "--hostname", "sandbox"),
        ]

    def mounts(self, workspace: Path) -> Iterator[str]:
        for path in self.shown:
            yield from ("--ro-bind-try", str(path), str(path))
        yield from self.hiding_mounts()
        yield from ("--proc", "/proc", "--dev", "/dev")
        for scratch in ("/tmp", "/dev/shm"):
            yield from ("--size", str(self.settings.tmp_mb << 20), "--tmpfs", scratch)
        yield from ("--bind", str(workspace), WORKSPACE, "--chdir", WORKSPACE)
        # / and /dev are memory with no cap, and a root worker owns the kernel's settings in /proc.
        for folder in ("/proc", "/dev", "/"):
            yield from ("--remount-ro", folder)

    def hiding_mounts(self) -> Iterator[str]:
        """Empty mounts that hide each private path. One path may show twice, as under /lib and /usr/lib."""
        private = {path.resolve() for path in self.private if path.exists()}
        places = {
            shown / path.relative_to(source)
            for shown, source in ((shown, shown.resolve()) for shown in self.shown)
            for path in private
            if path.is_relative_to(source)
        }
        for place in sorted(places):
            if not places.isdisjoint(place.parents):
                continue
            if not place.is_dir():
                yield from ("--ro-bind", "/dev/null", str(place))
            elif place in self.shown:
                raise SetupError(
                    f"The shell needs {place}, so Nod's files cannot lie directly in it. Move them."
                )
            else:
                yield from ("--tmpfs", str(place), "--remount-ro", str(place))

    def limited(self, command: str) -> list[str]:
        """The limits are set inside, where only the sandbox's own processes count. None can be raised again."""
        settings = self.settings
        limits = (
            f"ulimit -c 0 -v {settings.memory_mb << 10} -f {settings.file_mb << 10} -u {settings.processes}"
        )
        return ["bash", "-c", f'{limits} && exec bash -c -- "$1"', "bash", command]
