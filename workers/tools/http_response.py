"""An HTTP response as a result, read in constant memory."""

import asyncio
import codecs
import zlib
from collections.abc import AsyncIterator

import httpx

from workers.json_text import is_json
from workers.tools.output import PIECE, Output
from workers.tools.tool import Result

GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def read_result(response: httpx.Response, output: Output) -> Result:
    decoder = text_decoder(response.charset_encoding or "utf-8")
    async for chunk in unpacked(response):
        output.add(decoder.decode(chunk))
    output.add(decoder.decode(b"", final=True))
    status = f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
    if not response.is_success:
        note = " Redirects are not followed." if response.has_redirect_location else ""
        # A gateway that gave up cannot say whether the server behind it acted.
        unsure = response.status_code in (502, 504) and response.request.method not in ("GET", "HEAD")
        return Result("unknown" if unsure else "failed", output.text(f"{status}.{note}\n"))
    text = output.text()
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Result("ok", text or f"{status}.", structured=media_type.endswith("json") and is_json(text))


def text_decoder(charset: str) -> codecs.IncrementalDecoder:
    try:
        b"a".decode(charset, errors="replace")  # refuses codecs that make no text, such as zlib
    except (LookupError, ValueError):
        charset = "utf-8"
    return codecs.getincrementaldecoder(charset)(errors="replace")


async def unpacked(response: httpx.Response) -> AsyncIterator[bytes]:
    """httpx would inflate each chunk whole, to as much as a thousand times its size."""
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
            yield inflater.decompress(chunk, PIECE)
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            await asyncio.sleep(0)  # lets the deadline interrupt
    if inflater and not inflater.eof:
        raise httpx.DecodingError("the compressed response ends early")
