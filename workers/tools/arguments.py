"""Checking a call's arguments against a JSON Schema."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jsonschema import ValidationError

from nod.data import Json
from nod.errors import InvalidArguments
from nod.json_schema import faults_in
from nod.masking import masked_start
from nod.patterns import PatternError
from nod.text import brief_value

MAX_FAULTS = 10
MAX_FAULT_LENGTH = 500
KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
    "null": "null",
}
DEMANDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} character(s)",
    "maxLength": "must have at most {} character(s)",
    "minItems": "must have at least {} item(s)",
    "maxItems": "must have at most {} item(s)",
    "minProperties": "must have at least {} key(s)",
    "maxProperties": "must have at most {} key(s)",
    "uniqueItems": "must hold no item twice",
    "pattern": "must match the pattern {}",
}


def check_arguments(schema: Json, arguments: Json) -> None:
    try:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise InvalidArguments("Arguments must be JSON, with finite numbers and valid Unicode.") from None
    try:
        faults = list(
            dict.fromkeys(each for error in faults_in(arguments, schema) for each in in_words(error))
        )
    except PatternError as error:
        raise invalid([((), f"they cannot be checked: {error}")]) from None
    if faults:
        raise invalid(faults)


def in_words(error: ValidationError) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """People read these too, under a field of the edit form and after a typed call."""
    path, keyword = tuple(error.absolute_path), str(error.validator)
    wanted: Any = error.validator_value
    given: Any = error.instance
    schema: Any = error.schema
    # Of several alternatives, those that take this kind of value say best what is wrong with it.
    misfits = [each for each in error.context if each.validator == "type" and not each.path]
    unfit = {each.schema_path[0] for each in misfits}
    nearer = [each for each in error.context if each.schema_path[0] not in unfit]
    if keyword == "required" and isinstance(wanted, list):
        yield from (((*path, name), "is required, but was left out") for name in wanted if name not in given)
    elif keyword == "additionalProperties" and "patternProperties" not in schema:
        known = schema.get("properties", {})
        text = f"is not a name that is taken here. The names are: {', '.join(known) or 'none'}"
        yield from (((*path, name), text) for name in given if name not in known)
    elif nearer:
        several = len({each.schema_path[0] for each in nearer}) > 1
        for fault in nearer:
            yield from (
                (at, f"{text} (or fit another form)" if several else text) for at, text in in_words(fault)
            )
    elif keyword == "type" or misfits:
        named: list[Any] = [each.validator_value for each in misfits or [error]]
        kinds = (kind for each in named for kind in ([each] if isinstance(each, str) else each))
        yield (
            path,
            f"must be {' or '.join(dict.fromkeys(KINDS[kind] for kind in kinds))}, not {brief_value(given)}",
        )
    elif keyword in ("enum", "const"):
        choices = ", ".join(map(brief_value, wanted if keyword == "enum" else [wanted]))
        yield path, f"cannot be {brief_value(given)}. Choose from {choices}"
    elif keyword in DEMANDS:
        yield path, f"{DEMANDS[keyword].format(wanted)}, but is {brief_value(given)}"
    else:
        yield path, error.message


def invalid(faults: Iterable[tuple[Iterable[str | int], str]]) -> InvalidArguments:
    """One line for each fault, given as the path to a value and what is wrong with it."""
    lines = (f"{'.'.join(map(str, path)) or 'arguments'}: {message}" for path, message in faults)
    return InvalidArguments(
        "\n".join(masked_start(line, MAX_FAULT_LENGTH) for line in islice(lines, MAX_FAULTS))
    )
