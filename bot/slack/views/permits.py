"""The parts of a card for a grant, and for breaking the glass."""

from bot.slack.views.blocks import (
    ACKNOWLEDGE,
    GRANT,
    REVIEW,
    REVOKE,
    buttons,
    context,
    escape,
    labelled,
    markup,
    mention,
    mentions,
    moment,
    plain_text,
    small_print,
)
from bot.slack.views.call import beginning, one_line, prose, visible_call
from nod.conversation.calls import Approval
from nod.conversation.values import GrantTerms
from nod.data import Json
from nod.text import period, shorten

COVERED_LISTED = 20


def with_grant_offer(card: Approval, row: Json) -> list[Json]:
    """A grant takes every voter, so after a plain approval it is no longer offered."""
    terms = card.terms.grant
    if not terms or any(vote.tap.action != GRANT for vote in card.votes):
        return [row]
    label, (approve, *others) = f"Approve for {period(terms.seconds)}", row["elements"]
    button = {"type": "button", "action_id": GRANT, "text": plain_text(label), "value": approve["value"]}
    everyone = ", if every approver chooses it" * any(each.quorum > 1 for each in card.all_terms)
    sentence = context(f"*{label}* also covers {scope(card, terms)}{everyone}.")
    return [sentence, row | {"elements": [approve, button, *others]}]


def scope(card: Approval, terms: GrantTerms) -> str:
    left = terms.uses - (len(card.grant.covered) if card.grant else 0)
    free = shorten(", ".join(f"`{escape(name)}`" for name in terms.any), 500)
    return (
        f"up to {left} more call{'s' * (left > 1)} of `{card.call.name}` in this thread, asked by "
        f"{mentions(person.id for person in card.asked.requesters)}, with the same arguments"
        + (f" except {free}" if free else "")
    )


def grant_blocks(card: Approval, conversation: str, listed: bool) -> list[Json]:
    if not (grant := card.grant):
        return []
    uses = list(grant.covered.values())
    lines = [
        f"{shorten(visible_call(card.call.name, use.arguments), 120)}: {use.outcome or 'running'}"
        for use in uses[-COVERED_LISTED:]
    ]
    latest = f", the last {COVERED_LISTED} shown" * (len(uses) > COVERED_LISTED)
    label = f"Covered calls ({len(uses)} of {grant.terms.uses}{latest})"
    covered = [labelled(label, "\n".join(lines) * listed)] if uses else []
    if grant.ended:
        return [*covered, small_print(f"The grant has ended: {one_line(grant.ended, 200)}.")]
    in_force = markup(f"🔓 Until {moment(grant.until)}, this grant covers {scope(card, grant.terms)}.")
    return [in_force, *covered, buttons(conversation, card.asked.id, REVOKE)]


def glass_blocks(card: Approval, conversation: str, shown_whole: bool) -> list[Json]:
    if not (glass := card.glass):
        return []
    blocks = [markup(f"🚨 {mention(glass.person.id)} broke the glass, {moment(glass.at)}."), reason(card)]
    if seen := card.acknowledged:
        return [*blocks, context(f"Acknowledged by {mention(seen.person.id)}, {moment(seen.at)}.")]
    return [
        *blocks,
        context("Another approver must review this."),
        buttons(conversation, card.asked.id, ACKNOWLEDGE, *[REVIEW] * (not shown_whole)),
    ]


def reason(card: Approval) -> Json:
    assert card.glass
    return labelled("Their reason", prose(beginning(card.glass.tap.note, 20, 2000)))
