"""Whether later events have outdated an undo, or the fix of an alert."""

from collections.abc import Iterator, Mapping
from math import inf

from nod.conversation.calls import Call
from nod.conversation.incidents import is_alerts_run
from nod.conversation.state import State
from nod.conversation.targets import marks_of, targets_of
from nod.conversation.values import Guard, Target
from nod.policy.rules import Verdict

LISTED = 100  # of each tool's latest calls


def as_listed(conversation: str, call: Call) -> str:
    """Redis puts the time of the start in front."""
    return " ".join(["", f"{conversation}:{call.outermost.id}", *marks_of(call.arguments)])


def changes_watched(state: State, call: Call, verdict: Verdict) -> list[Guard]:
    """Where any later change would outdate a plan's undo that no tool computes again."""
    if not call.plan or (not state.undoes and all(undo.from_tool for undo in call.plan.undos.values())):
        return []
    names = [
        *(f"lock:{lock}" for lock in verdict.locks),
        *([f"thread:{state.undoes.thread}"] if state.undoes else []),
    ]
    return [Guard(subject="changed", name=name) for name in names]


def targets_watched(state: State, call: Call, verdict: Verdict) -> Iterator[Target]:
    """For an undo, or a tap on Undo. Once it has a card, only what has run since that card counts.

    A tap may come much later, so with no lock it first asks after any call of the same tool.
    An argument that has its default sets nothing apart, since another call may leave it out.
    """
    if call.plan and state.undoes:
        wide = not (call.approval or verdict.locks)
        targets = [each.model_copy(update={"marks": ()}) if wide else each for each in state.undoes.targets]
    elif call.of_plan and call.is_undo and not call.starts:
        targets = targets_of(call.of_plan.step_of(call), call)
    else:
        return
    since = {"since": call.approval.asked.at} if call.approval else {}
    tools = filter(None, (each.definition for each in (verdict, *verdict.steps.values())))
    defaults = {mark for tool in tools for mark in marks_of(tool.with_defaults({}))}
    for each in targets:
        marks = tuple(mark for mark in each.marks if mark not in defaults)
        yield each.model_copy(update={"marks": marks, **since})


def calls_of(target: Target) -> Guard:
    return Guard(subject="calls", name=target.tool)


def to_read(state: State, call: Call, verdict: Verdict) -> list[Guard]:
    return [*changes_watched(state, call, verdict), *map(calls_of, targets_watched(state, call, verdict))]


def is_overtaken(
    state: State, call: Call, verdict: Verdict, shared: Mapping[Guard, str], conversation: str
) -> bool:
    task = state.parent if state.undoes else None
    own = f"{task.conversation}:{task.call}" if task else f"{conversation}:{call.outermost.id}"
    since = call.plan.since if call.plan else 0
    return any(float(shared[at] or 0) > since for at in changes_watched(state, call, verdict)) or any(
        was_changed(target, shared[calls_of(target)], own) for target in targets_watched(state, call, verdict)
    )


def has_other_defaults(state: State, call: Call, verdict: Verdict) -> bool:
    """A default may say where an undo runs, as a cluster's does, and may have changed since the plan's card."""
    if not (state.undoes and call.plan) or call.approval:
        return False
    return any(
        shown and (tool := verdict.steps[step].definition) and tool.fingerprint(step.arguments) != shown
        for step, shown in zip(call.plan.steps, state.undoes.fingerprints, strict=False)
    )


def has_moved(call: Call, verdict: Verdict) -> bool:
    """Whether a plan's call has other defaults than its card showed, or else than the plan began with."""
    then, now = call.card.shown(call)[0] if call.card else call.planned_tool, verdict.definition
    return bool(then and now and then.fingerprint(call.arguments) != now.fingerprint(call.arguments))


def was_changed(target: Target, listed: str, own: str) -> bool:
    """A list that does not reach back far enough cannot say no."""
    later = [words for words in map(str.split, listed.splitlines()) if float(words[0]) > target.since]
    others = [marks for _, by, *marks in later if by != own]
    return any(set(target.marks) <= set(marks) for marks in others) or (len(later) >= LISTED and bool(others))


def has_outlived_its_alerts(state: State, call: Call, waits: bool) -> bool:
    """For a runbook whose incident goes on. A vote from before their end holds, unless it has to wait."""
    if not (state.incident and call.by_nod and call.plan) or call.starts or call.edits:
        return False
    end = state.incident.end_as_at(state.under_way.runbook_at)
    voted = call.approval and any(vote.at < end for vote in call.approval.approved_by)
    return end < inf and not state.incident.resolved_at and bool(waits or call.obstacle or not voted)


def why_unwanted(state: State, parent: State | None, call: Call, first: bool) -> str:
    """Why a rule alone does not start an alert's change. Nod cannot tell a person's remark from their order."""
    thread = parent or state
    if not (thread.incident and is_alerts_run(thread)) or call.of_plan or state.undoes:
        return ""
    if first and thread.incident.resolved_at:
        return "The alert has resolved, so this may not be needed."
    if first and thread.current and thread.incident.end_as_at(thread.current.at) < inf:
        return "The alerts that began this run have resolved, so this may not be needed. Others have not."
    incident, began = thread.incident, call.by_nod and state.under_way.runbook_at
    if incident.having("stale") and not (
        incident.firing_as_at(began) if began else incident.having("firing")
    ):
        return "Nod cannot tell whether the alert still fires, so this may not be needed."
    if has_undo(state) or has_undo(thread):
        return "Someone has undone a change in this incident, so this one asks."
    return "Someone has said stop in this incident, so this change asks." * thread.was_stopped


def why_doubled(state: State, parent: State | None, call: Call, verdict: Verdict) -> str:
    """Why a rule alone does not repeat a change whose outcome is unknown. An alert's run heeds its whole thread."""
    if call.of_plan or state.undoes:
        return ""
    thread = parent or state
    earlier = (
        thread.calls.values() if is_alerts_run(thread) else thread.request.calls if thread.request else ()
    )
    unknown = [each for made in (*earlier, *state.under_way.calls) for each in made.unknown]
    changes = (change for change in verdict.steps.values() or [verdict] if not change.repeatable)
    repeats = any(change.is_same(each) for change in changes for each in unknown)
    return "This change may have run already: its outcome is unknown. Check first." * repeats


def has_undo(state: State) -> bool:
    """Whether a person has asked for one, after a plan or while it was on hold."""
    on_hold = any(card.settlement == "undo" for card in state.approvals.values())
    return bool(state.undo_requests or state.subagent_undos or on_hold)
