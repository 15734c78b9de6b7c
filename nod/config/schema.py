"""The whole of nod.toml, and its smaller sections."""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, Self

import httpx
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nod.config import snapshot
from nod.config.clients import ClientConfig
from nod.config.rotas import RotaConfig
from nod.config.rules import AccessConfig, ApprovalsConfig, Rule
from nod.config.tools import CommandConfig, HttpConfig, McpConfig, ServerConfig, ToolsConfig, usable_headers
from nod.config.triggers import Name, TriggerConfig
from nod.config.values import Duration, Globs, Header, Section, Variable, Word, listed
from nod.data import Json
from nod.groups import ROTA, rota_name
from nod.masking import looks_secret

RESERVED_FIELDS = {"model", "messages", "system", "tools", "stream", "max_tokens"}
RESERVED_FIELDS |= {"input", "instructions", "max_output_tokens", "previous_response_id"}  # of Responses
KEY_HEADERS = ("authorization", "api-key", "x-api-key")  # where providers look for their key
SECRET_HEADER = re.compile(r"(^|[-_])(auth|authorization|(api)?key|token|secret|password|cookie)$")


class ModelConfig(Section):
    provider: Annotated[Literal["anthropic", "openai", "openai-responses", "openrouter"], Word]
    name: str
    base_url: str | None = None
    key_env: Variable | None = None  # in place of the provider's usual variable
    headers: dict[str, str | Header] = Field(default_factory=dict)  # by names in lower case
    max_tokens: PositiveInt = 16_000
    context_window: PositiveInt = 200_000
    timeout: Duration = 600  # for one whole reply
    idle_timeout: Duration = 120  # for silence within it
    retry_for: Duration = 600  # how long a request waits for a model that is busy or failing
    body: Json = Field(default_factory=dict)  # added to every request
    fallback: "ModelConfig | None" = None
    fallback_after: Duration = 30

    @property
    def secret_variables(self) -> tuple[str, ...]:
        in_headers = (header.env for header in self.headers.values() if isinstance(header, Header))
        return (*filter(None, [self.key_env]), *in_headers)

    def reply_cap(self, wanted: int, sent: int) -> int:
        """Servers refuse a cap that does not fit in the window beside what is sent, which is an estimate."""
        room = (self.context_window - sent) * 3 // 4
        return min(wanted, max(room, self.context_window // 8, 1))

    @model_validator(mode="before")
    @classmethod
    def _with_whole_fallback(cls, table: object) -> object:
        """A name alone is another model at the same place."""
        if not (isinstance(table, dict) and isinstance(name := table.get("fallback"), str)):
            return table
        shared = {key: value for key, value in table.items() if not key.startswith("fallback")}
        return table | {"fallback": shared | {"name": name}}

    @model_validator(mode="after")
    def _falls_back_once(self) -> Self:
        if self.fallback and self.fallback.fallback:
            raise ValueError("a fallback cannot have a fallback of its own; remove that")
        if not self.fallback and "fallback_after" in self.model_fields_set:
            raise ValueError("fallback_after needs a fallback beside it; add one, or remove it")
        return self

    @field_validator("headers")
    @classmethod
    def _hold_no_secret(cls, written: dict[str, str | Header]) -> dict[str, str | Header]:
        headers = {name.strip().lower(): header for name, header in written.items()}
        if len(headers) < len(written):
            raise ValueError("a header is given twice; letter case makes no difference")
        for name, header in headers.items():
            if name in ("content-type", "accept"):
                raise ValueError(f"Nod sets {name} itself; remove it")
            if isinstance(header, str) and SECRET_HEADER.search(name):
                raise ValueError(f'secrets stay out of this file; write {name} = {{ env = "VARIABLE" }}')
        return usable_headers(headers)

    @field_validator("base_url")
    @classmethod
    def _is_web_address(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            url = httpx.URL(value)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError('write a whole address, such as "http://127.0.0.1:11434/v1"')
        return value

    @field_validator("body")
    @classmethod
    def _sets_no_reserved_field(cls, value: Json) -> Json:
        if taken := sorted(RESERVED_FIELDS & value.keys()):
            raise ValueError(f"remove {', '.join(taken)}: Nod fills that in itself")
        return value


def function_name(written: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", written.strip()):
        raise ValueError('name a file and a function in it, such as "hooks.py:page_approver"')
    return written.strip()


Functions = Annotated[tuple[Annotated[str, AfterValidator(function_name)], ...], BeforeValidator(listed)]


class HooksConfig(Section):
    before_tool: Functions = ()
    after_tool: Functions = ()
    card_posted: Functions = ()
    card_escalated: Functions = ()
    card_settled: Functions = ()
    run_ended: Functions = ()
    timeout: Duration = 10


class SubagentConfig(Section):
    description: str = Field(min_length=1)
    instructions: str = ""
    tools: Globs
    model: str | ModelConfig | None = None  # another model of the same provider, or a whole section

    def model_given(self, default: ModelConfig) -> ModelConfig:
        if isinstance(self.model, str):
            return default.model_copy(update={"name": self.model})
        return self.model or default


class WorkersConfig(Section):
    concurrency: PositiveInt = 32
    lease: Duration = 15
    grace: Duration = 25  # for running tools, after SIGTERM
    rollout: Duration = 120  # how long a call waits for a worker that has its tool
    replicas: NonNegativeInt = 0  # of Redis, which must hold "started" before a tool runs


class LimitsConfig(Section):
    steps: PositiveInt = 50
    tokens: PositiveInt | None = None  # for one request
    daily_tokens: PositiveInt | None = None
    calls: PositiveInt = 64  # in one reply
    message: PositiveInt = 40_000  # characters
    arguments: PositiveInt = 256_000  # bytes of JSON for one call
    requests_per_minute: PositiveInt = 60  # for each person
    retention: Duration = 30 * 86400


Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """What a million tokens of one model cost, in any one currency."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None  # With None, they cost as much as other input.
    cache_write: Rate | None = None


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
    triggers: dict[Name, TriggerConfig] = Field(default_factory=dict)
    clients: dict[Name, ClientConfig] = Field(default_factory=dict)
    rotas: dict[Annotated[Name, AfterValidator(str.lower)], RotaConfig] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    prices: dict[str, Price] = Field(default_factory=dict)  # by the model's name
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @model_validator(mode="after")
    def satisfiable(self, info: ValidationInfo) -> Self:
        for number, rule in enumerate(self.rules, 1):
            if (rule.action == "ask" or rule.limit or rule.earn) and (
                flaw := rule.demands(self.approvals).flaw(info)
            ):
                raise ValueError(f"rule {number}: {flaw}")
        if missing := self.unknown_rota(self.people_named):
            raise ValueError(missing)
        return self

    def unknown_rota(self, ids: Iterable[str]) -> str:
        """Describes the first of these ids that names a rota with no section, if one does."""
        for id in ids:
            if id.lower().startswith(ROTA) and rota_name(id) not in self.rotas:
                known = ", ".join(ROTA + name for name in self.rotas) or "none"
                return f"{id} has no [rotas.NAME] section. The rotas are: {known}"
        return ""

    @property
    def folder(self) -> Path:
        """Where the file lies. Paths inside it are relative to this."""
        return self._folder

    @property
    def code_files(self) -> list[Path]:
        hooks = (name for _, names in self.hooks if isinstance(names, tuple) for name in names)
        return [
            self.folder / file
            for file in (*self.tools.functions, *(name.rpartition(":")[0] for name in hooks))
        ]

    @property
    def runbook_files(self) -> list[Path]:
        """Editors and Kubernetes keep files of their own in the folder, whose names begin with a dot."""
        found = snapshot.files() or (self.folder / "runbooks").glob("[!.]*.toml")
        return sorted(
            path for path in found if path.parent == self.folder / "runbooks" and path.suffix == ".toml"
        )

    def digest(self, with_code: bool = False) -> str:
        """Digests what the file says, however it is laid out; then, after a space, the files that it loads."""
        parts = [json.dumps(self.model_dump(mode="json", exclude_unset=True), sort_keys=True).encode()]
        if with_code:
            paths = (*self.code_files, *self.runbook_files)
            parts.append(b"\0".join(snapshot.read(path) for path in paths if snapshot.has(path)))
        return " ".join(sha256(part).hexdigest()[:16] for part in parts)

    @property
    def models(self) -> list[ModelConfig]:
        """Lists each model once, the subagents' and the fallbacks included."""
        models = [self.model, *(role.model_given(self.model) for role in self.subagents.values())]
        models += [model.fallback for model in models if model.fallback]
        return list({model.model_dump_json(): model for model in models}.values())

    @property
    def secret_variables(self) -> tuple[str, ...]:
        requests: list[HttpConfig | McpConfig | ServerConfig] = [
            *self.tools.http.values(),
            *self.tools.mcp.values(),
        ]
        requests += self.tools.servers
        headers = (header for request in requests for header in request.headers.values())
        tokens = (trigger.secret_env for trigger in self.triggers.values() if trigger.secret_env)
        return (
            *self.secrets.env,
            *(name for model in self.models for name in model.secret_variables),
            *tokens,
            *(rota.secret_variable for rota in self.rotas.values()),
            *(client.secret_env for client in self.clients.values()),
            *(header.env for header in headers if not isinstance(header, str)),
            *self.passed_secrets,
        )

    @property
    def passed_secrets(self) -> list[str]:
        """The variables that commands and MCP servers are given, and that look secret."""
        programs: list[CommandConfig | McpConfig] = [*self.tools.commands.values(), *self.tools.mcp.values()]
        return list(filter(looks_secret, dict.fromkeys(name for each in programs for name in each.env)))

    @property
    def approvers(self) -> tuple[str, ...]:
        """The users and groups that may decide anything at all."""
        sections = (self.approvals, *self.rules)
        return tuple(dict.fromkeys(id for each in sections for id in (*each.approvers, *each.escalate_to)))

    @property
    def people_named(self) -> tuple[str, ...]:
        in_conditions = (group for rule in self.rules for group in rule.groups_in_condition)
        return tuple(
            dict.fromkeys(
                (
                    *self.approvers,
                    *self.access.users,
                    *in_conditions,
                    *(
                        id
                        for each in self.triggers.values()
                        for tier in each.escalate or ()
                        for id in tier.to
                    ),
                    *(id for rule in self.rules for id in rule.break_glass),
                )
            )
        )
