"""Format 1 stored votes without their outcomes. This is how its release judged them, and must never change."""

from nod.conversation import events as e
from nod.conversation.calls import Approval, Vote
from nod.conversation.state import State

SHOWN_WHOLE = 600  # characters of a preview that every card had room for


def upgraded(state: State, event: e.Event) -> e.Event:
    match event:
        case e.Asked():
            return _asked(state, event)
        case e.Voted():
            approval, vote = state.vote_in(event)
            refusal = _refusal(approval, vote)
            last = vote.tap.action == "approve" and len(approval.votes) + 1 >= approval.asked.terms.quorum
            return event.model_copy(update={"refusal": refusal, "approves": last and not refusal})
        case e.Tapped(action="edit") if card := state.approvals.get(event.approval):
            preview = card.asked.preview
            return event.model_copy(update={"saw_all": not preview or len(preview.text) <= SHOWN_WHOLE})
    return event


def _asked(state: State, event: e.Asked) -> e.Asked:
    call, request, terms = state.calls[event.call], state.under_way, event.terms
    people = [
        request.instruction.person,
        *request.message_authors.values(),
        *(edit.person for edit in call.edits),
    ]
    counts = False
    if call.edits and not call.approval:
        edit = call.edits[-1]
        seen = state.approvals[edit.tap.approval].asked
        unchanged = seen.preview == event.preview and seen.definition.same_as(event.definition)
        counts = unchanged and terms.self_approve and _among(edit, terms.approvers)
    requesters = tuple({person.id: person for person in people}.values())
    return event.model_copy(
        update={"requesters": requesters, "edit_counts": counts, "approved": counts and terms.quorum <= 1}
    )


def _refusal(card: Approval, vote: Vote) -> str:
    terms, action, voter = card.asked.terms, vote.tap.action, vote.person.id
    over = card.denial or card.call.result or card.call.approval is not card
    if not _among(vote, terms.approvers + (terms.escalate_to if card.escalated else ())):
        return "You are not an approver for this call, so nothing has changed. The card says who is."
    if vote.at >= card.asked.at + terms.expires and not (card.approved or card.denial):
        return "This card has expired, so your tap ran nothing."
    if over or (action != "deny" if card.edit else card.approved or card.call.stopped):
        return "This card is already settled, so your tap changed nothing."
    if (
        action == "approve"
        and not terms.self_approve
        and any(voter == each.id for each in card.asked.requesters)
    ):
        return "You requested, steered or edited this call, so someone else must approve it."
    if action == "approve" and any(voter == each.person.id for each in card.votes):
        return "You have approved this call already. It needs another approver."
    return ""


def _among(vote: Vote, ids: tuple[str, ...]) -> bool:
    return not {vote.person.id, *vote.person.groups}.isdisjoint(ids)
