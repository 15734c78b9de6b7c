"""The settings that come from environment variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from nod.errors import SetupError


@dataclass(frozen=True)
class Environment:
    redis_url: str | None = field(repr=False)
    data_dir: Path
    host: str
    port: int
    worker_port: int | None
    slack_bot_token: str | None = field(repr=False)
    slack_app_token: str | None = field(repr=False)
    slack_signing_secret: str | None = field(repr=False)
    slack_api_url: str

    @classmethod
    def read(cls, variables: Mapping[str, str] = os.environ) -> Self:
        """A blank variable counts as unset."""
        given = {name: value.strip() for name, value in variables.items() if value.strip()}
        slack_api_url = _url(given, "SLACK_API_URL", "https://", "http://") or "https://slack.com/api/"
        return cls(
            redis_url=_url(given, "REDIS_URL", "redis://", "rediss://", "unix://"),
            data_dir=Path(given.get("NOD_DATA_DIR") or user_data_path("nod")).expanduser().absolute(),
            host=given.get("NOD_HOST", "127.0.0.1"),
            port=_port(given, "PORT") or 3000,
            worker_port=_port(given, "NOD_WORKER_PORT"),
            slack_bot_token=given.get("SLACK_BOT_TOKEN"),
            slack_app_token=given.get("SLACK_APP_TOKEN"),
            slack_signing_secret=given.get("SLACK_SIGNING_SECRET"),
            slack_api_url=slack_api_url.rstrip("/") + "/",
        )


def _port(given: Mapping[str, str], name: str) -> int | None:
    value = given.get(name)
    if value is None:
        return None
    if not value.isdecimal() or not 1 <= int(value) <= 65535:
        raise SetupError(f'{name} is "{value}". Set it to a port number from 1 to 65535.')
    return int(value)


def _url(given: Mapping[str, str], name: str, *schemes: str) -> str | None:
    value = given.get(name)
    if value and not value.startswith(schemes):
        # The value may hold a password, so it is not repeated.
        raise SetupError(f"{name} must be a URL that starts with {' or '.join(schemes)}")
    return value


def drop_slack_variables() -> None:
    for name in [name for name in os.environ if name.startswith("SLACK_")]:
        del os.environ[name]
