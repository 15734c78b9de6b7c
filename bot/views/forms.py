"""The modals in which an approver types: a note with a denial, and an edit."""

from bot.text.literal import visible
from bot.views.blocks import context, header, plain_text, shorten
from bot.views.buttons import EDIT, NOTE, CardRef
from workers.base import Json
from workers.journal.calls import Approval
from workers.journal.events import Asked
from workers.json_text import spelled
from workers.tools.typed import typed_arguments

MOST_FIELDS, LONGEST_FIELD = 90, 3000
EDIT_NOTE = (
    "The edited call is judged anew, and you count as one of its requesters. If your vote is enough, it runs."
)


def modal(kind: str, card: CardRef, title: str, submit: str | None, blocks: list[Json]) -> Json:
    return {
        "type": "modal",
        "callback_id": kind,
        "private_metadata": card.model_dump_json(),
        "title": plain_text(title),
        "close": plain_text("Close"),
        "blocks": blocks,
    } | ({"submit": plain_text(submit)} if submit else {})


def note_modal(approval: Approval, card: CardRef) -> Json:
    box = {"type": "plain_text_input", "action_id": "value", "multiline": True, "max_length": 2000}
    note = {
        "type": "input",
        "block_id": NOTE,
        "label": plain_text("Why? The model reads this."),
        "element": box,
    }
    return modal(NOTE, card, "Deny with a note", "Deny", [header(approval.call.name), note])


def fields(asked: Asked) -> dict[str, tuple[str, str]]:
    """By block id: each argument's name, and the text that stands for its value."""
    names = dict.fromkeys((*asked.definition.spec.parameters.get("properties", {}), *asked.arguments))
    values = asked.arguments
    return {
        f"field-{n}": (name, spelled(values[name]) if name in values else "") for n, name in enumerate(names)
    }


def can_be_edited(asked: Asked) -> bool:
    shown = fields(asked).values()
    return 0 < len(shown) <= MOST_FIELDS and all(len(text) <= LONGEST_FIELD for _, text in shown)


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
    return modal(
        EDIT,
        card,
        "Edit the call",
        "Save and approve",
        [header(approval.call.name), *inputs, context(EDIT_NOTE)],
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
