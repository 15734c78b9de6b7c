"""A private list of what a channel keeps, with a button for each item."""

from collections.abc import Sequence

from bot.slack.views.blocks import REMOVE, context, mention, moment, plain_text, visible
from nod.conversation.values import ChannelItem, Note
from nod.cron import Cron
from nod.data import Json

LISTED = 20  # two blocks each, and a message has at most 50


def item_blocks(items: Sequence[ChannelItem], conversation: str) -> list[Json]:
    blocks = []
    for item in items[-LISTED:]:
        button = {
            "type": "button",
            "action_id": REMOVE,
            "text": plain_text("Forget" if isinstance(item, Note) else "Cancel"),
            "value": f"{conversation}:{item.id}",
        }
        blocks.append({"type": "section", "text": plain_text(visible(item.text)[:2900]), "accessory": button})
        when = "" if isinstance(item, Note) else f"{Cron(item.cron, item.timezone).in_words} · "
        blocks.append(context(f"{when}{mention(item.author.id)}, {moment(item.at)}"))
    return blocks
