"""Runs a condition in CEL. This file is also the program of a limited process, so it imports nothing of Nod's."""

import json
import math
import operator
import re
import resource
import sys
from contextlib import suppress
from functools import cache
from typing import Any, Literal

SECONDS, MEGABYTES = 5, 500
BUDGET = "Iteration budget exceeded"
QUOTES = '"""', "'''", '"', "'", "`"
TEXT = re.compile("|".join(rf"[bB]?[rR]{q}[\s\S]*?{q}|[bB]?{q}(?:\\.|[^\\])*?{q}" for q in QUOTES))
MACRO = re.compile(
    r"(?<![\w.\])])((?:result|_\d+)(?:\.\w+|\[\d+\])*(?:\.nonempty\(\))?)\.(all|exists|filter|map)\("
)
SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

Answer = tuple[Literal["value", "error", "malformed"], Any]


def answers(source: str, strict: str, lenient: str, values: Any) -> list[Answer]:
    """Only the lenient form lets `exists` search an empty list. Finding nothing may pass a check, but never fail it."""

    def either(value: object) -> Answer:
        first = answer(strict, value)
        passes = first[0] == "error" and lenient != strict and answer(lenient, value) == ("value", True)
        return ("value", True) if passes else first

    try:
        if environment(("result",)).compile(source).return_type().name() not in ("BOOL", "DYN"):
            return [("malformed", "a condition must be true or false, such as 'result.status == \"ok\"'")]
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
        return [("malformed", f"this is not a valid CEL condition over result: at {reason}")]
    return [either(value) for value in values] or [("value", True)]


def answer(source: str, result: object) -> Answer:
    try:
        value = within_budget(source, {"result": result})
    except (RuntimeError, TypeError) as error:
        return "error", "one item takes more than 10,000 steps" if BUDGET in str(error) else reason_of(error)
    return ("value", value) if isinstance(value, bool) else ("error", "it is neither true nor false")


def reason_of(error: Exception) -> str:
    return re.sub(r"^[A-Z_]+: (ValueError: )?", "", str(error).partition("\n")[0])


def compare(left: Any, sign: str, right: Any) -> bool:
    if sign == "in":
        if not isinstance(right, list | dict):
            raise ValueError("`in` needs a list or a map")
        alike = [item for item in right if kind_of(item) == kind_of(left)]
        return left in alike if alike else any(compare(left, "==", item) for item in right)
    if kind_of(left) != kind_of(right) or kind_of(left) in ("a null", "a NaN"):
        raise ValueError(f"it compares {kind_of(left)} with {kind_of(right)}")
    return bool(SIGNS[sign](left, right))


def kind_of(value: object) -> str:
    if type(value) in (int, float):
        return "a NaN" if isinstance(value, float) and math.isnan(value) else "a number"
    names = {str: "text", bool: "true or false", dict: "a map", type(None): "a null"}
    return names.get(type(value), f"a {type(value).__name__}")


def nonempty(items: Any) -> Any:
    if items in ([], {}):
        raise ValueError("the list is empty, which proves nothing; use size() to ask whether it is")
    return items


@cache
def environment(names: tuple[str, ...]) -> Any:
    from cel_expr_python import cel  # It takes 9 MB, and many workers never need it.
    from cel_expr_python.ext import ext_strings

    anything, text = cel.Type.DYN, cel.Type.STRING
    overloads = {
        "compare": cel.Overload("compare", cel.Type.BOOL, [anything, text, anything], impl=compare),
        "nonempty": cel.Overload("nonempty", anything, [anything], is_member=True, impl=nonempty),
    }
    own = cel.CelExtension("strict", [cel.FunctionDecl(name, [each]) for name, each in overloads.items()])
    return cel.NewEnv(variables=dict.fromkeys(names, anything), extensions=[ext_strings.ExtStrings(), own])


def value_of(source: str, data: dict[str, Any]) -> Any:
    used = {name: value for name, value in data.items() if name in source}
    result = environment(tuple(used)).compile(source).eval(data=used)
    if result.type().name() == "ERROR":
        raise RuntimeError(result.value())
    return result.plain_value()


def within_budget(source: str, data: dict[str, Any]) -> Any:
    """CEL gives up after 10,000 steps of its macros, and has no setting for that. So a long one is done in parts."""
    try:
        return value_of(source, data)
    except RuntimeError as error:
        bare = TEXT.sub(lambda text: " " * len(text[0]), source)
        if BUDGET not in str(error) or not (found := MACRO.search(bare)):
            raise
    end = next(
        at
        for at in range(found.end(), len(bare) + 1)
        if bare.count("(", found.start(), at) == bare.count(")", found.start(), at)
    )
    parts = in_parts(f"_part{source[found.end(1) : end]}", list(value_of(found[1], data)), data)
    joined = (
        all(parts)
        if found[2] == "all"
        else any(parts)
        if found[2] == "exists"
        else [item for part in parts for item in part]
    )
    name = f"_{len(data)}"
    return within_budget(source[: found.start()] + name + source[end:], data | {name: joined})


def in_parts(source: str, items: list[Any], data: dict[str, Any]) -> list[Any]:
    try:
        return [value_of(source, data | {"_part": items})]
    except RuntimeError as error:
        if BUDGET not in str(error) or len(items) < 2:
            raise
    half = len(items) // 2
    return in_parts(source, items[:half], data) + in_parts(source, items[half:], data)


if __name__ == "__main__":
    for limit, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, SECONDS),
        (resource.RLIMIT_AS, MEGABYTES << 20),
    ):
        with suppress(ValueError):  # macOS cannot limit memory.
            resource.setrlimit(limit, (most, most))
    json.dump(answers(*json.load(sys.stdin)), sys.stdout)
