"""The approval card. It is read on a phone, so what would run comes first."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bot.slack.views.blocks import (
    APPROVE,
    DENY,
    EDIT,
    NOTE,
    REVIEW,
    buttons,
    chunks,
    context,
    header,
    labelled,
    markup,
    mention,
    mentions,
    moment,
    shorten,
    visible,
)
from nod.conversation.calls import Approval
from nod.conversation.events import Asked
from nod.data import Json, spelled
from nod.policy.votes import Ballot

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
    others = f", with {mentions(each.id for each in asked.requesters[1:])}" if asked.requesters[1:] else ""
    blocks.append(context(f"Asked by {mention(approval.requester.id)}{others}{script}"))
    blocks += [
        labelled(label, prose(text, limit)) for label, text, limit in remarks(approval) if text.strip()
    ]
    blocks.append(markup("\n".join(status(approval))))
    if approval.open:
        approve = APPROVE if shown_whole(asked) else REVIEW
        edit = [EDIT] if fits_card(call) and can_be_edited(asked) else []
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
    call, ballot = approval.call, Ballot.of(approval)
    for vote in approval.votes[:10]:
        yield f"Approved by {mention(vote.person.id)}, {moment(vote.at)}."
    for verb, decision in (("Denied", approval.denial), ("Edited", approval.edit)):
        if decision:
            yield f"{verb} by {mention(decision.person.id)}, {moment(decision.at)}."
    for number, terms in enumerate(approval.all_terms):
        if terms.quorum > 1:
            yield f"*{terms.quorum - ballot.missing(terms)} of {terms.quorum}* approvals."
        if approval.open and ballot.missing(terms):
            who = mentions(terms.deciders(approval.escalated)) + (
                "" if terms.self_approve else ", except a requester"
            )
            yield f"{'Also needed' if number else 'May approve'}: {who}"
    if approval.open:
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
    elif (ahead := [each for each in call.earlier if not each.result]) and not approval.denial:
        yield f"⏸️ Queued: waits for {shorten(', '.join(f'`{each.name}`' for each in ahead), 400)}."


CARD_CHARACTERS, CARD_LINES, CARD_PARTS = 3000, 80, 20
LOOKS_LIKE_JSON = re.compile(r'(true|false|null|-?\d+(\.\d+)?([eE][+-]?\d+)?)\Z|[\[{"]')


def call_parts(asked: Asked) -> list[tuple[str, str]]:
    """Labels and literal texts: every argument, then what will run."""
    parts = [argument(name, value) for name, value in asked.arguments.items()]
    defaults = (argument(name, value) for name, value in asked.definition.defaults(asked.arguments).items())
    parts += [(f"{label} (default)", text) for label, text in defaults]
    return [*parts, ("Runs as", visible(asked.rendered))] if asked.rendered else parts


def preview_parts(asked: Asked) -> list[tuple[str, str]]:
    parts = [("What changed in the preview", asked.difference)] if asked.difference else []
    if preview := asked.preview:
        parts.append(
            ("Preview" if preview.ok else "The preview failed", preview.text.strip("\n") or "(no output)")
        )
    return [(label, visible(text.expandtabs(4))) for label, text in parts]


def argument(name: str, value: Any) -> tuple[str, str]:
    label = visible(name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name, ensure_ascii=False))
    if not isinstance(value, str):
        flat = json.dumps(value, ensure_ascii=False)
        return label, visible(flat if len(flat) <= 60 else json.dumps(value, ensure_ascii=False, indent=1))
    if not value:
        return f"{label} (empty text)", ""
    # A box hides the spaces and line breaks at its edges.
    text = re.sub(r"\A[ \n]|[ \n]\Z", lambda edge: f"⟨U+{ord(edge[0]):04X}⟩", visible(value))
    return f"{label} (text)" if LOOKS_LIKE_JSON.match(value) else label, text


def fits_card(parts: list[tuple[str, str]]) -> bool:
    shown = "\n".join(label + "\n" + text for label, text in parts)
    return len(parts) <= CARD_PARTS and len(shown) <= CARD_CHARACTERS and shown.count("\n") < CARD_LINES


def shown_whole(asked: Asked) -> bool:
    return fits_card(call_parts(asked)) and fits_card(preview_parts(asked))


def part_blocks(parts: list[tuple[str, str]]) -> list[Json]:
    return [
        labelled(f"{label} (continued)" if index else label, chunk)
        for label, text in parts
        for index, chunk in enumerate(chunks(text) or [""])
    ]


def in_brief(asked: Asked) -> str:
    arguments = ", ".join(
        f"{name}={shorten(json.dumps(value, ensure_ascii=False), 80)}"
        for name, value in asked.arguments.items()
    )
    return visible(f"{asked.definition.spec.name}({shorten(arguments, 200)})")


MAX_FIELDS, LONGEST_FIELD = 90, 3000


def fields(asked: Asked) -> dict[str, tuple[str, str]]:
    """By block id: each argument's name, and the text that stands for its value."""
    names = dict.fromkeys((*asked.definition.spec.parameters.get("properties", {}), *asked.arguments))
    values = asked.arguments
    return {
        f"field-{n}": (name, spelled(values[name]) if name in values else "") for n, name in enumerate(names)
    }


def can_be_edited(asked: Asked) -> bool:
    shown = fields(asked).values()
    return 0 < len(shown) <= MAX_FIELDS and all(len(text) <= LONGEST_FIELD for _, text in shown)
