"""A Python function as a tool."""

import asyncio
import inspect
import json
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from queue import Empty, SimpleQueue

from pydantic_core import to_jsonable_python

from nod.conversation.values import Definition, Preview
from nod.data import Json
from workers.tools.output import PREVIEW_SECONDS, PreviewOutput, capped
from workers.tools.signature import Function, Signature, preview_settings
from workers.tools.tool import Context, Result, Stopped, Tool, never, unless_stopped

NO_OUTPUT = "Done, with no output."


class FunctionTool(Tool):
    def __init__(self, name: str, function: Function, digest: str, timeout: float, limit: int) -> None:
        self.signature = Signature(name, function)
        self.timeout = timeout
        self.limit = limit
        self.settings = preview_settings(self.signature)
        self.has_preview = self.settings.preview is not None
        self.recheck = self.settings.recheck
        # The digest covers `tool.preview = …` and its like, as statements that change the function.
        self.definition = Definition(spec=self.signature.spec, implementation=digest)

    def check(self, arguments: Json) -> None:
        self.signature.bind(arguments)

    def preview(self, arguments: Json) -> Preview | None:
        dry_run = self.settings.preview
        if dry_run is None:
            return None
        result = result_of(
            lambda: self.signature.by_name(dry_run, self.signature.values(arguments))(),
            self.name,
            min(self.timeout, PREVIEW_SECONDS),
        )
        output = PreviewOutput(self.settings.preview_ignore if result.outcome == "ok" else ())
        output.add(result.text)
        return output.preview(Result(result.outcome, output.text() or NO_OUTPUT))

    def run(self, arguments: Json, context: Context) -> Result:
        result = result_of(lambda: self.signature.bind(arguments)(), self.name, self.timeout, context.stopped)
        return replace(result, text=capped(result.text, self.limit))


def result_of(
    work: Callable[[], object], name: str, timeout: float, stopped: Callable[[], bool] = never
) -> Result:
    """Runs `work` on a thread of its own. The caller must mask and cut the result's text."""
    results: SimpleQueue[Result] = SimpleQueue()
    # A thread cannot be killed. As a daemon it can at least be left behind.
    threading.Thread(target=lambda: results.put(call(work, timeout, stopped)), name=name, daemon=True).start()
    try:
        return results.get(timeout=timeout)
    except Empty:
        return timed_out(timeout)


def call(work: Callable[[], object], timeout: float, stopped: Callable[[], bool]) -> Result:
    deadline = time.monotonic() + timeout
    try:
        value = work()
        if inspect.isawaitable(value):
            value = asyncio.run(unless_stopped(asyncio.wait_for(value, timeout), stopped))
        return Result("ok", as_text(value), structured=not isinstance(value, str | bytes | None))
    except Stopped:
        return Result("unknown", "Stopped: the function was cancelled, and may have had effects.")
    except BaseException as error:
        if time.monotonic() >= deadline:
            return timed_out(timeout)
        return Result("failed", "".join(traceback.format_exception_only(error)).strip())


def timed_out(timeout: float) -> Result:
    return Result("unknown", f"Timed out after {timeout:g}s: it may have had effects, or still be running.")


def as_text(value: object) -> str:
    if value is None:
        return NO_OUTPUT
    if isinstance(value, str):
        return value or NO_OUTPUT
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
    except (TypeError, ValueError):  # the call did succeed, even if its result is not JSON
        return repr(value)
