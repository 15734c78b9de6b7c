"""A tool's own undo and check, as its code computes them or as its config spells them out."""

import re
from collections.abc import Callable
from typing import Any

from nod.config.conditions import TEXT, literal
from nod.config.params import ABSENT, filled, names_in, pieces, strings_in
from nod.data import Json, parse_json
from workers.tools.output import capped
from workers.tools.tool import CannotCompute, Result


def companion_in(result: Result) -> Json | None:
    """Takes the JSON that a function, a program or a server gave. No output means that there is none."""
    if (value := json_in(result)) is None or isinstance(value, dict):
        return value
    raise CannotCompute(f"It gave {capped(result.text, 200)}, and not a call.")


def json_in(result: Result) -> Any:
    if result.outcome != "ok":
        raise CannotCompute(capped(result.text, 300))
    try:
        return None if result.empty else parse_json(result.text)
    except (ValueError, RecursionError):
        return result.text.strip()


def from_config(written: Any, values: Json, fetch: Callable[[Any], Result]) -> Json | None:
    """A table is the call itself, with templates. Anything else is a command or an address that gives it."""
    if not isinstance(written, dict):
        return None if written is None else companion_in(fetch(written))
    call = {key: part for key, part in written.items() if key != "before"}
    if "before" in written:
        before = json_in(fetch(written["before"]))
        wanted = (name for name in names_in([*strings_in(call)]) if name.partition(".")[0] == "before")
        values = values | {name: found_in(before, name) for name in wanted}
    if "until" in call:
        call["until"] = filled_condition(call["until"], values)
    arguments = filled(call.get("arguments", {}), values)
    return call | {"arguments": {} if arguments is ABSENT else arguments}


def filled_condition(template: str, values: Json, unknown: Callable[[str], str] = lambda name: "null") -> str:
    """A value goes in as a literal, so that it cannot change the condition. Raises ValueError."""
    parts = pieces(template)
    outline = "".join(text + "\0" * bool(name) for text, name in parts)
    if any("\0" in quoted for quoted in re.findall(rf"\"{{3}}[\s\S]*|'{{3}}[\s\S]*|{TEXT}|//.*", outline)):
        raise ValueError("a placeholder in until is quoted for you, so take it out of its quotes.")
    return "".join(
        text + ("" if not name else literal(values[name]) if name in values else unknown(name))
        for text, name in parts
    )


def found_in(value: Any, path: str) -> Any:
    for key in path.split(".")[1:]:
        listed = isinstance(value, list) and re.fullmatch(r"\d+", key) and int(key) < len(value)
        value = value[int(key)] if listed else value.get(key) if isinstance(value, dict) else None
    if value is None:
        raise CannotCompute(f"What was read has no {path}.")
    return value
