"""Fetching a private file, without showing the token to anyone but Slack."""

import time
from contextlib import suppress

import httpx

from bot.slack import TIMEOUT, SlackApi
from workers.journal.events import FileRef
from workers.outgoing import ssl_context

FILE_HOST = httpx.URL("https://files.slack.com")
ATTEMPTS = 2
REDIRECTS = 3
NO_ACCESS = "Slack asked for a login; the app may lack the files:read scope"


class Unreadable(Exception):
    """The message says why, for the model."""


def download(slack: SlackApi, file: FileRef, limit: int) -> bytes:
    """At most `limit` bytes and one more, which shows that the file is longer."""
    for _ in range(ATTEMPTS):
        with suppress(httpx.HTTPError, httpx.InvalidURL, TimeoutError):
            return fetch(slack, file, limit)
    raise Unreadable("the download failed twice")


def fetch(slack: SlackApi, file: FileRef, limit: int) -> bytes:
    url, trusted = httpx.URL(file.url), (origin(FILE_HOST), origin(httpx.URL(slack.client.base_url)))
    if origin(url) not in trusted:
        raise Unreadable("it is kept outside Slack")
    headers = {"Authorization": f"Bearer {slack.client.token}"}
    for _ in range(REDIRECTS + 1):
        with httpx.stream("GET", url, headers=headers, timeout=TIMEOUT, verify=ssl_context()) as response:
            if not response.next_request:
                return content(response, file, limit)
            url = response.next_request.url
        if origin(url) not in trusted:
            break
    raise Unreadable("Slack redirected the download; the app may lack the files:read scope")


def origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def content(response: httpx.Response, file: FileRef, limit: int) -> bytes:
    response.raise_for_status()
    # The login page comes with a success status.
    is_page = response.headers.get("Content-Type", "").startswith("text/html")
    is_download = response.headers.get("Content-Disposition", "").startswith("attachment")
    if is_page and not (file.mimetype == "text/html" and is_download):
        raise Unreadable(NO_ACCESS)
    data, deadline = bytearray(), time.monotonic() + TIMEOUT
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit:
            break
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(data[: limit + 1])
