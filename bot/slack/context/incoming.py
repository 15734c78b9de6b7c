"""Slack's markup, blocks and attachments, turned back into plain text."""

import re
from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from nod.data import Json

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


PARTS = ("title", "label", "text", "fields", "elements", "element", "accessory", "blocks")
INLINE = ("rich_text_section", "rich_text_preformatted", "rich_text_quote")


def flatten(message: Json, name_of: Callable[[str], str]) -> str:
    text, blocks = message.get("text") or "", message.get("blocks") or []
    if text and not message.get("bot_id"):
        # A person's rich text only repeats their text, which keeps its code fences.
        blocks = [block for block in blocks if block.get("type") != "rich_text"]
    shown = markup(blocks)
    attached = map(attachment, message.get("attachments") or ())
    return as_typed(lines(["" if text in shown else text, shown, *attached]), name_of).strip()


def attachment(item: Json) -> str:
    fields = (
        ": ".join(str(field[key]) for key in ("title", "value") if field.get(key) not in (None, ""))
        for field in item.get("fields") or ()
    )
    title = link(item.get("title_link"), item.get("title"))
    body = lines([title, item.get("text"), *fields, markup(item.get("blocks"))])
    return lines(
        [item.get("pretext"), item.get("author_name"), body or item.get("fallback"), item.get("footer")]
    )


def markup(node: Any) -> str:
    """Blocks, restated in the markup of a message's text."""
    match node:
        case list():
            return lines(map(markup, node))
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "link", "url": str(url)}:
            return link(url, escape(node.get("text") or "", quote=False))
        case {"text": str(text)}:
            return escape(text, quote=False)
        case {"type": "button"}:
            return f"[button: {link(node.get('url'), markup(node.get('text')))}]"
        case {"type": "image"}:
            return f"[image, not shown: {escape(node.get('alt_text') or '', quote=False)}]"
        case {"type": "user", "user_id": id}:
            return f"<@{id}>"
        case {"type": "usergroup", "usergroup_id": id}:
            return f"<!subteam^{id}>"
        case {"type": "channel", "channel_id": id}:
            return f"<#{id}>"
        case {"type": "broadcast", "range": who}:
            return f"<!{who}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "date"}:
            return str(node.get("fallback") or node.get("timestamp"))
        case {"type": "table", "rows": rows}:
            return lines(" | ".join(map(markup, row)) for row in rows)
        case {"type": kind, "elements": elements} if kind in INLINE:
            return "".join(map(markup, elements))
        case dict():
            return markup([node.get(part) for part in PARTS])
    return ""


def link(url: str | None, label: str | None) -> str:
    return f"{label} ({url})" if url and label and url != label else label or url or ""


def lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))
