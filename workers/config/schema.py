"""The whole of nod.toml."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, PrivateAttr

from workers.config.model import ModelConfig
from workers.config.tools import ToolsConfig
from workers.config.values import Duration, Globs, People, Section, Word


class ApprovalsConfig(Section):
    approvers: People = Field(min_length=1)


class WorkersConfig(Section):
    concurrency: PositiveInt = 32
    lease: Duration = 15
    grace: Duration = 25  # for running tools, after SIGTERM


class LimitsConfig(Section):
    steps: PositiveInt = 50
    calls: PositiveInt = 64  # in one reply
    message: PositiveInt = 40_000  # characters
    arguments: PositiveInt = 256_000  # bytes of JSON for one call
    requests_per_minute: PositiveInt = 60  # for each person
    retention: Duration = 30 * 86400


class Rule(Section):
    tool: Globs = Field(min_length=1)
    action: Annotated[Literal["allow", "ask", "deny"], Word]
    read_only: bool = False
    idempotent: bool = False


class Config(Section):
    model: ModelConfig
    approvals: ApprovalsConfig
    workers: WorkersConfig = WorkersConfig()
    limits: LimitsConfig = LimitsConfig()
    tools: ToolsConfig = ToolsConfig()
    rules: tuple[Rule, ...] = ()
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """Where the file lies. Paths inside it are relative to this."""
        return self._folder
