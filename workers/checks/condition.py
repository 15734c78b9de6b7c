"""Evaluates a check's condition strictly, in bounded time and memory. A model wrote it, and it needs no card."""

import json
import re
import subprocess
import sys
from itertools import groupby

from nod.policy.checks import comparisons
from workers.checks import evaluator
from workers.checks.evaluator import MEGABYTES, SECONDS, TEXT, Answer

PATIENCE = 60  # by the clock, since the machine may be busy
TOKEN = re.compile(rf"{TEXT.pattern}|//[^\n]*|\w+|[=!<>]=|&&|\|\||\S")
RELATIONS = {"==", "!=", "<", "<=", ">", ">=", "in"}
LOOSER = {"&&", "||", "?", ":", ","}  # These bind less tightly than a relation.


def evaluate(source: str, *values: object) -> list[Answer]:
    """Returns an answer for each value of `result`. With no value, the one answer says whether it compiles.

    CEL has no limit on memory, so anything but plain comparisons runs in a process of its own.
    """
    task = source, strict(source, {"all", "exists", "exists_one"}), strict(source, {"all"}), values
    if comparisons(source):
        return evaluator.answers(*task)
    try:
        done = subprocess.run(
            [sys.executable, "-P", evaluator.__file__],
            input=json.dumps(task).encode(),
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return [("error", f"it could not be run: {type(error).__name__}")]
    if done.returncode:
        return [("malformed", f"it takes more than {SECONDS} s or {MEGABYTES} MB")]
    return [(kind, value) for kind, value in json.loads(done.stdout)]


def tokens_in(source: str) -> list[str]:
    return [token for token in TOKEN.findall(source) if not token.startswith("//")]


def strict(source: str, need_items: set[str]) -> str:
    """In CEL, "0" is simply not equal to 0, and anything is true of all the items of an empty list.

    So each relation becomes a call of `compare`, and the named macros get their list through `nonempty`.
    """
    tokens = tokens_in(source)
    brackets: list[list[str]] = [[]]
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if token in ("(", "[", "{"):
            brackets.append([token])
        elif token in (")", "]", "}") and brackets[1:]:
            opening, *inside = brackets.pop()
            brackets[-1].append(opening + joined(inside) + token)
        else:
            brackets[-1].append(f"nonempty().{token}" if token in need_items and following == "(" else token)
    return joined(brackets[0])


def joined(tokens: list[str]) -> str:
    return "".join(related(list(part)) for _, part in groupby(tokens, LOOSER.__contains__))


def related(tokens: list[str]) -> str:
    left, *rest = ("".join(part) for _, part in groupby(tokens, RELATIONS.__contains__))
    for sign, right in zip(rest[::2], rest[1::2], strict=False):
        left = f"{left} {sign} {right}" if "null" in (left, right) else f'compare({left}, "{sign}", {right})'
    return left
