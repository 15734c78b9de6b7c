"""The modal that shows all of a long call. Approve is on its last page."""

import json

from bot.views.blocks import context, header, mention
from bot.views.buttons import REVIEW, CardRef
from bot.views.call import call_parts, part_blocks, preview_parts
from bot.views.forms import modal
from workers.base import Json
from workers.journal.calls import Approval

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
    footer = f"Asked by {mention(approval.requesters[0].id)}. Page {card.page + 1} of {len(pages)}."
    blocks = [header(approval.call.name), *pages[card.page], context(footer)]
    return modal(
        REVIEW, card, "Review the call", "Approve" if card.page + 1 == len(pages) else "Next page", blocks
    )
