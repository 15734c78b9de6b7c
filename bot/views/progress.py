"""The one message that shows a run at work, and a question that it asks."""

from bot.views.blocks import context, labelled, mention, moment, plain, plain_text, shorten
from bot.views.buttons import CHOOSE, STOP, buttons
from workers.base import Json
from workers.journal.calls import Call
from workers.journal.posts import Cost
from workers.journal.state import Request


def progress_blocks(request: Request | None, streamed: str, conversation: str) -> list[Json]:
    return [*plain(streamed), context(activity(request)), buttons(conversation, "", STOP)]


def activity(request: Request | None) -> str:
    call = request and request.in_hand
    if not request or not call:
        return "⏳ Working…"
    if call.suspension and not call.is_question:
        return (
            "⏳ Subagents are at work." if call.child else f"⏸️ Waiting until {moment(call.suspension.until)}."
        )
    if request.phase == "people":
        return "⏸️ Waiting for a person."
    running = [each.innermost for each in request.turn if each.starts and not each.result]
    return (
        f"⏳ Running {shorten(', '.join(f'`{each.name}`' for each in running), 500)}…"
        if running
        else "⏳ Working…"
    )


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


def cost_line(cost: Cost) -> Json:
    model, tools, people = (duration(seconds) for seconds in cost.seconds.values())
    return context(f"Model {model} · tools {tools} · waiting for people {people} · {cost.tokens:,} tokens")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
