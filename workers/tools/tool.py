"""What every kind of tool looks like to the loop."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from nod.conversation.values import Definition, Preview
from nod.data import Json
from nod.policy.rules import PLAIN


@dataclass(frozen=True)
class Result:
    outcome: Literal["ok", "failed", "unknown"]
    text: str  # at most tools.output_kept characters
    structured: bool = False  # the text is JSON, and a script gets the value


@dataclass(frozen=True)
class Context:
    """Where a call is made."""

    conversation: str
    stopped: Callable[[], bool] = lambda: False  # true once someone has said stop


class Tool(ABC):
    definition: Definition
    traits = PLAIN
    has_preview = False
    recheck = True  # whether the preview is run again just before the call

    @property
    def name(self) -> str:
        return self.definition.spec.name

    @abstractmethod
    def check(self, arguments: Json) -> None:
        """Raise InvalidArguments unless these exact arguments can run. Has no effects."""

    def render(self, arguments: Json) -> str:
        """What will run, where that says more than the name and the arguments do."""
        return ""

    def preview(self, arguments: Json) -> Preview | None:
        """A dry run of a checked call, if the tool has one. A failure is a preview, never an exception."""
        return None

    def run(self, arguments: Json, context: Context) -> Result:
        """Make one checked call. Failures and timeouts are results, never exceptions."""
        raise NotImplementedError  # Nod's own tools are performed by the loop instead


T = TypeVar("T")

POLL_SECONDS = 0.05


class Stopped(Exception):
    """The work was cancelled, and may have had effects."""


def never() -> bool:
    return False


async def unless_stopped(work: Awaitable[T], stopped: Callable[[], bool]) -> T:
    async def watch(limit: asyncio.Timeout) -> None:
        while not stopped():
            await asyncio.sleep(POLL_SECONDS)
        limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watching = asyncio.create_task(watch(limit))
            try:
                return await work
            finally:
                watching.cancel()
    except TimeoutError:
        if limit.expired():
            raise Stopped from None
        raise
