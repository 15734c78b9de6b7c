"""The tools of a client's call: those of Nod's that are listed for it, or the one that it runs itself."""

from nod.config.clients import ClientConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from workers.tools.tool import Tool, Toolbox


class OwnTool(Tool):
    """Nod only says whether it may start."""

    def __init__(self, name: str) -> None:
        spec = ToolSpec(name=name, description="", parameters={"type": "object"})
        self.definition = Definition(spec=spec, implementation="run by the client")

    def check(self, arguments: Json) -> None:
        """Only the client knows what they mean."""


def listed_for(client: ClientConfig | None, toolbox: Toolbox) -> dict[str, Tool]:
    """The built-ins that need no approval serve a model in a thread, and a client has neither."""
    tools = toolbox.current().items()
    return {name: tool for name, tool in tools if client and client.lists(name) and not tool.traits.harmless}
