"""Slack's message markup: entities, and the <…> tokens for links and mentions."""

import re
from collections.abc import Mapping
from typing import Any

_HOST = r"(?:[a-z0-9][a-z0-9-]{0,62}\.){1,8}(?:com|org|net|io|dev|app|ai|co|edu|gov|cloud)"
_TAIL = r"[^\s<>|`]*[^\s<>|`.,;:!?)'\"]"
LINK = re.compile(
    rf"(?P<url>https?://{_TAIL})|(?<![\w@./-])(?P<host>{_HOST}(?![\w-]|\.\w)(?::\d+)?(?:/{_TAIL})?)", re.I
)
BROADCASTS = ("here", "channel", "everyone")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def from_typed(typed: str, user_ids_by_name: Mapping[str, str]) -> str:
    mentions = {word: f"<!{word}>" for word in BROADCASTS}
    mentions |= {name.lower(): f"<@{user}>" for name, user in user_ids_by_name.items()}
    names = "|".join(re.escape(name) for name in sorted(mentions, key=len, reverse=True))

    def token(match: re.Match[str]) -> str:
        if match["name"]:
            return mentions.get(match["name"].lower(), match[0])
        found = escape(match[0])
        if match["url"]:
            return f"<{found}>"
        return f"<http://{found}|{found}>" if match["host"] else found

    return re.sub(rf"{LINK.pattern}|(?<!\w)@(?P<name>{names})(?!\w)|[&<>]", token, typed, flags=re.I)


def as_rich_text(text: str) -> list[dict[str, Any]]:
    """The blocks that Slack's composer sends along with a person's text."""
    elements = [_element(part) for part in re.split(r"(<[^<>]+>)", text) if part]
    return [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}]


def _element(part: str) -> dict[str, Any]:
    target, _, label = part[1:-1].partition("|")
    if part.startswith("<@"):
        return {"type": "user", "user_id": target[1:]}
    if part.startswith(("<http", "<mailto:")):
        return {"type": "link", "url": unescape(target), "text": unescape(label or target)}
    return {"type": "text", "text": unescape(part)}
