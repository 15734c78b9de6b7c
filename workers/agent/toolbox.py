"""Every tool that there is right now. MCP servers and saved tools come and go."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from nod.conversation.values import Definition
from nod.data import Json
from workers.tools.tool import Context, Result, Tool


@dataclass
class Toolbox:
    fixed: dict[str, Tool]
    changing: list[Callable[[], Mapping[str, Tool]]] = field(default_factory=list)
    why_missing: Callable[[str], str] = lambda name: ""  # if its server is down
    close: Callable[[], None] = lambda: None

    def current(self) -> dict[str, Tool]:
        """The first to have a name keeps it."""
        tools = dict(self.fixed)
        for source in self.changing:
            tools |= {name: tool for name, tool in source().items() if name not in tools}
        return tools


class Unreachable(Tool):
    """Stands in while a tool's server is down, so that an outage does not cost a waiting card."""

    def __init__(self, definition: Definition, why: str) -> None:
        self.definition, self.why = definition, why

    def check(self, arguments: Json) -> None:
        """They were checked against this definition when the card was made."""

    def run(self, arguments: Json, context: Context) -> Result:
        return Result("failed", f"It did not run: {self.why}")
