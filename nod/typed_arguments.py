"""Arguments as a person types them, on a phone too."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from nod.data import Json, finite, parse_json, spelled
from nod.errors import InvalidArguments

DOUBLE = '"\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033\uff02'
SINGLE = "'\u2018\u2019\u201a\u201b\u2039\u203a\u2032\uff07"
PHONE_HABITS = str.maketrans({"\u00a0": " ", "\u2007": " ", "\u202f": " ", "\u2014": "--"})
LEADING_EN_DASH = re.compile(rf"(?<![^\s=,\[`{DOUBLE}{SINGLE}])\u2013(?=([A-Za-z][A-Za-z-])|[A-Za-z0-9])")

SPACE = re.compile(r"\s*")
WORD = re.compile(r"\S*")
NAME = re.compile(r"([\w.-]+)(\s*)=(\s*)")
QUOTED = [
    re.compile(pattern + r"(?!\S)", re.DOTALL)
    for pattern in (
        r"```\n?(.*?)\n?```",
        r"`([^`]*)`",
        rf'"((?:\\.|\u201c[^{DOUBLE}]*\u201d|[^{DOUBLE}])*+)[{DOUBLE}]',
        rf'[{DOUBLE}]((?:\\.|"[^{DOUBLE}]*"|\u201c[^{DOUBLE}=]*\u201d(?=.*\u201d)|[^{DOUBLE}])*+)[{DOUBLE}]',
        rf"[{SINGLE}]((?:[{SINGLE}](?=\S)|[^{SINGLE}])*+)[{SINGLE}]",
    )
]
ESCAPE = re.compile(rf"\\([\\{DOUBLE}])")
JSON_PIECE = re.compile(
    rf"""
      "(?P<straight>(?:\\.|[^"\\])*+)"(?=\s*[,:\]}}])
    | [{DOUBLE}](?P<double>(?:\\.|[^\\])*?)[{DOUBLE}](?=\s*[,:\]}}])
    | [{SINGLE}](?P<single>(?:\\.|[^\\])*?)[{SINGLE}](?=\s*[,:\]}}])
    | [^{DOUBLE}{SINGLE}]
    """,
    re.VERBOSE | re.DOTALL,
)
BARE_QUOTE = re.compile(r'(\\.)|"', re.DOTALL)

INTEGER = re.compile(r"[+-]?[0-9]+")
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_words(text: str) -> dict[str, str]:
    """The values in `name=value name="two words" …`. Raises InvalidArguments."""
    text = LEADING_EN_DASH.sub(lambda dash: "--" if dash[1] else "-", text.translate(PHONE_HABITS))
    words: dict[str, str] = {}
    at = past(SPACE, text, 0)
    while at < len(text):
        named = NAME.match(text, at)
        if not named:
            raise InvalidArguments(
                f"{text[at : past(WORD, text, at)]!r} is a stray word. "
                "Write name=value, with quotes around a value that has spaces."
            )
        name, space_before, space_after = named.groups()
        if name in words:
            raise InvalidArguments(f"{name} is given twice. Give each name once.")
        at = named.end()
        left_empty = space_after and not space_before and NAME.match(text, at)
        words[name], at = ("", at) if left_empty else read_value(name, text, at)
        at = past(SPACE, text, at)
    return words


def past(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def read_value(name: str, text: str, at: int) -> tuple[str, int]:
    """The value that starts here, and where it ends."""
    if text.startswith((*DOUBLE, *SINGLE, "`"), at):
        return read_quoted(name, text, at)
    value, end = read_json(text, at) or ("", at)
    word_end = past(WORD, text, end)
    return (value if end == word_end else text[at:word_end]), word_end


def read_quoted(name: str, text: str, at: int) -> tuple[str, int]:
    quotes = next(family for family in (DOUBLE, SINGLE, "`") if text[at] in family)
    if inner := read_json(text, at + 1):  # its own quotes may be the same as those around it
        value, end = inner
        if text.startswith(tuple(quotes), end) and past(WORD, text, end) == end + 1:
            return value, end + 1
    for pattern in QUOTED:
        if found := pattern.match(text, at):
            return (ESCAPE.sub(r"\1", found[1]) if quotes == DOUBLE else found[1]), found.end()
    raise InvalidArguments(
        f"{name} has an unclosed quote. End its value with a matching quote, and a space if more follows."
    )


def read_json(text: str, at: int) -> tuple[str, int] | None:
    """The list or object that starts here, with JSON's own quotes, and where it ends."""
    if not text.startswith(("[", "{"), at):
        return None
    with suppress(ValueError, RecursionError):
        end = json.JSONDecoder().raw_decode(text, at)[1]
        return text[at:end], end
    value, depth = "", 0
    while piece := JSON_PIECE.match(text, at):
        at = piece.end()
        if piece.lastgroup:
            value += '"' + BARE_QUOTE.sub(lambda found: found[1] or '\\"', piece[piece.lastgroup]) + '"'
            continue
        value += piece[0]
        depth += (piece[0] in "[{") - (piece[0] in "]}")
        if not depth:
            with suppress(ValueError, RecursionError):
                json.loads(value)
                return value, at
            break
    return None


def typed_arguments(schema: Json, texts: Mapping[str, str]) -> Json:
    """Each text as the type that its property wants. What does not fit stays text, for the tool to refuse."""
    properties = schema.get("properties", {})
    arguments: Json = {}
    for written, text in texts.items():
        alike = [name for name in properties if name.casefold() == written.casefold()]
        is_clear = len(alike) == 1 and alike[0] not in texts and alike[0] not in arguments
        name = alike[0] if is_clear else written
        arguments[name] = typed(text, properties[name], schema) if name in properties else text
    return arguments


def typed(text: str, schema: object, root: Json, *, in_list: bool = False) -> Any:
    options = list(alternatives(schema, root))
    choices = [choice for option in options for choice in choices_of(option)]
    kinds = {kind: option for option in options if not choices_of(option) for kind in kinds_of(option)}
    word = text.strip().casefold()
    if text in choices:
        return text
    if "null" in kinds and word == "null":
        return None
    if "string" in kinds:
        return text
    alike = [choice for choice in choices if spelled(choice).casefold() == word]
    if len(alike) == 1:
        return alike[0]
    if "null" in kinds and word in ("", "none"):
        return None
    for kind, option in kinds.items():
        with suppress(ValueError, RecursionError):
            if kind == "array" and not in_list and not word.startswith("["):
                items = [item.strip() for item in text.split(",")] if word else []
                return [
                    typed(item, item_schema(option, index), root, in_list=True)
                    for index, item in enumerate(items)
                ]
            return converted(text.strip(), kind)
    return text


def alternatives(schema: object, root: Json, followed: tuple[str, ...] = ()) -> Iterator[Json]:
    if not isinstance(schema, dict):
        yield {}
    elif isinstance(reference := schema.get("$ref"), str):
        if reference not in followed:
            yield from alternatives(referred_to(reference, root), root, (*followed, reference))
    elif "type" not in schema and (
        parts := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    ):
        for part in parts:
            yield from alternatives(part, root, followed)
    else:
        yield schema


def choices_of(option: Json) -> list[Any]:
    return [option["const"]] if "const" in option else list(option.get("enum", ()))


def kinds_of(option: Json) -> list[str]:
    kinds = option.get("type", "string" if "pattern" in option else "any")
    return [kinds] if isinstance(kinds, str) else list(kinds)


def item_schema(array: Json, index: int) -> object:
    leading = array.get("prefixItems", ())
    return leading[index] if index < len(leading) else array.get("items")


def converted(text: str, kind: str) -> Any:
    """Raises ValueError if the text is not of this kind."""
    if kind in ("integer", "number") and INTEGER.fullmatch(text):
        return int(text)
    if kind == "number" and NUMBER.fullmatch(text):
        return finite(text)
    if kind == "boolean" and text.casefold() in BOOLEANS:
        return BOOLEANS[text.casefold()]
    if kind in ("array", "object", "any"):
        straightened, end = read_json(text, 0) or (text, 0)
        value = parse_json(straightened if end == len(text) else text)
        spelled(value).encode()  # raises for half of a surrogate pair, which could not be stored or shown
        if isinstance(value, list | dict):
            if kind in ("any", "array" if isinstance(value, list) else "object"):
                return value
        elif kind == "any" and spelled(value) == text:  # with no type to go by, version 1.10 must not be 1.1
            return value
    raise ValueError(text)


def referred_to(reference: str, root: Json) -> object:
    """Returns None unless the target is inside the schema."""
    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except (Unresolvable, ValueError, TypeError):
        return None
