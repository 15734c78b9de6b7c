"""The ways a Web API call can be made to go wrong."""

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
