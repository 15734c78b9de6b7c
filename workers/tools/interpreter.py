"""Running a script in pydantic-monty, as far as its next tool call or its end."""

from __future__ import annotations

import json
import keyword
import re
import threading
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nod.config.tools import PythonConfig
from nod.data import Json
from workers.tools.function import NO_OUTPUT
from workers.tools.output import Output, capped, storable
from workers.tools.tool import Result

if TYPE_CHECKING:  # imported on first use, so that a worker which runs no script pays nothing
    from pydantic_monty import ExternalResult, FunctionSnapshot, MontySession, ResourceLimits, SyncSnapshot

LANGUAGE_NOTES = (
    "This is a subset of Python with functions, classes, comprehensions, f-strings, match and try. "
    "It can import json, re, math, datetime, time, random, itertools, functools, collections, dataclasses, "
    "typing, statistics, decimal, csv, base64, hashlib, bisect, copy and tomllib, "
    "and has no packages, files, network or environment. "
    "It lacks yield, del, decorators on methods, and exception classes of your own. "
    "Call tools from loops, comprehensions and your own functions, never from map() or a sort key."
)

MAX_CONCURRENT_SCRIPTS = 8  # each is a process that may take memory_mb
MAX_SNAPSHOT_BYTES = 8 << 20
MAX_SNAPSHOT_OUTPUT = 1_000_000  # characters
MAX_VALUE_LENGTH = 32_000_000  # characters, roughly, of a last expression once it is written out
GRACE_SECONDS = 5

# Arguments become JSON inside the sandbox: on its way out, a range or a function turns into a plain string.
PRELUDE = """
from json import dumps as _nod_dumps
def _nod_tool(name):
    def tool(*positional, **arguments):
        if positional:
            raise TypeError(f"{name}() takes keyword arguments only: write {name}(parameter=value)")
        try:
            written = _nod_dumps(arguments, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name}() takes only JSON values (str, number, bool, None, list, dict): {error}")
        return _nod_call(name, written)
    return tool
"""
PRELUDE_FRAME = re.compile(r'^  File "<python-input-0>".*\n(?:    .*\n)*', re.MULTILINE)


@dataclass(frozen=True)
class Calling:
    """A script, paused at a call of a tool."""

    tool: str
    arguments: Json
    snapshot: bytes


class SnapshotLost(Exception):
    """The snapshot is damaged, or comes from a release that this one cannot read."""


class Interpreter:
    """Each start or resume of a script gets a new process, so threads share nothing."""

    def __init__(self, config: PythonConfig, limit: int) -> None:
        self.config = config
        self.limit = limit
        self.slots = threading.Semaphore(MAX_CONCURRENT_SCRIPTS)

    def start(self, code: str, tools: Collection[str], inputs: Json) -> Result | Calling:
        def begin(session: MontySession, printed: Output) -> SyncSnapshot:
            session.feed_run(prelude(code, tools))
            return session.feed_start(
                storable(code), inputs=inputs, print_callback=lambda _, text: printed.add(text)
            )

        return self.run(begin, tools)

    def resume(
        self,
        snapshot: bytes,
        tools: Collection[str],
        value: object = None,
        error: tuple[str, str] | None = None,
    ) -> Result | Calling:
        """Go on from a paused call, which returns `value` or raises `error`: a kind and a message."""

        def begin(session: MontySession, printed: Output) -> SyncSnapshot:
            return restored(session, snapshot, printed).resume(answer(value, error))

        return self.run(begin, tools)

    def run(
        self, begin: Callable[[MontySession, Output], SyncSnapshot], tools: Collection[str]
    ) -> Result | Calling:
        import pydantic_monty as monty

        timeout = self.config.timeout
        limits: ResourceLimits = {
            "max_feed_duration_secs": timeout,  # a dump carries the time used
            "max_total_sleep_secs": timeout,
            "max_memory": self.config.memory_mb << 20,
        }
        printed = Output(self.limit)
        try:
            with (
                self.slots,
                monty.Monty(min_processes=0, request_timeout=timeout + GRACE_SECONDS) as pool,
                pool.checkout(limits=limits) as session,
            ):
                return advance(begin(session, printed), tools, printed)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            traceback = PRELUDE_FRAME.sub("", error.display()).replace("<python-input-1>", "script")
            return ended(printed, traceback, failed=True)
        except (monty.MontyError, OSError, RuntimeError, ValueError) as error:
            timed_out = isinstance(error, monty.MontyCrashedError) and error.timed_out
            reason = f"TimeoutError: the script ran for over {timeout:g} s" if timed_out else error
            return ended(printed, f"The interpreter stopped. {reason}", failed=True)


def prelude(code: str, tools: Collection[str]) -> str:
    # Of a-b and a_b, the one that is written as in the script sorts last, and wins.
    names = {tool.replace("-", "_"): tool for tool in sorted(tools)}
    return PRELUDE + "".join(
        f"{name} = _nod_tool({tool!r})\n"
        for name, tool in names.items()
        if name in code and name.isidentifier() and not keyword.iskeyword(name)
    )


def advance(step: SyncSnapshot, tools: Collection[str], printed: Output) -> Result | Calling:
    from pydantic_monty import FunctionSnapshot, MontyComplete

    while not isinstance(step, MontyComplete):
        if not isinstance(step, FunctionSnapshot) or step.function_name != "_nod_call":
            step = step.resume_auto()  # given no handlers, it refuses unknown names and OS calls
            continue
        try:
            tool, arguments = requested(step.args, tools)
        except (NameError, TypeError, ValueError) as error:
            step = step.resume({"exception": error})
        else:
            return paused(tool, arguments, step.dump(), printed)
    return finished(step.output, printed)


def requested(message: tuple[Any, ...], tools: Collection[str]) -> tuple[str, Json]:
    """Checked again here, since a script can bypass the prelude, and a tool can go while it is paused."""
    tool, written = message
    if not isinstance(tool, str) or tool not in tools:
        raise NameError(f"there is no tool named {tool!r}")
    arguments = json.loads(written)
    if not isinstance(arguments, dict) or as_json(arguments) is None:
        raise TypeError(f"{tool}() takes only JSON values, as keyword arguments")
    return tool, arguments


def paused(tool: str, arguments: Json, dump: bytes, printed: Output) -> Result | Calling:
    text = printed.text()
    carried = text if len(text) <= MAX_SNAPSHOT_OUTPUT else capped(text, MAX_SNAPSHOT_OUTPUT)
    state = json.dumps(carried, ensure_ascii=False).encode() + b"\n" + dump
    if len(state) > MAX_SNAPSHOT_BYTES:
        reason = f"The script holds over {MAX_SNAPSHOT_BYTES >> 20} MB, too much to store, so {tool} was not called."
        return ended(printed, f"{reason} Keep less data in variables between calls.", failed=True)
    return Calling(tool, arguments, zlib.compress(state, 1))  # zlib's checksum detects a damaged snapshot


def restored(session: MontySession, snapshot: bytes, printed: Output) -> FunctionSnapshot:
    from pydantic_monty import FunctionSnapshot, MontyError

    try:
        carried, _, dump = zlib.decompress(snapshot).partition(b"\n")
        printed.add(json.loads(carried))
        step = session.load_snapshot(dump, print_callback=lambda _, text: printed.add(text))
    except (zlib.error, MontyError, RuntimeError, TypeError, ValueError) as error:
        raise SnapshotLost(str(error)) from error
    if not isinstance(step, FunctionSnapshot):
        raise SnapshotLost("it is not paused at a call")
    return step


def answer(value: object, error: tuple[str, str] | None) -> ExternalResult:
    if error is None:
        return {"return_value": value}
    kind, message = error
    return {"exception": (PermissionError if kind == "denied" else RuntimeError)(storable(message))}


def finished(value: object, printed: Output) -> Result:
    if value is None or isinstance(value, str):
        return ended(printed, value or "")
    if too_large(value):
        return ended(printed, "The last expression is too large to return. Return a part of it.", failed=True)
    written = as_json(value)
    printed.end()
    if written is None or printed.length or len(written) > printed.limit:
        return ended(printed, written or repr(value))
    return Result("ok", capped(written, printed.limit), structured=True)


def ended(printed: Output, last: str, *, failed: bool = False) -> Result:
    printed.end()
    if last and printed.tail and not printed.tail.endswith("\n"):
        printed.add("\n")
    printed.add(last)
    return Result("failed" if failed else "ok", printed.text() or NO_OUTPUT)


def as_json(value: object) -> str | None:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        return None


def too_large(value: object) -> bool:
    """A list that holds one item many times is small in the sandbox, and huge once written out."""
    size, pending = 0, [value]
    while pending and size <= MAX_VALUE_LENGTH:
        item = pending.pop()
        item = getattr(item, "attributes", item)  # an instance of a script's class
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, int):
            size += item.bit_length() // 3
        elif isinstance(item, Collection):
            size += 16 * len(item)
            pending += [*item, *item.values()] if isinstance(item, dict) else item
    return size > MAX_VALUE_LENGTH
