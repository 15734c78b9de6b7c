"""One tool of an MCP server."""

import json
from collections.abc import Callable
from concurrent.futures import wait
from hashlib import sha256
from urllib.parse import urlsplit

import mcp_types
from anyio.from_thread import BlockingPortal
from mcp.shared.exceptions import RequestTimeoutError
from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from nod.config.tools import McpConfig, ToolsConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json, is_json
from nod.errors import InvalidArguments
from nod.masking import holds_known_secret, mask_json
from workers.tools.arguments import check_arguments
from workers.tools.mcp.connection import Connection, ServerDown, was_rejected
from workers.tools.mcp.schemas import UnusableTool, portable_name, portable_schema
from workers.tools.output import capped
from workers.tools.tool import POLL_SECONDS, Context, Result, Tool


class McpTool(Tool):
    def __init__(
        self,
        listed: mcp_types.Tool,
        connection: Connection,
        portal: BlockingPortal,
        settings: ToolsConfig,
        current: Callable[[str], Tool | None],
    ) -> None:
        self.listed, self.connection, self.portal, self.current = listed, connection, portal, current
        self.timeout = connection.config.timeout or settings.timeout
        self.limit = settings.output_kept
        source = source_of(connection.config) | {"tool": listed.name, "schema": listed.input_schema}
        self.definition = Definition(
            spec=ToolSpec(
                name=portable_name(connection.name, listed.name),
                description=listed.description or listed.name,
                parameters=portable_schema(listed.input_schema),
            ),
            implementation=json.dumps(source, sort_keys=True),
        )
        if holds_known_secret(self.definition.model_dump_json()):
            raise UnusableTool("its definition holds a secret, which the model would see")

    def check(self, arguments: Json) -> None:
        try:
            check_arguments(self.listed.input_schema, arguments)
        except RecursionError:
            raise InvalidArguments("The arguments or their schema nest too deeply to be checked.") from None

    def run(self, arguments: Json, context: Context) -> Result:
        try:
            call = self.portal.start_task_soon(
                self.connection.call, self.listed.name, arguments, self.timeout, self.check_unchanged
            )
            # Polled from here, to keep the event loop that all servers share free.
            while not wait([call], POLL_SECONDS).done and not call.cancelled():
                if context.stopped() and call.cancel():
                    return Result("unknown", "Stopped: the call was abandoned, and may have had effects.")
            answer = call.result()
        except ServerDown as error:
            return Result("failed", f"Nothing was sent. {error}")
        except RequestTimeoutError:
            return Result("unknown", f"The server did not answer within {self.timeout:g}s.")
        except Exception as error:
            reason = capped(str(error) or type(error).__name__, self.limit // 2)
            if was_rejected(error):
                return Result("failed", f"The server rejected the call: {reason}")
            return Result("unknown", f"The call ended without a result: {reason}")
        return result_of(answer, self.limit)

    def check_unchanged(self) -> None:
        """The call may have had to reconnect, and a restarted server may have changed the approved tool."""
        now = self.current(self.name)
        if now is None or now.definition != self.definition:
            raise ServerDown("The server has changed or withdrawn this tool.")


def source_of(config: McpConfig) -> Json:
    if not config.url:
        return {"command": mask_json(config.command), "env": sorted(config.env)}
    url = urlsplit(config.url)
    source = {
        "url": mask_json(url._replace(query="", fragment="").geturl()),
        "headers": mask_json(config.model_dump(mode="json")["headers"]),
    }
    # A query may hold a key, and may also choose what the server does.
    return source | ({"query": sha256(url.query.encode()).hexdigest()[:12]} if url.query else {})


def result_of(answer: CallToolResult, limit: int) -> Result:
    text = "\n".join(map(text_of, answer.content))
    if answer.structured_content is not None and not (answer.is_error and text):
        text = json.dumps(answer.structured_content, ensure_ascii=False)
    text = capped(text, limit)
    if answer.is_error:
        return Result("failed", text or "The server reported an error, and gave no reason.")
    return Result("ok", text, structured=is_json(text))


def text_of(block: ContentBlock) -> str:
    match block:
        case TextContent(text=text) | EmbeddedResource(resource=TextResourceContents(text=text)):
            return text
        case EmbeddedResource():
            return f"[binary resource not shown: {block.resource.uri}]"
        case ResourceLink():
            return f"[link to a resource: {block.uri}]"
        case _:
            return f"[{block.type} not shown]"
