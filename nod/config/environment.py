"""The settings that come from environment variables."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource

from nod.config.values import written_path
from nod.errors import SetupError

URL_SCHEMES = {"redis_url": ("redis://", "rediss://", "unix://"), "slack_api_url": ("https://", "http://")}
IN_CURLY_QUOTES = re.compile("[\u2018-\u201f](.+)[\u2018-\u201f]")


# `nod chat` gives its worker a data folder of its own, and names the real one here, to be hidden too.
INSTALLED_DATA_DIR = "NOD_INSTALLED_DATA_DIR"


class Environment(BaseSettings, frozen=True, case_sensitive=True, hide_input_in_errors=True):
    redis_url: str | None = Field(None, alias="REDIS_URL", repr=False)
    data_dir: Path = Field(default_factory=lambda: user_data_path("nod"), alias="NOD_DATA_DIR")
    host: str = Field("127.0.0.1", alias="NOD_HOST")
    port: int = Field(3000, alias="PORT")
    worker_port: int | None = Field(None, alias="NOD_WORKER_PORT")
    slack_bot_token: str | None = Field(None, alias="SLACK_BOT_TOKEN", repr=False)
    slack_app_token: str | None = Field(None, alias="SLACK_APP_TOKEN", repr=False)
    slack_signing_secret: str | None = Field(None, alias="SLACK_SIGNING_SECRET", repr=False)
    slack_api_url: str = Field("https://slack.com/api/", alias="SLACK_API_URL")

    @classmethod
    def read(cls, variables: Mapping[str, str] = os.environ) -> Self:
        """A blank variable counts as unset."""
        names = (str(field.alias) for field in cls.model_fields.values())
        return cls.model_validate({name: text for name in names if (text := variables.get(name, "").strip())})

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, _: object, init_settings: PydanticBaseSettingsSource, **others: object
    ) -> tuple[PydanticBaseSettingsSource]:
        return (init_settings,)  # only what `read` is given: the demo must not inherit the real variables

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return written_path("NOD_DATA_DIR", str(path)).absolute()

    @field_validator("port", "worker_port", mode="before")
    @classmethod
    def _port(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, str) and not (value.isdecimal() and 1 <= int(value) <= 65535):
            name = cls.model_fields[str(info.field_name)].alias
            raise SetupError(f'{name} is "{value}". Set it to a port number from 1 to 65535.')
        return int(value) if isinstance(value, str) else value

    @field_validator(*URL_SCHEMES)
    @classmethod
    def _url(cls, url: str | None, info: ValidationInfo) -> str | None:
        field = str(info.field_name)
        if url and not url.startswith(schemes := URL_SCHEMES[field]):  # not quoted: it may hold a password
            raise SetupError(f"{field.upper()} must be a URL that starts with {' or '.join(schemes)}")
        return url.rstrip("/") + "/" if url and field == "slack_api_url" else url

    @field_validator("slack_bot_token", "slack_app_token", "slack_signing_secret")
    @classmethod
    def _token(cls, token: str | None, info: ValidationInfo) -> str | None:
        if token and (stray := re.search(r"""[^!-~]|["'`]""", token)):
            raise SetupError(
                f"{str(info.field_name).upper()} holds {stray[0]!r}, which no value from Slack has. "
                "Copy it again, with no quotes or spaces."
            )
        return token

    @field_validator("redis_url")
    @classmethod
    def _unambiguous(cls, url: str | None) -> str | None:
        if url and not is_unambiguous(url):
            raise SetupError(
                "REDIS_URL is not a Redis URL such as redis://:PASSWORD@127.0.0.1:6379/0. In a password, "
                "write / as %2F, ? as %3F, # as %23, @ as %40, & as %26, [ as %5B and ] as %5D."
            )
        return url


def is_unambiguous(redis_url: str) -> bool:
    """An unescaped / ? or # ends the address early, and the password's start would pass for the host."""
    try:
        parts = urlsplit(redis_url)
        _ = parts.port  # raises unless it is a number
    except ValueError:
        return False
    options = re.fullmatch(r"((password=[^&]*|\w+=[^&@]*)(&|\Z))*", parts.query)
    if parts.scheme == "unix":
        return bool(options) and "#" not in redis_url and (not parts.netloc or parts.netloc.endswith("@"))
    return bool(options) and "#" not in redis_url and "@" not in parts.path


def drop_curly_quotes(names: Iterable[str]) -> None:
    """Editors curl the quotes round a pasted secret. The variable itself is mended, so masking learns it too."""
    for name in names:
        if quoted := IN_CURLY_QUOTES.fullmatch(os.environ.get(name, "").strip()):
            os.environ[name] = quoted[1]


def drop_slack_variables() -> None:
    for name in [name for name in os.environ if name.startswith("SLACK_")]:
        del os.environ[name]
