"""`run TOOL name=value …`: one call that a person typed, with no model."""

import re
from collections.abc import Mapping

from workers.base import TOO_DEEP, too_deep
from workers.journal.events import Commanded
from workers.tools.tool import InvalidArguments, Tool
from workers.tools.typed import parse_words, typed_arguments

RUN = re.compile(r"(?i:run)\s+`?([\w-]+)`?(?:\s+(.*))?", re.DOTALL)


def as_command(text: str, tools: Mapping[str, Tool]) -> Commanded | None:
    typed = RUN.fullmatch(text)
    if not typed or typed[1] not in tools:
        return None
    try:
        arguments = typed_arguments(tools[typed[1]].definition.spec.parameters, parse_words(typed[2] or ""))
    except InvalidArguments as error:
        return Commanded(tool=typed[1], unreadable=str(error))
    if too_deep(arguments):
        return Commanded(tool=typed[1], unreadable=TOO_DEEP)
    return Commanded(tool=typed[1], arguments=arguments)
