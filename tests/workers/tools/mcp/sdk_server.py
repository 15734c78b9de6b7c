"""A server on the SDK: Streamable HTTP if given a port, else stdio."""

import os
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.responses import Response

server = MCPServer("sdk")


@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    return {"sum": a + b}


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="new")
    await context.notify_tools_changed()
    return "grown"


async def guarded(scope, receive, send):
    allowed = scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]
    await (app if allowed else Response(status_code=401))(scope, receive, send)


if sys.argv[1:]:
    app = server.streamable_http_app()
    uvicorn.run(guarded, host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
