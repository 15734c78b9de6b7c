"""`nod mcp`: Nod's tools, behind its rules, for any MCP client on standard input and output."""

import hashlib
import json
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from nod.json_schema import inlined
from nod_cli.clients.api import FIRST_PATIENCE, Api, GaveUp, OutOfTime
from nod_cli.clients.asking import OBSTACLES, OPEN, PARTING, WITHDRAW_AFTER, Call, on_signals, random_key

STATUS, WITHDRAW, KEY = "nod_status", "nod_withdraw", "nod_key"
PENDING = {
    "waiting": "waits for a person's approval",
    "approved": "may run, but not yet: Nod is frozen or busy, or a lock is held",
    "running": "is running",
}
BY_ID = {
    "type": "object",
    "properties": {"id": {"type": "string", "description": "The pending call's id."}},
    "required": ["id"],
}
KEY_SCHEMA = {
    "type": "string",
    "description": "Optional: a unique text of your own. A repeat with the same one never runs again.",
}
OWN_TOOLS = [
    types.Tool(
        name=STATUS,
        description="Wait some more for a pending call, and get its result. It never runs anything again.",
        input_schema=BY_ID,
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name=WITHDRAW, description="Withdraw a pending call that has not started.", input_schema=BY_ID
    ),
]


@dataclass
class Unanswered:
    """A call whose outcome the MCP client has not been given. To make the same call again is to retry it."""

    key: str = field(default_factory=random_key)
    id: str = ""


class Session:
    def __init__(self, api: Api, wait: float) -> None:
        self.api, self.wait = api, wait
        self.unanswered: dict[str, Unanswered] = {}

    async def list_tools(self, context: object, params: object) -> types.ListToolsResult:
        try:
            tools = await anyio.to_thread.run_sync(self.api.within(FIRST_PATIENCE).tools)
        except GaveUp as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[*map(offered, tools), *OWN_TOOLS])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = Call(self.api.within(self.wait))
        name, arguments = params.name, dict(params.arguments or {})
        try:
            # A cancelled request never gets past this, so its call stays unanswered.
            note = await anyio.to_thread.run_sync(self.follow, call, name, arguments, abandon_on_cancel=True)
        except GaveUp as error:
            if call.status in OPEN:
                return result_of(call, f"{error}\n")
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        finally:
            call.api.stop = GaveUp("The request has ended.")
        if call.status not in OPEN:
            self.unanswered = {text: each for text, each in self.unanswered.items() if each.id != call.id}
        return result_of(call, note)

    def follow(self, call: Call, name: str, arguments: dict[str, Any]) -> str:
        """Returns what the model should know besides the outcome."""
        note = ""
        if name in (STATUS, WITHDRAW):
            call.id = str(arguments.get("id") or "").strip()
            if not call.id:
                raise GaveUp("Give the pending call's id.")
            if name == WITHDRAW:
                call.withdraw()
                return "" if call.status == "withdrawn" else "It is too late to withdraw this call.\n"
            call.look()
        elif key := arguments.pop(KEY, None):
            digest = hashlib.sha256(ascii(key).encode()).hexdigest()
            call.ask({"tool": name, "arguments": arguments}, digest, outlives_client=True)
        else:
            request = {"tool": name, "arguments": arguments}
            earlier = self.unanswered.setdefault(json.dumps(request, sort_keys=True), Unanswered())
            if earlier.id:
                call.id, note = earlier.id, "You made this call before, and it was not made a second time.\n"
                call.look()
            else:
                call.ask(request, earlier.key)
                earlier.id = call.id
        with suppress(OutOfTime):
            call.wait(*OPEN)
        return note

    def pending(self) -> list[Call]:
        return [Call(self.api.within(PARTING), each.id) for each in list(self.unanswered.values()) if each.id]

    def keep_asking(self) -> None:
        """Tells Nod that the session still waits, however seldom its model asks."""
        while True:
            time.sleep(WITHDRAW_AFTER / 6)
            for call in self.pending():
                with suppress(GaveUp):
                    call.api.send("GET", call.path)

    def close(self) -> None:
        """Nobody is left to hear these outcomes. If the process is killed first, Nod withdraws them soon after."""
        for call in self.pending():
            call.give_up(own=False)


def offered(tool: dict[str, Any]) -> types.Tool:
    schema = {"type": "object", **inlined(tool["parameters"])}
    schema["properties"] = {**schema.get("properties", {}), KEY: KEY_SCHEMA}
    return types.Tool(name=tool["name"], description=tool["description"], input_schema=schema)


def result_of(call: Call, note: str) -> types.CallToolResult:
    if call.status in OPEN:
        why = f" {OBSTACLES[call.held]}" if call.held in OBSTACLES else ""
        text = f"pending: the call {PENDING[call.status]}.{why} "
        text += f'Call {STATUS} with id "{call.id}" for its result. {call.link}'
        return types.CallToolResult(
            content=[types.TextContent(text=note + text.strip())],
            structured_content={
                "status": "pending",
                "id": call.id,
                "link": call.link or None,
                "message": note + text.strip(),
            },
        )
    text = call.result if call.status == "ok" else call.outcome
    return types.CallToolResult(content=[types.TextContent(text=note + text)], is_error=call.status != "ok")


def serve_mcp(wait: float) -> None:
    session = Session(Api.from_environment(), wait)
    server = Server(
        "nod", version=version("nod"), on_list_tools=session.list_tools, on_call_tool=session.call_tool
    )

    async def serve() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    def end(number: int) -> None:
        on_signals(lambda _: None)  # A host sends its next signal within a moment.
        session.close()
        os._exit(128 + number)  # the thread that reads standard input cannot be stopped

    on_signals(end)
    threading.Thread(target=session.keep_asking, daemon=True).start()
    try:
        anyio.run(serve)
    finally:
        session.close()
