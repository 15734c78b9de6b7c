"""The modal that shows all of a long call. Approve is on its last page."""

import json

from bot.views.blocks import context, mention, plain_text
from bot.views.buttons import REVIEW, CardRef
from bot.views.call import call_parts, part_blocks
from workers.base import Json
from workers.journal.calls import Approval

PAGE_BLOCKS, PAGE_BYTES = 95, 230_000  # Slack allows a view 100 blocks and 250 kB


def review_pages(approval: Approval) -> list[list[Json]]:
    pages: list[list[Json]] = [[]]
    room = PAGE_BYTES
    for block in part_blocks(call_parts(approval.asked)):
        size = len(json.dumps(block))
        if size > room or len(pages[-1]) == PAGE_BLOCKS:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(block)
        room -= size
    return pages


def review_modal(approval: Approval, card: CardRef) -> Json:
    pages = review_pages(approval)
    return {
        "type": "modal",
        "callback_id": REVIEW,
        "private_metadata": card.model_dump_json(),
        "title": plain_text("Review the call"),
        "submit": plain_text("Approve" if card.page + 1 == len(pages) else "Next page"),
        "close": plain_text("Close"),
        "blocks": [
            {"type": "header", "text": plain_text(approval.asked.definition.spec.name)},
            *pages[card.page],
            context(f"Asked by {mention(approval.requester.id)}. Page {card.page + 1} of {len(pages)}."),
        ],
    }
