"""The approval card. It is read on a phone, so what would run comes first."""

from collections.abc import Iterator

from bot.text.literal import visible
from bot.views.blocks import context, header, labelled, markup, mention, mentions, moment, shorten
from bot.views.buttons import APPROVE, DENY, EDIT, NOTE, REVIEW, buttons
from bot.views.call import call_parts, fits_card, in_brief, part_blocks, preview_parts
from bot.views.forms import can_be_edited
from workers.base import Json
from workers.journal.calls import Approval

ENDINGS = {
    "ok": "✅ It ran and succeeded.",
    "failed": "❌ It ran and failed.",
    "unknown": "⚠️ It started, but was not seen to end: outcome unknown.",
    "invalid": "🚫 It did not run: the call is no longer valid.",
    "denied": "🚫 It did not run.",
    "expired": "⌛ Expired. It did not run.",
    "withdrawn": "↩️ Withdrawn. It did not run.",
}


def card_blocks(approval: Approval, conversation: str) -> list[Json]:
    asked = approval.asked
    call, preview = call_parts(asked), preview_parts(asked)
    blocks = [header(asked.definition.spec.name)]
    if not fits_card(call):
        blocks.append(labelled("Too long for a card. It begins:", in_brief(asked)))
    else:
        cut = [(label, text if fits_card(preview) else shorten(text, 600)) for label, text in preview]
        blocks += part_blocks(call + cut)
    script = f", through a script (`{outer.name}`)" if (outer := approval.call.outer) else ""
    blocks.append(context(f"Asked by {mention(approval.requesters[0].id)}{script}"))
    blocks += [
        labelled(label, prose(text, limit)) for label, text, limit in remarks(approval) if text.strip()
    ]
    blocks.append(markup("\n".join(status(approval))))
    if approval.open:
        approve = APPROVE if fits_card(call) and fits_card(preview) else REVIEW
        edit = [EDIT] if fits_card(call) and can_be_edited(asked) else []  # saving an edit approves it too
        blocks.append(buttons(conversation, asked.id, approve, DENY, NOTE, *edit))
    return blocks


def remarks(approval: Approval) -> Iterator[tuple[str, str, int]]:
    yield "The model said", approval.explanation, 2000
    yield "Why Nod asks", approval.asked.why, 500
    result = approval.call.result
    if approval.denial:
        yield "Note", approval.denial.tap.note, 2000
    elif result and result.outcome not in ("ok", "expired") and not approval.replaced:
        yield "Result", result.text, 600


def prose(text: str, limit: int) -> str:
    return shorten(visible(text.replace("\N{VARIATION SELECTOR-16}", "").strip()), limit)


def status(approval: Approval) -> Iterator[str]:
    call, terms = approval.call, approval.terms
    for vote in approval.approvals[:10]:
        yield f"Approved by {mention(vote.person.id)}, {moment(vote.at)}."
    for verb, decision in (("Denied", approval.denial), ("Edited", approval.edit)):
        if decision:
            yield f"{verb} by {mention(decision.person.id)}, {moment(decision.at)}."
    if terms.quorum > 1:
        yield f"*{len(approval.approvals)} of {terms.quorum}* approvals."
    if approval.open:
        yield f"May approve: {mentions(approval.deciders)}" + (
            "" if terms.self_approve else ", except a requester"
        )
        yield f"Expires {moment(approval.expires_at)}."

    if approval.replaced:
        yield (
            "↩️ Replaced by the edited call."
            if approval.edit
            else "↩️ Replaced by a newer card. Nothing ran on this one."
        )
    elif call.result:
        yield ENDINGS[call.result.outcome]
    elif call.starts:
        yield "⏳ Running."
    elif call.stopped:
        yield "⏹️ Stopped. It will not run."
    elif call.held_by:
        yield f"🧊 Held, because Nod is frozen. {mention(call.held_by)} turned the freeze on; `/nod unfreeze` ends it."
    elif call.waits_for and not approval.denial:
        yield f"⏸️ Queued: waits for {shorten(', '.join(f'`{each.name}`' for each in call.waits_for), 400)}."
