"""Checking a call's arguments against a JSON Schema."""

import json
from collections.abc import Iterable
from itertools import islice

from nod.data import Json
from nod.errors import InvalidArguments
from nod.json_schema import faults_in
from nod.patterns import PatternError
from workers.tools.output import capped

MAX_FAULTS = 10
MAX_FAULT_LENGTH = 500


def check_arguments(schema: Json, arguments: Json) -> None:
    try:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise InvalidArguments("Arguments must be JSON, with finite numbers and valid Unicode.") from None
    try:
        faults = [(error.path, error.message) for error in faults_in(arguments, schema)]
    except PatternError as error:
        raise invalid([((), f"they cannot be checked: {error}")]) from None
    if faults:
        raise invalid(faults)


def invalid(faults: Iterable[tuple[Iterable[str | int], str]]) -> InvalidArguments:
    """One line for each fault, given as the path to a value and what is wrong with it."""
    lines = (f"{'.'.join(map(str, path)) or 'arguments'}: {message}" for path, message in faults)
    return InvalidArguments("\n".join(capped(line, MAX_FAULT_LENGTH) for line in islice(lines, MAX_FAULTS)))
