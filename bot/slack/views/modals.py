"""The modals behind a card: the review of a long call, a note with a denial, and an edit."""

import json
import re
from itertools import chain

from bot.slack.views.blocks import (
    BREAK_GLASS,
    EDIT,
    NOTE,
    REVIEW,
    CardRef,
    context,
    header,
    mention,
    plain,
    plain_text,
    visible,
)
from bot.slack.views.call import call_parts, fields, part_blocks, preview_parts
from bot.slack.views.card import heading, shown_whole, title
from bot.slack.views.plan import Layout
from nod.conversation.calls import Approval
from nod.conversation.events import Asked, Card
from nod.data import Json, spelled
from nod.text import shorten
from nod.typed_arguments import typed_arguments

EDIT_NOTE = "The edited call is judged anew, and you count as one of its requesters."
COUNTS = "If its rule lets you approve it, this is your vote, and it runs once it has enough."
COUNTS_IF_SAME = (
    "If its preview stays the same and its rule lets you approve it, this is your vote, and it may run at once. "
    "Otherwise a new card asks."
)
NEW_UNDO = "Its undo and its check are worked out again, so this is not a vote."
NOT_OWN = "A requester may not approve it, so this is not a vote."
NEEDS_REVIEW = "The card showed only a part of its preview, so this is not a vote."


def modal(kind: str, card: CardRef, name: str, submit: str | None, blocks: list[Json]) -> Json:
    return {
        "type": "modal",
        "callback_id": kind,
        "private_metadata": card.model_dump_json(),
        "title": plain_text(name),
        "close": plain_text("Close"),
        "blocks": blocks,
    } | ({"submit": plain_text(submit)} if submit else {})


def notice_modal(text: str) -> Json:
    return {"type": "modal", "title": plain_text("Nod"), "close": plain_text("OK"), "blocks": plain(text)}


def note_input(label: str) -> Json:
    box = {"type": "plain_text_input", "action_id": "value", "multiline": True, "max_length": 2000}
    return {"type": "input", "block_id": NOTE, "label": plain_text(label), "element": box}


def note_modal(approval: Approval, card: CardRef) -> Json:
    note = note_input("Why? The model reads this.")
    return modal(NOTE, card, "Deny with a note", "Deny", [header(title(approval.call)), note])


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
    label, effect = edit_promise(approval)
    blocks = [header(approval.call.name), *inputs, context(f"{EDIT_NOTE} {effect}")]
    return modal(EDIT, card, "Edit the call", label, blocks)


def edit_promise(approval: Approval) -> tuple[str, str]:
    """Returns the button's label, and what it does."""
    if approval.plan:
        return "Save", NEW_UNDO
    if not shown_whole(approval):
        return "Save", NEEDS_REVIEW
    if not any(terms.self_approve for terms in approval.all_terms):
        return "Save", NOT_OWN
    return ("Submit", COUNTS_IF_SAME) if approval.asked.preview else ("Save and approve", COUNTS)


def edit_may_vote(approval: Approval) -> bool:
    return edit_promise(approval)[0] != "Save"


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


def edited_arguments(asked: Card, typed: dict[str, str]) -> Json | None:
    """Returns None if nothing changed. An untouched field keeps its exact value, and an emptied one is left out."""
    changed = {
        name: typed[id]
        for id, (name, text) in fields(asked).items()
        if typed.get(id, text).strip() != text.strip()
    }
    kept = {name: value for name, value in asked.arguments.items() if name not in changed}
    given = {name: text if "\n" in text else text.strip() for name, text in changed.items() if text.strip()}
    return kept | typed_arguments(asked.definition.spec.parameters, given) if changed else None


def field_at_fault(asked: Card, typed: dict[str, str], refusal: str) -> str:
    """The block id of a changed field: the one that the refusal names, if it names any."""
    changed = {
        id: name for id, (name, text) in fields(asked).items() if typed.get(id, text).strip() != text.strip()
    }
    named = (id for id, name in changed.items() if re.search(rf"(?<!\w){re.escape(name)}['.:]", refusal))
    return next(chain(named, changed, typed))


PAGE_BLOCKS, PAGE_BYTES = 94, 230_000  # Slack allows a view 100 blocks and 250 kB


def review_pages(approval: Approval) -> list[list[Json]]:
    pages: list[list[Json]] = [[]]
    room = PAGE_BYTES
    asked, plan = approval.asked, approval.plan
    # A modal can be opened from any copy of the card, so it shows no value that a check has read.
    blocks = (
        chain.from_iterable(Layout(approval, in_thread=False).paragraphs())
        if plan
        else part_blocks(call_parts(asked) + preview_parts(asked))
    )
    for block in blocks:
        size = len(json.dumps(block))
        if size > room or len(pages[-1]) == PAGE_BLOCKS:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(block)
        room -= size
    return pages


def review_page(approval: Approval, card: CardRef) -> tuple[list[Json], bool]:
    """Returns the page's blocks, and whether it is the last."""
    pages = review_pages(approval)
    footer = f"Asked by {mention(approval.requester.id)}. Page {card.page + 1} of {len(pages)}."
    return [*heading(approval, wider=True), *pages[card.page], context(footer)], card.page + 1 == len(pages)


def review_modal(approval: Approval, card: CardRef) -> Json:
    blocks, last = review_page(approval, card)
    name = "Review the plan" if approval.call.plan else "Review the call"
    return modal(
        REVIEW,
        card,
        name,
        "Next page"
        if not last
        else "Approve"
        if approval.open and isinstance(approval.asked, Asked)
        else None,
        blocks,
    )


def glass_modal(approval: Approval, card: CardRef) -> Json:
    """It always shows the whole call, since the card may not have."""
    blocks, last = review_page(approval, card)
    if last:
        warning = "It runs on your word alone. Every approver is told now, and one of them must review it."
        blocks += [note_input("Why can this not wait for approval?"), context(warning)]
    return modal(BREAK_GLASS, card, "Break glass", "Run it now" if last else "Next page", blocks)
