"""One server, kept connected. All of this runs on the event loop's thread."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
import structlog
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError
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
from workers.tools.mcp.transport import HttpStatus, streams_to

log = structlog.get_logger(__name__)

MIN_BACKOFF, MAX_BACKOFF = 0.5, 30.0  # seconds between attempts to connect
GRACE = 5.0  # seconds for the other calls on a lost session to get their own answers


class NotServed(Exception):
    """The server surely did not run the call, and may do so later."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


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

    def drop(self, error: Exception, grace: float = 0) -> None:
        """Ends the present attempt. The first reason given is the real one."""
        if self.dropped:
            return
        problem = self.why_down(error)
        if problem != self.problem:
            log.warning("MCP server down", server=self.name, why=problem)
        self.dropped, self.client, self.problem = True, None, problem
        self.scope.deadline = anyio.current_time() + grace

    def why_down(self, error: Exception) -> str:
        return mask(f"The MCP server {self.name} is down: {explained(error, self.config)}")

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
            raise NotServed(self.problem)
        return self.client

    async def call(
        self, tool: str, arguments: Json, meta: Any, timeout: float, check: Callable[[], None]
    ) -> CallToolResult:
        """`check` runs once connected, just before sending."""
        client = await self.connected()
        check()
        self.calls += 1
        try:
            # Not the client's own call_tool, which repeats a call when the server asks it to.
            return await client.session.call_tool(tool, arguments, timeout, meta=meta)
        except Exception as error:
            match cause := failure_to_send(error):
                case HttpStatus(status=429):
                    asked = f" It asks for a wait of {cause.retry_after:g}s." if cause.retry_after else ""
                    raise NotServed(
                        f"The MCP server {self.name} answered {cause}.{asked}", cause.retry_after
                    ) from None
                case HttpStatus(session_lost=True) | httpx2.ConnectError() | httpx2.ConnectTimeout():
                    if client is self.client:
                        self.drop(error, grace=GRACE)
                    raise NotServed(self.why_down(error)) from None
            self.stale.set()  # listing shows whether the server still works
            raise
        finally:
            self.calls -= 1
            if self.dropped and not self.calls:
                self.scope.cancel()


def failure_to_send(error: Exception) -> BaseException | None:
    # The SDK gives the same causes, under another message, when it fails to resume an answer.
    unsent = isinstance(error, ConnectionClosedError) and error.message.startswith("HTTP request failed")
    return error.__cause__ if unsent else None


def was_rejected(error: Exception) -> bool:
    """Any other error may have come after the tool began, or from a proxy that gave up on it."""
    if isinstance(cause := failure_to_send(error), HttpStatus):
        return cause.refused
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
        case HttpStatus(status=401 | 403, session_lost=False):
            return f"it refused the credentials ({error}). Check its headers and their variables."
        case OSError() if config.command:
            return (
                f"{config.command[0]} cannot be run ({error.strerror}). Install it, or correct its command."
            )
        case ConnectionClosedError() | EOFError() if config.command:
            return "it exited. Look for its stderr in the log, or run its command by hand."
    check = "its command starts" if config.command else "its url leads to"
    return f"{str(error) or type(error).__name__}. Check that {check} a working MCP server."
