"""JSON Schema, judged by its own dialect, and with a time limit on its patterns."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from importlib import import_module
from types import SimpleNamespace

from jsonschema import (
    Draft4Validator,
    Draft6Validator,
    Draft7Validator,
    Draft201909Validator,
    Draft202012Validator,
    FormatChecker,
    ValidationError,
    validators,
)
from jsonschema.protocols import Validator
from referencing import Registry

from nod.data import Json
from nod.patterns import Matcher, PatternError, compiled, with_exact_end
from nod.typed_arguments import referred_to

# The keywords of any dialect that hold a schema or a list of them, and those that hold schemas by name.
DEFINITIONS, MOST_INLINED = ("$defs", "definitions"), 200
ANNOTATIONS = {"title", "description", "default", "examples"}
HOLD_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
NAME_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")

# 1.0 is no integer here: a tool would be given it as it is.
EXACT_TYPES = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
DIALECTS: dict[object, type[Validator]] = {
    dialect: validators.extend(dialect, type_checker=EXACT_TYPES)  # type: ignore[no-untyped-call]
    for dialect in (
        Draft4Validator,
        Draft6Validator,
        Draft7Validator,
        Draft201909Validator,
        Draft202012Validator,
    )
}
FORMATS = FormatChecker(formats=())
_matcher: ContextVar[Matcher | None] = ContextVar("matcher", default=None)


@FORMATS.checks("regex", raises=PatternError)
def is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(compiled(value))


def search(pattern: str, text: str) -> bool:
    matcher = _matcher.get()
    if matcher is None:  # an operator's own code is using jsonschema
        return bool(re.search(pattern, text))
    return matcher.search(with_exact_end(pattern), text)


# jsonschema has no setting for this, and calls re.search from helpers that no keyword of ours could replace.
for module in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{module}"))["re"] = SimpleNamespace(search=search)


@contextmanager
def bounded_matching() -> Iterator[None]:
    """Inside this, `search` raises PatternError once its time is used up."""
    token = _matcher.set(Matcher())
    try:
        yield
    finally:
        _matcher.reset(token)


def dialect_of(schema: Json) -> type[Validator]:
    named = validators.validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)
    return DIALECTS.get(named, DIALECTS[Draft202012Validator])


def check_schema(schema: Json) -> None:
    """Raises SchemaError."""
    dialect_of(schema).check_schema(schema, format_checker=FORMATS)  # type: ignore[call-arg]


def faults_in(value: object, schema: Json) -> list[ValidationError]:
    """Raises PatternError, which unlike a fault cannot be turned into a pass by `not` or `anyOf`."""
    unnamed = {key: part for key, part in schema.items() if key != "$schema"}  # or "#" would lose EXACT_TYPES
    validator = dialect_of(schema)(unnamed, registry=Registry())  # the default registry fetches remote $refs
    with bounded_matching():
        return list(validator.iter_errors(value))  # type: ignore[arg-type]


def parts_of(schema: object) -> Iterator[Json]:
    """A schema and all those inside it. Each may be changed before its own parts are read."""
    if isinstance(schema, list):
        for each in schema:
            yield from parts_of(each)
    elif isinstance(schema, dict):
        yield schema
        for keyword, held in schema.items():
            if keyword in HOLD_SCHEMAS:
                yield from parts_of(held)
            elif keyword in NAME_SCHEMAS and isinstance(held, dict):
                yield from parts_of(list(held.values()))


def modernised(schema: Json) -> Json:
    """A copy in 2020-12, the dialect that providers take, for tuples and bounds written the older way."""
    schema = deepcopy({key: part for key, part in schema.items() if key != "$schema"})
    for part in parts_of(schema):
        if isinstance(part.get("items"), list):
            part["prefixItems"] = part.pop("items")
            if "additionalItems" in part:
                part["items"] = part.pop("additionalItems")
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
                part[exclusive] = part.pop(bound)
    return schema


def inlined(schema: Json) -> Json:
    """Returns a copy with each `$ref` replaced by its target, for clients that follow none.

    A schema that is recursive, or that would grow past `MOST_INLINED` references, stays as it is.
    """
    copy, count = deepcopy({key: part for key, part in schema.items() if key not in DEFINITIONS}), 0
    for part in parts_of(copy):
        while isinstance(part.get("$ref"), str):
            target = referred_to(part.pop("$ref"), schema)
            if (count := count + 1) > MOST_INLINED or not isinstance(target, dict):
                return schema
            if all(part[key] == target[key] for key in part.keys() & target.keys() - ANNOTATIONS):
                part.update(deepcopy(target) | part)
            else:
                part["allOf"] = [*part.get("allOf", ()), deepcopy(target)]
    return copy
