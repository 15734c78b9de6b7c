"""Scripts that an approver has accepted as tools."""

import ast
from hashlib import sha256

from pydantic import Field

from nod.config.params import schema_of, usable_param
from nod.conversation.calls import Call
from nod.conversation.events import Event, Finished
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments
from nod.policy.rules import Traits
from nod.store import blobs
from nod.store.connection import Store
from workers.agent.builtins.builtin import Builtin, BuiltinTool, InnerTool
from workers.agent.builtins.scripts import start_script
from workers.agent.run import Run
from workers.tools.tool import Tool, Toolbox


class SaveTool(Builtin):
    """Propose a script as a new tool. An approver reads the code; it is then offered from the next request
    on. The code is as for the python tool, and each parameter is a variable in it."""

    tool_name = "save_tool"
    traits = Traits(always_asks=True, for_subagents="never")
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")
    description: str = Field(min_length=1, max_length=1000)
    params: dict[str, Json] = Field(default_factory=dict)
    """A JSON Schema for each parameter, by name."""
    code: str

    def perform(self, run: Run, call: Call) -> Event:
        return Finished(
            call=call.id,
            outcome="ok",
            text=f"Saved. {self.name} is offered from the next request on.",
            saved=call.arguments,
        )


class Saving(BuiltinTool):
    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__(SaveTool)
        self.toolbox = toolbox

    def check(self, arguments: Json) -> None:
        super().check(arguments)
        proposal = SaveTool(**arguments)
        if "__" in proposal.name or proposal.name in self.toolbox.current():
            raise InvalidArguments(
                f"the name {proposal.name} is taken or reserved. A tool cannot be replaced."
            )
        try:
            ast.parse(proposal.code)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InvalidArguments(f"code: {error}") from None
        for name, schema in proposal.params.items():
            try:
                if not (name.isidentifier() and name.isascii() and len(name) <= 64):
                    raise ValueError("its name must be that of a variable")
                usable_param(schema)
            except ValueError as error:
                raise InvalidArguments(f"params.{name}: {error}") from None


class SavedTool(InnerTool):
    traits = Traits(pauses=True)

    def __init__(self, saved: SaveTool) -> None:
        self.saved = saved
        spec = ToolSpec(name=saved.name, description=saved.description, parameters=schema_of(saved.params))
        self.definition = Definition(spec=spec, implementation=sha256(saved.code.encode()).hexdigest())

    def perform(self, run: Run, call: Call) -> Event:
        inputs = dict.fromkeys(self.saved.params) | self.definition.with_defaults(call.arguments)
        return start_script(run, call, self.saved.code, inputs)


def saved_tools(store: Store) -> dict[str, Tool]:
    return {each["name"]: SavedTool(SaveTool(**each)) for each in blobs.saved_tools(store)}
