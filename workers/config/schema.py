"""The whole of nod.toml."""

from pathlib import Path
from typing import Self

from pydantic import Field, PositiveInt, PrivateAttr, model_validator

from workers.config.hooks import HooksConfig
from workers.config.http import HttpConfig
from workers.config.mcp import McpConfig
from workers.config.model import ModelConfig
from workers.config.rules import AccessConfig, ApprovalsConfig, Rule
from workers.config.subagents import SubagentConfig
from workers.config.tools import ToolsConfig
from workers.config.values import Duration, Section, Variable


class WorkersConfig(Section):
    concurrency: PositiveInt = 32
    lease: Duration = 15
    grace: Duration = 25  # for running tools, after SIGTERM


class LimitsConfig(Section):
    steps: PositiveInt = 50
    tokens: PositiveInt | None = None  # for one request
    daily_tokens: PositiveInt | None = None
    calls: PositiveInt = 64  # in one reply
    message: PositiveInt = 40_000  # characters
    arguments: PositiveInt = 256_000  # bytes of JSON for one call
    requests_per_minute: PositiveInt = 60  # for each person
    retention: Duration = 30 * 86400


class SecretsConfig(Section):
    env: tuple[Variable, ...] = ()


class Config(Section):
    model: ModelConfig
    approvals: ApprovalsConfig
    access: AccessConfig = AccessConfig()
    workers: WorkersConfig = WorkersConfig()
    limits: LimitsConfig = LimitsConfig()
    secrets: SecretsConfig = SecretsConfig()
    tools: ToolsConfig = ToolsConfig()
    hooks: HooksConfig = HooksConfig()
    subagents: dict[str, SubagentConfig] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @model_validator(mode="after")
    def satisfiable(self) -> Self:
        for number, rule in enumerate(self.rules, 1):
            if rule.action == "ask" and (flaw := rule.demands(self.approvals).flaw()):
                raise ValueError(f"rule {number}: {flaw}")
        return self

    @property
    def folder(self) -> Path:
        """Where the file lies. Paths inside it are relative to this."""
        return self._folder

    @property
    def models(self) -> list[ModelConfig]:
        """Each once, those of the subagents included."""
        models = (self.model, *(role.model_given(self.model) for role in self.subagents.values()))
        return list({model.model_dump_json(): model for model in models}.values())

    @property
    def secret_variables(self) -> tuple[str, ...]:
        requests: list[HttpConfig | McpConfig] = [*self.tools.http.values(), *self.tools.mcp.values()]
        headers = (header for request in requests for header in request.headers.values())
        return (*self.secrets.env, *(header.env for header in headers if not isinstance(header, str)))

    @property
    def approvers(self) -> tuple[str, ...]:
        """The users and groups that may decide anything at all."""
        sections = (self.approvals, *self.rules)
        return tuple(dict.fromkeys(id for each in sections for id in (*each.approvers, *each.escalate_to)))

    @property
    def people_named(self) -> tuple[str, ...]:
        in_conditions = (group for rule in self.rules for group in rule.groups_in_condition)
        return tuple(dict.fromkeys((*self.approvers, *self.access.users, *in_conditions)))
