"""What comes next, as a pure function of a conversation's state, the rules and the time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from workers.approvals.rules import Verdict
from workers.journal.calls import Approval, Call
from workers.journal.events import Event, Finished, Outcome
from workers.journal.state import State

Judge = Callable[[Call], Verdict]

UNKNOWN = (
    "outcome unknown. The worker stopped while this call was running, so it may or may not have taken "
    "effect. It was not repeated: check before trying again."
)
MOST_STARTS = 3
GIVEN_UP = (
    "outcome unknown. This call started three times and its worker stopped each time, so it was given up. "
    "It may be what stops the worker."
)


@dataclass(frozen=True)
class Think:
    pass


@dataclass(frozen=True)
class Ask:
    calls: dict[Call, str]  # each with the reason, if it is being asked about again


@dataclass(frozen=True)
class Execute:
    calls: dict[Call, Verdict]


@dataclass(frozen=True)
class Record:
    events: list[Event]


@dataclass(frozen=True)
class Wait:
    until: float | None = None


Step = Think | Ask | Execute | Record | Wait


def next_step(state: State, judge: Judge, now: float) -> Step:
    request = state.request
    if not request:
        return Think() if state.inbox else Wait()
    if request.turn:
        return next_in_turn(state, {call: judge(call) for call in request.turn if not call.result})
    if request.retries and request.retries[-1].until > now:
        return Wait(request.retries[-1].until)
    return Think()


def next_in_turn(state: State, verdicts: dict[Call, Verdict]) -> Step:
    for call, verdict in verdicts.items():
        if ending := end_without_running(call, verdict):
            outcome, text = ending
            return Record([Finished(call=call.id, outcome=outcome, text=text, read_only=verdict.read_only)])

    reasons = {call: reason_to_ask(call, verdict) for call, verdict in verdicts.items()}
    if to_ask := {call: reason for call, reason in reasons.items() if reason is not None}:
        return Ask(to_ask)

    if state.arrivals:  # one of them may be a denial
        return Wait()
    first = next(iter(verdicts))
    if first.approval and not first.approval.granted:
        return Wait()
    together = list(takewhile(lambda call: not (call.approval or on_last_try(call)), verdicts))
    return Execute({call: verdicts[call] for call in together or [first]})


def on_last_try(call: Call) -> bool:
    return len(call.starts) == MOST_STARTS - 1


def end_without_running(call: Call, verdict: Verdict) -> tuple[Outcome, str] | None:
    if call.approval and (denial := call.approval.denial):
        return "denied", f"Denied by {denial.person.name}. It did not run."
    if call.starts:  # A holder waits for the calls that it starts, so this one's worker is gone.
        if len(call.starts) >= MOST_STARTS:
            return "unknown", GIVEN_UP
        permitted = verdict.action == "allow" or (verdict.action == "ask" and call.approval)
        return (
            None if permitted and call.starts[-1].repeatable and verdict.repeatable else ("unknown", UNKNOWN)
        )
    if halted := next((each for each in call.turn[: call.turn.index(call)] if each.halts_turn), None):
        return (
            "withdrawn",
            f"Withdrawn, because the earlier call {halted.name} did not succeed. It did not run.",
        )
    if verdict.action == "invalid":
        return "invalid", verdict.reason
    if verdict.action == "deny":
        return "denied", verdict.reason
    return None


def reason_to_ask(call: Call, verdict: Verdict) -> str | None:
    """None if the call needs no new card. The reason is empty for its first."""
    if call.approval:
        return why_outdated(call.approval, verdict)
    return "" if verdict.action == "ask" else None


def why_outdated(approval: Approval, verdict: Verdict) -> str | None:
    if approval.asked.definition != verdict.definition:
        return "The tool's definition has changed since the last card."
    still_counts = all(vote.person.among(verdict.terms.approvers) for vote in approval.votes)
    if verdict.action == "ask" and not still_counts:
        return "The rules have changed, and the earlier approval no longer meets them."
    return None
