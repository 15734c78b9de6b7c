"""A [tools.mcp.NAME] section."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from workers.config.headers import Header, Variable
from workers.config.values import Duration, Globs, Section, listed


def server_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('write the whole address, such as "https://example.com/mcp"')
    if "@" in parts.netloc:
        raise ValueError("take the credentials out of the address, and send them with headers")
    return url


class McpConfig(Section):
    command: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    url: Annotated[str, AfterValidator(server_url)] | None = None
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
