"""A [tools.mcp.NAME] section."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from workers.config.headers import Header
from workers.config.values import Duration, Globs, Section, Variable, listed, web_address


class McpConfig(Section):
    command: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    url: Annotated[str, AfterValidator(web_address)] | None = None
    env: tuple[Variable, ...] = ()
    headers: dict[str, Header] = Field(default_factory=dict)
    include: Globs = ("*",)  # matched against the server's own names
    connect_timeout: Duration = 20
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
