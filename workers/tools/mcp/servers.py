"""Every configured MCP server, behind a synchronous interface."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from fnmatch import fnmatchcase

import anyio
import mcp_types
import structlog
from anyio.abc import TaskStatus
from anyio.from_thread import start_blocking_portal

from nod.config.schema import Config
from nod.conversation.values import Definition
from nod.data import Json
from nod.errors import SetupError
from workers.tools.mcp.calls import Caller
from workers.tools.mcp.connection import Connection
from workers.tools.mcp.tool import McpTool, UnusableTool, portable_name
from workers.tools.mcp.transport import MALFORMED
from workers.tools.tool import Context, Result, Tool, not_run

log = structlog.get_logger(__name__)

# With no "__" inside or "_" at the end, a tool's name tells its server, and two servers cannot collide.
SERVER_NAME = re.compile(r"(?!.*__)[a-zA-Z0-9_-]{0,31}[a-zA-Z0-9]")


class McpServers:
    def __init__(self, config: Config) -> None:
        for name in config.tools.mcp:
            if not SERVER_NAME.fullmatch(name):
                raise SetupError(
                    f"tools.mcp.{name} in the config file: rename it with at most 32 ASCII letters, "
                    "digits, - and single _, ending in a letter or digit."
                )
        self.config = config
        self.tools: Mapping[str, Tool] = {}  # replaced whole, so that readers need no lock
        self.connections: dict[str, Connection] = {}
        self.skipped: dict[str, dict[str, str]] = {}  # by server and its own name for the tool, why
        self.unmatched: dict[str, list[str]] = {}  # by server, the globs of `include` that match nothing
        self.exits = ExitStack()

    def start(self) -> None:
        """Returns once each server has answered or timed out."""
        self.portal = self.exits.enter_context(start_blocking_portal())
        self.exits.callback(self.portal.call, self.portal.stop, True)
        self.portal.start_task(self.keep_connected)

    def close(self) -> None:
        self.exits.close()

    def problems(self) -> dict[str, str]:
        """By server, why it is down now."""
        return {name: problem for name, each in self.connections.items() if (problem := each.problem)}

    def down_for(self, tool_name: str) -> str:
        server, separator, _ = tool_name.partition("__")
        return self.problems().get(server, "") if separator else ""

    def caller(self, server: str) -> Caller:
        return Caller(self.connections[server], self.portal, self.config.tools, self.current)

    def run_once_up(self, definition: Definition, arguments: Json, context: Context) -> Result:
        """For an approved call whose server has been down ever since this worker started."""
        server = definition.spec.name.partition("__")[0]
        if server not in self.connections:
            return not_run(definition, arguments, context)
        return self.caller(server).run(definition, arguments, context)

    async def keep_connected(self, task_status: TaskStatus[None]) -> None:
        self.connections = {
            name: Connection(name, server, self.config.folder, self.replace_tools)
            for name, server in self.config.tools.mcp.items()
        }
        first_attempts = [connection.attempted for connection in self.connections.values()]
        async with anyio.create_task_group() as tasks:
            for connection in self.connections.values():
                tasks.start_soon(connection.keep_connected)
            for attempt in first_attempts:
                await attempt.wait()
            task_status.started()

    def replace_tools(self, server: str, listed: list[mcp_types.Tool]) -> None:
        connection = self.connections[server]
        tools = {name: tool for name, tool in self.tools.items() if not name.startswith(f"{server}__")}
        included = [
            each for each in listed if any(fnmatchcase(each.name, glob) for glob in connection.config.include)
        ]
        self.unmatched[server] = [
            glob
            for glob in connection.config.include
            if not any(fnmatchcase(each.name, glob) for each in listed)
        ]
        for glob in self.unmatched[server]:
            log.warning("MCP server offers no tool that `include` matches", server=server, include=glob)
        skipped = {}
        names = [portable_name(server, each.name) for each in included]
        for name, each in zip(names, included, strict=True):
            try:
                if names.count(name) > 1:  # a rule for one of them must not cover the other
                    raise UnusableTool(f"another tool is also named {name}")
                if each.input_schema == MALFORMED:
                    raise UnusableTool("it is malformed")
                tools[name] = McpTool(each, self.caller(server))
            except UnusableTool as error:
                log.warning("MCP tool skipped", server=server, tool=each.name, why=str(error))
                skipped[each.name] = str(error)
        self.skipped[server] = skipped
        self.tools = dict(sorted(tools.items()))

    def current(self, name: str) -> Tool | None:
        return self.tools.get(name)
