"""From a tool's result to a reading. Whatever is missing, partial or unreadable is neither true nor false."""

import json
import math
import re
from typing import Any

from nod.conversation.values import Reading
from nod.data import MAX_DEPTH
from nod.masking import mask
from nod.policy.checks import PATH, comparisons, subject_of
from nod.text import brief_value, on_one_line
from workers.checks.condition import TEXT, evaluate
from workers.tools.output import CUT_NOTICE
from workers.tools.tool import Result

LONGEST = 300
ABSENT = object()


def read(condition: str, result: Result) -> Reading:
    if result.outcome != "ok":
        return cannot_tell(result.text, malformed=result.rejected)
    if result.incomplete or CUT_NOTICE in result.text:
        return cannot_tell(result.incomplete or "The result was cut to tools.output_kept.")
    value, bare = value_in(result, condition), TEXT.sub("", condition)
    if result.empty and "result" in bare and not re.search(r"""(?<!\w)(""|'')|\bsize\(""", condition):
        return cannot_tell("The tool returned nothing.")
    # A null or a NaN is left out, so that a condition which reads one cannot be evaluated.
    with_nan, without = (
        cleaned(value, nan, null=bool(re.search(r"\bnull\b", bare))) for nan in (True, False)
    )
    if without is ABSENT:
        return cannot_tell(f"The result is {brief_value(value)}, which is no data.")
    seen = values_read(bare, with_nan)
    first, *others = evaluate(condition, without, *[with_nan] * (json.dumps(with_nan) != json.dumps(without)))
    if first[0] != "value":
        return cannot_tell(
            f"The condition could not be evaluated: {first[1]}. {seen}", malformed=first[0] == "malformed"
        )
    if any(other != first for other in others) or mismatched(condition, without):
        return cannot_tell(f"The condition compares values of different kinds, or a NaN. {seen}")
    return Reading(verdict="true" if first[1] else "false", text=on_one_line(seen, LONGEST))


def cannot_tell(why: str, malformed: bool = False) -> Reading:
    return Reading(verdict="unknown", text=on_one_line(mask(why), LONGEST), malformed=malformed)


def value_in(result: Result, condition: str) -> Any:
    """A lone number or boolean stays text if the condition takes it for text, as it would a version."""
    text = "" if result.empty else result.text.strip().removeprefix("\ufeff")
    try:
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return text
    if text[end:] and not result.structured:  # Remarks may follow a structured result.
        return text
    as_text = not isinstance(value, dict | list | str | None) and value == value and TEXT.search(condition)
    return text if as_text else value


def cleaned(value: Any, nan: bool, null: bool, depth: int = MAX_DEPTH) -> Any:
    """CEL refuses a whole value for one part that it cannot hold, even a part that the condition never reads."""
    if isinstance(value, dict | list) and not depth:
        return ABSENT
    if isinstance(value, dict):
        pairs = ((as_text(key), cleaned(item, nan, null, depth - 1)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not ABSENT}
    if isinstance(value, list):
        items = [item if item is None else cleaned(item, nan, null, depth - 1) for item in value]
        return ABSENT if any(item is ABSENT for item in items) else items
    if value is None:
        return None if null else ABSENT
    if value == "NaN" or (isinstance(value, float) and math.isnan(value)):
        return value if nan else ABSENT
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return float(str(value))
    return as_text(value) if isinstance(value, str) else value


def as_text(text: str) -> str:
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def at(path: str, value: Any) -> Any:
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        try:
            value = value[name or int(index)] if isinstance(value, dict | list) else ABSENT
        except (LookupError, TypeError):
            return ABSENT
    return value


def values_read(bare: str, value: Any) -> str:
    """Says what the result holds at each path that the condition names."""
    paths = dict.fromkeys(re.findall(rf"(?<![\w.])({PATH})\b(?!\()|(?<![\w.])({PATH})(?<=\])", bare))
    found = ((path, at(path, value)) for pair in paths for path in [max(pair, key=len)])
    said = [
        f"{subject_of(path)} is {'missing' if each is ABSENT else brief_value(each)}" for path, each in found
    ]
    return ", ".join(said[:4]) or "the tool answered"


def mismatched(condition: str, value: Any) -> bool:
    """In CEL, "0" is simply not equal to 0, which would pass or fail a check for the wrong reason."""

    def kind(each: object) -> type:
        return float if type(each) is int else type(each)

    for path, _, literal in comparisons(condition):
        wanted = str if literal[0] in "\"'" else bool if literal in ("true", "false") else float
        if (found := at(path, value)) is not ABSENT and kind(found) is not wanted:
            return True
    return False
