"""One tool of an MCP server, with its name and schema converted to what every model provider accepts."""

import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from copy import deepcopy
from hashlib import sha256
from urllib.parse import urlsplit

import mcp_types
from anyio.from_thread import BlockingPortal
from jsonschema import Draft202012Validator, SchemaError
from mcp.shared.exceptions import RequestTimeoutError
from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)
from referencing.jsonschema import DRAFT202012

from nod.config.tools import McpConfig, ToolsConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json, is_json
from nod.errors import InvalidArguments
from nod.masking import holds_known_secret, mask_json
from nod.typed_arguments import referred_to
from workers.tools.arguments import check_arguments
from workers.tools.mcp.connection import Connection, ServerDown, was_rejected
from workers.tools.output import capped
from workers.tools.tool import POLL_SECONDS, Context, Result, Tool

MAX_NAME_LENGTH = 64
PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
BRANCHES = ("allOf", "anyOf", "oneOf")
REFUSED_AT_ROOT = {*BRANCHES, "$ref", "$schema", "not", "enum", "const", "if", "then", "else"}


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


class UnusableTool(Exception):
    """Why a tool cannot be offered."""


def portable_name(server: str, tool: str) -> str:
    """Depends on nothing else in the list, so that a name in a rule keeps its meaning."""
    whole = f"{server}__{tool}"
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", whole)
    if plain == whole and len(whole) <= MAX_NAME_LENGTH:
        return whole
    suffix = "_" + sha256(whole.encode()).hexdigest()[:8]
    return plain[: MAX_NAME_LENGTH - len(suffix)] + suffix


def portable_schema(schema: Json) -> Json:
    """What the model is shown. It may allow more than the server's own, which checks the calls."""
    try:
        Draft202012Validator.check_schema(schema)
        for part in parts_of(schema):
            if reference := part.get("$ref") or part.get("$dynamicRef"):
                look_up(reference, schema)
        properties, required = flattened(schema, schema)
    except SchemaError as error:
        raise UnusableTool(f"its schema is invalid at {error.json_path}: {error.message}") from None
    except RecursionError:
        raise UnusableTool("its schema is circular or too deep") from None
    for name in properties:
        if not PROPERTY_NAME.fullmatch(name):
            raise UnusableTool(f"models cannot use the parameter name {name!r}")
    fitted = {key: value for key, value in schema.items() if key not in REFUSED_AT_ROOT}
    fitted |= {"type": "object", "properties": properties} | ({"required": required} if required else {})
    fitted = deepcopy(fitted)
    for part in list(parts_of(fitted)):
        if "$ref" in part:
            look_up(part["$ref"], fitted)  # it may have pointed into a branch
        if "array" in part.get("type", ""):
            part.setdefault("items", {})  # OpenAI refuses an array without it
    return fitted


def parts_of(schema: Json) -> Iterator[Json]:
    yield schema
    for part in DRAFT202012.subresources_of(schema):
        if isinstance(part, dict):
            yield from parts_of(part)


def look_up(reference: str, root: Json) -> object:
    if (target := referred_to(reference, root)) is None:
        raise UnusableTool(f"its schema refers to {reference!r}, which is not inside it")
    return target


def flattened(schema: object, root: Json) -> tuple[Json, list[str]]:
    """The properties of a schema and of its branches, and the names that every call must give."""
    if not isinstance(schema, dict):
        return {}, []
    own: Json = schema.get("properties", {})
    required = list(schema.get("required", []))
    branches = [(keyword, branch) for keyword in BRANCHES for branch in schema.get(keyword, [])]
    if "$ref" in schema:
        branches.append(("allOf", look_up(schema["$ref"], root)))
    choices: dict[str, list[object]] = {}
    for keyword, branch in branches:
        properties, needed = flattened(branch, root)
        required += needed if keyword == "allOf" else []
        for name, part in properties.items():
            if part not in choices.setdefault(name, []):
                choices[name].append(part)
    merged = {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in choices.items()}
    return merged | own, list(dict.fromkeys(required))
