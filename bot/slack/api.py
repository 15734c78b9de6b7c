"""Slack's Web API, with every failure sorted into "later" or "no"."""

import math
import ssl
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from redis import RedisError
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from nod.data import Json
from nod.store import keys
from nod.store.journal import Store, patiently

TIMEOUT = 10
STRAINED_FOR = 10_000  # ms after a throttle in which progress leaves the method to cards and answers
# Faults at Slack, and faults of the installation. Neither is a reason to drop a message.
PASSING = {
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"),
    *("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"),
}


def shared_context(url: str) -> ssl.SSLContext | None:
    """Without one, the SDK loads the system's certificates for every call."""
    return ssl.create_default_context() if url.startswith("https") else None


def blames_token(code: str) -> bool:
    return any(word in code for word in ("auth", "token", "inactive", "scope"))


class SlackRetryable(Exception):
    """The call failed for now, and may even have taken effect."""

    seconds: float | None = None


class SlackThrottled(SlackRetryable):
    """The call did not take effect."""

    def __init__(self, method: str, seconds: float) -> None:
        super().__init__(f"{method} is rate-limited")
        self.seconds = seconds


class SlackRejected(Exception):
    """Slack said no, and would say so again."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class SlackApi:
    def __init__(self, token: str, url: str, store: Store) -> None:
        # The SDK's own retry sends a post again after a dropped connection, which can double it.
        self.client = WebClient(
            token, base_url=url, timeout=TIMEOUT, retry_handlers=[], ssl=shared_context(url)
        )
        self.store = store

    def call(self, method: str, **arguments: Any) -> Json:
        milliseconds = patiently(lambda: self.store.command("PTTL", keys.throttle(method)))
        if milliseconds > 0:
            raise SlackThrottled(method, milliseconds / 1000)
        try:
            response = getattr(self.client, method.replace(".", "_"))(**arguments)
            return dict(response.data)
        except SlackApiError as error:
            failure = self._sorted(method, error)
        except (OSError, HTTPException, SlackClientError) as error:
            failure = SlackRetryable(f"{method}: {error!r}")
        with suppress(RedisError):
            self.store.command(
                "HINCRBY", keys.TOTALS, f"slack_errors {method} {type(failure).__name__.lower()}", 1
            )
        raise failure

    def pages(self, method: str, field: str, **arguments: Any) -> Iterator[Any]:
        cursor = None
        while True:
            page = self.call(method, limit=200, cursor=cursor, **arguments)
            yield from page[field]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    def _sorted(self, method: str, error: SlackApiError) -> Exception:
        response = error.response
        data = getattr(response, "data", None)
        code = data.get("error", "") if isinstance(data, dict) else ""
        status = getattr(response, "status_code", 500)
        if status == 429 or code in ("ratelimited", "rate_limited"):
            headers = {name.lower(): value for name, value in response.headers.items()}
            seconds = max(float(headers.get("retry-after", 1)), 0.1)
            milliseconds = math.ceil(seconds * 1000)
            patiently(lambda: self.store.command("SET", keys.throttle(method), "", "PX", milliseconds))
            patiently(
                lambda: self.store.command(
                    "SET", keys.strained(method), "", "PX", milliseconds + STRAINED_FOR
                )
            )
            return SlackThrottled(method, seconds)
        if status >= 500 or not code or code in PASSING:
            return SlackRetryable(f"{method}: {code or status}")
        return SlackRejected(code)
