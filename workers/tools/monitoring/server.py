"""What both servers' tools share. Each tool is a method, whose signature and docstring the model reads."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import httpx
from pydantic import AfterValidator

from nod.config.tools import ServerConfig
from nod.config.values import UNITS
from nod.conversation.values import Definition, Preview
from nod.data import Json, parse_json
from workers.tools.function import Signature
from workers.tools.http import decompressed, header_values, read_past, send, status_result
from workers.tools.output import Output, PreviewOutput, capped
from workers.tools.tool import Context, Result, Stopped, Tool, unless_stopped

MAX_ANSWER_BYTES = 20_000_000
MAX_ERROR = 2000
SPAN_UNITS = UNITS | {"w": 7 * 86400}
SPAN_PART = r"(\d+(?:\.\d+)?)\s*([smhdw])\s*"
LONGEST_SPAN = 366 * 86400


def span_seconds(written: str) -> float:
    written = written.strip().lower()
    parts = re.findall(SPAN_PART, written) if re.fullmatch(f"(?:{SPAN_PART})+", written) else []
    total = sum(float(amount) * SPAN_UNITS[unit] for amount, unit in parts)
    if not 1 <= total <= LONGEST_SPAN:
        raise ValueError('write a duration from a second to a year, such as "15m", "1h30m" or "7d"')
    return total


def readable_by(parse: Callable[[str], object]) -> AfterValidator:
    """Refuses an argument before any card is made, and leaves a good one as it was written."""

    def check(written: str) -> str:
        if len(written) > 1000:
            raise ValueError("write at most 1,000 characters")
        parse(written)
        return written

    return AfterValidator(check)


Span = Annotated[str, readable_by(span_seconds)]


class RequestFailed(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result.text)
        self.result = result


C = TypeVar("C", bound=ServerConfig)


class Server(Generic[C]):
    """Made anew for each call. A method named `preview_TOOL` is that tool's preview."""

    name: ClassVar[str]
    tools: ClassVar[tuple[str, ...]]

    def __init__(self, config: C, context: Context) -> None:
        self.config, self.context = config, context
        self.headers = header_values(config.headers)

    def version(self) -> str:
        raise NotImplementedError

    def request(self, method: str, path: str, query: Json | None = None, body: Json | None = None) -> Any:
        """The answer's JSON. Raises RequestFailed."""
        url = httpx.URL(self.config.url.rstrip("/") + path, params=query)
        content = None if body is None else json.dumps(body)
        sending = send(method, url, self.headers, content, self.config.timeout, MAX_ERROR, read_answer)
        try:
            result = asyncio.run(unless_stopped(sending, self.context.stopped))
        except Stopped:
            result = Result("unknown", "Stopped: the request was abandoned, and may have had effects.")
        if result.outcome != "ok":
            # A read has no effect to be unsure of.
            raise RequestFailed(replace(result, outcome="failed") if method == "GET" else result)
        return parse_json(result.text or "null")


async def read_answer(response: httpx.Response) -> Result:
    body = await read_past(MAX_ANSWER_BYTES, decompressed(response))
    if len(body) > MAX_ANSWER_BYTES:
        return Result("failed", f"The answer is over {MAX_ANSWER_BYTES / 1e6:g} MB. Ask for fewer series.")
    if response.is_success:
        return Result("ok", body.decode(errors="replace"))
    output = Output(MAX_ERROR)
    output.add(body.decode(errors="replace"))
    return status_result(response, output)


def as_result(value: Json) -> Result:
    return Result("ok", json.dumps(value, ensure_ascii=False), structured=True)


def listing(name: str, items: list[Any], most: int) -> Json:
    note = {"note": f"Only {most} of {len(items)} are listed."} if len(items) > most else {}
    return {"count": len(items), name: items[:most]} | note


# What reading an answer raises when it is not in the server's format.
WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ServerTool(Tool):
    recheck = False  # alerts come and go, which is no reason to ask again

    def __init__(self, server: Server[Any], method: str, limit: int) -> None:
        self.server, self.method, self.limit = server, method, limit
        self.signature = Signature(f"{server.name}_{method}", getattr(server, method))
        self.has_preview = hasattr(server, f"preview_{method}")
        source = server.config.model_dump(include={"url", "headers"})
        self.definition = Definition(spec=self.signature.spec, implementation=json.dumps(source))

    def check(self, arguments: Json) -> None:
        self.signature.values(arguments)

    def preview(self, arguments: Json) -> Preview | None:
        if not self.has_preview:
            return None
        result = self.call(f"preview_{self.method}", arguments, self.server.context)
        output = PreviewOutput(())
        output.add(result.text)
        return output.preview(Result(result.outcome, output.text()))

    def run(self, arguments: Json, context: Context) -> Result:
        return self.call(self.method, arguments, context)

    def call(self, method: str, arguments: Json, context: Context) -> Result:
        server = type(self.server)(self.server.config, context)
        try:
            result: Result = getattr(server, method)(**self.signature.values(arguments))
        except RequestFailed as failure:
            result = failure.result
        except httpx.InvalidURL as error:
            result = Result("failed", f"The arguments make no usable address: {error}")
        except WRONG_SHAPE as error:
            result = Result(
                "failed", f"The answer cannot be used ({error!r}). Check tools.{server.name}.url."
            )
        return replace(result, text=capped(result.text, self.limit))
