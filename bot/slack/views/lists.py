"""A private list of what a channel keeps, with a button for each item."""

from collections.abc import Sequence

from bot.slack.views.blocks import REMOVE, context, escape, moment, plain_text, visible
from nod.conversation.values import Kept, Note
from nod.data import Json

LISTED = 20  # two blocks each, and a message has at most 50


def item_blocks(items: Sequence[Kept], conversation: str) -> list[Json]:
    blocks = []
    for item in items[-LISTED:]:
        button = {
            "type": "button",
            "action_id": REMOVE,
            "text": plain_text("Forget" if isinstance(item, Note) else "Cancel"),
            "value": f"{conversation}:{item.id}",
        }
        blocks.append({"type": "section", "text": plain_text(visible(item.text)[:2900]), "accessory": button})
        blocks.append(context(f"{escape(item.author.name)}, {moment(item.at)}"))
    return blocks
