"""Checking a call's arguments against a JSON Schema."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from nod.data import Json
from nod.errors import InvalidArguments
from workers.tools.output import capped

MAX_FAULTS = 10
MAX_FAULT_LENGTH = 500
ESCAPE_CLASS_OR_DOLLAR = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\$", re.DOTALL)


def match_pattern(
    _validator: object, pattern: str, value: object, _schema: Json
) -> Iterator[ValidationError]:
    # Python's $ also matches before a final newline. JSON Schema's does not.
    exact = ESCAPE_CLASS_OR_DOLLAR.sub(lambda token: r"\Z" if token[0] == "$" else token[0], pattern)
    if isinstance(value, str) and not re.search(exact, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


ExactValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"pattern": match_pattern},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)


def check_arguments(schema: Json, arguments: Json) -> None:
    try:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise InvalidArguments("Arguments must be JSON, with finite numbers and valid Unicode.") from None
    validator = ExactValidator(schema, registry=Registry())  # the default registry fetches remote $refs
    if faults := [(error.path, error.message) for error in validator.iter_errors(arguments)]:
        raise invalid(faults)


def invalid(faults: Iterable[tuple[Iterable[str | int], str]]) -> InvalidArguments:
    """One line for each fault, given as the path to a value and what is wrong with it."""
    lines = (f"{'.'.join(map(str, path)) or 'arguments'}: {message}" for path, message in faults)
    return InvalidArguments("\n".join(capped(line, MAX_FAULT_LENGTH) for line in islice(lines, MAX_FAULTS)))
