"""Several named servers of one kind, behind one set of tools."""

import json
from typing import Any

from nod.conversation.values import Definition
from nod.data import Json
from workers.tools.arguments import check_arguments
from workers.tools.tool import Context, Result, Tool
from workers.toolsets.server import Server


class NamedServers:
    def __init__(self, servers: dict[str, Server[Any]]) -> None:
        self.servers = servers
        self.name = next(iter(servers.values())).name

    def tools(self, limit: int) -> list[Tool]:
        alike = zip(*(server.tools(limit) for server in self.servers.values()), strict=True)
        return [OnNamedServer(dict(zip(self.servers, each, strict=True))) for each in alike]

    def examine(self) -> list[Result]:
        return [server.examined(f"tools.{self.name}.{name}") for name, server in self.servers.items()]


class OnNamedServer(Tool):
    """A read tool with one more parameter, `server`. It is required if there is a choice."""

    def __init__(self, choices: dict[str, Tool]) -> None:
        self.choices = choices
        name, tool = next(iter(choices.items()))
        spec, self.traits = tool.definition.spec, tool.traits
        server = {"type": "string", "enum": list(choices)} | ({} if len(choices) > 1 else {"default": name})
        parameters = spec.parameters | {
            "properties": {"server": server} | spec.parameters["properties"],
            "required": ([] if "default" in server else ["server"]) + spec.parameters.get("required", []),
        }
        self.definition = Definition(
            spec=spec.model_copy(update={"parameters": parameters}),
            implementation=json.dumps(
                {name: each.definition.implementation for name, each in choices.items()}
            ),
        )

    def check(self, arguments: Json) -> None:
        check_arguments(self.definition.spec.parameters, arguments)
        tool, own = self.chosen(arguments)
        tool.check(own)

    def run(self, arguments: Json, context: Context) -> Result:
        tool, own = self.chosen(arguments)
        return tool.run(own, context)

    def chosen(self, arguments: Json) -> tuple[Tool, Json]:
        own = self.definition.with_defaults(arguments)
        return self.choices[own.pop("server")], own
