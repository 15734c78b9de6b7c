"""A call, spelled out so that two different calls never look the same."""

import json
import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from bot.slack.views.blocks import chunks, labelled, line, span, visible
from nod.conversation.events import Card
from nod.conversation.values import Definition, Preview
from nod.data import Json, spelled
from nod.text import brief_call, shorten

RUNS_AS = "Runs as"


def call_blocks(asked: Card) -> list[Json]:
    call, preview = call_parts(asked), preview_parts(asked)
    if not fits_card(call):
        return [labelled("Too long for a card. It begins:", in_brief(asked))]
    blocks: list[Json] = []
    for short, run in groupby(call, key=lambda part: fits_line(part[1])):
        parts = list(run)
        blocks += [compact(parts)] if short else part_blocks(parts)
    cut = [(label, text if fits_card(preview) else beginning(text, 8, 600)) for label, text in preview]
    return blocks + part_blocks(cut)


def fits_line(text: str) -> bool:
    """Only a box is sure to keep a run of spaces."""
    return len(text) <= 60 and "\n" not in text and "  " not in text


def compact(parts: Iterable[tuple[str, str]]) -> Json:
    spans: list[Json] = []
    for label, text in parts:
        spans += [span("\n"), span(label, "bold"), span(": "), span(text, "code")]
    return line(*spans[1:])


def beginning(text: str, lines: int, characters: int) -> str:
    parts = text.strip("\r\n").replace("\r\n", "\n").split("\n", lines)
    return shorten("\n".join(parts[:lines] + ["…"] * len(parts[lines:])), characters)


def prose(text: str) -> str:
    return shorten(visible(text.replace("\N{VARIATION SELECTOR-16}", "").expandtabs(4)), 2000)


def one_line(text: str, limit: int) -> str:
    """With no line of its own, nothing in it can pass for another part of the card."""
    return shorten(prose(" ".join(text.split())), limit)


CARD_CHARACTERS, CARD_LINES, CARD_PARTS = 3000, 80, 20
LOOKS_LIKE_JSON = re.compile(r'(true|false|null|-?\d+(\.\d+)?([eE][+-]?\d+)?)\Z|[\[{"]')


def call_parts(asked: Card) -> list[tuple[str, str]]:
    return parts_of(asked.definition, asked.arguments, asked.rendered)


def parts_of(tool: Definition, arguments: Json, rendered: str) -> list[tuple[str, str]]:
    """Labels and literal texts: every argument, then what will run."""
    parts = [
        (label if name in arguments else f"{label} (default)", text)
        for name, value in tool.with_defaults(arguments).items()
        for label, text in [argument(name, value)]
    ]
    return [*parts, (RUNS_AS, visible(rendered))] if rendered else parts


def preview_parts(asked: Card) -> list[tuple[str, str]]:
    change = [("What changed in the preview", visible(asked.difference.expandtabs(4)))]
    own = asked.client.preview.strip("\n") if asked.client else ""
    given = [("The client's own preview, which Nod has not checked", visible(own.expandtabs(4)))]
    return change * bool(asked.difference) + previewed(asked.preview) + given * bool(own)


def previewed(preview: Preview | None, label: str = "Preview") -> list[tuple[str, str]]:
    if not preview:
        return []
    text = preview.text.strip("\n") or "(no output)"
    return [(label if preview.ok else "The preview failed", visible(text.expandtabs(4)))]


def argument(name: str, value: Any) -> tuple[str, str]:
    label = visible(name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name, ensure_ascii=False))
    if not isinstance(value, str):
        flat = json.dumps(value, ensure_ascii=False)
        return label, visible(flat if len(flat) <= 60 else json.dumps(value, ensure_ascii=False, indent=1))
    if not value:
        return label, '""'  # two real quotation marks would be labelled as text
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


def in_brief(asked: Card) -> str:
    return visible_call(asked.definition.spec.name, asked.arguments)


def visible_call(tool: str, arguments: Json) -> str:
    return shorten(visible(brief_call(tool, arguments)), 400)


MAX_FIELDS, LONGEST_FIELD = 90, 3000


def fields(asked: Card) -> dict[str, tuple[str, str]]:
    """Maps each block id to an argument's name, and the text that stands for its value."""
    names = dict.fromkeys((*asked.definition.spec.parameters.get("properties", {}), *asked.arguments))
    values = asked.arguments
    return {
        f"field-{n}": (name, spelled(values[name]) if name in values else "") for n, name in enumerate(names)
    }


def can_be_edited(asked: Card) -> bool:
    shown = fields(asked).values()
    return 0 < len(shown) <= MAX_FIELDS and all(len(text) <= LONGEST_FIELD for _, text in shown)
