"""A template of an HTTP request as a tool."""

import asyncio
import json
import zlib

import httpx

from workers.base import Json
from workers.config.http import HttpConfig
from workers.config.params import schema_of
from workers.models.types import ToolSpec
from workers.outgoing import LOOPBACK, ssl_context
from workers.tools.arguments import check_arguments
from workers.tools.http_request import build_body, build_url
from workers.tools.http_response import read_result
from workers.tools.output import Output, capped
from workers.tools.stopping import Stopped, unless_stopped
from workers.tools.tool import Context, Definition, InvalidArguments, Result, Tool


class HttpTool(Tool):
    def __init__(self, name: str, config: HttpConfig, timeout: float, limit: int) -> None:
        self.config = config
        self.timeout = config.timeout or timeout
        self.limit = limit
        self.headers = {
            key: header.strip() if isinstance(header, str) else header.value()
            for key, header in config.headers.items()
        }
        self.definition = Definition(
            spec=ToolSpec(name=name, description=config.description, parameters=schema_of(config.params)),
            implementation=json.dumps(config.model_dump(exclude={"description", "params", "timeout"})),
        )

    def check(self, arguments: Json) -> None:
        self.filled(arguments)

    def render(self, arguments: Json) -> str:
        url, body = self.filled(arguments)
        lines = [f"{self.config.method} {url}"]
        for key, header in self.config.headers.items():
            shown = header if isinstance(header, str) else f"{header.prefix.strip()} ${header.env}"
            lines.append(f"{key}: {shown.strip()}")
        return "\n".join(lines if body is None else [*lines, "", body])

    def run(self, arguments: Json, context: Context) -> Result:
        try:
            url, body = self.filled(arguments)
        except InvalidArguments as error:
            return Result("failed", str(error))
        try:
            # Async, because httpx's own timeouts start again with every byte, and so set no deadline.
            return asyncio.run(unless_stopped(self.send(url, body), context.stopped))
        except Stopped:
            return Result("unknown", "Stopped: the request was abandoned, and may have had effects.")

    def filled(self, arguments: Json) -> tuple[httpx.URL, str | None]:
        check_arguments(self.definition.spec.parameters, arguments)
        values = self.definition.defaults(arguments) | arguments
        return build_url(self.config, values), build_body(self.config, values)

    async def send(self, url: httpx.URL, body: str | None) -> Result:
        sent = False

        async def note_sending(event: str, details: Json) -> None:
            nonlocal sent
            if event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
                sent = True

        headers = httpx.Headers({"Accept-Encoding": "gzip"})
        if body is not None:
            headers["Content-Type"] = "application/json"
        headers.update(self.headers)
        use_proxy = url.host not in LOOPBACK
        try:
            async with (
                asyncio.timeout(self.timeout),
                # A client for each call keeps no cookies, and has no stale connection to blur the outcome.
                httpx.AsyncClient(verify=ssl_context(), trust_env=use_proxy, timeout=None) as client,
                client.stream(
                    self.config.method, url, content=body, headers=headers, extensions={"trace": note_sending}
                ) as response,
            ):
                return await read_result(response, Output(self.limit))
        except TimeoutError:
            reason = f"it took over {self.timeout:g} s"
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError, zlib.error) as error:
            reason = str(error) or type(error).__name__
        if sent:
            text = f"The request was sent and may have taken effect, but no whole answer came: {reason}"
            return Result("unknown", capped(text, self.limit))
        return Result(
            "failed", capped(f"Could not connect to {url.host}, so nothing was sent: {reason}", self.limit)
        )
