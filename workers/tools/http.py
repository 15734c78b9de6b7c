"""A template of an HTTP request as a tool: filling it in, sending it and reading the response."""

import asyncio
import codecs
import json
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import partial
from urllib.parse import quote, unquote, urlencode

import httpx

from nod.config.params import ABSENT, fill, filled, names_in, schema_of
from nod.config.tools import HttpConfig
from nod.config.values import Header
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json, is_json, spelled
from nod.errors import InvalidArguments, SetupError
from nod.network import async_client
from workers.tools.arguments import check_arguments
from workers.tools.companions import from_config
from workers.tools.files import MAX_FILE_BYTES, file_result, plain_text, sniffed_type
from workers.tools.output import CHUNK_SIZE, PREVIEW_SECONDS, Output, capped
from workers.tools.tool import CannotCompute, Context, Provenance, Result, Stopped, Tool, unless_stopped

MAX_DECODINGS = 3  # each proxy on the way may decode the path once more
SNIFFED_BYTES = 65_536  # enough to tell text from a file
TEXT_TYPES = re.compile(r"^text/|(json|xml|yaml|javascript|urlencoded)$")
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class HttpTool(Tool):
    def __init__(self, name: str, config: HttpConfig, timeout: float, limit: int) -> None:
        self.config = config
        self.timeout = config.timeout or timeout
        self.limit = limit
        self.has_undo, self.has_check = config.undo is not None, config.check is not None
        self.headers = header_values(config.headers)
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
        read = partial(read_result, self.name, Output(self.limit))
        headers = self.headers_for(context.provenance)
        sending = send(self.config.method, url, headers, body, self.timeout, self.limit, read)
        try:
            # Async, because httpx's own timeouts start again with every byte, and so set no deadline.
            return asyncio.run(unless_stopped(sending, context.stopped))
        except Stopped:
            return Result("unknown", "Stopped: the request was abandoned.")

    def undo(self, arguments: Json) -> Json | None:
        return self.companion(self.config.undo, arguments)

    def own_check(self, arguments: Json) -> Json | None:
        return self.companion(self.config.check, arguments)

    def companion(self, written: Json | str | None, arguments: Json) -> Json | None:
        def fetch(address: str) -> Result:
            url = build_url(self.config.model_copy(update={"url": address, "query": {}}), values)
            read, timeout = (
                partial(read_result, self.name, Output(self.limit)),
                min(self.timeout, PREVIEW_SECONDS),
            )
            result = asyncio.run(send("GET", url, self.headers, None, timeout, self.limit, read))
            if result.empty:
                raise CannotCompute(f"{result.text} The answer has no body.")
            return result

        values = self.definition.with_defaults(arguments)
        return from_config(written, values, fetch)

    def headers_for(self, provenance: Provenance) -> httpx.Headers:
        told = {f"Nod-{name.replace('_', '-').title()}": text for name, text in provenance.as_text().items()}
        if self.config.method in ("POST", "PATCH"):  # HTTP defines the others as idempotent
            told["Idempotency-Key"] = provenance.call_id
        headers = httpx.Headers({name: text for name, text in told.items() if text})
        headers.update(self.headers)
        return headers

    def filled(self, arguments: Json) -> tuple[httpx.URL, str | None]:
        check_arguments(self.definition.spec.parameters, arguments)
        values = self.definition.with_defaults(arguments)
        return build_url(self.config, values), build_body(self.config, values)


def header_values(headers: Mapping[str, str | Header]) -> dict[str, str]:
    return {key: each.strip() if isinstance(each, str) else each.value() for key, each in headers.items()}


async def send(
    method: str,
    url: httpx.URL,
    own_headers: Mapping[str, str],
    body: str | None,
    timeout: float,
    limit: int,
    read: Callable[[httpx.Response], Awaitable[Result]],
) -> Result:
    sent = False

    async def note_sending(event: str, details: Json) -> None:
        nonlocal sent
        if event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
            sent = True

    headers = httpx.Headers({"Accept-Encoding": "gzip"})
    if body is not None:
        headers["Content-Type"] = "application/json"
    headers.update(own_headers)
    try:
        async with (
            asyncio.timeout(timeout),
            # A new client keeps no cookies, and no stale connection whose failure looks like a lost reply.
            async_client(url, timeout=None) as client,
            client.stream(
                method, url, content=body, headers=headers, extensions={"trace": note_sending}
            ) as response,
        ):
            return await read(response)
    except TimeoutError:
        reason = f"it took over {timeout:g} s"
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, SetupError, zlib.error) as error:
        reason = str(error) or type(error).__name__
    if sent:
        text = f"The request was sent, but no whole answer came: {reason}"
        return Result("unknown", capped(text, limit))
    return Result("failed", capped(f"Could not connect to {url.host}, so nothing was sent: {reason}", limit))


def build_url(config: HttpConfig, values: Json) -> httpx.URL:
    address, _, own_query = config.url.partition("?")
    path = "/".join(segment(template, values) for template in address.split("/"))
    added_query = urlencode(list(query_pairs(config.query, values)), quote_via=quote)
    query = "&".join(filter(None, (fill(own_query, values, encode=True), added_query)))
    try:
        return httpx.URL(f"{path}?{query}" if query else path)
    except httpx.InvalidURL as error:
        raise InvalidArguments(f"arguments: they make no usable address: {error}") from None


def build_body(config: HttpConfig, values: Json) -> str | None:
    body = ABSENT if config.body is None else filled(config.body, values)
    return None if body is ABSENT else json.dumps(body, ensure_ascii=False)


def segment(template: str, values: Json) -> str:
    text = fill(template, values, encode=True)
    if (names := names_in([template])) and traverses_path(text):
        raise InvalidArguments(f"{min(names)}: a part of the path may not be empty, . or ..")
    return text


def traverses_path(text: str) -> bool:
    """Some servers decode %2F before they resolve dots, read \\ as /, or drop what follows a ;."""
    for _ in range(MAX_DECODINGS):
        text = unquote(text)
    steps = {re.split("[;?#\0]", step)[0].strip() for step in re.split(r"[/\\]", text)}
    return ".." in steps or steps <= {"", "."}


def query_pairs(query: Json, values: Json) -> Iterator[tuple[str, str]]:
    for key, template in query.items():
        if (value := filled(template, values)) is not ABSENT:
            yield from ((key, spelled(item)) for item in (value if isinstance(value, list) else [value]))


async def read_result(tool: str, output: Output, response: httpx.Response) -> Result:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    declared_text = bool(response.charset_encoding or TEXT_TYPES.search(media_type))
    decoder = text_decoder(response.charset_encoding or "utf-8")
    chunks = decompressed(response)
    start = await read_past(SNIFFED_BYTES, chunks)
    if start and response.is_success:
        # Unless it is the whole body, its last character may be cut in two.
        judged = start if len(start) <= SNIFFED_BYTES else start.rstrip(bytes(range(128, 256)))
        if sniffed_type(start) or not (declared_text or plain_text(judged) is not None):
            return file_result(tool, start + await read_past(MAX_FILE_BYTES, chunks), media_type)
    output.add(decoder.decode(start))
    async for chunk in chunks:
        output.add(decoder.decode(chunk))
    output.add(decoder.decode(b"", final=True))
    if not response.is_success:
        return status_result(response, output)
    text = output.text()
    return Result(
        "ok",
        text or status_line(response),
        structured=media_type.endswith("json") and is_json(text),
        empty=not text,
    )


async def read_past(size: int, chunks: AsyncIterator[bytes]) -> bytes:
    """All that is left, or just over `size` bytes of it."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > size:
            break
    return bytes(data)


def status_line(response: httpx.Response) -> str:
    return f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip() + "."


def may_have_acted(status: int) -> bool:
    """A 302 or 303 often follows success, and a proxy that gave up cannot say what its server did."""
    return status in (302, 303, 408, 499) or (status >= 500 and status not in (500, 501, 503))


def status_result(response: httpx.Response, body: Output) -> Result:
    """Of a response that is no success."""
    note = " Redirects are not followed." if response.has_redirect_location else ""
    unsure = may_have_acted(response.status_code) and response.request.method not in ("GET", "HEAD")
    return Result(
        "unknown" if unsure else "failed",
        body.text(f"{status_line(response)}{note}\n"),
        rejected=response.status_code in (400, 422),
    )


def text_decoder(charset: str) -> codecs.IncrementalDecoder:
    try:
        b"a".decode(charset, errors="replace")  # refuses codecs that make no text, such as zlib
    except (LookupError, ValueError):
        charset = "utf-8"
    return codecs.getincrementaldecoder(charset)(errors="replace")


async def decompressed(response: httpx.Response) -> AsyncIterator[bytes]:
    """Inflates in bounded pieces. httpx inflates a chunk whole, to up to a thousand times its size."""
    encoding = response.headers.get("content-encoding", "").lower()
    inflater = None
    async for chunk in response.aiter_raw():
        if encoding in ("", "identity"):
            yield chunk
            continue
        if encoding not in ("gzip", "x-gzip", "deflate"):
            raise httpx.DecodingError("the response is compressed in a way that was not asked for")
        while chunk:
            if inflater is None or inflater.eof:  # gzip streams may follow one another
                inflater = zlib.decompressobj(GZIP_OR_ZLIB)
            yield inflater.decompress(chunk, CHUNK_SIZE)
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            await asyncio.sleep(0)  # lets the deadline interrupt
    if inflater and not inflater.eof:
        raise httpx.DecodingError("the compressed response ends early")
