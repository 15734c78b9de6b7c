"""A built-in tool is a class: its docstring and fields are what the model sees."""

import inspect
from abc import abstractmethod
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from nod.conversation.calls import Call
from nod.conversation.events import Event
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from nod.policy.rules import Traits
from workers.agent.run import Run
from workers.tools.arguments import check_arguments
from workers.tools.function import WithoutTitles
from workers.tools.tool import Tool


class Builtin(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
    tool_name: ClassVar[str]
    traits: ClassVar[Traits] = Traits(harmless=True)

    @abstractmethod
    def perform(self, run: Run, call: Call) -> Event: ...


class InnerTool(Tool):
    """A tool that works inside Nod. Its call gives an event rather than a result."""

    def check(self, arguments: Json) -> None:
        check_arguments(self.definition.spec.parameters, arguments)

    @abstractmethod
    def perform(self, run: Run, call: Call) -> Event: ...


class BuiltinTool(InnerTool):
    def __init__(self, kind: type[Builtin], notes: str = "") -> None:
        self.kind, self.traits = kind, kind.traits
        schema = kind.model_json_schema(schema_generator=WithoutTitles)
        del schema["title"], schema["description"]
        description = " ".join(f"{inspect.getdoc(kind)} {notes}".split())
        spec = ToolSpec(name=kind.tool_name, description=description, parameters=schema)
        self.definition = Definition(spec=spec, implementation="built in")

    def perform(self, run: Run, call: Call) -> Event:
        return self.kind(**call.arguments).perform(run, call)
