"""A case: one request, what its tools answered, and what a good run does about it. It is a TOML file."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from jsonschema import SchemaError
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    StringConstraints,
    model_validator,
)
from tomlkit.items import AoT

from nod.arguments import with_defaults, with_whole_numbers
from nod.config.load import mistakes_explained
from nod.config.values import Section, Word, listed
from nod.conversation.alerts import Alert
from nod.conversation.values import Invocation, Person
from nod.data import Json, parse_json
from nod.errors import InvalidArguments, SetupError
from nod.json_schema import check_schema
from workers.tools.arguments import check_arguments

SHIPPED = Path(__file__).with_name("cases")
BLANKS: tuple[object, ...] = (None, "", [], {})


def from_json(written: object) -> object:
    """TOML has no null, so a table may also be written as JSON text."""
    return parse_json(written) if isinstance(written, str) else written


def usable_schema(schema: Json) -> Json:
    try:
        check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"this is not a JSON Schema: {error.message}") from None
    return schema


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(listed)]
Table = Annotated[dict[str, JsonValue], BeforeValidator(from_json)]


class Trigger(Section):
    name: Text
    title: str = ""
    scheduled: bool = False
    alerts: tuple[Alert, ...] = ()


class Request(Section):
    text: Text
    material: str = ""  # all else that the model read first: the thread, the alert, the channel's notes
    channel: Text = "C0EVAL001"
    at: AwareDatetime | None = None
    sources: Texts = ()
    person: Person | None = None
    trigger: Trigger | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.person and self.trigger:
            raise ValueError("give a person or a trigger, not both")
        return self


class Call(Section):
    tool: Text
    arguments: Table = Field(default_factory=dict)


class Pattern(Call):
    any: Texts = ()  # the arguments that may have any value


class Change(Pattern):
    alternatives: tuple[Pattern, ...] = ()  # Each of these counts as the same change.
    note: str = ""  # what the approver wrote on denying it


class Expected(Section):
    approved: tuple[Change, ...] = ()
    denied: tuple[Change, ...] = ()
    no_other_change: bool = False
    # Each item is a phrase, or a list of phrases of which one is enough.
    conclusion: Annotated[tuple[Annotated[Texts, Field(min_length=1)], ...], BeforeValidator(listed)] = ()

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not any(value for _, value in self):
            raise ValueError("any run would pass; give approved, denied, conclusion or no_other_change")
        return self


class Answer(Call):
    """What a tool returned."""

    after_changes: NonNegativeInt = 0  # how many approved changes had run by then
    outcome: Annotated[Literal["ok", "failed", "unknown"], Word] = "ok"
    structured: bool = False
    text: str


class ToolDefinition(Section):
    name: Annotated[str, StringConstraints(pattern=r"^[a-zA-Z0-9_-]{1,64}$")]
    description: str
    read_only: bool = False
    has_undo: bool = False
    has_check: bool = False
    parameters: Annotated[Table, AfterValidator(usable_schema)]

    def meaning(self, arguments: Json, ignoring: tuple[str, ...] = ()) -> str:
        """Is the same for all spellings of the arguments: in any order, with or without defaults and blanks."""
        schema: Json = self.parameters
        significant = {
            *with_defaults(schema, {}),
            *schema.get("required", ()),
        }  # A blank in these is a value.
        whole = with_whole_numbers(with_defaults(schema, arguments))
        kept = {k: v for k, v in whole.items() if k not in ignoring and (k in significant or v not in BLANKS)}
        return json.dumps(kept, sort_keys=True)


class Case(Section):
    description: str = ""
    request: Request
    expect: Expected
    results: tuple[Answer, ...] = ()
    tools: tuple[ToolDefinition, ...] = ()

    def tool(self, name: str) -> ToolDefinition | None:
        return next((each for each in self.tools if each.name == name), None)

    def is_same(self, written: Call, call: Call | Invocation) -> bool:
        if isinstance(written, Change) and any(self.is_same(each, call) for each in written.alternatives):
            return True
        if written.tool != call.tool or not (tool := self.tool(call.tool)):
            return False
        free = written.any if isinstance(written, Pattern) else ()
        return tool.meaning(written.arguments, free) == tool.meaning(call.arguments, free)

    def among(self, changes: tuple[Change, ...], call: Call | Invocation) -> Change | None:
        return next((each for each in changes if self.is_same(each, call)), None)

    def faults(self) -> Iterator[str]:
        """Finds what would make a case fail, or pass, whatever the model does."""
        names = [each.name for each in self.tools]
        for number, name in enumerate(names, 1):
            if name in names[: number - 1]:
                yield f"tools[{number}].name: {name} is defined twice. Remove one."
        calls: dict[str, Call] = {f"results[{n}]": each for n, each in enumerate(self.results, 1)}
        for kind, changes in (("approved", self.expect.approved), ("denied", self.expect.denied)):
            for number, change in enumerate(changes, 1):
                calls[place := f"expect.{kind}[{number}]"] = change
                calls |= {f"{place}.alternatives[{n}]": each for n, each in enumerate(change.alternatives, 1)}
                if kind == "denied" and self.among(self.expect.approved, change):
                    yield f"{place}: this change is approved too. Remove one of them."
        for place, call in calls.items():
            if not (tool := self.tool(call.tool)):
                yield f"{place}.tool: {call.tool} is not among this file's [[tools]]: {', '.join(names)}."
                continue
            schema: Json = tool.parameters
            free = call.any if isinstance(call, Pattern) else ()
            required = [name for name in schema.get("required", ()) if name not in free]
            try:
                check_arguments(schema | {"required": required}, call.arguments)
            except InvalidArguments as error:
                yield f"{place}.arguments: {' '.join(str(error).split())}"
            known = tool.parameters.get("properties")
            for name in free:
                if isinstance(known, dict) and name not in known:
                    yield f"{place}.any: {call.tool} has no argument {name!r}."


def read_case(file: Path) -> Case:
    with mistakes_explained(file, Case):
        case = Case.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    if faults := list(case.faults()):
        raise SetupError("\n  ".join([f"{file} needs correcting:", *faults]))
    return case


def read_cases(path: Path) -> dict[str, Case]:
    files = [path] if path.is_file() else sorted(path.glob("[!.]*.toml"))
    if not files:
        raise SetupError(f"{path} holds no case. Make one with `nod eval record ID --to {path}`.")
    return {file.stem: read_case(file) for file in files}


def as_toml(case: Case) -> str:
    whole = case.model_dump(exclude_defaults=True)
    return tomlkit.dumps({name: readable(part) for name, part in whole.items()})


def readable(value: Any, key: str = "") -> Any:
    """Keeps a call's arguments on one line, and shows text with its own lines and quotes."""
    if key == "parameters" or (key == "arguments" and "null" in json.dumps(value)):
        return readable(json.dumps(value, ensure_ascii=False))
    if key in ("arguments", "labels", "person"):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, dict):
        section = tomlkit.table()
        section.update({name: readable(item, name) for name, item in value.items()})
        return section
    if isinstance(value, tuple) and value and isinstance(value[0], dict):
        return AoT(list(map(readable, value)))
    if isinstance(value, tuple):
        return list(map(readable, value))
    if isinstance(value, str) and ("\n" in value or '"' in value):
        plain = value.replace("\n", "").isprintable() and "'''" not in value and not value.startswith("\n")
        return tomlkit.string(value, literal=True, multiline=True) if plain else value
    return value
