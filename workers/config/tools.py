"""The [tools] section."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from workers.config.commands import CommandConfig
from workers.config.http import HttpConfig
from workers.config.mcp import McpConfig
from workers.config.scripts import PythonConfig
from workers.config.shell import ShellConfig
from workers.config.values import Duration, Section, listed

# Nod's own tools. These need no approval, and only a rule that gives one's exact name applies to it.
HARMLESS = {
    "python",
    "read_output",
    "share_output",
    "load_skill",
    "ask_person",
    "wait_and_resume",
    "delegate",
}
ALWAYS_ASKED = {"save_tool"}


class ToolsConfig(Section):
    functions: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    commands: dict[str, CommandConfig] = Field(default_factory=dict)
    http: dict[str, HttpConfig] = Field(default_factory=dict)
    mcp: dict[str, McpConfig] = Field(default_factory=dict)
    shell: ShellConfig = ShellConfig()
    python: PythonConfig = PythonConfig()
    timeout: Duration = 300
    output_limit: int = Field(default=30_000, ge=200)  # characters that the model gets at once
    output_kept: int = Field(default=5_000_000, ge=200)  # characters stored, for paging and as a file
