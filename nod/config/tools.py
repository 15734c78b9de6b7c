"""The [tools] section: a table for each kind of tool, and the names of the built-in tools."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from nod.config.params import BRACES, is_list, item_schema, names_in, pieces, strings_in, usable_param
from nod.config.values import (
    DefinitionSection,
    Duration,
    Globs,
    Header,
    Section,
    Variable,
    listed,
    seconds,
    web_address,
)
from nod.cron import clean_timezone
from nod.data import Json
from nod.patterns import compiled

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

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")
MANAGED_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}


def line_pattern(pattern: str) -> str:
    compiled(pattern)
    return pattern


Template = tuple[Annotated[list[str], BeforeValidator(listed)], ...]  # a lone element is a group of one
LinePatterns = Annotated[tuple[Annotated[str, AfterValidator(line_pattern)], ...], BeforeValidator(listed)]
ExitCode = Annotated[int, Field(strict=True, ge=0, le=255)]


ARGV: TypeAdapter[Template] = TypeAdapter(Template)
COMPANION_KEYS = {
    "undo": {"tool", "arguments"},
    "check": {"tool", "arguments", "until", "within", "every", "for", "on_error"},
}


def check_companion(
    key: str, written: object, params: dict[str, Json], check_source: Callable[[Any], object]
) -> None:
    """An undo or a check is a table that spells out the call, or a source that gives it as JSON."""
    if not isinstance(written, dict):
        if written is not None:
            check_source(written)
        return
    call = {name: part for name, part in written.items() if name != "before"}
    if unknown := sorted(call.keys() - COMPANION_KEYS[key]):
        raise ValueError(
            f"{key} has no key {unknown[0]}; it takes {', '.join(sorted(COMPANION_KEYS[key]))} and before"
        )
    if missing := sorted(
        COMPANION_KEYS[key] & {"tool", "until"} - {name for name in call if isinstance(call[name], str)}
    ):
        raise ValueError(f"{key} needs {missing[0]}")
    for name in call.keys() & {"within", "every", "for"}:
        seconds(call[name])
    if call.get("on_error", "hold") not in ("hold", "undo"):
        raise ValueError('on_error is "hold" or "undo"')
    if not isinstance(call.get("arguments", {}), dict):
        raise ValueError(f"arguments in {key} must be a table")
    if "before" in written:
        check_source(written["before"])
    for name in sorted(names_in([*strings_in(call)]) - params.keys()):
        if name.partition(".")[0] != "before":
            raise ValueError(f"{{{name}}} in {key} is not in params; declare it there, or {BRACES}")
        if "before" not in written:
            raise ValueError(f"{{{name}}} in {key} needs before, which reads the present state; add it")


class CommandConfig(Section):
    description: str = Field(min_length=1)
    argv: Template
    params: dict[str, Annotated[Json, AfterValidator(usable_param)]] = Field(default_factory=dict)
    env: tuple[Variable, ...] = ()
    timeout: Duration | None = None
    preview: Template | None = None
    preview_ok: tuple[ExitCode, ...] = Field(default=(0,), min_length=1)
    preview_ignore: LinePatterns = ()
    recheck: bool = True
    undo: Json | list[Any] | None = None
    check: Json | list[Any] | None = None

    @model_validator(mode="after")
    def usable_templates(self) -> Self:
        self.check_template("argv", self.argv)
        if self.preview is not None:
            self.check_template("preview", self.preview)
        elif self.preview_ok != (0,) or self.preview_ignore:
            raise ValueError("preview_ok and preview_ignore need a preview; add one, or remove them")
        for key in COMPANION_KEYS:
            check_companion(
                key,
                getattr(self, key),
                self.params,
                lambda argv: self.check_template("a command", ARGV.validate_python(argv)),
            )
        used = {name for group in self.argv for name in names_in(group)}
        if unused := sorted(self.params.keys() - used):
            raise ValueError(f"argv never uses params.{unused[0]}; add {{{unused[0]}}} to argv, or remove it")
        return self

    def check_template(self, key: str, template: Template) -> None:
        if not template or not template[0] or not template[0][0] or names_in(template[0]):
            raise ValueError(f"{key} must start with the program, written out with no parameter in it")
        for group in template:
            self.check_group(key, group)

    def check_group(self, key: str, group: list[str]) -> None:
        names = names_in(group)
        if unknown := sorted(names - self.params.keys()):
            raise ValueError(f"{{{unknown[0]}}} in {key} is not in params; declare it there, or {BRACES}")
        lists = [name for name in names if is_list(self.params[name])]
        if len(lists) > 1 or (lists and "--" in group):
            raise ValueError(
                f'{group} in {key} repeats for each item; move any second list or "--" out of it'
            )
        for template in filter(None, group):
            if "\0" in template:
                raise ValueError(f"{template!r} in {key} holds a NUL character; remove it")
            literal, name = pieces(template)[0]
            if name and literal in ("-", "--"):
                schema = item_schema(self.params[name])
                if "enum" not in schema and schema.get("type") != "integer":
                    raise ValueError(f"{template!r} lets a value choose any option; give {name} an enum")


Method = Annotated[
    Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda method: str(method).strip().upper()),
]


def url_template(url: str) -> str:
    parts = urlsplit(url)
    if re.search("[{}]", parts.netloc or url):
        raise ValueError("write out the scheme, host and port; parameters may only follow the next /")
    if re.search(r"[\s#\\]", url) or not url.isprintable():
        raise ValueError("percent-encode any space, # or backslash in the address")
    if {".", ".."} & set(parts.path.split("/")):
        raise ValueError("write the path without . and ..")
    return web_address(url)


def usable_headers(headers: dict[str, str | Header]) -> dict[str, str | Header]:
    for name, header in headers.items():
        text = header if isinstance(header, str) else header.prefix
        if not HEADER_NAME.fullmatch(name) or not HEADER_VALUE.fullmatch(text):
            raise ValueError(f"write the header {name!r} in ASCII on one line, with no space in its name")
        if name.lower() in MANAGED_HEADERS:
            raise ValueError(f"Nod sets {name} itself; remove it")
        if isinstance(header, str) and name.lower() in ("authorization", "proxy-authorization", "cookie"):
            raise ValueError(f'cards show fixed headers; write {name} = {{ env = "VARIABLE" }} instead')
    return headers


class HttpConfig(DefinitionSection):
    released_keys = frozenset({"method", "url", "query", "body", "headers"})

    description: str = Field(min_length=1)
    method: Method = "GET"
    url: Annotated[str, AfterValidator(url_template)]
    query: dict[str, str | bool | int | float] = Field(default_factory=dict)
    body: JsonValue = None
    undo: Json | str | None = None
    check: Json | str | None = None
    params: dict[str, Annotated[Json, AfterValidator(usable_param)]] = Field(default_factory=dict)
    headers: Annotated[dict[str, str | Header], AfterValidator(usable_headers)] = Field(default_factory=dict)
    timeout: Duration | None = None

    @model_validator(mode="after")
    def usable_templates(self) -> Self:
        used = {key: names_in([*strings_in(getattr(self, key))]) for key in ("url", "query", "body")}
        for key, names in used.items():
            if unknown := sorted(names - self.params.keys()):
                raise ValueError(f"{{{unknown[0]}}} in {key} is not in params; declare it there, or {BRACES}")
        if unused := sorted(set(self.params).difference(*used.values())):
            raise ValueError(f"params.{unused[0]} is never used; put it in url, query or body, or remove it")
        for name in sorted(used["url"]):
            param = self.params[name]
            if is_list(param) or (param.get("optional") and "default" not in param):
                raise ValueError(f"{{{name}}} in url needs exactly one value; move it to query")
        for key in COMPANION_KEYS:
            check_companion(key, getattr(self, key), self.params, self.check_address)
        if self.body is not None and self.method in ("GET", "HEAD"):
            raise ValueError(f'{self.method} sends no body; set another method, such as "POST"')
        try:
            json.dumps(self.body, allow_nan=False)
        except ValueError:
            raise ValueError("body holds inf or nan, which JSON lacks; remove it") from None
        return self

    def check_address(self, url: object) -> None:
        if unknown := sorted(names_in([url_template(str(url))]) - self.params.keys()):
            raise ValueError(f"{{{unknown[0]}}} in {url} is not in params; declare it there, or {BRACES}")


class McpConfig(Section):
    command: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    url: Annotated[str, AfterValidator(web_address)] | None = None
    env: tuple[Variable, ...] = ()
    headers: dict[str, Header] = Field(default_factory=dict)
    include: Globs = ("*",)  # matched against the server's own names
    connect_timeout: Duration = 20
    retry_for: Duration = 60  # a call that surely was not served
    timeout: Duration | None = None

    @model_validator(mode="after")
    def one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command, for a program that Nod starts, or url")
        if self.url and self.env:
            raise ValueError("env is for a command; use headers to send a variable to a url")
        if self.command and self.headers:
            raise ValueError("headers are for a url; use env to pass a variable to a command")
        return self


def base_address(url: str) -> str:
    if re.search(r"[\s?#]", url := url.strip()):
        raise ValueError('write only the server\'s address, such as "http://127.0.0.1:9090"')
    return web_address(url)


class ServerConfig(Section):
    url: Annotated[str, AfterValidator(base_address)]
    headers: Annotated[dict[str, str | Header], AfterValidator(usable_headers)] = Field(default_factory=dict)
    timeout: Duration = 30


class PrometheusConfig(ServerConfig):
    timezone: Annotated[str, AfterValidator(clean_timezone)] = "UTC"


def one_or_named(table: object) -> object:
    """Tells [tools.prometheus] from [tools.prometheus.NAME], so that a mistake is reported for that form alone."""
    if table is None:
        return None
    if isinstance(table, dict) and any(isinstance(table[key], dict) for key in table.keys() - {"headers"}):
        if "url" in table:
            raise ValueError(
                "to use several servers, give each a table of its own, such as [tools.prometheus.eu]"
            )
        return TypeAdapter(dict[str, PrometheusConfig]).validate_python(table)
    return PrometheusConfig.model_validate(table)


class LokiConfig(ServerConfig):
    max_lines: PositiveInt = 5000  # Loki's own default limit


def namespace_globs(globs: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[a-z0-9*?\[\]!-]+", glob) for glob in globs):
        raise ValueError('write each name or glob apart and in lower case, such as ["shop-*", "web"]')
    return globs


class KubernetesConfig(Section):
    contexts: Globs = ()  # exact names; with none, the current one or the cluster that Nod runs in
    namespaces: Annotated[Globs, Field(min_length=1), AfterValidator(namespace_globs)] = ("*",)
    timeout: Duration = 30  # for all the requests of one call
    rollout_timeout: Duration = 600
    drain_timeout: Duration = 300


class PythonConfig(Section):
    timeout: Duration = 10  # of computing, without the time in tools and waiting
    memory_mb: PositiveInt = 128
    calls: PositiveInt = 200  # of tools, by one script and the saved tools that it calls
    saved_tools: bool = False


class ShellConfig(DefinitionSection):
    released_keys = frozenset(
        {"enabled", "network", "timeout", "memory_mb", "file_mb", "tmp_mb", "processes"}
    )

    enabled: bool = False
    network: bool = False
    timeout: Duration | None = None
    memory_mb: int = Field(default=2048, ge=32)  # address space, for each process
    file_mb: PositiveInt = 512  # for each file
    tmp_mb: PositiveInt = 256  # for /tmp, and again for /dev/shm
    processes: int = Field(default=256, ge=8)


class ToolsConfig(Section):
    functions: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    commands: dict[str, CommandConfig] = Field(default_factory=dict)
    http: dict[str, HttpConfig] = Field(default_factory=dict)
    mcp: dict[str, McpConfig] = Field(default_factory=dict)
    prometheus: Annotated[
        PrometheusConfig | dict[str, PrometheusConfig] | None, BeforeValidator(one_or_named)
    ] = None
    alertmanager: ServerConfig | None = None
    loki: LokiConfig | None = None
    kubernetes: KubernetesConfig | None = None
    shell: ShellConfig = ShellConfig()
    python: PythonConfig = PythonConfig()
    timeout: Duration = 300
    output_limit: int = Field(default=30_000, ge=200)  # characters that the model gets at once
    output_kept: int = Field(default=5_000_000, ge=200)  # characters stored, for paging and as a file

    @property
    def servers(self) -> list[ServerConfig]:
        """The HTTP servers that the toolsets call."""
        tables = (
            each for _, table in self for each in (table.values() if isinstance(table, dict) else [table])
        )
        return [table for table in tables if isinstance(table, ServerConfig)]

    def without_headers(self) -> Self:
        """A copy whose HTTP tools and toolsets load without their secrets."""

        def bare(table: object) -> object:
            if isinstance(table, dict):
                return {name: bare(each) for name, each in table.items()}
            return (
                table.model_copy(update={"headers": {}})
                if isinstance(table, HttpConfig | ServerConfig)
                else table
            )

        return self.model_copy(update={key: bare(table) for key, table in self})
