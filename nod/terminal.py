"""Show other people's text in a terminal without letting it act there."""

import json
import re

# Colours and cursor moves; links and titles; character sets. Each is bounded, for the sake of streams.
ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0AB]|[78=>])"
)
UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b\n]{0,2048}\x1b?|[()])?\Z")


def without_escapes(text: str) -> str:
    """What a program wrote for a terminal, as plain text."""
    return ESCAPE.sub("", text)


def printable(text: str, keep: str = "") -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else json.dumps(c)[1:-1] for c in text)


def as_json(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def show(line: str = "") -> None:
    print(printable(line))
