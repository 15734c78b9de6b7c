"""Cards and votes. Quorum and expiry are worked out here, and nowhere else."""

from workers.journal import events as e
from workers.journal.calls import Approval, Vote
from workers.journal.state import State


def asked(state: State, event: e.Asked) -> None:
    call, request = state.calls[event.call], state.under_way
    state.touch_cards(call)
    follows_edit = call.edits and not call.approval
    earlier = call.approval
    approval = call.approval = Approval(
        event, call, request.requesters(call), request.explanation, hooked=request.hooked
    )
    if earlier:
        state.note_card(earlier)
    call.held_by = ""
    if follows_edit:
        editor = call.edits[-1]
        seen = state.approvals[
            editor.tap.approval
        ].asked  # the editor has seen no other preview or definition
        unchanged = seen.preview == event.preview and seen.definition.same_as(event.definition)
        if unchanged and editor.person.among(approval.deciders) and not approval.objection(editor.person):
            approval.approvals.append(editor)
    state.approvals[event.id] = approval
    state.show(approval, event.id)


def previewing(state: State, event: e.Previewing) -> None:
    for id in event.calls:
        state.calls[id].dry_runs += 1


def previewed(state: State, event: e.Previewed) -> None:
    for id in event.calls:
        state.calls[id].dry_runs = 0


def vote_in(state: State, event: e.Voted) -> tuple[Approval, Vote]:
    tap = state.arrivals[event.of]
    assert isinstance(tap, e.Tapped)
    return state.approvals[tap.approval], Vote(event.person, tap)


def voted(state: State, event: e.Voted) -> None:
    approval, vote = vote_in(state, event)
    del state.arrivals[event.of]
    if refusal := approval.refusal(vote):
        state.tell_privately(vote.tap, refusal)
        return
    match vote.tap.action:
        case "approve":
            approval.approvals.append(vote)
        case "deny":
            approval.denial = vote
        case "edit":
            approval.edit = vote
    state.touch_cards(approval.call)
    state.note_card(approval)


def posted(state: State, event: e.Posted) -> None:
    state.approvals[event.approval].link = event.link
    state.note_card(state.approvals[event.approval])


def objected(state: State, event: e.Objected) -> None:
    state.calls[event.call].objection = event


def escalated(state: State, event: e.Escalated) -> None:
    approval = state.approvals[event.approval]
    approval.escalated = True
    state.note_card(approval)
    state.touch_cards(approval.call)


def edited(state: State, event: e.Edited) -> None:
    approval = state.approvals[event.approval]
    call, edit = approval.call, approval.edit
    assert edit
    state.touch_cards(call)
    if event.refusal:
        approval.edit = None
        state.tell_privately(edit.tap, f"Your edit was not accepted, and the card stands. {event.refusal}")
    else:
        call.edits.append(edit)
        call.arguments, call.approval = edit.tap.arguments, None
        state.note_card(approval)
