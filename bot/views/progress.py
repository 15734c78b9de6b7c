"""The one message that shows a run at work."""

from bot.views.blocks import context, moment, plain, shorten
from bot.views.buttons import STOP, buttons
from workers.base import Json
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
