"""Decides what a provider's error means for the loop, and what the operator can do about it."""

import json
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal

from nod.data import Json

Fault = Literal[
    "transient",  # worth repeating as it is
    "overflow",  # the history is too long
    "reasoning",  # the replayed reasoning was rejected: drop it and repeat
    "permanent",  # the message says what the operator must fix
]


OVERFLOW = re.compile(
    r"(prompt|input|conversation|messages?) (is |are |was )?too (long|large)|request[_ ]too[_ ]large"
    r"|context_length_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|(exceed|longer than|larger than|greater than|overflow).{0,60}context[ _](size|window|limit|length)"
    r"|context[ _](size|window|limit|length).{0,60}(exceed|overflow)"
    r"|(input|prompt) (token count|tokens|length).{0,40}exceed|reduce the length of the"
    r"|`inputs` tokens \+ `max_new_tokens`"
)
ABOUT_LENGTH = re.compile(r"context|token limit|too many tokens|(input|prompt)[ _]tokens")
# A request that is larger than a whole minute's allowance never passes, however long it waits.
OVER_ALLOWANCE = re.compile(r"request too large")
REASONING = re.compile(
    r"bound to a different conversation|thinking.{0,200}cannot be modified"
    r"|invalid.{0,20}signature|invalid_encrypted_content|thought.?signature|tool_calls\[\d+\]\.id"
)
NO_CREDIT = re.compile(
    r"insufficient_quota|spend_limit_reached|billing_error|credit balance|specified .{0,20}usage limits"
)
# Gemini says so with 400
BAD_KEY = re.compile(r"api_key_invalid|api key (not valid|expired)|pass a valid api key")
# An error within a stream has no status of its own.
STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "exceed_context_size_error": 400,
    "invalid_encrypted_content": 400,
    "data_residency_mismatch": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 503,
}
BUSY = (429, 503, 529)
NO_KNOWN_FIX = "Check model.name, model.context_window and model.body in nod.toml."


@dataclass(eq=False)
class ModelError(Exception):
    fault: Fault
    message: str
    retry_after: float | None = None
    status: int | None = None
    maybe_images: bool = False  # whether leaving the images out could help
    maybe_overflow: bool = False  # a refusal in unknown words, which may mean that the history is too long

    def __str__(self) -> str:
        return self.message

    @property
    def busy(self) -> bool:
        return self.fault == "transient" and self.status in BUSY


class Interrupted(Exception):
    """The caller stopped the reply before its end."""


class ProviderError(Exception):
    """An error as the provider reported it, in a response or within a stream."""

    def __init__(
        self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.error = _error_object(body)
        self.status = status
        self.headers = headers or {}


def ended_early() -> ModelError:
    return ModelError("transient", "The model's reply broke off before its end.")


def classify(reported: ProviderError, key_variable: str) -> ModelError:
    status = reported.status or _implied_status(reported.error)
    everything = json.dumps(reported.error).lower()
    if status == 400 and BAD_KEY.search(everything):
        status = 401
    fault = _fault(status, everything, reported.headers.get("x-should-retry"))
    how = f"answered HTTP {reported.status}" if reported.status else "reported an error"
    if request_id := reported.headers.get("request-id") or reported.headers.get("x-request-id"):
        how += f" (request {request_id})"
    fix = _fix(status, everything, key_variable) if fault == "permanent" else ""
    return ModelError(
        fault,
        # The fix goes first, so that shortening a long message cannot lose it.
        f"{fix} The model's provider {how}: {_words(reported.error)}".lstrip(),
        retry_after(reported.headers),
        status,
        maybe_images="image" in everything
        or (status in (400, 415, 422) and not NO_CREDIT.search(everything)),
        maybe_overflow=status in (400, 422)
        and (fix == NO_KNOWN_FIX or bool(ABOUT_LENGTH.search(everything))),
    )


def _words(error: Json) -> str:
    """OpenRouter's own message is "Provider returned error". The cause is in its metadata."""
    words = str(error.get("message") or error.get("detail") or error.get("type") or "no reason given")
    metadata = error.get("metadata")
    if not isinstance(metadata, dict) or not (cause := metadata.get("raw") or metadata.get("reasons")):
        return words
    with suppress(TypeError, ValueError, RecursionError):
        cause = json.loads(cause)
    cause = _error_object(cause).get("message") or cause
    return f"{words} ({metadata.get('provider_name') or 'upstream'}: {cause})"


def retry_after(headers: Mapping[str, str]) -> float | None:
    forms: list[tuple[str, Callable[[str], float]]] = [
        ("retry-after-ms", lambda written: float(written) / 1000),
        ("retry-after", float),
        ("retry-after", _seconds_until),
    ]
    for header, to_seconds in forms:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := to_seconds(headers[header])):
                return max(seconds, 0)
    return None


def _seconds_until(date: str) -> float:
    moment = parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()


def _error_object(body: object) -> Json:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": str(body)}


def _implied_status(error: Json) -> int:
    for code in (str(error.get("code")), str(error.get("status_code"))):
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
    return STATUS_BY_TYPE.get(str(error.get("type"))) or STATUS_BY_TYPE.get(str(error.get("code")), 500)


def _fault(status: int, everything: str, should_retry: str | None) -> Fault:
    if status == 413 or (OVER_ALLOWANCE if status == 429 else OVERFLOW).search(everything):
        return "overflow"
    if status == 400 and REASONING.search(everything):
        return "reasoning"
    if should_retry in ("true", "false"):
        return "transient" if should_retry == "true" else "permanent"
    if NO_CREDIT.search(everything):
        return "permanent"
    # Groq reports a badly written call as a 400; the model's next try may be sound.
    if status in (408, 409, 429) or status >= 500 or "tool_use_failed" in everything:
        return "transient"
    return "permanent"


def _fix(status: int, everything: str, key_variable: str) -> str:
    if status == 402 or NO_CREDIT.search(everything):
        return f"Add credit to the account behind {key_variable}, or raise its spending limit."
    if status == 401:
        return f"Set {key_variable} to a valid key."
    if status == 403:
        return f"Check that the key in {key_variable} may use model.name, and the account's guardrails."
    if status in (404, 405) or status < 400:
        return (
            'Check model.name and model.base_url in nod.toml ("openai" includes /v1; "anthropic" does not).'
        )
    if "reasoning_effort" in everything:
        return (
            'In nod.toml, use model.provider = "openai-responses" (whose effort is model.body.reasoning.effort), '
            'or "openai" with model.body.reasoning_effort = "none".'
        )
    if "content_filter" in everything:
        return "The provider's content filter refused this conversation. Start a new thread."
    if re.search(r"use .?max_completion_tokens", everything):
        return (
            "Set model.body.max_completion_tokens = true in nod.toml, so that the cap is sent by that name."
        )
    if re.search(r"max_tokens|max_completion_tokens|token limit", everything):
        return "Set model.max_tokens in nod.toml to a value that suits this model."
    if "tool" in everything:
        return "Check the tools' definitions, and that model.name in nod.toml can call tools on this server."
    return NO_KNOWN_FIX
