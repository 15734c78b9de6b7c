"""A question that the agent asks, with its choices as buttons."""

from bot.views.blocks import context, labelled, mention, plain, plain_text, shorten
from bot.views.buttons import CHOOSE
from workers.base import Json
from workers.journal.calls import Call


def question_blocks(call: Call, owner: str, conversation: str) -> list[Json]:
    assert call.suspension
    blocks = [context(f"A question for {mention(owner)}:"), *plain(call.suspension.text)]
    if call.result:
        return [
            *blocks,
            labelled("Answer" if call.succeeded else "Not answered", shorten(call.result.text, 300)),
        ]
    choices = [
        {
            "type": "button",
            "action_id": f"{CHOOSE}-{n}",
            "text": plain_text(choice),
            "value": f"{conversation}:{call.id}",
        }
        for n, choice in enumerate(call.suspension.choices)
    ]
    return [
        *blocks,
        *([{"type": "actions", "elements": choices}] if choices else []),
        context("Or reply in this thread."),
    ]
