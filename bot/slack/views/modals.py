"""The modals behind a card: the review of a long call, a note with a denial, and an edit."""

import json
import re
from itertools import chain

from bot.slack.views.blocks import (
    EDIT,
    NOTE,
    REVIEW,
    CardRef,
    context,
    header,
    mention,
    plain,
    plain_text,
    shorten,
    visible,
)
from bot.slack.views.card import (
    call_parts,
    fields,
    heading,
    part_blocks,
    preview_parts,
    shown_whole,
)
from nod.conversation.calls import Approval
from nod.conversation.events import Asked
from nod.data import Json, spelled
from nod.typed_arguments import typed_arguments

EDIT_NOTE = "The edited call is judged anew, and you count as one of its requesters."
COUNTS = "If your vote is enough, it runs."
NEEDS_REVIEW = "The card showed only a part of its preview, so this is not a vote."


def modal(kind: str, card: CardRef, title: str, submit: str | None, blocks: list[Json]) -> Json:
    return {
        "type": "modal",
        "callback_id": kind,
        "private_metadata": card.model_dump_json(),
        "title": plain_text(title),
        "close": plain_text("Close"),
        "blocks": blocks,
    } | ({"submit": plain_text(submit)} if submit else {})


def notice_modal(text: str) -> Json:
    return {"type": "modal", "title": plain_text("Nod"), "close": plain_text("OK"), "blocks": plain(text)}


def note_modal(approval: Approval, card: CardRef) -> Json:
    box = {"type": "plain_text_input", "action_id": "value", "multiline": True, "max_length": 2000}
    note = {
        "type": "input",
        "block_id": NOTE,
        "label": plain_text("Why? The model reads this."),
        "element": box,
    }
    return modal(NOTE, card, "Deny with a note", "Deny", [header(approval.call.name), note])


def edit_modal(approval: Approval, card: CardRef) -> Json:
    parameters = approval.asked.definition.spec.parameters
    inputs = []
    for id, (name, text) in fields(approval.asked).items():
        schema = found if isinstance(found := parameters.get("properties", {}).get(name), dict) else {}
        block: Json = {
            "type": "input",
            "block_id": id,
            "label": plain_text(shorten(visible(name), 200) or "(no name)"),
        }
        block |= {
            "element": element(schema, text),
            "optional": name not in parameters.get("required", ()) or not text,
        }
        if hint := str(schema.get("description", "")).strip():
            block["hint"] = plain_text(shorten(hint, 500))
        inputs.append(block)
    approves = shown_whole(approval.asked)
    return modal(
        EDIT,
        card,
        "Edit the call",
        "Save and approve" if approves else "Save",
        [header(approval.call.name), *inputs, context(f"{EDIT_NOTE} {COUNTS if approves else NEEDS_REVIEW}")],
    )


def element(schema: Json, text: str) -> Json:
    choices = [
        spelled(choice)
        for choice in schema.get("enum", [True, False] if schema.get("type") == "boolean" else [])
    ]
    if 0 < len(choices) <= 100 and all(choice.strip() and len(choice) <= 75 for choice in choices):
        options = {choice: {"text": plain_text(choice), "value": choice} for choice in choices}
        select = {"type": "static_select", "action_id": "value", "options": list(options.values())}
        return select | ({"initial_option": options[text]} if text in options else {})
    box = {"type": "plain_text_input", "action_id": "value", "multiline": "\n" in text or len(text) > 60}
    return box | ({"initial_value": text} if text else {})


def typed_in(view: Json) -> dict[str, str]:
    inputs = {id: block["value"] for id, block in view.get("state", {}).get("values", {}).items()}
    return {id: (each.get("selected_option") or each).get("value") or "" for id, each in inputs.items()}


def edited_arguments(asked: Asked, typed: dict[str, str]) -> Json | None:
    """None if nothing changed. A field that was left alone keeps its exact value, and an emptied one is left out."""
    changed = {
        name: typed[id]
        for id, (name, text) in fields(asked).items()
        if typed.get(id, text).strip() != text.strip()
    }
    kept = {name: value for name, value in asked.arguments.items() if name not in changed}
    given = {name: text if "\n" in text else text.strip() for name, text in changed.items() if text.strip()}
    return kept | typed_arguments(asked.definition.spec.parameters, given) if changed else None


def field_at_fault(asked: Asked, typed: dict[str, str], refusal: str) -> str:
    """The block id of a changed field: the one that the refusal names, if it names any."""
    changed = {
        id: name for id, (name, text) in fields(asked).items() if typed.get(id, text).strip() != text.strip()
    }
    named = (id for id, name in changed.items() if re.search(rf"(?<!\w){re.escape(name)}['.:]", refusal))
    return next(chain(named, changed, typed))


PAGE_BLOCKS, PAGE_BYTES = 95, 230_000  # Slack allows a view 100 blocks and 250 kB


def review_pages(approval: Approval) -> list[list[Json]]:
    pages: list[list[Json]] = [[]]
    room = PAGE_BYTES
    for block in part_blocks(call_parts(approval.asked) + preview_parts(approval.asked)):
        size = len(json.dumps(block))
        if size > room or len(pages[-1]) == PAGE_BLOCKS:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(block)
        room -= size
    return pages


def review_modal(approval: Approval, card: CardRef) -> Json:
    pages = review_pages(approval)
    footer = f"Asked by {mention(approval.requester.id)}. Page {card.page + 1} of {len(pages)}."
    blocks = [*heading(approval.asked), *pages[card.page], context(footer)]
    return modal(
        REVIEW, card, "Review the call", "Approve" if card.page + 1 == len(pages) else "Next page", blocks
    )
