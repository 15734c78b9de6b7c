"""What a script is shown and what it may answer, in any dialect."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nod.data import Json


@dataclass
class Request:
    body: Json = field(repr=False)
    system: str = ""
    tools: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # every user text
    images: list[str] = field(default_factory=list)  # the media type of every image
    results: list[str] = field(default_factory=list)  # every tool result
    new_results: list[str] = field(default_factory=list)  # those after the last assistant turn
    turns: int = 0  # assistant turns so far
    tools_allowed: bool = True
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # names in lower case

    @property
    def is_aside(self) -> bool:
        """Whether it is for the answer to a question while a call waits."""
        return any(result.startswith("Not run yet") for result in self.results)

    @property
    def latest(self) -> str:
        return self.texts[-1] if self.texts else ""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json | str = field(default_factory=dict)  # a string is sent as it is
    id: str | None = None  # a fresh one unless given

    @property
    def written(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[Call] = ()
    stop: str | None = None  # "length", "refusal", "pause", "window", or a provider's own value
    thinking: str = ""
    signed: bool = False  # Chat only: sign the first call, as Gemini does directly or through OpenRouter
    delay: float = 0  # seconds before the headers
    pause: float = 0  # seconds between fragments
    usage: tuple[int, int] | None = None  # input and output tokens; estimated unless given


@dataclass(frozen=True)
class HttpError:
    status: int
    body: Json | str | bytes | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Broken:
    """Streams everything but the ending, then drops the connection."""

    say: Say


@dataclass(frozen=True)
class Stall:
    """Starts a stream, stays silent, then drops the connection."""

    seconds: float


Script = Callable[[Request], Say | HttpError | Broken | Stall]
