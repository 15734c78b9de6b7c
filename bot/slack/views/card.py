"""The approval card. It is read on a phone, so what would run comes first."""

import json
from collections.abc import Iterator
from enum import Enum, auto

from bot.slack.views import overlap, permits, plan, plan_state
from bot.slack.views.blocks import (
    APPROVE,
    BREAK_GLASS,
    DENY,
    EDIT,
    NOTE,
    REVIEW,
    STOP,
    buttons,
    context,
    header,
    labelled,
    line,
    markup,
    mention,
    mentions,
    moment,
    plain,
    small_print,
    span,
    user,
    visible,
)
from bot.slack.views.call import (
    beginning,
    call_blocks,
    call_parts,
    can_be_edited,
    fits_card,
    one_line,
    preview_parts,
    prose,
    visible_call,
)
from bot.slack.views.explanation import explanation_blocks
from bot.slack.views.hold import hold_card_blocks
from bot.slack.views.status import status_line
from nod.conversation.calls import Approval, Call, Vote
from nod.conversation.plans import HoldCard
from nod.conversation.status import WaitsFor, waits_for
from nod.conversation.values import Terms
from nod.data import Json
from nod.policy.votes import Ballot
from nod.text import brief_value, period, shorten

ENDINGS = {
    "ok": "✅ It ran and succeeded.",
    "failed": "❌ It ran and failed.",
    "unknown": "⚠️ It started, but was not seen to end: outcome unknown.",
    "invalid": "🚫 It did not run: the call is no longer valid.",
    "denied": "🚫 It did not run.",
    "expired": "⌛ Expired. It did not run.",
    "withdrawn": "↩️ Withdrawn. It did not run.",
}


class Audience(Enum):
    """Who reads a copy of a card. Words never move from a narrower place to a wider one."""

    THREAD = auto()  # They read the request's thread.
    APPROVERS = auto()  # They get the call and the model's reason for it, but no result and no other call.
    WIDER = auto()  # A channel gets only the call, since the request was made in private.


def card_blocks(
    approval: Approval,
    conversation: str,
    audience: Audience = Audience.THREAD,
    locate: overlap.Locate = overlap.nowhere,
    first: tuple[str, ...] = (),  # the only approvers to mention
) -> list[Json]:
    in_thread, wider = audience is Audience.THREAD, audience is Audience.WIDER
    asked, call = approval.asked, approval.call
    if isinstance(approval, HoldCard):
        return hold_card_blocks(approval, conversation, in_thread, first)
    # After an edit, the model's words were about another call. A step's card leaves them to its plan's.
    unexplained = asked.client or wider or edits_before(approval) or call.of_plan
    cause = [] if unexplained else explanation_blocks(approval.explanation)
    shown = (
        [*cause, *plan.checklist(approval, in_thread)]
        if approval.plan
        else [*call_blocks(asked), *plan.new_undo(approval)]
    )
    name, *about = heading(approval, wider)
    blocks = [
        name,
        *plan_state.state_blocks(approval, in_thread),
        *about,
        *plan.record_blocks(approval),
        *shown,
        *edit_blocks(approval),
        *overlap.same_call_blocks(approval, locate),
    ]
    blocks += [] if approval.plan else cause
    reason = asked.client.reason if asked.client else ""
    for label, text in (("The client says", reason), ("Why Nod asks", asked.why)):
        if said := one_line(text, 500):
            blocks += (
                plain(f"{label}: {said}")
                if approval.plan or call.of_plan
                else [small_print(f"{label}: {said}")]
            )
    blocks += [context(byline(approval)), *queue_blocks(approval, in_thread)]
    wanted = [f"May approve: {mentions(first)} and others"] if first else needed(approval)
    if lines := [*decisions(approval), *wanted, *progress(approval)]:
        blocks.append(markup(shorten("\n".join(lines), 3000)))
    if approval.open:
        return blocks + ballot_blocks(approval, conversation)
    if not approval.replaced:
        blocks += overlap.lock_blocks(call, conversation, locate)
    return [
        *blocks,
        *permits.grant_blocks(approval, conversation, listed=not wider),
        *permits.glass_blocks(approval, conversation, shown_whole(approval)),
        *outcome_blocks(approval, in_thread),
        *plan_state.offer_blocks(approval, conversation, in_thread),
        *[buttons(conversation, asked.id, menu=[STOP])] * can_be_stopped(approval),
    ]


def can_be_stopped(card: Approval) -> bool:
    """Nod cannot stop what a client is running."""
    call = card.call
    on_hold = card.plan and card.plan.hold and card.plan.hold.open  # The hold's card has the menu.
    return not (
        on_hold
        or card.replaced
        or card.denial
        or call.result
        or call.stopped
        or (call.run_by_client and call.starts)
    )


def ballot_blocks(approval: Approval, conversation: str) -> list[Json]:
    asked, whole = approval.asked, shown_whole(approval)
    editable = approval.call.editable and fits_card(call_parts(asked)) and can_be_edited(asked)
    glass = [BREAK_GLASS] * any(terms.break_glass for terms in approval.all_terms)
    menu = [NOTE, *[EDIT] * editable, STOP]
    row = buttons(conversation, asked.id, APPROVE if whole else REVIEW, DENY, *glass, menu=menu)
    return permits.with_grant_offer(approval, row) if whole else [row]


def shown_whole(approval: Approval) -> bool:
    if approval.plan:
        return plan.fits(approval)
    return fits_card(call_parts(approval.asked)) and fits_card(preview_parts(approval.asked))


def title(call: Call) -> str:
    """The model names a plan, so its title must not pass for a tool's."""
    if call.plan and call.plan.planned.version:
        return f"Runbook: {call.name}"
    if call.plan and call.plan.undoing:  # Nod wrote the start of this title.
        return one_line(call.plan.title, 140)
    return f"Plan: {one_line(call.plan.title, 140)}" if call.plan and not call.plan.lone else call.name


def summary(approval: Approval) -> str:
    """It goes into pages and lists, so it has no value that came from a result."""
    call = approval.call
    if call.of_plan and any(map(plan.templates_of, (call, call.of_plan.step_of(call)))):
        return call.name
    if not approval.plan or approval.plan.lone:
        return visible_call(call.name, approval.asked.arguments or call.arguments)
    return f"{title(call)} ({plan.tally(approval.plan.steps)})"


def heading(approval: Approval, wider: bool = False) -> list[Json]:
    call, description = approval.call, approval.asked.definition.spec.description
    if approval.plan and not approval.plan.planned.version:
        return [header(plan.lone_title(approval.plan) if approval.plan.lone else title(call))]
    blocks = [header(title(call)), *plain(one_line(description.strip().partition("\n\n")[0], 160))]
    if call.run_by_client:
        blocks.append(context("The client will run this itself. Nod cannot check what it runs."))
    if (outer := call.of_plan) and outer.lone:
        blocks += [small_print(f"This is the undo of {outer.title}.")] * call.is_undo
    elif outer:
        whole = "a plan" if wider else f"the plan “{one_line(outer.title, 150)}”"
        blocks.append(small_print(f"{outer.name_of(call)} of {whole}. The rest of the plan follows it."))
    return blocks


def edits_before(approval: Approval) -> list[Vote]:
    return [
        each for each in approval.call.edits if each.at <= approval.asked.at and each is not approval.edit
    ]


def edit_blocks(approval: Approval) -> list[Json]:
    """The card that follows an edit says who changed what, and what became of the votes."""
    call, edits = approval.call, edits_before(approval)
    if not edits:
        return []
    old, new = edits[-2].tap.arguments if edits[1:] else call.proposed, edits[-1].tap.arguments
    spans = [user(edits[-1].person.id), span(" changed ")]
    changes = [
        (name, *(visible(brief_value(each[name])) if name in each else "(not given)" for each in (old, new)))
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
        why = "The edit counts as the first."
    elif not any(ballot.counts(edit.person, terms) for terms in approval.all_terms):
        why = "The editor is now a requester, and cannot approve it."
    else:
        why = "The editor had not seen this preview or this version of the tool, so it still needs approval."
    return f"Approvals start again after an edit. {why}"


def byline(approval: Approval) -> str:
    outer = approval.call.outer
    first, *rest = sorted(approval.asked.requesters, key=lambda person: not person.origin.unattended)
    others = [each.id for each in rest]
    return (
        (
            f"Begun by {first.name}, through {mention(first.id)}"
            if first.origin.unattended and not approval.asked.client
            else f"Asked by {mention(first.id)}"
        )
        + (f", with {mentions(others)}" if others else "")
        + (f", through a script (`{outer.name}`)" if outer and not approval.call.of_plan else "")
        + (f" · Expires {moment(approval.expires_at)}" if approval.open else "")
    )


def queue_blocks(approval: Approval, in_thread: bool) -> list[Json]:
    if not (ahead := approval.call.calls_ahead) or approval.replaced:
        return []
    if not in_thread:
        return [line(span(f"⏸️ Queued: waits for {len(ahead)} earlier call(s) of its request."))]
    # The nearest one, since that is what tells one queued card from the next.
    more = f" and {len(ahead) - 1} before it." if ahead[1:] else "."
    last = ahead[-1]
    nearest = title(last) if last.plan else visible_call(last.name, last.arguments)
    return [line(span("⏸️ Queued: waits for "), span(shorten(nearest, 100), "code"), span(more))]


def decisions(approval: Approval) -> Iterator[str]:
    if approval is approval.call.receipt:
        yield f"The rules let it start with no card, {moment(approval.asked.at)}."
    for vote in approval.votes[:10]:
        grant = approval.terms.grant if vote.tap.action == "grant" else None
        how_long = f" for {period(grant.seconds)}" if grant else ""
        yield f"Approved{how_long} by {mention(vote.person.id)}, {moment(vote.at)}."
    if approval.approved and not approval.grant and any(v.tap.action == "grant" for v in approval.votes):
        yield "Not every approver chose the grant, so only this call is approved."
    if approval.covered:
        yield "🔓 Covered by a grant from another card in this thread, so it needed no vote."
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
    if approval.void and call.restored and (approval.replaced or not call.starts):
        yield "♻️ Void: Nod was restored from a backup, and does not know whether this ran."
    elif approval.replaced:
        yield (
            "↩️ Replaced by the edited call."
            if approval.edit
            else "↩️ Replaced by a newer card. Nothing ran on this one."
        )
    elif call.plan and call.starts:
        return  # Its state is under the header.
    elif report := call.client_call and call.client_call.report:
        yield (
            "➡️ Handed over. Nod will not learn whether it ran, or how it ended."
            if report.handed_over
            else f"{ENDINGS[report.outcome]} So the client says."
        )
    elif call.result:
        yield ENDINGS[call.result.outcome]
    elif approval.denial:
        yield ENDINGS["denied"]
    elif waits_for(call) not in (
        WaitsFor.APPROVAL,
        WaitsFor.EARLIER_CALLS,
        WaitsFor.LOCK,
    ):  # Other blocks say these.
        yield status_line(call)


def outcome_blocks(approval: Approval, in_thread: bool) -> list[Json]:
    client_call = approval.call.client_call
    result = (client_call and client_call.report) or approval.call.result
    if client_call and client_call.report and client_call.report.handed_over:
        return []
    if approval.denial:
        label, text = "Note", beginning(approval.denial.tap.note, 20, 2000)
    elif not (result and in_thread) or approval.replaced or result.outcome == "expired":
        return []
    elif approval.call.plan and approval.call.starts:
        steps = approval.call.plan
        first = steps.steps[0].result if steps.lone and result.outcome == "ok" else None
        label, text = "Result", beginning(first.text, 4, 200) if first else plan_state.setbacks(steps)
    elif result.outcome == "ok":  # The thread is told of a tapped silence in words.
        label, text = "Result", "" if approval.call.silence else beginning(result.text, 4, 200)
    else:
        label, text = "Result" if approval.call.starts else "Reason", beginning(result.text, 8, 600)
    return [labelled(label, prose(text))] if text.strip() else []
