"""CEL: a rule's `when` and `lock`, and a trigger's `when`."""

import json
import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any

import regex

from nod.config.values import (
    SLACK_ID,
    channel_id,
    slack_id,
)
from nod.data import Json
from nod.groups import ROTA
from nod.masking import mask

VARIABLES = "args, tool, reads, requester, groups, channel, origin, sources, runbook, alert and now"

QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
ID_COMPARISON = re.compile(
    rf"(?<![\w.])(?P<left>requester|channel)\s*(?:[=!]=\s*{QUOTED}|in\s*\[[^\]]*\])"
    rf"|{QUOTED}\s*(?:[=!]=|in)\s*(?P<right>requester|channel|groups)\b(?![.(])"
)
MEMBERSHIP = re.compile(rf'"(S\w+|{ROTA}[\w-]+)"\s*in\s*groups\b')


def with_clean_ids(source: str) -> str:
    """Normalises the Slack ids in a condition. As pasted they might never match, and so skip a deny rule."""

    def cleaned(comparison: re.Match[str]) -> str:
        clean = channel_id if "channel" in (comparison["left"], comparison["right"]) else slack_id
        return re.sub(QUOTED, lambda id: f'"{id[0][1:-1] and clean(id[0][1:-1])}"', comparison[0])

    return ID_COMPARISON.sub(cleaned, source)


def groups_in(source: str) -> list[str]:
    """The groups that a condition with clean ids asks about. "STAGING" is not one."""
    groups, rest = MEMBERSHIP.findall(source), MEMBERSHIP.sub("", source)
    if re.search(r"(?<![\w.])groups\b", rest):  # used another way, as in a macro: any id may be a group
        groups += filter(SLACK_ID.fullmatch, re.findall(r"""["'](S\w+)["']""", rest))
        groups += re.findall(rf"""["']({ROTA}[\w-]+)["']""", rest, re.IGNORECASE)
    return groups


TEXT = r"""[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
ARGUMENT = re.compile(
    r"(?<![\w.])args\s*\.\s*(\w+)\b(?!\s*\()"
    r"""|(?<![\w.])args\s*\[\s*["']([\w-]+)["']\s*\]"""
    r"""|(?:^|[(&|?:])\s*["']([\w-]+)["']\s*in\s+args\b(?!\s*[.\[])"""
    rf"|{TEXT}|//.*"  # passed over
)


def arguments_in(source: str) -> list[str]:
    """The names of the arguments that a condition spells out."""
    return [name for found in ARGUMENT.findall(source) for name in found if name]


RUNBOOK = re.compile(
    rf"(?<![\w.])runbook\s*([=!]=\s*{QUOTED}|in\s*\[[^\]]*\])|({QUOTED})\s*[=!]=\s*runbook\b(?![.(])"
    rf"|{TEXT}|//.*"  # passed over
)


def runbooks_named_in(source: str) -> list[str]:
    compared = " ".join(part for found in RUNBOOK.findall(source) for part in found)
    return [name[1:-1] for name in dict.fromkeys(re.findall(QUOTED, compared)) if name[1:-1]]


def may_read(source: str, arguments: Collection[str]) -> bool:
    """Whether a condition names one of these arguments, or uses `args` in a way that could reach any."""
    whole = re.search(r"""(?<![\w.])args\b(?!\s*(\.\s*\w+\b(?!\s*\()|\[\s*["']))""", source)
    return bool(arguments) and bool(whole or set(arguments_in(source)) & set(arguments))


LABEL = re.compile(
    r"""(?<![\w.])alert\b(?:\s*\.\s*(\w+)\b(?!\s*\()|\s*\[\s*["']([^"']+)["']\s*\]|())"""
    r"""|["']([^"']+)["']\s*in\s+alert\b(?!\s*[.\[])"""
    rf"|{TEXT}|//.*"  # passed over
)


def may_read_label(source: str, labels: Collection[str]) -> bool:
    """Whether a condition names one of these labels, or uses `alert` in a way that could reach any."""
    named = (found[found.lastindex] for found in LABEL.finditer(source) if found.lastindex)
    return bool(labels) and any(name in labels or not name for name in named)


PRESENCE = regex.compile(
    rf"""(?<![\w.])has\s*(?P<field>\((?:{TEXT}|[^()"']|(?&field))*\))"""
    rf"|(?<=(?:^|[(&|?:,])\s*)(?P<key>{TEXT})\s*in\s+args\b(?!\s*[.\[])"
    rf"|{TEXT}|//.*"  # passed over
)


def with_null_absent(source: str) -> str:
    """A tool cannot tell null from a parameter that was left at None, so `has` and `in` must not either."""

    def rewritten(found: regex.Match[str]) -> str:
        value = found["field"] or (found["key"] and f"args[{found['key']}]")
        return f"({found[0]} && dyn({value}) != null)" if value else found[0]

    return PRESENCE.sub(rewritten, source)


def literal(value: object) -> str:
    """A JSON value in CEL, on one line of printable characters."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    return '"' + "".join(map(_spelled, value)) + '"'


def _spelled(character: str) -> str:
    if character.isprintable() or character in "\n\r\t":
        return json.dumps(character, ensure_ascii=False)[1:-1]
    return f"\\U{ord(character):08x}"


class ConditionFailed(Exception):
    pass


@cache
def environment(over: str) -> Any:
    """It declares a rule's variables, or else the one that is named."""
    # Imported here because it takes 9 MB, and many configs have no condition.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    text = cel.Type.STRING
    variables = {"args": cel.Type.Map(text, cel.Type.DYN), "now": cel.Type.TIMESTAMP, "reads": cel.Type.BOOL}
    variables |= dict.fromkeys(("groups", "sources"), cel.Type.List(text))
    variables |= dict.fromkeys(("tool", "requester", "channel", "origin", "runbook"), text)
    variables["alert"] = cel.Type.Map(text, text)
    return cel.NewEnv(
        variables={over: cel.Type.DYN} if over else variables, extensions=[ext_strings.ExtStrings()]
    )


@lru_cache(maxsize=4096)
def compiled(source: str, over: str = "", null_is_absent: bool = False) -> Any:
    try:
        return environment(over).compile(with_null_absent(source) if null_is_absent else source)
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
        raise ValueError(f"this is not a valid CEL condition over {over or VARIABLES}: at {reason}") from None


def evaluate(source: str, variables: Json, over: str = "", null_is_absent: bool = False) -> object:
    try:
        result = compiled(source, over, null_is_absent).eval(data=variables)
        value = result.value()
    except Exception as error:
        raise ConditionFailed(mask(str(error))[:200]) from None
    if result.type().name() == "ERROR":
        if "sources" not in variables and '"sources"' in str(value):
            raise ConditionFailed("a conversation is quoted here whose sources Nod no longer knows")
        if "alert" not in variables and '"alert"' in str(value):
            raise ConditionFailed("the alerts disagree on a label that it reads")
        raise ConditionFailed(mask(str(value))[:200])
    return value


def holds(source: str, variables: Json, over: str = "", null_is_absent: bool = False) -> bool:
    if not isinstance(value := evaluate(source, variables, over, null_is_absent), bool):
        raise ConditionFailed("it is not true or false")
    return value


def compiles(source: str, over: str = "") -> str:
    source = source if over else with_clean_ids(source)
    if compiled(source, over).return_type().name() not in ("BOOL", "DYN"):
        example = f'{over}.status == "ok"' if over else 'args.unit != "db"'
        raise ValueError(f"a condition must be true or false, such as '{example}'")
    return source


def names_a_lock(source: str) -> str:
    if compiled(source).return_type().name() not in ("STRING", "INT", "DYN"):
        raise ValueError(
            "a lock is named by text or a whole number, such as 'args.service' or '\"database\"'"
        )
    return source
