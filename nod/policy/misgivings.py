"""What has happened in a thread can withdraw a change, or make one ask although a rule allows it."""

from math import inf

from nod.conversation.alerts import grade_of
from nod.conversation.calls import Call
from nod.conversation.incidents import is_alerts_run
from nod.conversation.state import State
from nod.conversation.values import CallRef, Guard
from nod.policy.denials import why_denied
from nod.policy.rules import Verdict

RECENT = 3600  # A start of the same call matters for this long.


def has_outlived_its_alerts(state: State, call: Call, waits: bool) -> bool:
    """For a runbook whose incident goes on. A vote from before their end holds, unless it has to wait."""
    if not (state.incident and call.by_nod and call.plan) or call.starts or call.edits:
        return False
    end = state.incident.end_as_at(state.under_way.runbook_at)
    voted = call.approval and any(vote.at < end for vote in call.approval.approved_by)
    return end < inf and not state.incident.resolved_at and bool(waits or call.obstacle or not voted)


def misgiving(state: State, parent: State | None, call: Call, verdict: Verdict, first: bool) -> str:
    """Why an allowed change asks after all, if it does. A plan answers for its steps, and a person for an Undo."""
    if call.of_plan or state.undoes:
        return ""
    return (
        why_unwanted(state, parent, call, first)
        or why_denied(state, parent, verdict)
        or why_doubled(state, parent, verdict)
    )


def why_unwanted(state: State, parent: State | None, call: Call, first: bool) -> str:
    """Why a rule alone does not start an alert's change. Nod cannot tell a person's remark from their order."""
    thread = parent or state
    if not (thread.incident and is_alerts_run(thread)):
        return ""
    if first and thread.incident.resolved_at:
        return "The alert has resolved, so this may not be needed."
    if first and thread.current and thread.incident.end_as_at(thread.current.at) < inf:
        return "The alerts that began this run have resolved, so this may not be needed. Others have not."
    incident, began = thread.incident, call.by_nod and state.under_way.runbook_at
    firing = incident.firing_as_at(began) if began else incident.having("firing")
    if incident.alert.late or (incident.having("stale") and not firing):
        return "Nod cannot tell whether the alert still fires, so this may not be needed."
    if has_undo(state) or has_undo(thread):
        return "Someone has undone a change in this incident, so this one asks."
    if thread.was_stopped:
        return "Someone has said stop in this incident, so this change asks."
    if fell_short(thread, call):
        return "Its last run in this incident failed or went on hold, so this one asks."
    return ""


def fell_short(thread: State, call: Call) -> bool:
    """Whether it is a runbook whose latest run in this thread did."""
    runs = [each for each in thread.calls.values() if each.name == call.name and each.starts]
    plan = runs[-1].plan if runs else None
    return bool(plan and plan.runbook and (plan.hold or not runs[-1].succeeded))


def why_doubled(state: State, parent: State | None, verdict: Verdict) -> str:
    """Why a rule alone does not repeat a change whose outcome is unknown. An alert's run heeds its whole thread."""
    thread = parent or state
    earlier = (
        thread.calls.values() if is_alerts_run(thread) else thread.request.calls if thread.request else ()
    )
    unknown = [each for made in (*earlier, *state.under_way.calls) for each in made.unknown]
    changes = (change for change in verdict.steps.values() or [verdict] if not change.repeatable)
    repeats = any(change.is_same(each) for change in changes for each in unknown)
    return "This change may have run already: its outcome is unknown. Check first." * repeats


def unwatched_changes(state: State, parent: State | None, call: Call, verdict: Verdict) -> list[Guard]:
    """Where to find the latest start of each change that a rule alone lets an alert's run make with this call."""
    graded = is_alerts_run(parent or state) and grade_of(state.under_way.alert)
    if not graded or state.undoes or call.approval or (call.outer and call.outer.approval):
        return []
    return [
        Guard(subject="start", name=own.definition.fingerprint(each.arguments))
        for each, own in (verdict.steps if call.plan else {call: verdict}).items()
        if own.definition and not (own.repeatable or each.is_undo)
    ]


def was_for_another_grade(state: State, start: CallRef, now: float) -> bool:
    """A critical alert and its warning are one outage, even where they come as two episodes or in two threads."""
    return start.at > now - RECENT and start.grade not in ("", grade_of(state.under_way.alert))


def has_undo(state: State) -> bool:
    """Whether a person has asked for one, after a plan or while it was on hold."""
    on_hold = any(card.settlement == "undo" for card in state.approvals.values())
    return bool(state.undo_requests or state.subagent_undos or on_hold)
