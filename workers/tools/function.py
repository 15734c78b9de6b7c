"""A Python function as a tool."""

import asyncio
import inspect
import json
import threading
import time
import traceback
from collections.abc import Awaitable
from queue import Empty, SimpleQueue

from pydantic_core import to_jsonable_python

from workers.base import Json
from workers.tools.output import capped
from workers.tools.signature import Function, Signature
from workers.tools.tool import Definition, Result, Tool


class FunctionTool(Tool):
    def __init__(self, name: str, function: Function, digest: str, timeout: float, limit: int) -> None:
        self.signature = Signature(name, function)
        self.timeout = timeout
        self.limit = limit
        self.definition = Definition(spec=self.signature.spec, implementation=digest)

    def check(self, arguments: Json) -> None:
        self.signature.bind(arguments)

    def run(self, arguments: Json) -> Result:
        results: SimpleQueue[Result] = SimpleQueue()
        # A thread cannot be killed. As a daemon it can at least be left behind.
        threading.Thread(
            target=lambda: results.put(self.call(arguments)), name=self.name, daemon=True
        ).start()
        try:
            return results.get(timeout=self.timeout)
        except Empty:
            return self.timed_out()

    def call(self, arguments: Json) -> Result:
        deadline = time.monotonic() + self.timeout
        try:
            value = self.signature.bind(arguments)()
            if inspect.isawaitable(value):
                value = asyncio.run(within(self.timeout, value))
            return Result("ok", capped(as_text(value), self.limit))
        except BaseException as error:
            if time.monotonic() >= deadline:
                return self.timed_out()
            return Result(
                "failed", capped("".join(traceback.format_exception_only(error)).strip(), self.limit)
            )

    def timed_out(self) -> Result:
        return Result(
            "unknown", f"Timed out after {self.timeout:g}s: it may have had effects, or still be running."
        )


async def within(seconds: float, work: Awaitable[object]) -> object:
    return await asyncio.wait_for(work, seconds)


def as_text(value: object) -> str:
    if value is None:
        return "Done, with no output."
    if isinstance(value, str):
        return value or "Done, with no output."
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
    except (TypeError, ValueError):  # the call did succeed, even if its result is not JSON
        return repr(value)
