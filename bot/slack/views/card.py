"""The approval card. It is read on a phone, so what would run comes first."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from bot.slack.views.blocks import (
    APPROVE,
    DENY,
    EDIT,
    NOTE,
    REVIEW,
    STOP,
    aside,
    buttons,
    chunks,
    context,
    header,
    labelled,
    line,
    markup,
    mention,
    mentions,
    moment,
    plain,
    shorten,
    span,
    visible,
)
from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.events import Asked
from nod.conversation.values import Terms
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


def card_blocks(approval: Approval, conversation: str, in_thread: bool = True) -> list[Json]:
    """What a call returned is for those who can read its thread, so a card elsewhere leaves it out."""
    asked = approval.asked
    blocks = [*heading(asked), *call_blocks(asked), *edit_blocks(approval)]
    explanation = "" if edits_before(approval) else approval.explanation  # it was about another call
    for label, text in (("The model said", explanation), ("Why Nod asks", asked.why)):
        if said := one_line(text, 500):
            blocks.append(aside(f"{label}: {said}"))
    blocks += [context(byline(approval)), *queue_blocks(approval)]
    if lines := [*decisions(approval), *needed(approval), *progress(approval)]:
        blocks.append(markup(shorten("\n".join(lines), 3000)))
    if approval.open:
        approve = APPROVE if shown_whole(asked) else REVIEW
        edit = [EDIT] if fits_card(call_parts(asked)) and can_be_edited(asked) else []
        blocks.append(buttons(conversation, asked.id, approve, DENY, menu=[NOTE, *edit, STOP]))
    return blocks + outcome_blocks(approval, in_thread)


def heading(asked: Asked) -> list[Json]:
    spec = asked.definition.spec
    return [header(spec.name), *plain(one_line(spec.description.strip().partition("\n\n")[0], 160))]


def call_blocks(asked: Asked) -> list[Json]:
    call, preview = call_parts(asked), preview_parts(asked)
    if not fits_card(call):
        return [labelled("Too long for a card. It begins:", in_brief(asked))]
    blocks: list[Json] = []
    for short, run in groupby(call, key=lambda part: fits_line(part[1])):
        parts = list(run)
        blocks += [compact(parts)] if short else part_blocks(parts)
    cut = [(label, text if fits_card(preview) else beginning(text, 8, 600)) for label, text in preview]
    return blocks + part_blocks(cut)


def fits_line(text: str) -> bool:
    """Only a box is sure to keep a run of spaces."""
    return len(text) <= 60 and "\n" not in text and "  " not in text


def compact(parts: Iterable[tuple[str, str]]) -> Json:
    spans: list[Json] = []
    for label, text in parts:
        spans += [span("\n"), span(label, "bold"), span(": "), span(text, "code")]
    return line(*spans[1:])


def edits_before(approval: Approval) -> list[Vote]:
    return [
        each for each in approval.call.edits if each.at <= approval.asked.at and each is not approval.edit
    ]


def edit_blocks(approval: Approval) -> list[Json]:
    """On the card that follows an edit: who changed what, and what became of the votes."""
    call, edits = approval.call, edits_before(approval)
    if not edits:
        return []
    old, new = edits[-2].tap.arguments if edits[1:] else call.proposed, edits[-1].tap.arguments
    spans = [{"type": "user", "user_id": edits[-1].person.id}, span(" changed ")]
    changes = [
        (name, brief_value(old, name), brief_value(new, name))
        for name in old | new
        if differs(old, new, name)
    ]
    for name, was, now in changes[:5]:
        spans += [
            span(f"{one_line(name, 40)} from "),
            span(was, "code"),
            span(" to "),
            span(now, "code"),
            span(", "),
        ]
    spans[-1] = span(f", and {len(changes) - 5} more." if changes[5:] else ".")
    blocks = [line(span("✏️ "), *spans)] if changes else []
    return [*blocks, context(recount(approval, edits[-1]))] if approval.open else blocks


def differs(old: Json, new: Json, name: str) -> bool:
    return (name in old, json.dumps(old.get(name))) != (name in new, json.dumps(new.get(name)))


def recount(approval: Approval, edit: Vote) -> str:
    ballot = Ballot.of(approval)
    if approval.asked.edit_counts:
        why = "The edit is the first."
    elif not any(ballot.counts(edit.person, terms) for terms in approval.all_terms):
        why = "The editor is now a requester, and cannot approve it."
    else:
        why = "The edit is not one: the editor had not seen this preview, or this version of the tool."
    return f"Approvals start again after an edit. {why}"


def byline(approval: Approval) -> str:
    others = [each.id for each in approval.asked.requesters[1:]]
    return (
        f"Asked by {mention(approval.requester.id)}"
        + (f", with {mentions(others)}" if others else "")
        + (f", through a script (`{outer.name}`)" if (outer := approval.call.outer) else "")
        + (f" · Expires {moment(approval.expires_at)}" if approval.open else "")
    )


def queue_blocks(approval: Approval) -> list[Json]:
    if not (ahead := calls_ahead(approval.call)) or approval.replaced:
        return []
    # The nearest one, since that is what tells one queued card from the next.
    more = f" and {len(ahead) - 1} before it." if ahead[1:] else "."
    nearest = brief_call(ahead[-1].name, ahead[-1].arguments)
    return [line(span("⏸️ Queued: waits for "), span(shorten(nearest, 100), "code"), span(more))]


def calls_ahead(call: Call) -> list[Call]:
    may_start = call.status in (Status.ASKED, Status.APPROVED) and not call.stopped
    return [each for each in call.earlier if not each.result] if may_start else []


def decisions(approval: Approval) -> Iterator[str]:
    for vote in approval.votes[:10]:
        yield f"Approved by {mention(vote.person.id)}, {moment(vote.at)}."
    for verb, decision in (("Denied", approval.denial), ("Edited", approval.edit)):
        if decision:
            yield f"{verb} by {mention(decision.person.id)}, {moment(decision.at)}."


def needed(approval: Approval) -> Iterator[str]:
    ballot = Ballot.of(approval)
    for number, terms in enumerate(approval.all_terms):
        if approval.open and (missing := ballot.missing(terms)):
            count = f"*{terms.quorum - missing} of {terms.quorum}* approvals. " if terms.quorum > 1 else ""
            yield f"{count}{'Also needed' if number else 'May approve'}: {eligible(approval, terms)}"


def eligible(approval: Approval, terms: Terms, limit: int = 40) -> str:
    """Who could still add a vote under these terms. A group is named whole."""
    ballot, named = Ballot.of(approval), terms.deciders(approval.escalated)
    spent = ballot.barred(terms) | {voter.id for voter in ballot.voters}
    who = mentions([id for id in named if id not in spent] or named, limit)
    return who if terms.self_approve else f"{who}, except a requester"


def progress(approval: Approval) -> Iterator[str]:
    call = approval.call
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
    elif approval.denial:
        yield ENDINGS["denied"]
    elif call.held_by:
        yield f"🧊 Held, because Nod is frozen. {mention(call.held_by)} turned the freeze on; `/nod unfreeze` ends it."
    elif approval.edit:
        yield "⏳ Waiting for a free worker to check the edit."
    elif approval.approved and not calls_ahead(call):
        yield "⏳ Waiting for a free worker to start it."


def outcome_blocks(approval: Approval, in_thread: bool) -> list[Json]:
    result = approval.call.result
    if approval.denial:
        label, text = "Note", beginning(approval.denial.tap.note, 20, 2000)
    elif not result or approval.replaced or result.outcome == "expired":
        return []
    elif result.outcome == "ok":
        label, text = "Result", beginning(result.text, 4, 200) if in_thread else ""
    else:
        label, text = "Result" if approval.call.starts else "Reason", beginning(result.text, 8, 600)
    return [labelled(label, prose(text))] if text.strip() else []


def beginning(text: str, lines: int, characters: int) -> str:
    parts = text.strip("\r\n").replace("\r\n", "\n").split("\n", lines)
    return shorten("\n".join(parts[:lines] + ["…"] * len(parts[lines:])), characters)


def prose(text: str) -> str:
    return shorten(visible(text.replace("\N{VARIATION SELECTOR-16}", "").expandtabs(4)), 2000)


def one_line(text: str, limit: int) -> str:
    """With no line of its own, nothing in it can pass for another part of the card."""
    return shorten(prose(" ".join(text.split())), limit)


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
        return label, '""'  # two real quotation marks would be labelled as text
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
    return brief_call(asked.definition.spec.name, asked.arguments)


def brief_call(tool: str, arguments: Json) -> str:
    listed = ", ".join(f"{visible(name)}={brief_value(arguments, name)}" for name in arguments)
    return f"{visible(tool)}({shorten(listed, 200)})"


def brief_value(arguments: Json, name: str) -> str:
    if name not in arguments:
        return "(not given)"
    return visible(shorten(json.dumps(arguments[name], ensure_ascii=False), 80))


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
