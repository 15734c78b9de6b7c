"""Whether another change or a new default has outdated an undo. If one has, Nod asks."""

from collections.abc import Iterator, Mapping

from nod.conversation.calls import Call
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
