"""What the loop can be told to do next."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Protocol

from nod.conversation.calls import Approval, Call, Vote
from nod.conversation.events import Commanded, Edited, Escalated, Event, Held
from nod.conversation.state import Message, State
from nod.policy.rules import Verdict
from workers.agent.endings import MAX_STARTS, end_of_wait, end_without_running, wind_down


class Think:
    """Get the model's next reply."""


class AnswerAside:
    """Answer what was said while a call waits, and leave the call as it is."""


class Announce:
    """Tell the hooks what has happened."""


@dataclass(frozen=True)
class Ask:
    calls: dict[Call, str]  # each with the reason, if the card needs one


@dataclass(frozen=True)
class Execute:
    calls: dict[Call, Verdict]


@dataclass(frozen=True)
class Resume:
    script: Call  # the call that it paused at has its result


@dataclass(frozen=True)
class Record:
    event: Event


@dataclass(frozen=True)
class Wait:
    until: float | None = None


Step = Think | AnswerAside | Announce | Ask | Execute | Resume | Record | Wait

LOOK_DURING_FREEZE = 2


class Situation(Protocol):
    @property
    def state(self) -> State: ...
    @property
    def now(self) -> float: ...
    @property
    def frozen_by(self) -> str: ...
    def parent_unsettled(self) -> bool: ...
    def command_in(self, message: Message) -> Commanded | None: ...
    def judge(self, call: Call, edit: Vote | None = None) -> Verdict: ...


def next_step(run: Situation) -> Step:
    state, request = run.state, run.state.request
    if state.happenings:
        return Announce()
    if not request:
        return Think() if state.inbox else Wait()
    if request.stopped_by:
        return Record(wind_down(request, request.stopped_by))
    if request.turn:
        step = next_in_turn(run, [call.innermost for call in request.turn if not call.result])
        return AnswerAside() if isinstance(step, Wait) and state.inbox and not state.arrivals else step
    if request.retries and request.retries[-1].until > run.now:
        return Wait(request.retries[-1].until)
    return Think()


def next_in_turn(run: Situation, calls: list[Call]) -> Step:
    if run.state.arrivals:  # one may be a stop, a denial, or an approval that came just in time
        return Wait()
    if run.parent_unsettled():
        return Wait(run.now + 0.5)
    said = [message for message in run.state.inbox if not run.command_in(message)]
    for call in calls:
        if call.inner:
            return Resume(call)
        if call.suspension and (ended := end_of_wait(call, said, run.now)):
            return Record(ended)

    verdicts = {call: run.judge(call) for call in calls if not call.suspension}
    for call, verdict in verdicts.items():
        if event := end_without_running(call, verdict, run.state.under_way, run.now) or card_event(run, call):
            return Record(event)

    reasons = {call: reason_to_ask(call, verdict, run.now) for call, verdict in verdicts.items()}
    if to_ask := {call: reason for call, reason in reasons.items() if reason is not None}:
        return Ask(to_ask)

    first, waiting = next(iter(verdicts), None), [call for call in calls if call.suspension]
    # Only a subagent starts while other calls wait, and only beside other subagents.
    behind = waiting and not (first and first.name == "delegate" and all(call.child for call in waiting))
    if not first or behind or (first.approval and not first.approval.granted):
        return Wait(min(timers(calls), default=None))
    if run.frozen_by and not verdicts[first].read_only:
        if first.held_by != run.frozen_by:
            return Record(Held(call=first.id, by=run.frozen_by))
        return Wait(min([run.now + LOOK_DURING_FREEZE, *timers(calls)]))

    def joins_in(call: Call) -> bool:
        alone = call.approval or call.outer or verdicts[call].alone or on_last_try(call)
        return not alone and (verdicts[call].read_only or not run.frozen_by)

    return Execute({call: verdicts[call] for call in list(takewhile(joins_in, verdicts)) or [first]})


def on_last_try(call: Call) -> bool:
    return len(call.starts) == MAX_STARTS - 1


def card_event(run: Situation, call: Call) -> Event | None:
    approval = call.approval
    if approval and approval.edit:
        verdict = run.judge(call, approval.edit)
        refused = verdict.action in ("deny", "invalid")
        return Edited(approval=approval.asked.id, refusal=verdict.reason if refused else "")
    if approval and (due := escalation_time(approval)) and due <= run.now:
        return Escalated(approval=approval.asked.id)
    return None


def reason_to_ask(call: Call, verdict: Verdict, now: float) -> str | None:
    """None if the call needs no new card."""
    approval = call.approval
    if not approval:
        return verdict.reason if verdict.action == "ask" else None
    if not approval.asked.definition.same_as(verdict.definition):
        return "The tool's definition has changed since the last card."
    if verdict.action == "ask" and not still_binding(approval, verdict):
        return "The rules have changed since the last card."
    if approval.granted and not call.starts and start_deadline(approval) <= now:
        return "It was approved, but could not start in time (start_within)."
    return None


def still_binding(approval: Approval, verdict: Verdict) -> bool:
    if approval.granted:
        return approval.would_meet(verdict.terms)
    then, today = approval.terms, verdict.terms
    same_people = set(then.approvers) == set(today.approvers)
    return same_people and (then.quorum, then.self_approve) == (today.quorum, today.self_approve)


def timers(calls: list[Call]) -> Iterator[float]:
    for call in calls:
        if call.suspension and call.suspension.until:
            yield call.suspension.until
        elif call.approval and not call.starts:
            yield start_deadline(call.approval) if call.approval.granted else call.approval.expires_at
            if due := escalation_time(call.approval):
                yield due


def start_deadline(approval: Approval) -> float:
    return approval.approvals[-1].at + approval.terms.start_within


def escalation_time(approval: Approval) -> float | None:
    after = approval.terms.escalate_after
    return approval.asked.at + after if after and approval.open and not approval.escalated else None
