"""The approval card. It is read on a phone, so what would run comes first."""

from bot.text.literal import visible
from bot.views.blocks import context, labelled, markup, mention, mentions, moment, plain_text, shorten
from bot.views.buttons import APPROVE, DENY, REVIEW, buttons
from bot.views.call import call_parts, fits_card, in_brief, part_blocks
from workers.base import Json
from workers.journal.calls import Approval

ENDINGS = {
    "ok": "✅ It ran and succeeded.",
    "failed": "❌ It ran and failed.",
    "unknown": "⚠️ It started, but was not seen to end: outcome unknown.",
    "invalid": "🚫 It did not run: the call is no longer valid.",
    "denied": "🚫 It did not run.",
    "withdrawn": "↩️ Withdrawn. It did not run.",
}


def card_blocks(approval: Approval, conversation: str) -> list[Json]:
    asked, parts = approval.asked, call_parts(approval.asked)
    whole = fits_card(parts)
    blocks = [{"type": "header", "text": plain_text(asked.definition.spec.name)}]
    blocks += part_blocks(parts) if whole else [labelled("Too long for a card. It begins:", in_brief(asked))]
    blocks.append(context(f"Asked by {mention(approval.requester.id)}"))
    if explanation := approval.explanation.replace("\N{VARIATION SELECTOR-16}", "").strip():
        blocks.append(labelled("The model said", shorten(visible(explanation), 2000)))
    if asked.why:
        blocks.append(labelled("Asked again", shorten(visible(asked.why), 2000)))
    blocks.append(markup("\n".join(status(approval))))
    if (
        (result := approval.call.result)
        and result.outcome != "ok"
        and not (approval.denial or approval.replaced)
    ):
        blocks.append(labelled("Why", shorten(visible(result.text), 600)))
    if approval.open:
        blocks.append(buttons(conversation, asked.id, APPROVE if whole else REVIEW, DENY))
    return blocks


def status(approval: Approval) -> list[str]:
    call = approval.call
    lines = [
        f"{'Approved' if vote.approve else 'Denied'} by {mention(vote.person.id)}, {moment(vote.at)}."
        for vote in approval.votes
    ]
    if approval.open:
        lines.append(f"May approve: {mentions(approval.asked.terms.approvers)}")
    if approval.replaced:
        lines.append("↩️ Replaced by a newer card. Nothing ran on this one.")
    elif call.result:
        lines.append(ENDINGS[call.result.outcome])
    elif call.starts:
        lines.append("⏳ Running.")
    elif call.waits_for and not approval.denial:
        earlier = shorten(", ".join(f"`{each.name}`" for each in call.waits_for), 600)
        lines.append(f"⏸️ Queued: waits for {earlier}.")
    return lines
