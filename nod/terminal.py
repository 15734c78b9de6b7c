"""Show other people's text in a terminal without letting it act there."""

import json


def printable(text: str, keep: str = "") -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else json.dumps(c)[1:-1] for c in text)


def as_json(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def show(line: str = "") -> None:
    print(printable(line))
