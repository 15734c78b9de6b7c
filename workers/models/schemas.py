"""A tool's parameters, as providers accept them. Calls are checked against the tool's own schema."""

import re
import threading
from copy import deepcopy

from cachetools import LRUCache, cached

from nod.conversation.turns import Prompt
from nod.data import Json
from nod.json_schema import parts_of

LONGEST_IN_A_GRAMMAR = 1000


# By identity, which is quick. Each entry keeps its prompt alive, so that no other can get the same id.
@cached(LRUCache(32), key=lambda prompt, openai_style: (id(prompt), openai_style), lock=threading.Lock())
def _fitted_once(prompt: Prompt, openai_style: bool) -> tuple[Prompt, Prompt]:
    tools = tuple(
        tool.model_copy(update={"parameters": fitted(tool.parameters, openai_style)}) for tool in prompt.tools
    )
    return prompt, prompt.model_copy(update={"tools": tools})


def with_fitted_tools(prompt: Prompt, *, openai_style: bool) -> Prompt:
    """Done on the way out, since a change to a tool's definition would ask its waiting cards again."""
    return _fitted_once(prompt, openai_style)[1]


def fitted(schema: Json, openai_style: bool) -> Json:
    schema = deepcopy(schema)
    for part in parts_of(schema):
        # llama.cpp makes a grammar of the schema, and refuses an unanchored pattern or a long maxLength.
        pattern = part.get("pattern", "^$")
        if not is_portable(pattern) or (openai_style and (pattern[:1], pattern[-1:]) != ("^", "$")):
            part["description"] = f"{part.get('description', '')} Must match {part.pop('pattern')}".strip()
        if openai_style and part.get("maxLength", 0) > LONGEST_IN_A_GRAMMAR:
            most = f"At most {part.pop('maxLength')} characters."
            part["description"] = f"{part.get('description', '')} {most}".strip()
        if not all(map(is_portable, part.get("patternProperties", ()))):
            del part["patternProperties"]
            part.pop("additionalProperties", None)
        if openai_style and "array" in part.get("type", "") and not isinstance(part.get("items"), dict):
            places = part.get("prefixItems", [])
            kinds = [kind for at, kind in enumerate(places) if kind not in places[:at]]
            part["items"] = {"anyOf": kinds} if len(kinds) > 1 else next(iter(kinds), {})
    return schema


def is_portable(pattern: str) -> bool:
    r"""A provider may refuse the whole request for syntax that its own engine lacks, such as \p{L}."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True
