"""What every kind of tool looks like to the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from workers.base import Data, Json
from workers.models.types import ToolSpec


class Definition(Data):
    """All that decides what a call does. An approval holds only while this stays the same."""

    spec: ToolSpec
    implementation: str  # a command's template and environment, or a digest of a function's source

    def same_as(self, other: "Definition | None") -> bool:
        """As stored, too: a default of NaN is not equal to itself."""
        return other is not None and (self == other or self.model_dump_json() == other.model_dump_json())

    def defaults(self, arguments: Json) -> Json:
        """What the tool will use for the arguments that a call leaves out."""
        properties = self.spec.parameters.get("properties", {})
        return {
            name: schema["default"]
            for name, schema in properties.items()
            if name not in arguments and isinstance(schema, dict) and "default" in schema
        }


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


class Preview(Data):
    """What a dry run of a call showed."""

    ok: bool
    text: str  # without its ignored lines, and cut to size
    digest: str  # of the same text before the cut


class InvalidArguments(Exception):
    """The message tells the model what to correct."""


class Tool(ABC):
    definition: Definition
    pauses = False  # it has no effects of its own, and may wait for calls that it makes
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
