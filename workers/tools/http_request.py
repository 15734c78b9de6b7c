"""Filling an HTTP tool's templates with a call's arguments."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote, urlencode

import httpx

from workers.base import Json
from workers.config.http import HttpConfig
from workers.config.params import names_in, pieces
from workers.json_text import spelled
from workers.tools.tool import InvalidArguments

ABSENT = object()
DECODINGS = 3  # each proxy on the way may decode the path once more


def build_url(config: HttpConfig, values: Json) -> httpx.URL:
    address, _, own_query = config.url.partition("?")
    path = "/".join(segment(template, values) for template in address.split("/"))
    added_query = urlencode(list(query_pairs(config.query, values)), quote_via=quote)
    query = "&".join(filter(None, (fill(own_query, values, encode=True), added_query)))
    try:
        return httpx.URL(f"{path}?{query}" if query else path)
    except httpx.InvalidURL as error:
        raise InvalidArguments(f"arguments: they make no usable address: {error}") from None


def build_body(config: HttpConfig, values: Json) -> str | None:
    body = ABSENT if config.body is None else filled(config.body, values)
    return None if body is ABSENT else json.dumps(body, ensure_ascii=False)


def segment(template: str, values: Json) -> str:
    text = fill(template, values, encode=True)
    if (names := names_in([template])) and leaves_its_place(text):
        raise InvalidArguments(f"{min(names)}: a part of the path may not be empty, . or ..")
    return text


def leaves_its_place(text: str) -> bool:
    """Some servers decode %2F before they resolve dots, read \\ as /, or drop what follows a ;."""
    for _ in range(DECODINGS):
        text = unquote(text)
    steps = {re.split("[;?#\0]", step)[0].strip() for step in re.split(r"[/\\]", text)}
    return ".." in steps or steps <= {"", "."}


def query_pairs(query: Json, values: Json) -> Iterator[tuple[str, str]]:
    for key, template in query.items():
        if (value := filled(template, values)) is not ABSENT:
            yield from ((key, spelled(item)) for item in (value if isinstance(value, list) else [value]))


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
