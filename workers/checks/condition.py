"""Evaluates a check's condition in bounded time and memory. A model wrote it, and it needs no card.

CEL has no limit on memory, so any condition that could grow a value runs in a process of its own. That
process runs this file, which therefore imports nothing of Nod's.
"""

import json
import re
import resource
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import Any, Literal

SECONDS, MEGABYTES = 5, 500
PATIENCE = 60  # by the clock, since the machine may be busy
BUDGET = "Iteration budget exceeded"
TEXT = re.compile(r"""[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
MACRO = re.compile(r"(?<![\w.\])])((?:result|_\d+)(?:\.\w+|\[\d+\])*)\.(all|exists|filter|map)\(")

Answer = tuple[Literal["value", "error", "malformed"], Any]


def evaluate(source: str, *values: object) -> list[Answer]:
    """Returns an answer for each value of `result`. With no value, the one answer says whether it compiles."""
    if not re.search(r"[+({]", TEXT.sub("", source)):
        return answers(source, values)
    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__],
            input=json.dumps([source, values]).encode(),
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return [("error", f"it could not be run: {type(error).__name__}")]
    if done.returncode:
        return [("malformed", f"it takes more than {SECONDS} s or {MEGABYTES} MB")]
    return [(kind, value) for kind, value in json.loads(done.stdout)]


def answers(source: str, values: Any) -> list[Answer]:
    try:
        if environment(("result",)).compile(source).return_type().name() not in ("BOOL", "DYN"):
            return [("malformed", "a condition must be true or false, such as 'result.status == \"ok\"'")]
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
        return [("malformed", f"this is not a valid CEL condition over result: at {reason}")]
    return [answer(source, value) for value in values] or [("value", True)]


def answer(source: str, result: object) -> Answer:
    try:
        value = within_budget(source, {"result": result})
    except (RuntimeError, TypeError) as error:
        return "error", "one item takes more than 10,000 steps" if BUDGET in str(error) else str(error)
    return ("value", value) if isinstance(value, bool) else ("error", "it is neither true nor false")


@cache
def environment(names: tuple[str, ...]) -> Any:
    from cel_expr_python import cel  # It takes 9 MB, and many workers never need it.
    from cel_expr_python.ext import ext_strings

    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=[ext_strings.ExtStrings()])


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
