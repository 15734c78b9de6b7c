"""One server, kept connected. All of this runs on the event loop's thread."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
import httpx2
import structlog
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    CallToolResult,
    Implementation,
    Tool,
    ToolListChangedNotification,
)

from nod.config.tools import McpConfig
from nod.data import Json
from nod.errors import SetupError
from nod.masking import mask
from workers.tools.mcp.transport import CredentialsRejected, streams_to

log = structlog.get_logger(__name__)

MIN_BACKOFF, MAX_BACKOFF = 0.5, 30.0  # seconds between attempts to connect


class ServerDown(Exception):
    """The call did not reach the server."""


class Connection:
    def __init__(
        self, name: str, config: McpConfig, folder: Path, listed: Callable[[str, list[Tool]], None]
    ) -> None:
        self.name, self.config, self.folder, self.listed = name, config, folder, listed
        self.problem = f"The MCP server {name} has not answered yet."  # empty while it is up
        self.client: Client | None = None
        self.calls = 0  # under way
        self.dropped = False
        self.scope = anyio.CancelScope()  # of the present attempt
        self.attempted = anyio.Event()  # the next attempt has succeeded or failed
        self.needed = anyio.Event()  # a call is waiting, so do not back off
        self.stale = anyio.Event()  # the tools must be listed again

    async def keep_connected(self) -> None:
        backoff = MIN_BACKOFF
        while True:
            began, attempted = anyio.current_time(), self.attempted
            self.scope = anyio.CancelScope(deadline=began + self.config.connect_timeout)
            try:
                with self.scope:
                    await self.serve()
            except Exception as error:
                self.drop(error)
            self.drop(TimeoutError())
            if not attempted.is_set():
                self.announce()
            elif anyio.current_time() - began > MAX_BACKOFF:
                backoff = MIN_BACKOFF
            with anyio.move_on_after(backoff):
                await self.needed.wait()
            backoff = min(2 * backoff, MAX_BACKOFF)

    async def serve(self) -> None:
        self.dropped = False
        client = Client(
            streams_to(self.name, self.config, self.folder, self.ended),
            client_info=Implementation(name="nod", version="1"),
            message_handler=self.notified,
            validate_tool_results=False,
            cache=None,
        )
        async with client, anyio.create_task_group() as tasks:
            self.stale = anyio.Event()
            await self.list_tools(client)
            self.scope.deadline = math.inf
            self.client, self.problem = client, ""
            log.info("MCP server connected", server=self.name)
            self.announce()
            tasks.start_soon(self.subscribe, client)
            while True:
                await self.stale.wait()
                self.stale = anyio.Event()
                await self.refresh(client)

    def announce(self) -> None:
        self.attempted.set()
        self.attempted, self.needed = anyio.Event(), anyio.Event()

    def ended(self) -> None:
        self.stale.set()
        if self.client:  # while connecting, the request that fails gives a better reason
            self.drop(EOFError())

    def drop(self, error: Exception) -> None:
        """Ends the present attempt. The first reason given is the real one."""
        if self.dropped:
            return
        problem = mask(f"The MCP server {self.name} is down: {explained(error, self.config)}")
        if problem != self.problem:
            log.warning("MCP server down", server=self.name, why=problem)
        self.dropped, self.client, self.problem = True, None, problem
        self.scope.cancel()

    async def list_tools(self, client: Client) -> None:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        self.listed(self.name, tools)

    async def refresh(self, client: Client) -> None:
        try:
            with anyio.fail_after(self.config.connect_timeout):
                await self.list_tools(client)
        except (TimeoutError, MCPError) as error:
            if not self.calls:
                self.drop(error)
            await anyio.sleep(1)  # it may only be busy, and dropping it would cut those calls short
            self.stale.set()

    async def notified(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self.stale.set()

    async def subscribe(self, client: Client) -> None:
        """Newer servers report changes only when asked to; older ones refuse, and tell `notified`."""
        with suppress(ListenNotSupportedError, MCPError):
            while (tools := client.server_capabilities.tools) and tools.list_changed:
                with suppress(SubscriptionLost):
                    async with client.listen(tools_list_changed=True) as changes:
                        self.stale.set()  # for a change just before the subscription
                        async for _ in changes:
                            self.stale.set()
                self.stale.set()
                await anyio.sleep(5)

    async def connected(self) -> Client:
        if self.client is None:
            self.needed.set()
            await self.attempted.wait()
        if self.client is None:
            raise ServerDown(self.problem)
        return self.client

    async def call(
        self, tool: str, arguments: Json, timeout: float, check: Callable[[], None]
    ) -> CallToolResult:
        """`check` runs once connected, just before sending. Sends again only what never arrived."""
        for _ in range(2):
            client = await self.connected()
            check()
            self.calls += 1
            try:
                # Not the client's own call_tool, which repeats a call when the server asks it to.
                return await client.session.call_tool(tool, arguments, timeout)
            except Exception as error:
                if not never_arrived(error):
                    self.stale.set()  # listing shows whether the server still works
                    raise
                if client is self.client:
                    self.drop(error)
            finally:
                self.calls -= 1
        raise ServerDown(self.problem)


def never_arrived(error: Exception) -> bool:
    # The SDK gives the same causes, under another message, when it fails to resume an answer.
    unsent = isinstance(error, ConnectionClosedError) and error.message.startswith("HTTP request failed")
    before_sending = isinstance(
        error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | CredentialsRejected
    )
    return isinstance(error, SessionNotFoundError) or (unsent and before_sending)


def was_rejected(error: Exception) -> bool:
    """Any other error may have come after the tool began, or from a proxy that gave up on it."""
    return isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)


def explained(error: BaseException, config: McpConfig) -> str:
    """Why a server is down, with the fix."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    match error:
        case SetupError():
            return str(error)
        case TimeoutError():
            return (
                f"it did not answer within {config.connect_timeout:g}s. Check it, or raise connect_timeout."
            )
        case CredentialsRejected():
            return f"it refused the credentials ({error}). Check its headers and their variables."
        case OSError() if config.command:
            return (
                f"{config.command[0]} cannot be run ({error.strerror}). Install it, or correct its command."
            )
        case ConnectionClosedError() | EOFError() if config.command:
            return "it exited. Look for its stderr in the log, or run its command by hand."
    check = "its command starts" if config.command else "its url leads to"
    return f"{str(error) or type(error).__name__}. Check that {check} a working MCP server."
