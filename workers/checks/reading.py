"""From a tool's result to a reading. Whatever is missing, partial or unreadable is neither true nor false."""

import json
import re
from typing import Any

from nod.conversation.values import Reading
from nod.data import MAX_DEPTH
from nod.masking import mask
from nod.policy.checks import LASTING_LABELS, PATH, subject_of
from nod.text import brief_value, on_one_line
from workers.checks.condition import evaluate, tokens_in
from workers.checks.evaluator import TEXT
from workers.tools.output import CUT_NOTICE
from workers.tools.tool import Result

LONGEST = 300
NOTHING = "The tool returned nothing."
ABSENT = object()
WEB_PAGE = re.compile(
    r"(?:<\?xml[^>]*>|(?><!--.*?-->)|\s)*+<(?:!doctype\s+html|html|head|body)[\s>]", re.I | re.S
)


def read(condition: str, result: Result) -> Reading:
    if result.outcome != "ok":
        return cannot_tell(result.text, malformed=result.rejected)
    if result.incomplete or CUT_NOTICE in result.text:
        return cannot_tell(result.incomplete or "The result was cut to tools.output_kept.")
    tokens, value = tokens_in(condition), value_in(result)
    texts = [token for token in tokens if TEXT.fullmatch(token)]
    nothing = not text_of(result) and "result" in tokens
    if nothing and not {'""', "''", "size"} & set(tokens):
        return cannot_tell(NOTHING)
    if "result" in tokens and WEB_PAGE.match(text_of(result)) and not any("<" in text for text in texts):
        return cannot_tell(
            "The result is a web page, such as a proxy's login. To check a page, look for a tag in it."
        )
    if (data := cleaned(value, null="null" in tokens)) is ABSENT or data != data:
        return cannot_tell(f"The result is {brief_value(value)}, which is no data.")
    forms = [data]
    if isinstance(data, int | float):  # A lone number may be meant as text, as a version is.
        forms.insert(0 if texts else 1, as_text(text_of(result)))
    answers = evaluate(condition, *forms)
    used = next((n for n, (kind, _) in enumerate(answers) if kind == "value"), 0)
    kind, answer = answers[used]
    seen = values_read(TEXT.sub("", condition), forms[used])
    if kind != "value":
        return cannot_tell(
            f"The condition could not be evaluated: {answer}. {seen}", malformed=kind == "malformed"
        )
    if nothing and not answer:
        return cannot_tell(NOTHING)
    return Reading(
        verdict="true" if answer else "false", text=on_one_line(seen, LONGEST), series=series_in(data)
    )


def series_in(value: Any) -> tuple[str, ...]:
    """Names each series of a query's answer by the labels that its successor would have too."""
    found = at("result.series", value)
    labels = (at("each.labels", each) for each in found) if isinstance(found, list) else ()
    return tuple(
        ", ".join(f"{name}={each[name]}" for name in LASTING_LABELS if name in each)
        for each in labels
        if isinstance(each, dict)
    )


def cannot_tell(why: str, malformed: bool = False) -> Reading:
    return Reading(verdict="unknown", text=on_one_line(mask(why), LONGEST), malformed=malformed)


def text_of(result: Result) -> str:
    return "" if result.empty else result.text.strip().removeprefix("\ufeff").strip()


def value_in(result: Result) -> Any:
    text = text_of(result)
    try:
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return text
    return text if text[end:] and not result.structured else value  # Remarks may follow a structured result.


def cleaned(value: Any, null: bool, depth: int = MAX_DEPTH) -> Any:
    """CEL refuses a whole value for one part that it cannot hold, even a part that the condition never reads.

    A null field counts as missing, unless the condition speaks of null.
    """
    if isinstance(value, dict | list) and not depth:
        return ABSENT
    if isinstance(value, dict):
        pairs = ((as_text(key), cleaned(item, null, depth - 1)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not ABSENT}
    if isinstance(value, list):
        items = [item if item is None else cleaned(item, null, depth - 1) for item in value]
        return ABSENT if any(item is ABSENT for item in items) else items
    if value is None:
        return None if null else ABSENT
    if value == "NaN":
        return float(value)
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
