"""Say what is wrong in a config in its author's terms: the key and the fix."""

from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from workers.config.values import FINDING_IDS

Location = tuple[int | str, ...]


def explain(error: ValidationError, root: type[BaseModel]) -> list[str]:
    mistakes = error.errors()
    # Pydantic drops a list's bad items, and then also finds the list too short.
    containers = {mistake["loc"][:-1] for mistake in mistakes}
    return [
        f"{_key(mistake['loc'])}: {_fix(mistake, root)}"
        for mistake in mistakes
        if not (mistake["type"] == "too_short" and mistake["loc"] in containers)
    ]


def _key(location: Location) -> str:
    """Items count from 1, as `nod tools` counts rules."""
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".") or "the file"


def _fix(mistake: ErrorDetails, root: type[BaseModel]) -> str:
    location = mistake["loc"]
    match mistake["type"]:
        case "extra_forbidden":
            valid = _keys_at(root, location[:-1])
            nearest = get_close_matches(str(location[-1]).lower(), valid, n=1, cutoff=0)
            if not nearest:
                return "unknown key. Remove it."
            return f'unknown key. The nearest valid one is "{nearest[0]}" (valid here: {", ".join(valid)}).'
        case "missing" | "too_short" if location[-1] in ("approvals", "approvers"):
            return (
                "nobody may approve yet. List Slack user or user-group ids under [approvals], "
                f'as in approvers = ["U012AB3CD"]. {FINDING_IDS}'
            )
        case "missing":
            required_table = _keys_at(root, location)
            return f"missing. Add a [{_key(location)}] section." if required_table else "missing. Add it."
        case "too_short":
            return "give at least one value."
        case "tuple_type" | "list_type":
            if _keys_at(root, (*location, 0)):
                return f"start each entry with double brackets: [[{_key(location)}]]."
            return 'write a list in square brackets, such as ["one", "two"].'
        case "model_type" | "dict_type":
            return f"write a table of keys here, not {mistake['input']!r}."
        case "value_error":
            return mistake["msg"].removeprefix("Value error, ")
        case _:
            return f"{mistake['msg'].removeprefix('Input ')}, not {mistake['input']!r}."


def _keys_at(kind: object, location: Location) -> list[str]:
    """The keys of the section that `location` leads to within a type, if it leads to one."""
    arguments = get_args(kind)
    if get_origin(kind) in (Annotated, Union, UnionType):
        return [key for option in arguments for key in _keys_at(option, location)]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
        return _keys_at(fields.get(str(location[0])), location[1:]) if location else list(fields)
    return [key for item in arguments for key in _keys_at(item, location[1:])] if location else []
