"""One tool of an MCP server, with its name and schema converted to what every model provider accepts."""

import json
import re
from copy import deepcopy
from hashlib import sha256
from urllib.parse import urlsplit

import mcp_types
from jsonschema import SchemaError

from nod.config.tools import McpConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments
from nod.json_schema import check_schema, modernised, parts_of
from nod.masking import holds_known_secret, mask_json
from nod.typed_arguments import referred_to
from workers.tools.arguments import check_arguments
from workers.tools.mcp.calls import Caller
from workers.tools.tool import Context, Result, Tool

MAX_NAME_LENGTH = 64
PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
BRANCHES = ("allOf", "anyOf", "oneOf")
REFUSED_AT_ROOT = {*BRANCHES, "$ref", "$schema", "not", "enum", "const", "if", "then", "else"}


class McpTool(Tool):
    def __init__(self, listed: mcp_types.Tool, caller: Caller) -> None:
        self.listed, self.caller, connection = listed, caller, caller.connection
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
        return self.caller.run(self.definition, arguments, context)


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
        check_schema(schema)
        schema = modernised(schema)
        check_schema(schema)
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
