"""The tools of a client's call: those of Nod's that are listed for it, or the one that it runs itself."""

from nod.config.clients import ClientConfig
from nod.conversation.values import Definition, ToolSpec
from nod.data import Json
from nod.policy.rules import Traits
from workers.tools.tool import Tool, Toolbox


class OwnTool(Tool):
    """Nod only says whether it may start."""

    def __init__(self, name: str) -> None:
        spec = ToolSpec(name=name, description="", parameters={"type": "object"})
        self.definition = Definition(spec=spec, implementation="run by the client")

    def check(self, arguments: Json) -> None:
        """Only the client knows what they mean."""


def listed_for(client: ClientConfig | None, toolbox: Toolbox) -> dict[str, Tool]:
    tools = toolbox.current().items()
    return {name: tool for name, tool in tools if client and may_ask_for(client, name, tool.traits)}


def may_ask_for(client: ClientConfig, name: str, traits: Traits) -> bool:
    if traits.harmless and not traits.runbook:  # these serve a model in a thread, and a client has neither
        return False
    # A note, a schedule or a saved tool shapes later runs, which have every tool. No glob hands that out.
    return name in client.tools if traits.always_asks or traits.allowed_by_name else client.lists(name)
