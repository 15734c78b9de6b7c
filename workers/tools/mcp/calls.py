"""Making a call: sent again only while it surely has not been served."""

import json
import random
import time
from base64 import b64decode
from collections.abc import Callable
from concurrent.futures import wait

import structlog
from anyio.from_thread import BlockingPortal
from mcp.shared.exceptions import RequestTimeoutError
from mcp_types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from nod.config.tools import ToolsConfig
from nod.conversation.values import Definition
from nod.data import Json, is_json
from workers.tools.files import Files, plain_text
from workers.tools.mcp.connection import Connection, NotServed, was_rejected
from workers.tools.mcp.transport import HttpStatus
from workers.tools.output import capped
from workers.tools.tool import POLL_SECONDS, Context, Result, Tool

log = structlog.get_logger(__name__)

MIN_PAUSE, MAX_PAUSE = 0.2, 5.0  # seconds between tries
MIN_REMARK_ROOM = 200  # characters; the notice of a cut needs some


class ToolChanged(Exception):
    pass


class Caller:
    """Calls the tools of one server, from any thread but the event loop's."""

    def __init__(
        self,
        connection: Connection,
        portal: BlockingPortal,
        settings: ToolsConfig,
        current: Callable[[str], Tool | None],
    ) -> None:
        self.connection, self.portal, self.current = connection, portal, current
        self.timeout = connection.config.timeout or settings.timeout
        self.limit = settings.output_kept

    def run(self, definition: Definition, arguments: Json, context: Context) -> Result:
        patience, pause = self.connection.config.retry_for, MIN_PAUSE
        deadline = time.monotonic() + patience
        while isinstance(answer := self.attempt(definition, arguments, context), NotServed):
            now = time.monotonic()
            if now + answer.retry_after >= deadline:
                text = f"It did not run, and Nod tries for at most {patience:g}s. {answer}"
                return Result("failed", capped(text, self.limit))
            log.info("MCP call waits", tool=definition.spec.name, why=str(answer))
            again = min(now + answer.retry_after + pause * random.uniform(0.5, 1), deadline)
            while time.monotonic() < again:
                time.sleep(POLL_SECONDS)
                if context.stopped():
                    return Result("failed", capped(f"Stopped before it ran. {answer}", self.limit))
            if context.frozen():
                return Result("failed", capped(f"It did not run: Nod was frozen. {answer}", self.limit))
            pause = min(2 * pause, MAX_PAUSE)
        return answer

    def attempt(self, definition: Definition, arguments: Json, context: Context) -> Result | NotServed:
        def check_unchanged() -> None:
            """The call may have had to reconnect, and a restarted server may have changed the approved tool."""
            now = self.current(definition.spec.name)
            if now is None or not definition.same_as(now.definition):
                raise ToolChanged

        name = json.loads(definition.implementation)["tool"]
        meta = {"nod/call": context.provenance.as_json()}
        try:
            call = self.portal.start_task_soon(
                self.connection.call, name, arguments, meta, self.timeout, check_unchanged
            )
        except RuntimeError:
            return Result("failed", "It did not run: the worker stopped.")
        try:
            # Polled from here, to keep the event loop that all servers share free.
            while not wait([call], POLL_SECONDS).done and not call.cancelled():
                if context.stopped() and call.cancel():
                    return Result("unknown", "Stopped: the call was abandoned.")
            answer = call.result()
        except NotServed as refusal:
            return refusal
        except ToolChanged:
            return Result("failed", "It did not run: the server has changed or withdrawn this tool.")
        except RequestTimeoutError:
            return Result("unknown", f"The server did not answer within {self.timeout:g}s.")
        except Exception as error:
            cause = error.__cause__ if isinstance(error.__cause__, HttpStatus) else error
            reason = capped(str(cause) or type(cause).__name__, self.limit // 2)
            if was_rejected(error):
                return Result("failed", f"The server rejected the call: {reason}")
            return Result("unknown", f"The call ended without a result: {reason}")
        return result_of(answer, definition.spec.name, self.limit)


def result_of(answer: CallToolResult, tool: str, limit: int) -> Result:
    """Structured content comes first, for a script to read, and then any text that says more."""
    files = Files(tool)
    texts, value = [text_of(block, files) for block in answer.content], answer.structured_content
    if value is None:
        text = capped("\n".join(texts), limit)
        structured = is_json(text)
    else:
        text = capped(json.dumps(value, ensure_ascii=False), limit)
        structured = is_json(text)
        remarks = "\n".join(beyond(value, texts))
        if remarks and structured and (room := limit - len(text) - 2) >= min(len(remarks), MIN_REMARK_ROOM):
            text += "\n\n" + capped(remarks, room)
        elif remarks:
            text, structured = capped(f"{text}\n\n{remarks}", limit), False
    if answer.is_error:
        return Result(
            "failed", text or "The server reported an error, and gave no reason.", files=tuple(files.kept)
        )
    return Result("ok", text, structured=structured, files=tuple(files.kept))


def beyond(value: object, texts: list[str]) -> list[str]:
    """Servers repeat the value as text. The SDK wraps one that is no object, and gives a list item by item."""
    inner = value["result"] if isinstance(value, dict) and value.keys() == {"result"} else value
    copies = {
        json.dumps(each, sort_keys=True)
        for each in (value, inner, *(inner if isinstance(inner, list) else ()))
    }
    return [
        text
        for text in texts
        if json.dumps(text) not in copies
        and not (is_json(text) and json.dumps(json.loads(text), sort_keys=True) in copies)
    ]


def text_of(block: ContentBlock, files: Files) -> str:
    match block:
        case TextContent(text=text) | EmbeddedResource(resource=TextResourceContents(text=text)):
            return text
        case (
            ImageContent(data=encoded, mime_type=kind)
            | AudioContent(data=encoded, mime_type=kind)
            | EmbeddedResource(resource=BlobResourceContents(blob=encoded, mime_type=kind))
        ):
            try:
                data = b64decode(encoded)
            except ValueError:
                return "[A file was returned, but not kept: it is not valid Base64.]"
            return (isinstance(block, EmbeddedResource) and plain_text(data)) or files.add(data, kind or "")
        case ResourceLink():
            return f"[link to a resource: {block.uri}]"
        case _:
            return f"[{block.type} not shown]"
