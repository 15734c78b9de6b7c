"""A check over time: whether one try passes it, fails it, or leaves it to a person."""

import re
from collections import Counter
from dataclasses import dataclass

from nod.conversation.alerts import Selection
from nod.conversation.calls import Call
from nod.conversation.events import Checked, Finished
from nod.conversation.plans import PROMPT
from nod.conversation.values import Reading
from nod.text import on_one_line, period

PATH = r"result(?:\.[A-Za-z_]\w*|\[\d+\])*"
LITERAL = r"""-?\d+(?:\.\d+)?(?:[eE]-?\d+)?|true|false|"[^"\\]*"|'[^'\\]*'"""
COMPARISON = re.compile(rf"({PATH})\s*(==|!=|<=|>=|<|>)\s*({LITERAL})|(!?)\s*({PATH})")
RELATIONS = {
    "==": "is",
    "!=": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
}
LASTING_LABELS = ("cluster", "namespace", "job", "service", "app")


@dataclass(frozen=True)
class Doubts:
    """What a tool knows of the data behind its answer to a check. Each may be empty."""

    stale: str = ""  # Some of it is from before the change, so the check can neither pass nor fail.
    lost: str = ""  # Some of it has gone, so the check cannot pass.
    lagging: str = ""  # It blends before and after, so a good change may not show yet.
    absent: tuple[Selection, ...] = ()  # A pass rests on these alerts being gone.
    present: tuple[Selection, ...] = ()  # A failure rests on these still firing.


@dataclass(frozen=True)
class Hold:
    """The check cannot tell, and a change is in effect."""

    check: Call
    why: str


def comparisons(condition: str) -> list[tuple[str, str, str]]:
    """Splits a condition that only joins plain comparisons with &&. Any other gives nothing."""
    found = [COMPARISON.fullmatch(part.strip()) for part in condition.split("&&")]
    parts = [(m[1], m[2], m[3]) if m[1] else (m[5], "==", "false" if m[4] else "true") for m in found if m]
    return parts if len(parts) == len(found) else []


def subject_of(path: str) -> str:
    return path.removeprefix("result").removeprefix(".") or "the result"


def in_words(condition: str) -> str:
    return " and ".join(
        f"{subject_of(path)} {RELATIONS[sign]} {value}" for path, sign, value in comparisons(condition)
    )


def may_fail(call: Call, now: float) -> bool:
    """An earlier false try fails nothing, and shows people how the value moves."""
    assert call.of_plan
    return not call.trial_of and now >= call.check_by - call.of_plan.must_last(call)


def doubt_about(call: Call, reading: Reading, doubts: Doubts, now: float) -> str:
    """Why a reading is not to be believed, if it is not."""
    assert call.of_plan
    plan = call.of_plan
    if reading.verdict == "unknown":
        return ""
    if doubts.stale:
        return doubts.stale
    if reading.verdict == "true":
        gone = expected_series(call) - Counter(reading.series)
        which = ", ".join(f"{count} of {{{kind}}}" if kind else str(count) for kind, count in gone.items())
        return (
            f"Series have vanished with no successor, as when a target dies: {which}."
            if gone
            else doubts.lost
        )
    if plan.is_stale(call):
        return f"It was worked out for an earlier state, and reads: {reading.text}"
    if doubts.lagging and may_fail(call, now) and not plan.was(call, "true"):
        return f"{doubts.lagging} It reads: {reading.text}"
    return ""


def after_try(
    call: Call, result: Finished, reading: Reading, doubts: Doubts, now: float
) -> Finished | Checked | Hold:
    check = call.check
    assert check and call.of_plan
    if doubt := doubt_about(call, reading, doubts, now):
        reading = Reading(verdict="unknown", text=on_one_line(doubt, 400))
    result = result.model_copy(update={"reading": reading})
    if call.trial_of:
        return result
    lasts, deadline = call.of_plan.must_last(call), call.check_by
    since = true_since(call, now) if reading.verdict == "true" else 0
    if since and now >= since + lasts:
        return result
    if now < deadline:
        again_at = min(now + check.every, since + lasts if since else deadline, deadline)
        return Checked(
            call=call.id,
            text=reading.text,
            verdict=reading.verdict,
            true_since=since,
            again_at=again_at,
            series=() if expected_series(call) else reading.series,
        )
    was_false = any(
        each.verdict == "false" and tried_at(call, each) > deadline - lasts for each in call.checks
    )
    condition = f"that {check.in_words}" if check.in_words else f"`{call.until or check.until}`"
    name = "The alerts" if check.until_resolved else f"The check {condition}"
    if reading.verdict == "false":
        said = (
            f"{name} did not {'resolve' if check.until_resolved else 'pass'} within {period(check.within)}."
        )
    elif reading.verdict == "true":
        said = f"{name} {'did not stay' if was_false else 'was not seen to stay'} true for {period(lasts)}."
    else:
        said = f"{name} could not be read."
    failure = result.model_copy(
        update={
            "outcome": "failed",
            "text": f"{said} Its last try: {reading.text}",
            "cut": False,
            "whole": "",
        }
    )
    return failure if reading.verdict == "false" or (since and was_false) else cannot_tell(call, failure)


def tried_at(call: Call, checked: Checked) -> float:
    """When that try began. Its own time is when it was stored, which is later if Redis was away."""
    return max((each.at for each in call.starts if each.at <= checked.at), default=checked.at)


def expected_series(call: Call) -> Counter[str]:
    """The most that the check saw before the change, or else what it first saw.

    They are counted, not matched, since a restart renames pods. Later tries are no measure: old and new pods overlap.
    """
    assert call.of_plan
    most: Counter[str] = Counter()
    for trial in call.of_plan.trials:
        if trial.trial_of is (call.trial_of or call) and trial.result and trial.result.reading:
            most |= Counter(trial.result.reading.series)
    return most or Counter(kind for each in call.checks for kind in each.series)


def true_since(call: Call, now: float) -> float:
    """A gap between two tries breaks the run of true ones, since nobody was looking.

    A run that begins with a slow try counts from its answer, or that one answer could fill the whole time.
    """
    assert call.check
    began, last = (
        call.starts[-1].at,
        call.checks[-1] if call.checks and call.starts[call.round + 1 :] else None,
    )
    unbroken = last and last.true_since and began <= last.again_at + max(min(call.check.every, 30), PROMPT)
    if last and unbroken:
        return last.true_since
    return began if now <= began + PROMPT else now


def cannot_tell(call: Call, result: Finished) -> Finished | Hold:
    """Not knowing undoes nothing, unless the step chose that."""
    assert call.check and call.of_plan
    at_stake = call.of_plan.in_effect or call.of_plan.rollback_calls  # A read may have an undo too.
    undecided = call.check.on_error == "hold" and at_stake and not call.trial_of
    return Hold(call, result.text) if undecided else result


def after_hold(call: Call) -> Finished | None:
    """Returns the check's result once someone has chosen Keep or Undo."""
    if not (call.hold and (vote := call.hold.decision)):
        return None
    keeps = vote.tap.action == "keep"
    text = f"{call.hold.asked.why}\n{vote.person.name} chose to {'keep' if keeps else 'undo'} the change."
    return Finished(call=call.id, outcome="withdrawn" if keeps else "failed", text=text, read_only=True)
