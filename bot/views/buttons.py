"""A card's buttons, and how a tap finds its way back to the approval."""

from typing import Self

from bot.views.blocks import plain_text
from workers.base import Data, Json
from workers.journal.events import Place

APPROVE, DENY, REVIEW, NOTE, EDIT = "approve", "deny", "review", "note", "edit"
CHOOSE, STOP = "choose", "stop"
LABELS = {
    STOP: "Stop",
    APPROVE: "Approve",
    DENY: "Deny",
    REVIEW: "Review",
    NOTE: "Deny with note",
    EDIT: "Edit",
}
STYLES = {APPROVE: {"style": "primary"}, REVIEW: {"style": "primary"}, DENY: {"style": "danger"}}


class CardRef(Data):
    """A modal carries this, since its submission names no message."""

    conversation: str
    approval: str
    place: Place
    page: int = 0

    @classmethod
    def tapped(cls, body: Json, action: Json) -> Self:
        conversation, _, approval = action["value"].partition(":")
        thread = body.get("container", {}).get("thread_ts") or body.get("message", {}).get("thread_ts", "")
        return cls(
            conversation=conversation,
            approval=approval,
            place=Place(channel=body["channel"]["id"], thread=thread),
        )


def buttons(conversation: str, approval: str, *actions: str) -> Json:
    value = f"{conversation}:{approval}"
    elements = [
        {"type": "button", "action_id": action, "text": plain_text(LABELS[action]), "value": value}
        | STYLES.get(action, {})
        for action in actions
    ]
    return {"type": "actions", "elements": elements}


def waiting_card(message: Json) -> tuple[str, str] | None:
    """The conversation and the approval, if this message is a card that still has its buttons."""
    for block in message.get("blocks", []):
        for element in block.get("elements", []):
            if element.get("action_id") == DENY:
                conversation, _, approval = element["value"].partition(":")
                return conversation, approval
    return None
