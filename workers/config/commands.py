"""A [tools.commands.NAME] section."""

import re
from difflib import get_close_matches
from string import Formatter
from typing import Annotated, Self

from jsonschema import Draft202012Validator, SchemaError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from workers.base import Json
from workers.config.values import Duration, Section, listed

NOTES = {"optional", "default", "description", "title", "examples", "$comment"}
MODIFIERS = {"then", "else", "minContains", "maxContains"}
KEYWORDS = {*Draft202012Validator.VALIDATORS, *MODIFIERS, *NOTES}
REFERENCES = {"$ref", "$dynamicRef", "$schema", "$id"}
BRACES = "write {{ and }} for literal braces"


def pieces(template: str) -> list[tuple[str, str | None]]:
    """An argv element as pairs of literal text and the parameter that follows it, if any."""
    try:
        parsed = list(Formatter().parse(template))
    except ValueError:
        raise ValueError(f"{template!r} has an unmatched brace; {BRACES}") from None
    if any(spec or conversion for _, _, spec, conversion in parsed):
        raise ValueError(f"{template!r} has more than a parameter's name in braces; {BRACES}")
    return [(literal, name) for literal, name, _, _ in parsed]


def names_in(group: list[str]) -> set[str]:
    return {name for template in group for _, name in pieces(template) if name is not None}


def is_list(param: Json) -> bool:
    return param.get("type") == "array"


def item_schema(param: Json) -> Json:
    """The schema of what fills one placeholder."""
    items = param.get("items") if is_list(param) else param
    return items if isinstance(items, dict) else {}


def refers_elsewhere(schema: object) -> bool:
    if isinstance(schema, dict):
        return bool(REFERENCES & schema.keys()) or any(map(refers_elsewhere, schema.values()))
    return isinstance(schema, list) and any(map(refers_elsewhere, schema))


def usable_param(param: Json) -> Json:
    if refers_elsewhere(param):
        raise ValueError("$ref, $schema and $id are not followed; write the schema out in place")
    if isinstance(param.get("required"), bool) or not isinstance(param.get("optional", False), bool):
        raise ValueError("a parameter is required unless it has `optional = true` or a default")
    # JSON Schema ignores a misspelt keyword, which would drop a constraint without a word.
    if unknown := sorted({*param, *item_schema(param)} - KEYWORDS):
        nearest = get_close_matches(unknown[0], KEYWORDS, n=1, cutoff=0)[0]
        raise ValueError(f"{unknown[0]!r} is not a JSON Schema keyword; did you mean {nearest!r}?")
    try:
        Draft202012Validator.check_schema(param)
    except SchemaError as error:
        raise ValueError(f"correct this JSON Schema at {error.json_path}: {error.message}") from None
    if "default" in param and not Draft202012Validator(param).is_valid(param["default"]):
        raise ValueError(f"the default {param['default']!r} does not fit this schema; change one of them")
    return param


def variable_name(name: str) -> str:
    name = name.strip()
    if not name.isidentifier():
        raise ValueError('list variables by name alone, such as "KUBECONFIG", and put their values in .env')
    return name


def line_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"correct the regular expression {pattern!r}: {error}") from None
    return pattern


Template = tuple[Annotated[list[str], BeforeValidator(listed)], ...]  # a lone element is a group of one
LinePatterns = Annotated[tuple[Annotated[str, AfterValidator(line_pattern)], ...], BeforeValidator(listed)]
ExitCode = Annotated[int, Field(strict=True, ge=0, le=255)]


class CommandConfig(Section):
    description: str = Field(min_length=1)
    argv: Template
    params: dict[str, Annotated[Json, AfterValidator(usable_param)]] = Field(default_factory=dict)
    env: tuple[Annotated[str, AfterValidator(variable_name)], ...] = ()
    timeout: Duration | None = None
    preview: Template | None = None
    preview_ok: tuple[ExitCode, ...] = Field(default=(0,), min_length=1)
    preview_ignore: LinePatterns = ()
    recheck: bool = True

    @model_validator(mode="after")
    def usable_templates(self) -> Self:
        self.check_template("argv", self.argv)
        if self.preview is not None:
            self.check_template("preview", self.preview)
        elif self.preview_ok != (0,) or self.preview_ignore:
            raise ValueError("preview_ok and preview_ignore need a preview; add one, or remove them")
        used = {name for group in self.argv for name in names_in(group)}
        if unused := sorted(self.params.keys() - used):
            raise ValueError(f"argv never uses params.{unused[0]}; add {{{unused[0]}}} to argv, or remove it")
        return self

    def check_template(self, key: str, template: Template) -> None:
        if not template or not template[0] or not template[0][0] or names_in(template[0]):
            raise ValueError(f"{key} must start with the program, written out with no parameter in it")
        for group in template:
            self.check_group(key, group)

    def check_group(self, key: str, group: list[str]) -> None:
        names = names_in(group)
        if unknown := sorted(names - self.params.keys()):
            raise ValueError(f"{{{unknown[0]}}} in {key} is not in params; declare it there, or {BRACES}")
        lists = [name for name in names if is_list(self.params[name])]
        if len(lists) > 1 or (lists and "--" in group):
            raise ValueError(
                f'{group} in {key} repeats for each item; move any second list or "--" out of it'
            )
        for template in filter(None, group):
            if "\0" in template:
                raise ValueError(f"{template!r} in {key} holds a NUL character; remove it")
            literal, name = pieces(template)[0]
            if name and literal in ("-", "--"):
                schema = item_schema(self.params[name])
                if "enum" not in schema and schema.get("type") != "integer":
                    raise ValueError(f"{template!r} lets a value choose any option; give {name} an enum")
