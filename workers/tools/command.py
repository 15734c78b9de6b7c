"""A program and an argv template as a tool."""

import json
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from workers.base import Json
from workers.config.commands import CommandConfig, Template
from workers.config.params import schema_of
from workers.models.types import ToolSpec
from workers.tools.arguments import check_arguments
from workers.tools.argv import build_argv
from workers.tools.output import Output
from workers.tools.preview import PREVIEW_SECONDS, PreviewOutput
from workers.tools.process import run_process
from workers.tools.stopping import never
from workers.tools.tool import Context, Definition, InvalidArguments, Preview, Result, Tool

ALWAYS_PASSED = ("PATH", "HOME", "LANG")


class CommandTool(Tool):
    def __init__(self, name: str, command: CommandConfig, folder: Path, timeout: float, limit: int) -> None:
        self.command = command
        self.folder = folder
        self.timeout = command.timeout or timeout
        self.limit = limit
        self.has_preview = command.preview is not None
        self.recheck = command.recheck
        self.definition = Definition(
            spec=ToolSpec(name=name, description=command.description, parameters=schema_of(command.params)),
            implementation=implementation_of(command),
        )

    def check(self, arguments: Json) -> None:
        self.filled(self.command.argv, arguments)

    def render(self, arguments: Json) -> str:
        return shlex.join(self.filled(self.command.argv, arguments))

    def preview(self, arguments: Json) -> Preview | None:
        command = self.command
        if command.preview is None:
            return None
        output = PreviewOutput(command.preview_ignore)
        timeout = min(self.timeout, PREVIEW_SECONDS)
        return output.preview(self.execute(command.preview, arguments, timeout, output, command.preview_ok))

    def run(self, arguments: Json, context: Context) -> Result:
        return self.execute(
            self.command.argv, arguments, self.timeout, Output(self.limit), (0,), context.stopped
        )

    def execute(
        self,
        template: Template,
        arguments: Json,
        timeout: float,
        output: Output,
        ok_codes: tuple[int, ...],
        stopped: Callable[[], bool] = never,
    ) -> Result:
        try:
            argv = self.filled(template, arguments)
        except InvalidArguments as error:
            return Result("failed", str(error))
        env = {name: os.environ[name] for name in (*ALWAYS_PASSED, *self.command.env) if name in os.environ}
        return run_process(
            argv, env=env, cwd=self.folder, timeout=timeout, output=output, ok_codes=ok_codes, stopped=stopped
        )

    def filled(self, template: Template, arguments: Json) -> list[str]:
        check_arguments(self.definition.spec.parameters, arguments)
        return build_argv(self.command, template, arguments)


def implementation_of(command: CommandConfig) -> str:
    parts: Json = {"argv": command.argv, "env": sorted(command.env)}
    if command.preview:
        parts |= command.model_dump(include={"preview", "preview_ok", "preview_ignore", "recheck"})
    return json.dumps(parts)
