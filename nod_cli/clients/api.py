"""Nod's /v1 routes, as a client sees them. Every request is safe to repeat, and is repeated through an outage.

This uses urllib because importing httpx takes as long as a hook's whole call may.
"""

import json
import math
import os
import ssl
import time
import urllib.request
from functools import cache
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nod.no_proxy import is_direct

TOKEN = "NOD_TOKEN"
REQUEST_TIMEOUT = 15.0
FIRST_PATIENCE = 20.0  # short, because a Nod that has never answered may be a wrong address
PATIENCE = 300.0


class GaveUp(Exception):
    """The message is for a person, and `status` is the command's exit status."""

    def __init__(self, message: str, status: int = os.EX_NOPERM) -> None:
        super().__init__(message)
        self.status = status


class OutOfTime(GaveUp):
    """Nod answers, but the call has no outcome yet."""


class Answer(NamedTuple):
    code: int
    body: dict[str, Any]
    retry_after: float

    @property
    def error(self) -> str:
        error = self.body.get("error")
        return str(error.get("message")) if isinstance(error, dict) else f"HTTP status {self.code}"


class Api:
    def __init__(self, url: str, token: str, seconds: float, patience: float) -> None:
        self.url, self.token, self.patience = url, token, patience
        self.deadline = time.monotonic() + seconds
        self.stop: GaveUp | None = None  # raised between requests, so that a signal never loses a call's id

    @classmethod
    def from_environment(cls, seconds: float = math.inf) -> "Api":
        url, token = (os.environ.get(name, "").strip() for name in ("NOD_URL", TOKEN))
        if not (url and token):
            raise GaveUp("Set NOD_URL to Nod's address and NOD_TOKEN to this client's token.", os.EX_CONFIG)
        if not is_address(url):
            raise GaveUp("NOD_URL must be an address such as https://nod.example.com.", os.EX_CONFIG)
        if not (token.isascii() and token.isprintable()):
            raise GaveUp("NOD_TOKEN holds a line break or a character that is not ASCII.", os.EX_CONFIG)
        return cls(url.rstrip("/").removesuffix("/v1"), token, seconds, FIRST_PATIENCE)

    def within(self, seconds: float) -> "Api":
        """The same Nod, with a new deadline."""
        return Api(self.url, self.token, seconds, PATIENCE)

    def tools(self) -> list[dict[str, Any]]:
        return list(self.send("GET", "tools").body["tools"])

    def send(self, method: str, path: str, body: object = None, more: dict[str, str] | None = None) -> Answer:
        """Returns a success or a conflict (409). Raises GaveUp otherwise."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        headers |= {"User-Agent": "nod"} | (more or {})
        try:
            data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise GaveUp("The call is not valid UTF-8, so no card could show it.", os.EX_DATAERR) from None
        give_up = min(self.deadline, time.monotonic() + self.patience)
        while True:
            request = urllib.request.Request(f"{self.url}/v1/{path}", data, headers, method=method)
            try:
                answer = self.attempt(request)
            except (OSError, HTTPException) as error:
                cause = getattr(error, "reason", error)
                trouble, pause = str(cause), 0.5
                if isinstance(cause, ssl.SSLCertVerificationError):
                    break
            else:
                if answer.code < 500 and answer.code not in (408, 429):
                    self.patience = PATIENCE
                    return self.accepted(answer)
                trouble, pause = answer.error, answer.retry_after
            if time.monotonic() + pause >= give_up:
                break
            self.pause(pause)
        raise GaveUp(f"Nod is not available at {self.url}: {trouble}", os.EX_UNAVAILABLE)

    def attempt(self, request: urllib.request.Request) -> Answer:
        timeout = min(REQUEST_TIMEOUT, max(3, self.deadline - time.monotonic()))
        with opener(self.url).open(request, timeout=timeout) as response:
            text, wait = response.read(), response.headers.get("Retry-After", "")
        try:
            body = json.loads(text)
        except ValueError:  # a proxy's own page
            body = None
        pause = max(0.2, float(wait)) if wait.isdecimal() else 1
        return Answer(response.status, body if isinstance(body, dict) else {}, pause)

    def accepted(self, answer: Answer) -> Answer:
        if answer.code == 401:
            raise GaveUp("Nod does not know the token in NOD_TOKEN.")
        if answer.code == 413 and not answer.body:
            raise GaveUp("The call is too large.")
        if answer.code in (200, 202, 409) and answer.body:
            return answer
        if "error" in answer.body:
            raise GaveUp(answer.error)
        raise GaveUp(
            f"{self.url} answers with HTTP status {answer.code}, and not as Nod's API does. "
            "Check NOD_URL, and that nod.toml has a [clients.NAME] table.",
            os.EX_UNAVAILABLE,
        )

    def pause(self, seconds: float) -> None:
        end = min(time.monotonic() + seconds, self.deadline)
        while not self.stop and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))
        if self.stop:
            raise self.stop
        if time.monotonic() >= self.deadline:
            raise OutOfTime("The time to wait ran out.")


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and not set(url) & set(" @?#")
        return plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@cache
def opener(url: str) -> urllib.request.OpenerDirector:
    """It follows no redirect, which would carry the token elsewhere."""
    parts, director = urlsplit(url), urllib.request.OpenerDirector()
    director.add_handler(urllib.request.UnknownHandler())
    director.add_handler(urllib.request.HTTPHandler())
    if parts.scheme == "https":
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many companies' authorities fail it.
        director.add_handler(urllib.request.HTTPSHandler(context=context))
    if not is_direct(parts.scheme, parts.hostname or "", parts.port):
        director.add_handler(urllib.request.ProxyHandler())
    return director
