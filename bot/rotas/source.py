"""What the sources of rotas share."""

import os
import time
from typing import NamedTuple

import httpx

from nod import network

TIMEOUT = 10  # for one whole reading of a rota
MAX_BYTES = 10_000_000
MAX_REDIRECTS = 5


class Unreadable(Exception):
    """The message is shown in Slack, so it never quotes an address, a token or a reply."""


class Shift(NamedTuple):
    """Someone who is on call, as the source describes them."""

    label: str
    names: tuple[str, ...]  # each may be a key of `people`
    email: str = ""


def secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise Unreadable(f"{variable} is not set")
    return value


def fetch(who: str, url: httpx.URL, deadline: float, headers: dict[str, str] | None = None) -> bytes:
    """Follows redirects only without headers, which may hold a token."""
    try:
        for _ in range(MAX_REDIRECTS):
            with (
                network.client(url, timeout=max(deadline - time.monotonic(), 0.01)) as client,
                client.stream("GET", url, headers=headers) as response,
            ):
                moved = response.next_request
                if not moved or headers or moved.url.scheme not in ("https", url.scheme):
                    return _body(who, response, deadline)
                url = moved.url
    except httpx.TimeoutException:
        raise Unreadable(f"{who} did not answer within {TIMEOUT} s") from None
    except httpx.HTTPError as error:
        raise Unreadable(f"the request to {who} failed ({type(error).__name__})") from None
    raise Unreadable(f"{who} redirects too often")


def _body(who: str, response: httpx.Response, deadline: float) -> bytes:
    if response.status_code != 200:
        raise Unreadable(
            f"{who} answered HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        )
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise Unreadable(f"{who} sent more than {MAX_BYTES // 1_000_000} MB")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    return bytes(body)
