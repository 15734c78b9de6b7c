"""The kinds of value that nod.toml holds, and the base classes of its sections."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_serializer

from nod.data import Json
from nod.errors import SetupError
from nod.groups import ROTA, is_group
from nod.text import UNITS

FINDING_IDS = (
    'To find an id in Slack, open the person\'s profile, then ⋮, then "Copy member ID"; '
    'or open the user group, then ⋯, then "Copy group ID".'
)
PASTED_MENTION = re.compile(r"<(?:@|!subteam\^)([UWS][A-Z0-9]+)(?:\|[^>]*)?>", re.IGNORECASE)
# Names start with U, W and S too, so the first letter alone does not make an id.
SLACK_ID = re.compile(
    r"""
      [UWS] [A-Z0-9]{8,}                        # full length, as Slack writes it
    | [UWS] [A-Z]* [0-9] [A-Z0-9]*              # short, with a digit
    | (?i: [UWS] [A-Z]{0,2} [0-9] [A-Z0-9]* )   # in lower case, with a digit earlier than a name has one
    """,
    re.VERBOSE,
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DefinitionSection(Section):
    """Dumped into a tool's definition, where any change makes every waiting card ask again.

    So a key added since the first release is dumped only when it is not at its default.
    """

    released_keys: ClassVar[frozenset[str]]  # never add to these

    @model_serializer(mode="wrap")
    def _without_new_defaults(self, dump: Callable[[object], Json]) -> Json:
        fields = type(self).model_fields
        changed = {key for key, value in self if value != fields[key].get_default(call_default_factory=True)}
        return {key: value for key, value in dump(self).items() if key in self.released_keys | changed}


def written_path(setting: str, written: str) -> Path:
    """An empty one, as from a shell variable that is not set, would pass for the current folder."""
    if not written.strip():
        raise SetupError(f"{setting} is empty. Give a path.")
    try:
        return Path(written).expanduser()
    except RuntimeError:
        raise SetupError(f"{setting}: no home folder is known for {written.partition('/')[0]}.") from None


def seconds(value: object) -> float:
    written = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd])", str(value).strip().lower())
    if not written or not float(written[1]):
        raise ValueError('write a duration above zero, such as "30s", "15m", "24h" or "7d"')
    return float(written[1]) * UNITS[written[2]]


def slack_id(value: object) -> str:
    """Returns the id of a person, a user group or a rota."""
    written = str(value).strip()
    if rota := re.fullmatch(rf"{ROTA}\s*([\w-]+)", written, re.IGNORECASE):
        return ROTA + rota[1].lower()
    if pasted := PASTED_MENTION.fullmatch(written):
        return pasted[1].upper()
    if SLACK_ID.fullmatch(written):
        return written.upper()
    raise ValueError(
        f'"{written}" is not a Slack user id (U…, W…) or user-group id (S…), nor rota:NAME. {FINDING_IDS}'
    )


def user_id(value: object) -> str:
    if is_group(id := slack_id(value)):
        raise ValueError(
            f"{id} is a {'rota' if id.startswith(ROTA) else 'user group'}. Give a person's id (U… or W…)."
        )
    return id


def channel_id(value: object) -> str:
    written = str(value).strip()
    found = re.fullmatch(
        r"<#([CG][A-Z0-9]+)(?:\|[^>]*)?>|(?:https://\S+/archives/)?(\w+)/?", written, re.IGNORECASE
    )
    id = (found[1] or found[2]) if found else ""
    if id[:1].upper() in ("C", "G", "D") and SLACK_ID.fullmatch("U" + id[1:]):  # shaped like any other id
        return id.upper()
    raise ValueError(
        f'"{written}" is not a channel id (C…). In Slack, it is at the foot of the channel\'s details.'
    )


def variable_name(name: str) -> str:
    name = name.strip()
    if not name.isidentifier():
        raise ValueError('list variables by name alone, such as "KUBECONFIG", and put their values in .env')
    return name


def web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('write the whole address, such as "https://example.com/api"')
    if "@" in parts.netloc:
        raise ValueError("take the credentials out of the address, and send them with headers")
    return url


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


# A choice may be typed in any case.
Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Duration = Annotated[float, BeforeValidator(seconds)]
Variable = Annotated[str, AfterValidator(variable_name)]
PeopleId = Annotated[str, BeforeValidator(slack_id)]
UserId = Annotated[str, BeforeValidator(user_id)]
ChannelId = Annotated[str, BeforeValidator(channel_id)]
People = Annotated[tuple[PeopleId, ...], BeforeValidator(listed)]
Globs = Annotated[tuple[Annotated[str, AfterValidator(str.strip)], ...], BeforeValidator(listed)]


class Header(DefinitionSection):
    released_keys = frozenset({"env", "prefix"})

    env: Variable
    prefix: str = ""

    def value(self) -> str:
        if not (value := os.environ.get(self.env, "").strip()):
            raise SetupError(f"{self.env} is not set. Put it in .env or the worker's environment.")
        if not (value.isascii() and value.isprintable()):
            raise SetupError(f"{self.env} cannot be a header. Make it one line of ASCII.")
        return f"{self.prefix.strip()} {value}".strip()
