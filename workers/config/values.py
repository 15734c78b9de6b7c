"""The kinds of value that nod.toml holds."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def seconds(value: object) -> float:
    written = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", str(value).strip().lower())
    if not written or not float(written[1]):
        raise ValueError('write a duration above zero, such as "30s", "15m", "24h" or "7d"')
    return float(written[1]) * UNITS[written[2]]


def slack_id(value: object) -> str:
    return str(value)


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(seconds)]
PeopleId = Annotated[str, BeforeValidator(slack_id)]
People = Annotated[tuple[PeopleId, ...], BeforeValidator(listed)]
Globs = Annotated[tuple[str, ...], BeforeValidator(listed)]
