"""Regular expressions from a schema or the config, matched within a time limit.

Python's `re` cannot be interrupted and holds the GIL, so one unlucky text would stop a whole process.
"""

import re
import time
from functools import lru_cache

import regex

MATCH_SECONDS = 1.0
MAX_SIZE = 100_000
TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(?P<repeats>\d+)(?:,\d*)?\}|.", re.DOTALL)


class PatternError(ValueError):
    """A pattern cannot be compiled, or has run out of time."""


@lru_cache(maxsize=512)
def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        if len(pattern) > MAX_SIZE or unrolled_size(pattern) > MAX_SIZE:
            raise ValueError(f"with its repeats written out, it has more than {MAX_SIZE:,} parts")
        return regex.compile(pattern)
    except (regex.error, ValueError, RecursionError) as error:
        raise PatternError(f"correct the regular expression {pattern!r}: {error}") from None


def unrolled_size(pattern: str) -> int:
    """Compiling writes `x{1000}` out in full, and has no time limit of its own."""
    groups = [[0]]  # the size of each part of each open group
    for token in TOKEN.finditer(pattern):
        if token["repeats"]:
            groups[-1][-1] *= max(1, int(token["repeats"]))
        elif token[0] == "(":
            groups.append([0])
        else:
            size = sum(groups.pop()) if token[0] == ")" and len(groups) > 1 else 1
            groups[-1].append(size)
    return sum(map(sum, groups))


@lru_cache(maxsize=512)
def with_exact_end(pattern: str) -> str:
    """Python's $ also matches before a final newline. JSON Schema's does not."""
    return TOKEN.sub(lambda token: r"\Z" if token[0] == "$" else token[0], pattern)


class Matcher:
    """All of its searches share one allowance of processor time."""

    def __init__(self, seconds: float = MATCH_SECONDS) -> None:
        self.seconds = self.left = seconds

    def search(self, pattern: str, text: str) -> bool:
        expression, began = compiled(pattern), time.thread_time()
        try:
            if self.left <= 0:
                raise TimeoutError
            return expression.search(text, timeout=self.left, concurrent=True) is not None
        except (TimeoutError, MemoryError):
            raise PatternError(f"matching {pattern!r} took more than {self.seconds:g}s") from None
        finally:
            self.left -= time.thread_time() - began
