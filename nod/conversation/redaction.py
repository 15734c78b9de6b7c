"""Every event passes through here on its way into the journal."""

from typing import TypeVar

from nod.conversation import events as e
from nod.conversation.turns import Reply
from nod.masking import mask_json

E = TypeVar("E", bound=e.Stamped)

# The fields that hold anyone's text. Ids, hashes and a tool's definition must stay exactly as they are.
FREE_TEXT = {"text", "note", "answer", "arguments", "unreadable", "rendered", "why", "difference", "detail"}
FREE_TEXT |= {"summary", "refusal", "material", "reason"}


def redacted(event: E) -> E:
    if isinstance(event, e.Replied):
        return event.model_copy(update={"reply": redacted_reply(event.reply)})
    return event.model_copy(update={name: mask_json(value) for name, value in event if name in FREE_TEXT})


def redacted_reply(reply: Reply) -> Reply:
    """Thinking is signed, and so cannot be altered: a reply that holds a secret loses it."""
    whole = reply.model_dump(mode="json", include={"text", "calls", "raw"})
    masked = mask_json(whole)
    return reply if masked == whole else Reply.model_validate(reply.model_dump() | masked | {"raw": None})
