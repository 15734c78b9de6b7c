"""A call, shown so that two different calls never look the same."""

import json
import re
from typing import Any

from bot.text.literal import visible
from bot.views.blocks import chunks, labelled, shorten
from workers.base import Json
from workers.journal.events import Asked

CARD_CHARACTERS, CARD_LINES, CARD_PARTS = 3000, 80, 20
LOOKS_LIKE_JSON = re.compile(r'(true|false|null|-?\d+(\.\d+)?([eE][+-]?\d+)?)\Z|[\[{"]')


def call_parts(asked: Asked) -> list[tuple[str, str]]:
    """Labels and literal texts: every argument, then what will run."""
    parts = [argument(name, value) for name, value in asked.arguments.items()]
    defaults = (argument(name, value) for name, value in asked.definition.defaults(asked.arguments).items())
    parts += [(f"{label} (default)", text) for label, text in defaults]
    return [*parts, ("Runs as", visible(asked.rendered))] if asked.rendered else parts


def preview_parts(asked: Asked) -> list[tuple[str, str]]:
    parts = [("What changed in the preview", asked.difference)] if asked.difference else []
    if preview := asked.preview:
        parts.append(
            ("Preview" if preview.ok else "The preview failed", preview.text.strip("\n") or "(no output)")
        )
    return [(label, visible(text.expandtabs(4))) for label, text in parts]


def argument(name: str, value: Any) -> tuple[str, str]:
    label = visible(name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name, ensure_ascii=False))
    if not isinstance(value, str):
        flat = json.dumps(value, ensure_ascii=False)
        return label, visible(flat if len(flat) <= 60 else json.dumps(value, ensure_ascii=False, indent=1))
    if not value:
        return f"{label} (empty text)", ""
    # A box hides the spaces and line breaks at its edges.
    text = re.sub(r"\A[ \n]|[ \n]\Z", lambda edge: f"⟨U+{ord(edge[0]):04X}⟩", visible(value))
    return f"{label} (text)" if LOOKS_LIKE_JSON.match(value) else label, text


def fits_card(parts: list[tuple[str, str]]) -> bool:
    shown = "\n".join(label + "\n" + text for label, text in parts)
    return len(parts) <= CARD_PARTS and len(shown) <= CARD_CHARACTERS and shown.count("\n") < CARD_LINES


def part_blocks(parts: list[tuple[str, str]]) -> list[Json]:
    return [
        labelled(f"{label} (continued)" if index else label, chunk)
        for label, text in parts
        for index, chunk in enumerate(chunks(text) or [""])
    ]


def in_brief(asked: Asked) -> str:
    arguments = ", ".join(
        f"{name}={shorten(json.dumps(value, ensure_ascii=False), 80)}"
        for name, value in asked.arguments.items()
    )
    return visible(f"{asked.definition.spec.name}({shorten(arguments, 200)})")
