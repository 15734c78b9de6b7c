"""Slack's markup, blocks and attachments, turned back into plain text."""

import json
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


def without_mention(markup: str, user: str) -> str:
    mention = rf"<@{user}(\|[^>]*)?>"
    return re.sub(rf"\A\s*{mention}[\s:,]*|{mention}\s*\Z", "", markup).strip()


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


# Of any other block, every part is read, so that a kind which Slack adds is not skipped.
WORDS = (
    "title",
    "subtitle",
    "subtext",
    "caption",
    "description",
    "status",
    "body",
    "details",
    "output",
    "title_url",
)
UNSEEN = ("confirm", "options", "option_groups", "placeholder")
INLINE = ("rich_text_section", "rich_text_preformatted", "rich_text_quote")


def flatten(message: Json, name_of: Callable[[str], str]) -> str:
    return as_typed(whole(message), name_of).strip()


def whole(message: Json) -> str:
    text, rest = message.get("text") or "", besides_text(message)
    return lines(["" if text in markup(own_blocks(message)) else text, rest])


def besides_text(message: Json) -> str:
    return lines([markup(own_blocks(message)), *map(attachment, message.get("attachments") or ())])


def own_blocks(message: Json) -> list[Json]:
    """A person's rich text only repeats their text, which keeps its code fences."""
    typed = message.get("text") and not message.get("bot_id")
    return [
        block for block in message.get("blocks") or () if not (typed and block.get("type") == "rich_text")
    ]


def attachment(item: Json) -> str:
    fields = (
        ": ".join(str(field[key]) for key in ("title", "value") if field.get(key) not in (None, ""))
        for field in item.get("fields") or ()
    )
    forwarded = [
        each.get("message", {}) | {"text": item.get("text")} for each in item.get("message_blocks") or ()
    ]
    body = lines(
        [
            link(item.get("title_link"), item.get("title")),
            lines(map(whole, forwarded)) or item.get("text"),
            *fields,
            markup(item.get("blocks")),
            *map(attachment, item.get("attachments") or ()),
        ]
    )
    return lines(
        [
            "[forwarded message]" if item.get("is_share") else "",
            item.get("pretext"),
            link(item.get("author_link"), item.get("author_name")),
            body or item.get("fallback"),
            *(f"[image: {item[key]}]" for key in ("image_url", "thumb_url") if item.get(key)),
            markup(item.get("actions")),
            link(item.get("from_url"), item.get("footer")),
        ]
    )


def markup(node: Any) -> str:
    """Blocks, restated in the markup of a message's text."""
    match node:
        case list():
            return lines(map(markup, node))
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "button"}:
            return f"[button: {link(node.get('url'), label(node.get('text')))}]"
        case {"type": "image"}:
            return f"[image: {link(node.get('image_url'), label(node.get('title') or node.get('alt_text')))}]"
        case {"url": str(url)}:
            return link(url, label(node.get("text")))
        case {"text": str(text)}:
            return label(text)
        case {"type": "raw_number", "value": number}:
            return str(number)
        case {"chart": chart}:
            return lines([label(node.get("title")), label(json.dumps(chart, ensure_ascii=False))])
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
        case {"rows": list(rows)}:
            return lines([label(node.get("caption")), *(" | ".join(map(markup, row)) for row in rows)])
        case {"type": kind, "elements": elements} if kind in INLINE:
            return "".join(map(markup, elements))
        case dict():
            parts = (key for key in node if key not in UNSEEN)
            return lines(label(node[key]) if key in WORDS else markup(node[key]) for key in parts)
    return ""


def label(words: Any) -> str:
    """Blocks give their words as a bare string or as an object."""
    return escape(words, quote=False) if isinstance(words, str) else markup(words)


def link(url: str | None, words: str | None) -> str:
    return f"{words} ({url})" if url and words and url != words else words or url or ""


def lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))
