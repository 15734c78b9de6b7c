"""What every kind of tool looks like to the loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from workers.base import Data, Json
from workers.models.types import ToolSpec


class Definition(Data):
    """All that decides what a call does. An approval holds only while this stays the same."""

    spec: ToolSpec
    implementation: str  # a command's template and environment, or a digest of a function's source


@dataclass(frozen=True)
class Result:
    outcome: Literal["ok", "failed", "unknown"]
    text: str


class InvalidArguments(Exception):
    """The message tells the model what to correct."""


class Tool(ABC):
    definition: Definition

    @property
    def name(self) -> str:
        return self.definition.spec.name

    @abstractmethod
    def check(self, arguments: Json) -> None:
        """Raise InvalidArguments unless these exact arguments can run. Has no effects."""

    def render(self, arguments: Json) -> str:
        """What will run, where that says more than the name and the arguments do."""
        return ""

    @abstractmethod
    def run(self, arguments: Json) -> Result:
        """Make one checked call. Failures and timeouts are results, never exceptions."""
