"""The last resort for a message that Slack refuses: its limit on size is not documented, and varies."""

from typing import Any

from bot.slack.views.blocks import APPROVE, GRANT, LABELS, MENU, REVIEW, context, plain_text, span
from nod.data import Json
from nod.text import shorten

ROOM, LINES, SPANS = 4000, 10, 16
NOTE = "Slack refused this message at its full length, so parts of it are cut."


def abridged(blocks: list[Json]) -> list[Json]:
    words = [block for block in blocks if block["type"] != "actions"]
    kept = [safe for block in blocks if block["type"] == "actions" for safe in safe_buttons(block)]
    controls = [{"type": "actions", "elements": kept}] if kept else []
    lists = sum(block["type"] == "rich_text" and len(block["elements"]) > 2 for block in words)
    lines = max(LINES // max(lists, 1), 2)
    return [*cut(words, ROOM // max(len(words), 1), lines), context(NOTE), *controls]


def safe_buttons(block: Json) -> list[Json]:
    """Nobody may approve, or edit into an approval, a call that they were not shown whole."""
    review = {"action_id": REVIEW, "text": plain_text(LABELS[REVIEW])}
    buttons = (each | review if each["action_id"] == APPROVE else each for each in block["elements"])
    return [each for each in buttons if each["action_id"] not in (GRANT, MENU)]


def cut(node: Any, limit: int, lines: int) -> Any:
    match node:
        case list():
            return [cut(each, limit, lines) for each in node]
        case {"text": str(text)}:
            return node | {"text": shorten(text, limit)}
        case {"type": "rich_text", "elements": [*every]}:  # a plan has many
            kept = every[:lines]
            return node | {"elements": cut(kept, limit // max(len(kept) // 2, 1), lines)}
        case {"type": "rich_text_section", "elements": [*spans]} if spans[SPANS:]:  # many like steps
            return node | {"elements": [*cut(spans[:SPANS], limit, lines), span("…")]}
        case dict():
            return {key: cut(part, limit, lines) for key, part in node.items()}
    return node
