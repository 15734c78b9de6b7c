"""The streams to one server, over stdio or Streamable HTTP."""

import errno
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
import structlog
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_PARAMS, JSONRPCResponse
from mcp_types.methods import parse_server_result

from nod.config.tools import McpConfig
from nod.network import mcp_client
from nod.runtime.logs import masked_lines
from nod.terminal import without_escapes
from workers.models.errors import retry_after
from workers.tools.command import ALWAYS_PASSED
from workers.tools.mcp import bounded
from workers.tools.output import capped

log = structlog.get_logger(__name__)

MAX_LOG_LINE = 4000
MAX_MESSAGE_BYTES = 16 << 20
MAX_REASON = 300
NO_SESSION = re.compile(
    r"(no valid|invalid|unknown|expired|missing) session|session( id)? (not found|(has |is )?expired)"
    r"|server not initialized",
    re.IGNORECASE,
)
MALFORMED = {"type": "object", "$comment": "stands in for a malformed tool"}
TOOL_FIELDS = ("name", "description", "inputSchema")
TransportStreams = tuple[Any, Any]  # (read, write); the SDK keeps their types private


class HttpStatus(httpx2.RequestError):
    """An error status, which the SDK would report like a server's crash, and without its number."""

    def __init__(self, response: httpx2.Response) -> None:
        self.status = response.status_code
        said = capped(" ".join(response.text.split()), MAX_REASON) if self.status not in (401, 403) else ""
        super().__init__(f"HTTP {self.status}" + (f": {said}" if said else ""))
        self.retry_after = retry_after(response.headers) or 0
        # A proxy that gave up on a call may answer with any 5xx, 408 or 499.
        self.refused = self.status < 500 and self.status not in (408, 499)
        # The protocol says 404, but many servers follow an SDK's example, which says 400.
        self.session_lost = "mcp-session-id" in response.request.headers and (
            self.status == 404
            or (self.status in (400, 401) and names_lost_session(response.text[:MAX_LOG_LINE]))
        )


def names_lost_session(body: str) -> bool:
    """Not under the code for invalid parameters, with which a tool may speak of sessions of its own."""
    return bool(NO_SESSION.search(body)) and str(INVALID_PARAMS) not in body


@asynccontextmanager
async def streams_to(
    name: str, config: McpConfig, folder: Path, ended: Callable[[], None]
) -> AsyncIterator[TransportStreams]:
    """Relays what the server sends, because the SDK does not report an idle server's death."""
    transport = over_http(config.url, config) if config.url else over_stdio(name, config, folder)
    relayed, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
    async with relayed, received, transport as (read, write), anyio.create_task_group() as tasks:

        async def relay() -> None:
            with relayed, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                async for item in read:
                    if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCResponse):
                        mark_malformed_tools(item.message)
                    await relayed.send(item)
            ended()

        tasks.start_soon(relay)
        yield received, write
        tasks.cancel_scope.cancel()


def mark_malformed_tools(response: JSONRPCResponse) -> None:
    """The SDK would reject the whole tool list because of one malformed tool."""
    if not isinstance(listed := response.result.get("tools"), list):
        return
    response.result["tools"] = []
    for tool in (each for each in listed if isinstance(each, dict)):
        used = {field: tool[field] for field in TOOL_FIELDS if tool.get(field) is not None}
        try:
            parse_server_result("tools/list", "2025-11-25", {"tools": [used]})
        except ValueError:
            used = {"name": str(tool.get("name")), "inputSchema": MALFORMED}
        response.result["tools"].append(used)


@asynccontextmanager
async def over_stdio(name: str, config: McpConfig, folder: Path) -> AsyncIterator[TransportStreams]:
    program, *words = config.command
    env = {each: os.environ[each] for each in (*ALWAYS_PASSED, *config.env) if each in os.environ}
    if not shutil.which(folder / program if "/" in program else program):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
    relay = ["-I", "-S", bounded.__file__, str(MAX_MESSAGE_BYTES), program, *words]
    parameters = StdioServerParameters(command=sys.executable, args=relay, env=env, cwd=folder)
    reading, writing = os.pipe()
    threading.Thread(target=log_stderr, args=(name, reading), name=f"mcp-{name}", daemon=True).start()
    with os.fdopen(writing, "w") as stderr:
        async with stdio_client(parameters, errlog=stderr) as streams:
            yield streams


def log_stderr(server: str, descriptor: int) -> None:
    for text in masked_lines(descriptor):
        if text.strip():
            log.info("MCP server's stderr", server=server, text=without_escapes(text).rstrip())


@asynccontextmanager
async def over_http(url: str, config: McpConfig) -> AsyncIterator[TransportStreams]:
    client = mcp_client(
        url,
        # Without compression, the bytes that are limited and mended are the message itself.
        headers={"Accept-Encoding": "identity"}
        | {name: header.value() for name, header in config.headers.items()},
        timeout=httpx2.Timeout(None, connect=config.connect_timeout),  # each request has its own deadline
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        event_hooks={"response": [limit_and_mend, raise_for_status]},
    )
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


async def raise_for_status(response: httpx2.Response) -> None:
    """Other requests are left to the SDK, which finds the server's protocol by their errors."""
    if not response.is_error or response.request.method != "POST":
        return
    if (
        response.status_code in (401, 403, 429)
        or json.loads(response.request.content).get("method") == "tools/call"
    ):
        await response.aread()
        raise HttpStatus(response)


async def limit_and_mend(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    if "text/event-stream" not in response.headers.get("content-type", ""):  # the SDK limits each event
        response.stream = Limited(response.stream)
    if "content-encoding" not in response.headers:
        response.stream = Mended(response.stream)


class Mended(httpx2.AsyncByteStream):
    """Mends a line at a time, since a chunk may end within a character."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self.stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = bytearray()
        async for chunk in self.stream:
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if end or len(held) > MAX_MESSAGE_BYTES:
                yield bounded.mended(bytes(held + chunk[:end]))
                held.clear()
            held += chunk[end:]
        yield bounded.mended(bytes(held))

    async def aclose(self) -> None:
        await self.stream.aclose()


class Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self.stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self.stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"the answer is larger than {MAX_MESSAGE_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self.stream.aclose()
