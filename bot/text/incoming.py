"""Slack's markup, turned back into what the person typed."""

import re
from collections.abc import Callable

TOKEN = re.compile(r"<([^<>]+)>")
AUTOMATIC_SCHEMES = ("", "http://", "https://", "mailto:", "tel:")


def as_typed(markup: str, name_of: Callable[[str], str]) -> str:
    parts = TOKEN.split(markup)  # text and tokens in turn
    return "".join(token(part, name_of) if index % 2 else plain(part) for index, part in enumerate(parts))


def plain(text: str) -> str:
    return (
        text.replace("\N{NO-BREAK SPACE}", " ")
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
    )


def token(content: str, name_of: Callable[[str], str]) -> str:
    target, _, label = plain(content).partition("|")
    if target.startswith("@"):
        return f"@{name_of(target[1:])} ({target[1:]})"
    if target.startswith("#"):
        return f"#{label or target[1:]}"
    if target.startswith("!date^"):
        return label or target
    if target.startswith("!"):
        return "@" + (label.removeprefix("@") or target[1:].removeprefix("subteam^"))
    if not label:
        return target.removeprefix("mailto:")
    if any(target == scheme + label for scheme in AUTOMATIC_SCHEMES):
        return label
    return f"{label} ({target})"
