"""The parameters of a command, HTTP or saved tool, and the templates that they fill."""

from collections.abc import Iterator
from difflib import get_close_matches
from string import Formatter
from urllib.parse import quote

from jsonschema import Draft202012Validator, SchemaError

from nod.data import Json, spelled
from nod.json_schema import check_schema, faults_in

NOTES = {"optional", "default", "description", "title", "examples", "$comment"}
MODIFIERS = {"then", "else", "minContains", "maxContains"}
KEYWORDS = {*Draft202012Validator.VALIDATORS, *MODIFIERS, *NOTES}
REFERENCES = {"$ref", "$dynamicRef", "$schema", "$id"}
ABSENT = object()
BRACES = "write {{ and }} for literal braces"


def pieces(template: str) -> list[tuple[str, str | None]]:
    """A template as pairs of literal text and the parameter that follows it, if any."""
    try:
        parsed = list(Formatter().parse(template))
    except ValueError:
        raise ValueError(f"{template!r} has an unmatched brace; {BRACES}") from None
    if any(spec or conversion for _, _, spec, conversion in parsed):
        raise ValueError(f"{template!r} has more than a parameter's name in braces; {BRACES}")
    return [(literal, name) for literal, name, _, _ in parsed]


def names_in(group: list[str]) -> set[str]:
    return {name for template in group for _, name in pieces(template) if name is not None}


def strings_in(template: object) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from strings_in(part)


def filled(template: object, values: Json) -> object:
    """A lone placeholder keeps its value's type. A string that names an absent value is left out."""
    if isinstance(template, dict):
        return {key: value for key, part in template.items() if (value := filled(part, values)) is not ABSENT}
    if isinstance(template, list):
        return [value for part in template if (value := filled(part, values)) is not ABSENT]
    if not isinstance(template, str):
        return template
    if not names_in([template]) <= values.keys():
        return ABSENT
    match pieces(template):
        case [("", str(name))]:
            return values[name]
    return fill(template, values)


def fill(template: str, values: Json, *, encode: bool = False) -> str:
    text = ""
    for literal, name in pieces(template):
        value = "" if name is None else spelled(values[name])
        text += literal + (quote(value, safe="") if encode else value)
    return text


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
        check_schema(param)
    except SchemaError as error:
        raise ValueError(f"correct this JSON Schema at {error.json_path}: {error.message}") from None
    if "default" in param and faults_in(param["default"], param):
        raise ValueError(f"the default {param['default']!r} does not fit this schema; change one of them")
    return param


def schema_of(params: dict[str, Json]) -> Json:
    return {
        "type": "object",
        "properties": {
            name: {key: value for key, value in param.items() if key != "optional"}
            for name, param in params.items()
        },
        "required": [
            name for name, param in params.items() if not (param.get("optional") or "default" in param)
        ],
        "additionalProperties": False,
    }
