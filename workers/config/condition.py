"""A rule's `when`: a CEL expression."""

import re
from functools import cache
from typing import Any

from workers.base import Json
from workers.config.values import SLACK_ID, channel_id, slack_id

VARIABLES = "args, tool, requester, groups, channel and now"

QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
ID_COMPARISON = re.compile(
    rf"(?<![\w.])(?P<left>requester|channel)\s*(?:[=!]=\s*{QUOTED}|in\s*\[[^\]]*\])"
    rf"|{QUOTED}\s*(?:[=!]=|in)\s*(?P<right>requester|channel|groups)\b(?![.(])"
)
MEMBERSHIP = re.compile(r'"(S\w+)"\s*in\s*groups\b')


def with_clean_ids(source: str) -> str:
    """An id in lower case, a pasted mention or a name would never be equal, and a deny rule never apply."""

    def cleaned(comparison: re.Match[str]) -> str:
        clean = channel_id if "channel" in (comparison["left"], comparison["right"]) else slack_id
        return re.sub(QUOTED, lambda id: f'"{id[0][1:-1] and clean(id[0][1:-1])}"', comparison[0])

    return ID_COMPARISON.sub(cleaned, source)


def groups_in(source: str) -> list[str]:
    """The user groups that a condition with clean ids asks about. "STAGING" is not one."""
    groups, rest = MEMBERSHIP.findall(source), MEMBERSHIP.sub("", source)
    if re.search(r"(?<![\w.])groups\b", rest):  # in a macro, say, where any id may be meant
        groups += filter(SLACK_ID.fullmatch, re.findall(r"""["'](S\w+)["']""", rest))
    return groups


class ConditionFailed(Exception):
    pass


@cache
def compile_condition(source: str) -> Any:
    # Imported here because it takes 9 MB, and many configs have no condition.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    text = cel.Type.STRING
    variables = {
        "args": cel.Type.Map(text, cel.Type.DYN),
        "groups": cel.Type.List(text),
        "now": cel.Type.TIMESTAMP,
    }
    variables |= dict.fromkeys(("tool", "requester", "channel"), text)
    try:
        program = cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()]).compile(source)
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
        raise ValueError(f"this is not a valid CEL condition over {VARIABLES}: at {reason}") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError("a condition must be true or false, such as 'args.unit != \"db\"'")
    return program


def holds(source: str, variables: Json) -> bool:
    try:
        result = compile_condition(source).eval(data=variables)
        value = result.value()
    except Exception as error:
        raise ConditionFailed(str(error)[:200]) from None
    if not isinstance(value, bool):
        raise ConditionFailed(
            str(value)[:200] if result.type().name() == "ERROR" else "it is not true or false"
        )
    return value
