"""What the loop can be told to do next."""

from dataclasses import dataclass

from workers.approvals.rules import Verdict
from workers.journal.calls import Call
from workers.journal.events import Event


class Think:
    """Get the model's next reply."""


class AnswerAside:
    """Answer what was said while a call waits, and leave the call as it is."""


class Announce:
    """Tell the hooks what has happened."""


@dataclass(frozen=True)
class Ask:
    calls: dict[Call, str]  # each with the reason, if the card needs one


@dataclass(frozen=True)
class Execute:
    calls: dict[Call, Verdict]


@dataclass(frozen=True)
class Resume:
    script: Call  # the call that it paused at has its result


@dataclass(frozen=True)
class Record:
    event: Event


@dataclass(frozen=True)
class Wait:
    until: float | None = None


Step = Think | AnswerAside | Announce | Ask | Execute | Resume | Record | Wait
