"""The shell tool, and the workspace that it keeps for each conversation."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from redis.connection import parse_url

from nod.config.environment import Environment
from nod.config.load import config_path
from nod.config.schema import Config
from nod.config.tools import ShellConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments, SetupError
from workers.tools.arguments import check_arguments
from workers.tools.output import Output
from workers.tools.sandbox import WORKSPACE, Sandbox
from workers.tools.tool import Context, Result, Tool

WORKSPACES = "workspaces"
CONVERSATION_ID = re.compile(r"[\w-]+")
PARAMETERS: Json = {
    "type": "object",
    # Linux takes 128 kB in one argument, and a character can be four bytes.
    "properties": {"command": {"type": "string", "minLength": 1, "maxLength": 32_000}},
    "required": ["command"],
    "additionalProperties": False,
}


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
        if settings.network and redis and "path" not in redis and not redis.get("password"):
            raise SetupError(
                "With tools.shell.network = true, a command could reach Redis and forge approvals, since "
                "REDIS_URL has no password. Give Redis one, use a Unix socket, or turn the network off."
            )
        private = [self.data_dir, config.folder, config.folder / ".env", config_path()]
        if "path" in redis:
            private.append(Path(redis["path"]).resolve().parent)  # the socket itself is replaced at a restart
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


def redis_address() -> Json:
    url = Environment.read().redis_url
    try:
        return dict(parse_url(url)) if url else {}  # type: ignore[no-untyped-call]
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
            raise OSError(f"Could not remove {workspace}: {removal.stderr[:500].decode(errors='replace')}")
