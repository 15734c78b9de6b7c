"""The audit trail's records of an event. They must make sense after the conversation is gone."""

from collections.abc import Iterator

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.fold import vote_in
from nod.conversation.state import State
from nod.data import Json

LONGEST_TEXT = 2000


def audit_records(state: State, event: e.Event) -> Iterator[Json]:
    match event:
        case e.Said():
            who = {"person": event.person.id, "name": event.person.name}
            channel = state.arrivals[event.of].place.channel
            yield {"kind": "request", **who, "channel": channel, "text": event.text[:LONGEST_TEXT]}
        case e.Stopped():
            yield {"kind": "stop", "person": event.person.id}
        case e.Switched():
            yield {"kind": "freeze" if event.frozen else "unfreeze", "person": event.person.id}
        case e.Dismissed() if isinstance(tap := state.arrivals[event.of], e.Tapped):
            tool = state.approvals[tap.approval].call.name if tap.approval in state.approvals else ""
            yield {"kind": "refused_tap", "tool": tool, **tapped(tap), "reason": event.answer}
        case e.Voted():
            approval, vote = vote_in(state, event)
            refusal = approval.refusal(vote)
            kind = "refused_tap" if refusal else "edit" if vote.tap.action == "edit" else "vote"
            yield {"kind": kind, **about(state, approval.call), **tapped(vote.tap), "reason": refusal}
        case e.Edited() if event.refusal:
            approval = state.approvals[event.approval]
            assert approval.edit
            refused = {**tapped(approval.edit.tap), "reason": event.refusal}
            yield {"kind": "refused_tap", **about(state, approval.call), **refused}
        case e.Escalated():
            call = state.approvals[event.approval].call
            yield {"kind": "escalation", **about(state, call), "approval": event.approval}
        case e.Asked():
            call = state.calls[event.call]
            yield judged(state, call, "ask", event.terms.rule) | {"approval": event.id, "reason": event.why}
        case e.Started() if approval_given := state.calls[event.call].approval:
            call, voters = approval_given.call, [vote.person.id for vote in approval_given.approvals]
            given = {"approval": approval_given.asked.id, "approved_by": voters}
            yield {"kind": "start", **about(state, call), "arguments": call.arguments, **given}
        case e.Started():
            yield judged(state, state.calls[event.call], "allow", event.rule) | {"kind": "start"}
        case e.Finished():
            call = state.calls[event.call]
            if event.rule is not None:
                verdict = "invalid" if event.outcome == "invalid" else "deny"
                yield judged(state, call, verdict, event.rule) | {"reason": event.text[:LONGEST_TEXT]}
            yield {"kind": "outcome", **about(state, call), "outcome": event.outcome}


def about(state: State, call: Call) -> Json:
    requester = state.request.instruction.person.id if state.request else ""
    return {"person": requester, "tool": call.name, "call": call.id}


def tapped(tap: e.Tapped) -> Json:
    edit = {"arguments": tap.arguments} if tap.action == "edit" else {}
    return {"person": tap.user, "approval": tap.approval, "decision": tap.action, "note": tap.note, **edit}


def judged(state: State, call: Call, verdict: str, rule: int) -> Json:
    """With all that is needed to judge the call again under other rules."""
    request = state.under_way
    person, *others = request.requesters(call)
    return about(state, call) | {
        "kind": "verdict",
        "verdict": verdict,
        "rule": rule,
        "arguments": call.arguments,
        "channel": request.instruction.place.channel,
        "groups": person.groups,
        "not_in": person.not_in,
        "also_requested_by": tuple(other.model_dump(exclude_defaults=True) for other in others),
    }
