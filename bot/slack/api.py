"""Slack's Web API, with every failure sorted into "later" or "no"."""

import threading
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any

from cachetools import TTLCache
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler
from slack_sdk.web import SlackResponse

from nod.data import Json
from nod.errors import SetupError, Unavailable
from nod.masking import mask, mask_known
from nod.network import slack_settings
from nod.store import rates
from nod.store.connection import Store

TIMEOUT = 10
# Faults at Slack, and faults of the installation. Neither is a reason to drop a message.
PASSING = {
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"),
    *("org_login_required", "update_failed", "external_channel_migrating", "migration_in_progress"),
    *("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "accesslimited"),
}
# Refusals that an operator can cure, each with its cure.
CURABLE = {
    "accesslimited": "Allow this network's address in the Slack app's or the organisation's settings.",
    "missing_scope": "Add the manifest's scopes under OAuth & Permissions, and reinstall the app.",
    "ekm_access_denied": "Ask the organisation's administrators to restore the encryption key.",
    "message_limit_exceeded": "Ask the workspace's administrators about its limit on messages.",
}
SHOWN = {"text", "markdown_text", "title", "alt_text", "url", "initial_value"}  # the fields that people read


def masked(value: Any, field: str = "") -> Any:
    """The workers do not know the secrets that only the bots hold. Ids and Slack's own keywords are left alone."""
    if isinstance(value, dict):
        return {key: masked(each, key) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [masked(each, field) for each in value]
    return mask_known(value) if isinstance(value, str) and field in SHOWN else value


def refuse_rotating(token: str) -> None:
    if token.startswith("xoxe"):
        raise SetupError(
            "SLACK_BOT_TOKEN is a rotating token (xoxe…), which expires within 12 hours, and Nod does not renew "
            "it. Slack cannot turn rotation off again: create a new app from the manifest, and use its xoxb-… token."
        )


def blames_token(code: str) -> bool:
    return any(word in code for word in ("auth", "token", "inactive", "scope"))


class SlackRetryable(Unavailable):
    """The call failed for now, and may even have taken effect."""

    kind = "later"  # its label in the metrics
    seconds: float | None = None


class SlackThrottled(SlackRetryable):
    """The call did not take effect."""

    kind = "throttled"

    def __init__(self, method: str, seconds: float) -> None:
        super().__init__(f"{method} is rate-limited")
        self.seconds = seconds


class SlackRejected(Exception):
    """Slack said no, and would say so again."""

    kind = "refused"

    def __init__(self, code: str, detail: str = "") -> None:
        super().__init__(f"{code}: {detail}" if detail else code)
        self.code = code


class SlackApi:
    # What an interrupted listing has read, and its cursor. Starting again might never get past a rate limit.
    _unfinished: TTLCache[str, tuple[list[Any], str | None]] = TTLCache(maxsize=256, ttl=300)
    _unfinished_lock = threading.Lock()

    def __init__(self, token: str, url: str, store: Store, timeout: int = TIMEOUT) -> None:
        # The SDK's own retry sends a post again after a dropped connection, which can double it.
        self.client = WebClient(
            token, base_url=url, timeout=timeout, retry_handlers=[], **slack_settings(url)
        )
        self.store = store

    def call(self, method: str, **arguments: Any) -> Json:
        # Slack limits posts in each channel, and every other method in the whole workspace.
        channel = arguments["channel"] if method == "chat.postMessage" else ""
        if seconds := rates.throttled_for(self.store, method, channel):
            raise SlackThrottled(method, seconds)
        try:
            response = getattr(self.client, method.replace(".", "_"))(**masked(arguments))
            return dict(response.data)
        except SlackApiError as error:
            failure = self._sorted(method, channel, error)
        except (OSError, HTTPException, SlackClientError) as error:
            failure = SlackRetryable(f"{method}: {error!r}")
        rates.count(self.store, f"slack_errors {method} {failure.kind}")
        raise failure

    def pages(self, method: str, field: str, **arguments: Any) -> Iterator[Any]:
        listing = repr((self.client.base_url, method, arguments))
        with self._unfinished_lock:
            items, cursor = self._unfinished.pop(listing, ([], None))
        while True:
            try:
                page = self.call(method, limit=200, cursor=cursor, **arguments)
            except SlackRetryable:
                with self._unfinished_lock:
                    self._unfinished[listing] = items, cursor
                raise
            items += page[field]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                yield from items
                return

    def _sorted(self, method: str, channel: str, error: SlackApiError) -> SlackRetryable | SlackRejected:
        response = error.response
        data = getattr(response, "data", None)
        code = data.get("error", "") if isinstance(data, dict) else ""
        status = getattr(response, "status_code", 500)
        if status == 429 or code in ("ratelimited", "rate_limited"):
            headers = {name.lower(): value for name, value in response.headers.items()}
            seconds = max(float(headers.get("retry-after", 1)), 0.1)
            rates.throttle(self.store, method, seconds, channel)
            return SlackThrottled(method, seconds)
        if status >= 500 or not code or code in PASSING:
            return SlackRetryable(f"{method}: {code or status}")
        return SlackRejected(code)


class DirectApi(SlackApi):
    """Shares no throttle through Redis, so that Slack can be checked while Redis is down."""

    def __init__(self, token: str, url: str) -> None:
        self.client = WebClient(
            token,
            base_url=url,
            timeout=TIMEOUT,
            retry_handlers=[RateLimitErrorRetryHandler()],
            **slack_settings(url),
        )

    def call(self, method: str, **arguments: Any) -> Json:
        response: Any = self.respond(method, **arguments)
        return dict(response.data)

    def respond(self, method: str, **arguments: Any) -> SlackResponse:
        try:
            response: SlackResponse = getattr(self.client, method.replace(".", "_"))(**arguments)
            return response
        except SlackApiError as error:
            status = getattr(error.response, "status_code", None)
            cause = str(error.response.get("error")) if status == 200 else f"HTTP {status or 'error'}"
            if (
                status == 200
                and (blames_token(cause) or cause in CURABLE or cause not in PASSING)
                and cause != "unknown_method"
                and " " not in cause
            ):
                detail = error.response.get("errors") or error.response.get("needed") or ""
                raise SlackRejected(cause, str(detail)[:400]) from None
        except (OSError, HTTPException, SlackClientError, ValueError) as error:
            cause = str(error)
        raise SetupError(
            f"Slack did not answer {method} ({mask(cause)[:200]}). Check the network and SLACK_API_URL, and try again."
        )
