"""How a Web API call goes wrong: the faults that can be injected, and Slack's reasons for `ok: false`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Throttle:
    """HTTP 429 with Retry-After."""

    seconds: float


@dataclass(frozen=True)
class Fail:
    """An HTTP error; the call has no effect."""

    status: int = 500


@dataclass(frozen=True)
class Error:
    """A reply with `ok: false`; the call has no effect."""

    code: str


@dataclass(frozen=True)
class DropReply:
    """The call takes effect, then the connection closes with no reply."""


Fault = Throttle | Fail | Error | DropReply


class ApiError(Exception):
    """A well-formed request that the state of the workspace rules out."""

    def __init__(self, code: str, **details: str) -> None:
        super().__init__(code)
        self.code = code
        self.details = details


class MalformedRequest(ApiError):
    """A request that could never succeed, which means a bug in the caller."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, detail=reason)
        self.reason = reason
