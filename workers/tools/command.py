"""A program and an argv template as a tool."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

from nod.config.params import is_list, item_schema, names_in, pieces, schema_of
from nod.config.tools import ARGV, CommandConfig, Template
from nod.conversation.values import Definition, Preview, ToolSpec
from nod.data import Json, spelled
from nod.errors import InvalidArguments
from workers.tools.arguments import check_arguments
from workers.tools.companions import from_config
from workers.tools.output import PREVIEW_SECONDS, Output, PreviewOutput
from workers.tools.process import run_process
from workers.tools.tool import Context, Result, Tool, never

ALWAYS_PASSED = ("PATH", "HOME", "LANG")


class CommandTool(Tool):
    def __init__(self, name: str, command: CommandConfig, folder: Path, timeout: float, limit: int) -> None:
        self.command = command
        self.folder = folder
        self.timeout = command.timeout or timeout
        self.limit = limit
        self.has_preview = command.preview is not None
        self.has_undo, self.has_check = command.undo is not None, command.check is not None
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

    def undo(self, arguments: Json) -> Json | None:
        return self.companion(self.command.undo, arguments)

    def own_check(self, arguments: Json) -> Json | None:
        return self.companion(self.command.check, arguments)

    def companion(self, written: object, arguments: Json) -> Json | None:
        def fetch(argv: Any) -> Result:
            return self.execute(
                ARGV.validate_python(argv),
                arguments,
                min(self.timeout, PREVIEW_SECONDS),
                Output(self.limit),
                (0,),
            )

        return from_config(written, self.definition.with_defaults(arguments), fetch)

    def run(self, arguments: Json, context: Context) -> Result:
        return self.execute(self.command.argv, arguments, self.timeout, Output(self.limit), (0,), context)

    def execute(
        self,
        template: Template,
        arguments: Json,
        timeout: float,
        output: Output,
        ok_codes: tuple[int, ...],
        context: Context | None = None,  # a preview has none
    ) -> Result:
        try:
            argv = self.filled(template, arguments)
        except InvalidArguments as error:
            return Result("failed", str(error))
        told = context.provenance.as_text() if context else {}
        env = {f"NOD_{name.upper()}": value for name, value in told.items()}
        env |= {name: os.environ[name] for name in (*ALWAYS_PASSED, *self.command.env) if name in os.environ}
        stopped = context.stopped if context else never
        return run_process(
            argv, env=env, cwd=self.folder, timeout=timeout, output=output, ok_codes=ok_codes, stopped=stopped
        )

    def filled(self, template: Template, arguments: Json) -> list[str]:
        check_arguments(self.definition.spec.parameters, arguments)
        return build_argv(self.command.params, template, self.definition.with_defaults(arguments))


def implementation_of(command: CommandConfig) -> str:
    parts: Json = {"argv": command.argv, "env": sorted(command.env)}
    preview_keys = {"preview", "preview_ok", "preview_ignore", "recheck"}
    if command.preview:
        parts |= command.model_dump(include=preview_keys)
    released_keys = {*parts, *preview_keys, "description", "params", "timeout"}
    return json.dumps(parts | command.model_dump(exclude=released_keys, exclude_defaults=True))


def build_argv(params: dict[str, Json], groups: Template, arguments: Json) -> list[str]:
    argv: list[str] = []
    options_ended = False
    for group in groups:
        for values in repetitions(group, params, arguments):
            for template in group:
                word = fill(template, values)
                if word.startswith("-") and not options_ended:
                    refuse_chosen_option(template, params, values)
                options_ended |= template == "--"
                argv.append(word)
    return argv


def repetitions(group: list[str], params: dict[str, Json], values: Json) -> list[Json]:
    """A group appears never if a value is absent, once for each item if it names a list, or else once."""
    names = names_in(group)
    if not names <= values.keys():
        return []
    for name in names:
        if is_list(params[name]):
            return [values | {name: item} for item in values[name]]
    return [values]


def fill(template: str, values: Json) -> str:
    return "".join(literal + (as_text(name, values) if name else "") for literal, name in pieces(template))


def as_text(name: str, values: Json) -> str:
    text = spelled(values[name])
    if "\0" in text:
        raise InvalidArguments(f"{name}: a command cannot be given a NUL character")
    return text


def refuse_chosen_option(template: str, params: dict[str, Json], values: Json) -> None:
    """An option must be named by the operator, in the template or in an enum, before any free value."""
    start = ""
    for literal, name in pieces(template):
        start += literal
        if name is None:
            continue
        if start.strip("-"):
            return
        text = as_text(name, values)
        is_count = bool(start) and text.isdigit()  # as in `head -{lines}`
        if not is_count and values[name] not in item_schema(params[name]).get("enum", ()):
            raise InvalidArguments(
                f"{name}: the command would read this as an option; it may not start with -"
            )
        start += text
