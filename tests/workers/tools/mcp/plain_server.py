"""A stdio server on the older protocol, without the SDK: it starts at once and can say anything."""

import json
import os
import sys
import threading
import time
from pathlib import Path

TOOLS = [
    {
        "name": "look",
        "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
        "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True},
    },
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("answer", "hang", "about", "changed")),
]


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def said(text):
    return {"result": {"content": [{"type": "text", "text": text}]}}


def call(name, arguments):
    with Path("calls").open("a") as calls:
        calls.write(name + "\n")
    match name:
        case "answer":
            return arguments
        case "look" if arguments.get("name") == "CUT":
            return said("look saw \N{GRINNING FACE} \\ud83d \ud83d")
        case "hang":
            time.sleep(100)
        case "about":
            print("token:", os.environ.get("PASSED"), file=sys.stderr, flush=True)
            return said(json.dumps({"cwd": str(Path.cwd()), "env": list(os.environ)}))
        case "changed":
            send(method="notifications/tools/list_changed")
    return said(f"{name} saw {arguments.get('name')}")


def reply(method, params):
    match method:
        case "initialize":
            about = {"name": "plain", "version": "1"}
            return {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}}
        case "tools/list" if params.get("cursor"):
            more = Path("more.json")
            return {"result": {"tools": json.loads(more.read_text()) if more.exists() else []}}
        case "tools/list":
            return {"result": {"tools": TOOLS, "nextCursor": "more"}}
        case "tools/call":
            return call(params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": "no such method"}}


def serve(request):
    send(id=request["id"], **reply(request["method"], request.get("params", {})))


if Path("down").exists():
    sys.exit("cannot start")
Path("pid").write_text(str(os.getpid()))
for request in map(json.loads, sys.stdin):
    if "id" in request:
        threading.Thread(target=serve, args=(request,), daemon=True).start()
