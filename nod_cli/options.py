"""Times and ids, as people write them on the command line."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from nod.config import values
from nod.errors import SetupError
from nod.groups import is_group


def moment(option: str, written: str) -> datetime:
    written = written.strip()
    try:
        if re.fullmatch(r"[\d.]+\s*[smhd]", written, re.IGNORECASE):
            return datetime.now(UTC) - timedelta(seconds=values.seconds(written))
        time = datetime.fromisoformat(written.upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise SetupError(
            f"{option}: {written!r} is not a time. Write a date (2026-03-01), "
            "a time (2026-03-01T14:30, in UTC unless it ends in an offset) or a duration ago (7d)."
        ) from None


def seconds(option: str, written: str) -> float:
    try:
        return values.seconds(written)
    except ValueError as error:
        raise SetupError(f"{option}: {error}.") from None


def user_id(option: str, written: str) -> str:
    return _slack_id(option, written, values.user_id)


def group_id(option: str, written: str) -> str:
    id = _slack_id(option, written)
    if not is_group(id):
        raise SetupError(f"{option}: {id} is a person. Give a user group's id (S…), or rota:NAME.")
    return id


def channel_id(option: str, written: str) -> str:
    try:
        return values.channel_id(written)
    except ValueError as error:
        raise SetupError(f"{option}: {error}") from None


def origin_name(option: str, written: str) -> str:
    kind, colon, name = written.strip().partition(":")
    if kind.lower() not in (("trigger", "client") if name else () if colon else ("slack", "terminal")):
        raise SetupError(f"{option}: {written!r} is not slack, terminal, trigger:NAME or client:NAME.")
    return kind.lower() + colon + name


def _slack_id(option: str, written: str, clean: Callable[[str], str] = values.slack_id) -> str:
    try:
        return clean(written.strip().removeprefix("@"))
    except ValueError as error:
        raise SetupError(f"{option}: {error}") from None
