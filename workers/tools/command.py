"""A program and an argv template as a tool."""

import json
import os
import shlex
from pathlib import Path

from workers.base import Json
from workers.config.tools import CommandConfig
from workers.models.types import ToolSpec
from workers.tools.arguments import check_arguments
from workers.tools.argv import build_argv
from workers.tools.process import run_process
from workers.tools.tool import Definition, InvalidArguments, Result, Tool

ALWAYS_PASSED = ("PATH", "HOME", "LANG")


class CommandTool(Tool):
    def __init__(self, name: str, command: CommandConfig, folder: Path, timeout: float, limit: int) -> None:
        self.command = command
        self.folder = folder
        self.timeout = command.timeout or timeout
        self.limit = limit
        self.definition = Definition(
            spec=ToolSpec(name=name, description=command.description, parameters=schema_of(command.params)),
            implementation=json.dumps({"argv": command.argv, "env": sorted(command.env)}),
        )

    def check(self, arguments: Json) -> None:
        self.argv(arguments)

    def render(self, arguments: Json) -> str:
        return shlex.join(self.argv(arguments))

    def run(self, arguments: Json) -> Result:
        try:
            argv = self.argv(arguments)
        except InvalidArguments as error:
            return Result("failed", str(error))
        env = {name: os.environ[name] for name in (*ALWAYS_PASSED, *self.command.env) if name in os.environ}
        return run_process(argv, env=env, cwd=self.folder, timeout=self.timeout, limit=self.limit)

    def argv(self, arguments: Json) -> list[str]:
        check_arguments(self.definition.spec.parameters, arguments)
        return build_argv(self.command, arguments)


def schema_of(params: dict[str, Json]) -> Json:
    return {
        "type": "object",
        "properties": {
            name: {key: value for key, value in param.items() if key != "optional"}
            for name, param in params.items()
        },
        "required": [
            name for name, param in params.items() if not (param.get("optional") or "default" in param)
        ],
        "additionalProperties": False,
    }
