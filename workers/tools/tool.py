"""What every kind of tool looks like to the loop, and the toolbox that holds them."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal, TypeVar

from nod.conversation.alerts import Silence
from nod.conversation.values import Definition, File, Person, Preview
from nod.data import Json
from nod.policy.checks import Doubts
from nod.policy.rules import PLAIN
from workers.tools.arguments import check_arguments


@dataclass(frozen=True)
class Result:
    outcome: Literal["ok", "failed", "unknown"]
    text: str  # at most tools.output_kept characters
    structured: bool = False  # the text begins with JSON, and a script gets the value
    files: tuple[File, ...] = ()
    incomplete: str = ""  # why an "ok" result is partial or holds no data, and so proves nothing
    empty: bool = False  # The tool gave no output, and the text only says so.
    rejected: bool = False  # The server found fault with the request itself, so repeating it is no use.
    partial: bool = False  # The call failed, but a part of its change is in effect.
    untried: bool = False  # Its change is saved, but nothing runs it yet.
    muted: Silence | None = None
    check: Json | None = None  # the tool's own, if only the call itself could tell what it must cover
    doubts: Doubts = field(default_factory=Doubts)


@dataclass(frozen=True)
class Provenance:
    """Who stands behind a call. It comes from the journal, so the model has no say in it."""

    call_id: str = ""  # unique across conversations, and the same on a repeat after a crash
    requesters: tuple[Person, ...] = ()  # the author of the latest instruction first
    approvers: tuple[Person, ...] = ()
    permit: str = ""
    thread_url: str = ""

    def as_json(self) -> Json:
        return {
            "call_id": self.call_id,
            "requested_by": [person.id for person in self.requesters],
            "approved_by": [person.id for person in self.approvers],
            "permit": self.permit,
            "thread_url": self.thread_url,
        }

    def as_text(self) -> dict[str, str]:
        return {
            name: ",".join(value) if isinstance(value, list) else value
            for name, value in self.as_json().items()
        }


@dataclass(frozen=True)
class Activity:
    """The changes that ran through Nod, as far as one channel saw them."""

    calls: tuple[tuple[float, str], ...] = ()  # when each started, and what it was
    gap: str = ""  # why there may be more


@dataclass(frozen=True)
class Context:
    """Where a call is made."""

    conversation: str
    stopped: Callable[[], bool] = lambda: False  # true once someone has said stop
    frozen: Callable[[], bool] = lambda: False  # true while a freeze forbids this call to start
    provenance: Provenance = Provenance()
    shown: Preview | None = None  # the preview on the call's card
    activity: Callable[[float], Activity] = lambda since: Activity()
    hotfix_after: float = inf  # A change made after this may be someone's fix.
    deadline: float = inf  # by time.monotonic. A toolset gives up then, even before its own timeout.
    # For a check: when the changes that it follows began and ended, by time.monotonic.
    changed: tuple[float, float] | None = None

    def seconds_left(self, timeout: float) -> float:
        return min(timeout, max(round(self.deadline - time.monotonic(), 1), 0.1))


class CannotCompute(Exception):
    """A tool could not work out its undo or its check. The message says why."""


class Tool(ABC):
    definition: Definition
    traits = PLAIN
    has_preview = has_undo = has_check = False
    recheck = True  # whether the preview is run again just before the call

    @property
    def name(self) -> str:
        return self.definition.spec.name

    @abstractmethod
    def check(self, arguments: Json) -> None:
        """Raise InvalidArguments unless these exact arguments can run. Has no effects."""

    def check_known(self, arguments: Json, unknown: Collection[str]) -> None:
        """Checks what it can of a call in which the named arguments have no value yet."""
        schema = self.definition.spec.parameters
        properties: Json = {
            name: {} if name in unknown else each for name, each in schema.get("properties", {}).items()
        }
        kept = {name: schema[name] for name in schema.keys() & {"required", "additionalProperties", "$defs"}}
        check_arguments(kept | {"properties": properties}, arguments)

    def as_read(self, arguments: Json) -> Json:
        """Checked arguments as the tool's own code gets them, if it changes or adds to them unseen by its schema."""
        return arguments

    def locks(self, arguments: Json) -> tuple[str, ...]:
        """The locks that a checked call takes, whatever the rules say."""
        return ()

    def render(self, arguments: Json) -> str:
        """What will run, where that says more than the name and the arguments do."""
        return ""

    def preview(self, arguments: Json) -> Preview | None:
        """A dry run of a checked call, if the tool has one. A failure is a preview, never an exception."""
        return None

    def undo(self, arguments: Json) -> Json | None:
        """The call that would reverse a checked call that was made now, as {"tool", "arguments"}.

        It has no effects. None means that there is no undo, and not knowing raises CannotCompute.
        """
        return None

    def own_check(self, arguments: Json) -> Json | None:
        """The check that shows whether a checked call has worked, written as a plan's step. It fails as `undo` does."""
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


def not_run(definition: Definition, arguments: Json, context: Context) -> Result:
    return Result("failed", "It did not run: this worker has no such tool.")


@dataclass
class Toolbox:
    fixed: dict[str, Tool]
    changing: list[Callable[[], Mapping[str, Tool]]] = field(default_factory=list)
    why_missing: Callable[[str], str] = lambda name: ""  # if its server is down
    run_missing: Callable[[Definition, Json, Context], Result] = not_run  # waits for that server
    close: Callable[[], None] = lambda: None

    def current(self) -> dict[str, Tool]:
        """The first to have a name keeps it."""
        tools = dict(self.fixed)
        for source in self.changing:
            tools |= {name: tool for name, tool in source().items() if name not in tools}
        return tools


class Unreachable(Tool):
    """Stands in while a tool's server is down, so that an outage does not cost a waiting card."""

    def __init__(self, definition: Definition, toolbox: Toolbox) -> None:
        self.definition, self.toolbox = definition, toolbox

    def check(self, arguments: Json) -> None:
        """They were checked against this definition when the card was made."""

    def run(self, arguments: Json, context: Context) -> Result:
        return self.toolbox.run_missing(self.definition, arguments, context)
