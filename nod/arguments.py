"""The full form of a call's arguments, which rules, cards and comparisons share."""

from functools import reduce
from typing import Any

from nod.data import MAX_DEPTH, Json
from nod.json_schema import faults_in
from nod.patterns import PatternError


def with_defaults(root: Json, arguments: Json) -> Json:
    """Fills in the defaults that the schema gives, at every depth."""

    def filled(value: Any, schema: object, depth: int) -> Any:
        if not (isinstance(schema, dict) and isinstance(value, dict | list)) or depth > 4 * MAX_DEPTH:
            return value
        choices = (each for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if fits(value, each))
        for part in (target_of(schema), *schema.get("allOf", ()), next(choices, None)):
            value = filled(value, part, depth + 1)
        if isinstance(value, list):
            first = schema.get("prefixItems", ())
            return [
                filled(item, first[n] if n < len(first) else schema.get("items"), depth + 1)
                for n, item in enumerate(value)
            ]
        properties = schema.get("properties", {})
        given = {
            name: filled(item, properties.get(name, schema.get("additionalProperties")), depth + 1)
            for name, item in value.items()
        }
        left_out = ((name, each) for name, each in properties.items() if name not in value)
        return given | {
            name: each["default"] for name, each in left_out if isinstance(each, dict) and "default" in each
        }

    def target_of(schema: Json) -> object:
        start, *path = str(schema.get("$ref")).split("/")
        found = reduce(lambda part, key: part.get(key) if isinstance(part, dict) else None, path, root)  # type: ignore[arg-type,return-value]
        return found if start == "#" else None

    def fits(value: object, choice: object) -> bool:
        shared = {key: root[key] for key in ("$defs", "definitions", "$schema") if key in root}
        try:
            return not faults_in(value, shared | {"allOf": [choice]})
        except (PatternError, LookupError, RecursionError):  # Validation refuses such a call.
            return False

    return dict(filled(arguments, root, 0))


def null_overrides_default(root: Json, arguments: Json) -> bool:
    """Such a null was chosen, and means something of its own."""

    def without_nulls(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: without_nulls(item) for name, item in value.items() if item is not None}
        return list(map(without_nulls, value)) if isinstance(value, list) else value

    if (bare := without_nulls(arguments)) == arguments:
        return False
    return bool(without_nulls(with_defaults(root, bare)) != without_nulls(with_defaults(root, arguments)))


def with_whole_numbers(value: Any) -> Any:
    """JSON has one kind of number, so 100.0 is 100."""
    if isinstance(value, dict):
        return {name: with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def unseen_by_rules(value: object) -> str:
    """Returns why a condition would not see this value as the tool does, or nothing."""
    if isinstance(value, dict | list):
        items = (*value, *value.values()) if isinstance(value, dict) else value
        return next(filter(None, map(unseen_by_rules, items)), "")
    if isinstance(value, str) and "\0" in value:
        return "they hold a NUL character."
    return ""
