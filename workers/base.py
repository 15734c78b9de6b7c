"""The few types that every part of Nod shares."""

from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]


class Data(BaseModel):
    """An immutable value that can be stored as JSON."""

    model_config = ConfigDict(frozen=True)


class SetupError(Exception):
    """Something that the operator must fix. Its message names the cause and the fix."""
