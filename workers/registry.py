"""The tools that a config declares."""

import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from nod.config import snapshot
from nod.config.environment import Environment
from nod.config.schema import Config
from nod.config.tools import ALWAYS_ASKED, HARMLESS
from nod.errors import SetupError
from nod.masking import holds_known_secret, mask, whose_secret
from workers.tools.command import CommandTool
from workers.tools.function import FunctionTool
from workers.tools.http import HttpTool
from workers.tools.shell import ShellTool
from workers.tools.source import public_functions
from workers.tools.tool import Tool
from workers.toolsets.table import configured_toolsets

USABLE_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # what every provider accepts


def load_tools(config: Config) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    origins = dict.fromkeys(HARMLESS | ALWAYS_ASKED, "Nod itself")
    for origin, tool in (*function_tools(config), *declared_tools(config)):
        if holds_known_secret(definition := tool.definition.model_dump_json()):
            secret = whose_secret(definition, config.secret_variables)
            raise SetupError(
                f"{origin}: the definition of {tool.name} holds {secret}, which the model would see. "
                "Take it out of the defaults, descriptions and templates, and read it when the tool runs."
            )
        if tool.name in origins:
            raise SetupError(
                f"{origin}: {tool.name} is also defined by {origins[tool.name]}. Rename one of them."
            )
        for name in (tool.name, *tool.definition.spec.parameters["properties"]):
            if not USABLE_NAME.fullmatch(name):
                raise SetupError(
                    f"{origin}: models cannot use the name {name!r}. "
                    "Rename it with at most 64 ASCII letters, digits, _ and -."
                )
        tools[tool.name] = tool
        origins[tool.name] = origin
    return toolset_tools(config) | tools  # an operator's tool keeps its name


def toolset_tools(config: Config) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for toolset in configured_toolsets(config.tools):
        for tool in toolset.tools(config.tools.output_kept):
            if holds_known_secret(tool.definition.implementation):
                raise SetupError(
                    f'tools.{toolset.name} holds a secret. Send it in a header, as {{ env = "VARIABLE" }}.'
                )
            tools[tool.name] = tool
    return tools


def declared_tools(config: Config) -> Iterator[tuple[str, Tool]]:
    for name, command in config.tools.commands.items():
        tool = CommandTool(name, command, config.folder, config.tools.timeout, config.tools.output_kept)
        yield f"tools.commands.{name} in the config file", tool
    for name, request in config.tools.http.items():
        yield (
            f"tools.http.{name} in the config file",
            HttpTool(name, request, config.tools.timeout, config.tools.output_kept),
        )
    if config.tools.shell.enabled:
        yield "tools.shell in the config file", ShellTool(config, Environment.read().data_dir)


def function_tools(config: Config) -> Iterator[tuple[str, Tool]]:
    for path in dict.fromkeys((config.folder / file).resolve() for file in config.tools.functions):
        origin = f"{path} (tools.functions)"
        if not snapshot.has(path):
            raise SetupError(
                f"{origin}: no such file, or it cannot be read. Give its path relative to the config file."
            )
        try:
            functions = public_functions(path)
        except SetupError:
            raise
        except (Exception, SystemExit) as error:
            raise SetupError(
                f"{origin}: {failure(error, path)}. Correct the file, or install what it imports beside Nod."
            ) from error
        if not functions:
            raise SetupError(f"{origin}: it defines no public function. Add one, or take it off the list.")
        for name, function, digest in functions:
            try:
                tool = FunctionTool(name, function, digest, config.tools.timeout, config.tools.output_kept)
            except SetupError as error:
                raise SetupError(f"{origin}: {error}") from None
            except Exception as error:
                reason = mask(str(error)).partition("\n")[0].partition(". ")[0]
                raise SetupError(
                    f"{origin}: {name} cannot be a tool: {reason}. "
                    f"Give it named parameters that JSON can hold, or call it _{name} to leave it out."
                ) from error
            yield origin, tool


def failure(error: BaseException, path: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    place = f"line {lines[-1]}: " if lines else ""
    return mask(f"{place}{type(error).__name__}: {error}")
