"""A server's answer as a result."""

import json

from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from workers.json_text import is_json
from workers.tools.output import capped
from workers.tools.tool import Result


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
