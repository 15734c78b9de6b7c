"""A toolset that calls one server's HTTP API."""

import asyncio
import json
from abc import abstractmethod
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlencode

import httpx

from nod.config.tools import ServerConfig
from nod.data import Json, parse_json
from nod.masking import mask
from workers.tools.http import decompressed, header_values, read_past, send, status_result
from workers.tools.output import Output, capped
from workers.tools.tool import Context, Result, Stopped, unless_stopped
from workers.toolsets.toolset import WRONG_SHAPE, RequestFailed, Toolset

MAX_ANSWER_BYTES = 20_000_000
MAX_ERROR = 2000
LONGEST_GET = 2000  # characters of a query string that every proxy passes


C = TypeVar("C", bound=ServerConfig)


class Server(Toolset[C]):
    def __init__(self, config: C, context: Context) -> None:
        super().__init__(config, context)
        self.headers = header_values(config.headers)

    @abstractmethod
    def version(self) -> str: ...

    def target(self) -> Json:
        return self.config.model_dump(include={"url", "headers"})

    def examine(self) -> list[Result]:
        return [self.examined(f"tools.{self.name}")]

    def examined(self, table: str) -> Result:
        name, url = self.name.title(), self.config.url
        try:
            return Result("ok", f"{name} answers at {url} (version {self.version()}).")
        except RequestFailed as error:
            cause = " ".join(mask(str(error)).split())[:200].rstrip(".")
            return Result("failed", f"{name} at {url}: {cause}. Check url and headers in {table}.")
        except WRONG_SHAPE:
            return Result("failed", f"What answers at {url} is not {name}. Check {table}.url.")

    def request(self, method: str, path: str, query: Json | None = None, body: Json | None = None) -> Any:
        """Returns the answer's JSON, or raises RequestFailed."""
        content = None if body is None else json.dumps(body)
        return self.exchange(method, path, query, content, self.headers, reads=method == "GET")

    def query_api(self, path: str, query: Json) -> Json:
        """Reads from an API of Prometheus's kind, as Loki's is. Returns an answer that reports success."""
        if len(form := urlencode(query)) <= LONGEST_GET:  # a proxy that only lets people read may refuse POST
            answer: Json = self.request("GET", path, query)
        else:
            headers = {"Content-Type": "application/x-www-form-urlencoded"} | self.headers
            answer = self.exchange("POST", path, None, form, headers, reads=True)
        if answer["status"] != "success":
            reason = str(answer.get("error") or answer["status"])
            raise RequestFailed(
                Result("failed", capped(f"The server reported an error: {reason}", MAX_ERROR))
            )
        return answer

    def exchange(
        self,
        method: str,
        path: str,
        query: Json | None,
        body: str | None,
        headers: dict[str, str],
        *,
        reads: bool,
    ) -> Any:
        try:
            url = httpx.URL(self.config.url.rstrip("/") + path, params=query)
        except httpx.InvalidURL as error:
            raise RequestFailed(Result("failed", f"The arguments make no usable address: {error}")) from None
        seconds = self.context.seconds_left(self.config.timeout)
        sending = send(method, url, headers, body, seconds, MAX_ERROR, read_answer)
        try:
            result = asyncio.run(unless_stopped(sending, self.context.stopped))
        except Stopped:
            result = Result("unknown", "Stopped: the request was abandoned.")
        if result.outcome != "ok":
            # A read has no effect to be unsure of.
            raise RequestFailed(replace(result, outcome="failed") if reads else result)
        return parse_json(result.text or "null")


def gaps_in(answer: Json) -> list[str]:
    """Thanos, Mimir and Loki mark a partial answer with warnings, and VictoriaMetrics with isPartial."""
    warnings = "; ".join(str(each) for each in (answer.get("warnings") or ())[:5])
    gaps = [f"The answer may be partial, as the server warns: {capped(warnings, 500)}."] if warnings else []
    return gaps + (["The server says that this answer is partial."] if answer.get("isPartial") else [])


async def read_answer(response: httpx.Response) -> Result:
    body = await read_past(MAX_ANSWER_BYTES, decompressed(response))
    if len(body) > MAX_ANSWER_BYTES:
        return Result("unknown", f"The answer is over {MAX_ANSWER_BYTES / 1e6:g} MB. Ask for less.")
    if response.is_success:
        return Result("ok", body.decode(errors="replace"))
    output = Output(MAX_ERROR)
    output.add(body.decode(errors="replace"))
    return status_result(response, output)
