"""What comes next, as a pure function of a conversation's state, the rules and the situation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile

from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.events import Deferred, Edited, Ended, Escalated, Event, Finished, Held
from nod.conversation.fold import Fold
from nod.conversation.state import Message, Request, State
from nod.conversation.values import Permit
from nod.policy import gate
from nod.policy.gate import MAX_STARTS, Ask, Needs, Situation
from nod.policy.rules import Verdict

LOOK_DURING_FREEZE = 2
LOOK_AT_PARENT = 0.5
OFFER_AGAIN = 0.5  # to whichever worker takes it next


@dataclass(frozen=True)
class Think:
    """Get the model's next reply."""


@dataclass(frozen=True)
class AnswerAside:
    """Answer what was said while a call waits, and leave the call as it is."""


@dataclass(frozen=True)
class Announce:
    """Tell the hooks what has happened."""


@dataclass(frozen=True)
class PostCards:
    calls: dict[Call, tuple[Verdict, Ask]]


@dataclass(frozen=True)
class Recheck:
    call: Call  # its preview is run again


@dataclass(frozen=True)
class Execute:
    calls: dict[Call, tuple[Verdict, Permit]]


@dataclass(frozen=True)
class Resume:
    script: Call  # the call that it paused at has its result


@dataclass(frozen=True)
class Record:
    event: Event


@dataclass(frozen=True)
class Wait:
    until: float | None = None


Step = Think | AnswerAside | Announce | PostCards | Recheck | Execute | Resume | Record | Wait


@dataclass(frozen=True)
class Planner:
    judge: Callable[[Call, Vote | None], Verdict]  # with an edit, the call as that would make it
    is_command: Callable[[Message], object]
    rollout: float  # how long a call is left to a worker that has its tool

    def next_step(self, fold: Fold, situation: Situation) -> Step:
        state, request = fold.state, fold.state.request
        if fold.hooks.pending:
            return Announce()
        if not request:
            return Think() if state.inbox else Wait()
        if request.stopped_by:  # each call still gets its one result, so that the thread can go on later
            call = request.in_hand
            return Record(gate.stopped(call, request.stopped_by) if call else account_of(request))
        if request.turn:
            step = self.next_in_turn(
                state, situation, [call.innermost for call in request.turn if not call.result]
            )
            return AnswerAside() if isinstance(step, Wait) and state.inbox and not state.arrivals else step
        if request.retries and request.retries[-1].until > situation.now:
            return Wait(request.retries[-1].until)
        return Think()

    def next_in_turn(self, state: State, situation: Situation, calls: list[Call]) -> Step:
        now = situation.now
        if gate.unsettled(state, situation):
            return Wait(None if state.arrivals else now + LOOK_AT_PARENT)
        said = [message for message in state.inbox if not self.is_command(message)]
        for call in calls:
            if call.status is Status.PAUSED:
                return Resume(call)
            if call.status is Status.SUSPENDED and (ended := end_of_wait(call, said, now)):
                return Record(ended)

        verdicts = {call: self.judge(call, None) for call in calls if not call.suspension}
        decisions = {call: gate.decide(state, call, verdicts[call], situation) for call in verdicts}
        for call, decision in decisions.items():
            if isinstance(decision, Finished):
                return Record(decision)
            if decision is not Needs.WORKER and (event := self.card_event(call, now)):
                return Record(event)
        if asks := {call: (verdicts[call], ask) for call, ask in decisions.items() if isinstance(ask, Ask)}:
            return PostCards(asks)

        first, waiting = next(iter(verdicts), None), [call for call in calls if call.suspension]
        # Only a subagent starts while other calls wait, and only beside other subagents.
        if not first or not all(call.child and verdicts[first].traits.starts_subagent for call in waiting):
            return Wait(min(timers(calls), default=None))
        match decisions[first]:
            case Needs.PREVIEW:
                return Recheck(first)
            case Needs.UNFREEZE if first.held_by != situation.frozen_by:
                return Record(Held(call=first.id, by=situation.frozen_by))
            case Needs.UNFREEZE:
                return Wait(min([now + LOOK_DURING_FREEZE, *timers(calls)]))
            case Needs.WORKER if not first.deferred_until:
                return Record(Deferred(call=first.id, until=now + self.rollout))
            case Needs.WORKER:
                return Wait(now + OFFER_AGAIN)
            case Needs():
                return Wait(min(timers(calls), default=None))
        permits = {
            call: (verdicts[call], each) for call, each in decisions.items() if isinstance(each, Permit)
        }
        together = takewhile(lambda call: call in permits and not runs_alone(call, verdicts[call]), verdicts)
        return Execute({call: permits[call] for call in list(together) or [first]})

    def card_event(self, call: Call, now: float) -> Event | None:
        approval = call.approval
        if approval and approval.edit:
            verdict = self.judge(call, approval.edit)
            refused = verdict.action in ("deny", "invalid")
            return Edited(approval=approval.asked.id, refusal=verdict.reason if refused else "")
        if approval and (due := escalation_time(approval)) and due <= now:
            return Escalated(approval=approval.asked.id)
        return None


def runs_alone(call: Call, verdict: Verdict) -> bool:
    return bool(call.approval or call.outer or verdict.traits.pauses or on_last_try(call))


def on_last_try(call: Call) -> bool:
    return len(call.starts) == MAX_STARTS - 1


def account_of(request: Request) -> Ended:
    return Ended(text=request.account() if any(call.starts for call in request.calls) else "")


def end_of_wait(call: Call, said: list[Message], now: float) -> Finished | None:
    assert call.suspension
    if call.answer:
        return Finished(call=call.id, outcome="ok" if call.answer.ok else "failed", text=call.answer.text)
    if call.child:
        return None
    if call.is_question and (reply := next((each for each in said if each.at > call.suspension.at), None)):
        return Finished(
            call=call.id, outcome="ok", text=f"{reply.person.name} replied: {reply.text}", said=reply.position
        )
    if call.suspension.until > now:
        return None
    if call.is_question:
        return Finished(call=call.id, outcome="expired", text="Nobody answered in time.")
    text = f"The time has passed. It is now {datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M:%S} UTC."
    return Finished(call=call.id, outcome="ok", text=text)


def timers(calls: list[Call]) -> Iterator[float]:
    for call in calls:
        if call.suspension and call.suspension.until:
            yield call.suspension.until
        elif call.approval and not call.starts:
            yield call.approval.start_by if call.approval.approved else call.approval.expires_at
            if due := escalation_time(call.approval):
                yield due


def escalation_time(approval: Approval) -> float | None:
    after = approval.terms.escalate_after
    return approval.asked.at + after if after and approval.open and not approval.escalated else None
