"""Read nod.toml and the .env beside it, and say what is wrong in their author's terms."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Union, get_args, get_origin

from dotenv import load_dotenv
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nod.config import snapshot
from nod.config.environment import drop_curly_quotes
from nod.config.rules import NO_APPROVERS, STAND_IN
from nod.config.schema import Config
from nod.config.values import written_path
from nod.errors import SetupError
from nod.masking import OWN_VARIABLES

Location = tuple[int | str, ...]


def config_path() -> Path:
    return written_path("NOD_CONFIG", os.environ.get("NOD_CONFIG", "").strip() or "nod.toml").absolute()


def load_config(path: Path | None = None, stand_in: bool = False) -> Config:
    """It also adds the variables in .env to os.environ, where those already set win.

    With `stand_in`, one person approves for everyone, so the file need name no approvers.
    """
    path = (path or config_path()).absolute()
    if not snapshot.files():  # A restart is given the variables as they were.
        load_variables(path)
    with mistakes_explained(path, Config):
        tables = tomllib.loads(snapshot.read(path).decode("utf-8-sig"))
        if stand_in and isinstance(approvals := tables.setdefault("approvals", {}), dict):
            approvals.setdefault("approvers", [])
        config = Config.model_validate(tables, context=STAND_IN if stand_in else None)
    config._folder = path.parent
    drop_curly_quotes(config.secret_variables)
    return config


@contextmanager
def mistakes_explained(path: Path, root: type[BaseModel]) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise SetupError(
            f"{path} does not exist. Run `nod init` to write it, or set NOD_CONFIG to your config file."
        ) from None
    except (OSError, UnicodeDecodeError) as error:
        raise _unreadable(path, error) from None
    except tomllib.TOMLDecodeError as error:
        curly = re.search(r"[=\[,]\s*[\u2018-\u201f]", path.read_text(encoding="utf-8-sig"))
        fix = "Make its curly quotes straight." if curly else "Correct it there."
        raise SetupError(f"{path} is not valid TOML: {error}. {fix}") from None
    except ValidationError as error:
        raise SetupError("\n  ".join([f"{path} needs correcting:", *explain(error, root)])) from None


def load_variables(config: Path) -> None:
    path = config.parent / ".env"
    try:
        load_dotenv(path, override=False, interpolate=False, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    drop_curly_quotes((*OWN_VARIABLES, "REDIS_URL"))


def _unreadable(path: Path, error: Exception) -> SetupError:
    return SetupError(f"{path} cannot be read: {error}. It must be a UTF-8 text file that you may open.")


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
        case "missing" if location[-1] in ("approvals", "approvers"):
            return NO_APPROVERS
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
        # A section's own key is not also the NAME of a table beside it.
        owners = [each for each in arguments if location and location[0] in getattr(each, "model_fields", ())]
        return [key for option in owners or arguments for key in _keys_at(option, location)]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
        return _keys_at(fields.get(str(location[0])), location[1:]) if location else list(fields)
    return [key for item in arguments for key in _keys_at(item, location[1:])] if location else []
