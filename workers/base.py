"""The few types that every part of Nod shares."""

from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]

MAX_DEPTH = 32  # far below the depth at which a stored event could no longer be read
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."


def too_deep(value: object, levels: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(too_deep(item, levels - 1) for item in items)


class Data(BaseModel):
    """An immutable value that can be stored as JSON."""

    model_config = ConfigDict(frozen=True)


class SetupError(Exception):
    """Something that the operator must fix. Its message names the cause and the fix."""
