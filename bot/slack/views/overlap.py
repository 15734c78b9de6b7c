"""What a card says of other conversations: the same call there, or the holder of a lock."""

from collections.abc import Callable

from bot.slack.views.blocks import RELEASE, buttons, context, escape, line, markup, moment, span
from bot.slack.views.call import one_line
from bot.slack.views.plan import numbers
from nod.conversation.calls import Approval, Call
from nod.conversation.values import CallRef, Place
from nod.data import Json
from nod.policy.misgivings import RECENT

Locate = Callable[[Place], str]  # words for a place, or none if the card's readers may not know of it

LISTED = 5


def nowhere(_: Place) -> str:
    return ""


def same_call_blocks(card: Approval, locate: Locate) -> list[Json]:
    """They tell how things stood when the card was posted."""
    if not card.open:
        return []
    plan = card.plan
    found: dict[tuple[str, str], tuple[CallRef, list[Call]]] = {}  # One other plan makes one line.
    for call in plan.steps if plan else [card.call]:
        for other in card.shown(call)[1].elsewhere:
            if other.status == "waiting" or card.asked.at - other.at <= RECENT:
                found.setdefault((other.conversation, other.status), (other, []))[1].append(call)

    def subject(calls: list[Call]) -> str:
        if not plan or len(plan.steps) - len(plan.checks) == 1:
            return "The same call"
        whole = all(step in calls or step.check for step in plan.steps)
        return (
            "The same plan" if whole else f"Step {numbers(plan, list(dict.fromkeys(calls)))}: the same call"
        )

    lines = list(
        dict.fromkeys(f"⚠️ {subject(calls)} {sighted(other, locate)}." for other, calls in found.values())
    )
    more = [f"… and {len(lines) - LISTED} more like these."] if lines[LISTED:] else []
    return [markup("\n".join(lines[:LISTED] + more))] if lines else []


def sighted(other: CallRef, locate: Locate) -> str:
    where = locate(other.place)
    if other.status == "waiting":
        return f"was already waiting {where or 'elsewhere'}"
    return f"ran {where}, {moment(other.at)}" if where else "ran elsewhere in the past hour"


def lock_blocks(call: Call, conversation: str, locate: Locate) -> list[Json]:
    if not (queued := call.queued) or call.stopped:
        return []
    holder = queued.holder
    name = f"The plan “{escape(one_line(holder.title, 150))}”" if holder.title else f"`{holder.tool}`"
    who = f"{name} {where}" if (where := locate(holder.place)) else "A call elsewhere"
    waits = line(span("🔒 Waits for the lock "), span(one_line(queued.lock, 100) or '""', "code"))
    if holder.status == "waiting":
        return [waits, context(f"{who} has waited longer, and goes first.")]
    if not holder.releasable:
        return [waits, context(f"{who} holds it. Calls that wait for it go on in turn.")]
    why = "Its conversation is set aside" if holder.status == "set_aside" else "Its outcome is unknown"
    advice = f"{why}, so it may still be running. Once it surely is not, an approver can release the lock."
    return [waits, context(f"{who} holds it. {advice}"), buttons(conversation, call.id, RELEASE)]
