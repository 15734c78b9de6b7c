"""What comes next, as a pure function of a conversation's state, the rules and the situation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from math import inf

from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.events import (
    Cleared,
    Deferred,
    Edited,
    Ended,
    Escalated,
    Event,
    Finished,
    Held,
    Probing,
    Queued,
    Resolved,
    Reverifying,
    Stalled,
    UndoLapsed,
)
from nod.conversation.fold import Fold
from nod.conversation.incidents import fired_again
from nod.conversation.request import Message, Request
from nod.conversation.reverification import SILENT_FOR
from nod.conversation.state import State
from nod.conversation.status import WaitsFor, waits_for
from nod.conversation.subagents import new_labels
from nod.conversation.undo_requests import offered_until
from nod.conversation.values import Permit, Waiter
from nod.policy import gate, locks, plans
from nod.policy.checks import Hold, after_hold, cannot_tell
from nod.policy.gate import MAX_STARTS, Ask, Needs, Prepare, ReadSharedState, Situation
from nod.policy.grants import lapsed_grant
from nod.policy.plans import account_of
from nod.policy.rules import Verdict, with_objection
from nod.text import utc

LOOK_DURING_FREEZE = 2
LOOK_DURING_CATCH_UP = 0.5
LOOK_AT_PARENT = 0.5
LOOK_AT_LOCK, LOOK_AT_OLD_LOCK = 1, 15  # a second more for each minute of waiting, which may last for days
OFFER_AGAIN = 0.5  # to whichever worker takes it next


@dataclass(frozen=True)
class Think:
    """Get the model's next reply."""


@dataclass(frozen=True)
class AnswerSideQuestion:
    """Answer what was said while a call waits, and leave the call as it is."""

    message: Message


@dataclass(frozen=True)
class Announce:
    """Tell the hooks what has happened."""


@dataclass(frozen=True)
class PostCards:
    calls: dict[Call, tuple[Verdict, Ask]]


@dataclass(frozen=True)
class Recheck:
    call: Call  # Its preview and its tool's undo are worked out again.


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
    waiter: Waiter | None = None  # its place in the queue for locks
    next_up: str = ""  # the conversation whose turn it is to take a free lock


Step = (
    Think
    | AnswerSideQuestion
    | Announce
    | PostCards
    | Recheck
    | Prepare
    | Hold
    | ReadSharedState
    | Execute
    | Resume
    | Record
    | Wait
)


@dataclass(frozen=True)
class Planner:
    judge: Callable[[Call, Vote | None], Verdict]  # with an edit, the call as that would make it
    is_command: Callable[[Message], object]
    rollout: float  # how long a call is left to a worker that has its tool

    def next_step(self, fold: Fold, situation: Situation) -> Step:
        state, request = fold.state, fold.state.request
        if fold.hooks.pending:
            return Announce()
        if lapsed := lapsed_grant(state, situation.now, situation.granting_rules):
            return Record(lapsed)
        if over := next((card for card in state.undo_offers if offered_until(card) <= situation.now), None):
            return Record(UndoLapsed(undoes=over.asked.id))
        step = self.next_for(state, situation) if request else Think() if state.inbox else Wait()
        if isinstance(step, Wait) and (
            ends := [
                *(grant.until for _, grant in state.grants_in_force(0)),
                *map(offered_until, state.undo_offers),
            ]
        ):
            return replace(step, until=min([*ends, step.until or inf]))
        return step

    def next_for(self, state: State, situation: Situation) -> Step:
        request = state.under_way
        if request.stopped_by:  # each call still gets its one result, so that the thread can go on later
            call = request.in_hand
            return Record(gate.stopped(call, request.stopped_by) if call else last_words(request))
        if (
            request.resolved
            and not request.resolved.relayed
            and any(call.innermost.child for call in request.turn)
        ):
            return Record(Resolved(relayed=True))
        if news := new_labels(state, situation.parent):
            return Record(news)
        if looking := [call for call in request.side_turn if not call.result]:
            return self.next_in_turn(state, situation, looking)
        if request.turn:
            step = self.next_in_turn(
                state, situation, [call.innermost for call in request.turn if not call.result]
            )
            # a ready call waits its turn
            asked = next((each for each in state.inbox if each.is_side_question(request.first)), None)
            return (
                AnswerSideQuestion(asked) if asked and isinstance(step, Wait) and not state.arrivals else step
            )
        if request.retries and request.retries[-1].until > situation.now:
            is_long = any(retry.cause == "transient" and retry.notice for retry in request.retries)
            typed = (
                each for each in state.inbox if not (each.unattended or each.call) and self.is_command(each)
            )
            if is_long and (command := next(typed, None)):
                return AnswerSideQuestion(command)
            return Wait(request.retries[-1].until)
        return Think()

    def next_in_turn(self, state: State, situation: Situation, calls: list[Call]) -> Step:
        now = situation.now
        if gate.unsettled(state, situation):
            return Wait(None if state.arrivals else now + LOOK_AT_PARENT)
        said = [message for message in state.inbox if not (self.is_command(message) or message.unattended)]
        for call in calls:
            if call.status is Status.PAUSED:
                return Resume(call)
            if call.status is Status.STEPPING:
                return Record(account_of(call))
            if call.status is Status.SUSPENDED and (ended := end_of_wait(state, call, said, now)):
                return Record(ended)
            if call.status is Status.ON_HOLD and (news := after_hold(call) or self.card_event(call, now)):
                return Record(news)

        waiting = [call for call in calls if call.suspension or call.status is Status.ON_HOLD]
        verdicts = {call: self.verdict_on(call) for call in calls if call not in waiting}
        if lapsed := lapsed_grant(state, situation.now, situation.granting_rules, verdicts.values()):
            return Record(lapsed)
        decisions = {call: gate.decide(state, call, verdicts[call], situation) for call in verdicts}
        for call, decision in decisions.items():
            if isinstance(decision, Finished) and call.check and decision.outcome != "withdrawn":
                unread = cannot_tell(call, decision)  # A check that cannot run has found nothing wrong.
                return unread if isinstance(unread, Hold) else Record(unread)
            if isinstance(decision, Finished | Probing):
                return Record(decision)
            if isinstance(decision, Prepare | ReadSharedState):
                return decision
            # It only reads, and the turn's cards wait for it.
            if isinstance(decision, Permit) and call.trial_of:
                return Execute({call: (verdicts[call], decision)})
            if decision is not Needs.WORKER and (event := self.card_event(call, now)):
                return Record(event)
        if asks := {call: (verdicts[call], ask) for call, ask in decisions.items() if isinstance(ask, Ask)}:
            return PostCards(asks)

        first = next(iter(verdicts), None)
        # Only a subagent starts while other calls wait, and only beside other subagents.
        if not first or not all(call.child and verdicts[first].traits.starts_subagent for call in waiting):
            return wait_for(calls, now)
        known = first.obstacle
        match decision := decisions[first]:
            case Queued() if locks.is_news(decision, first.queued):
                return Record(decision)
            case Queued(holder=holder):
                pause = min(LOOK_AT_LOCK + (now - first.queued_at) // 60, LOOK_AT_OLD_LOCK)
                place = state.under_way.instruction.place
                return Wait(
                    wait_for(calls, now, now + pause).until,
                    locks.waiter(first, situation.conversation, place, verdicts[first].locks, now),
                    holder.conversation if holder.status == "waiting" else "",
                )
            case Needs.REVERIFICATION:
                return await_reverifying(state.under_way, first, calls, now)
            case Needs.DRY_RUN:
                return Recheck(first)
            case Needs.UNFREEZE if not (isinstance(known, Held) and known.by == situation.frozen_by):
                return Record(Held(call=first.id, by=situation.frozen_by))
            case Needs.UNFREEZE:
                return wait_for(calls, now, now + LOOK_DURING_FREEZE)
            case Needs.HISTORY:
                return wait_for(calls, now, now + LOOK_DURING_CATCH_UP)
            # A worker that has the tool may have met another obstacle. The two must not overwrite each other.
            case Needs.WORKER if not isinstance(known, Deferred) and (
                not isinstance(known, Queued | Stalled) or known.at + self.rollout < now
            ):
                return Record(Deferred(call=first.id, until=now + self.rollout))
            case Needs.WORKER:
                return Wait(now + OFFER_AGAIN)
            case Needs.CLAIM if first.client_call and not (first.card or first.client_call.cleared_at):
                return Record(Cleared(call=first.id))
            case Needs.CLAIM:
                return wait_for(calls, now, gate.claim_by(first, verdicts[first]))
            case Needs.REPORT:
                return Wait(first.finish_by)
            case Needs():
                return wait_for(calls, now)
        permits = {
            call: (verdicts[call], each) for call, each in decisions.items() if isinstance(each, Permit)
        }
        together = takewhile(lambda call: call in permits and not runs_alone(call, *permits[call]), verdicts)
        return Execute({call: permits[call] for call in list(together) or [first]})

    def verdict_on(self, call: Call) -> Verdict:
        own = self.judge(call, None)
        if plan := call.plan:
            parts = plan.calls
        elif (plan := call.of_plan) and call in plan.recomputed and call in plan.undos:
            parts = [plan.undos[call]]
        else:
            return own
        return plans.verdict_on(
            plan, with_objection(call, own), {each: self.judge(each, None) for each in parts}
        )

    def card_event(self, call: Call, now: float) -> Event | None:
        approval = call.approval or call.hold
        if approval and approval.edit:
            verdict = self.judge(call, approval.edit)
            refused = verdict.action in ("deny", "invalid")
            return Edited(approval=approval.asked.id, refusal=verdict.reason if refused else "")
        if approval and (due := escalation_time(approval)) and due <= now:
            return Escalated(approval=approval.asked.id)
        return None


def await_reverifying(request: Request, call: Call, calls: list[Call], now: float) -> Record | Wait:
    """The worker tells of a long wait itself, since it may be the bot that is away."""
    if not (wanted := request.verification.wanted):
        return Record(Reverifying())
    late = wanted.at + SILENT_FOR
    if late <= now and waits_for(call) is not WaitsFor.SLACK:
        return Record(Stalled(call=call.id, on="slack"))
    return wait_for(calls, now, late)


def runs_alone(call: Call, verdict: Verdict, permit: Permit) -> bool:
    return bool(
        permit.kind != "rule"
        or permit.locks
        or permit.allowances
        or call.outer
        or call.plan
        or verdict.traits.pauses
        or on_last_try(call)
    )


def on_last_try(call: Call) -> bool:
    return call.tries == MAX_STARTS - 1


def last_words(request: Request) -> Ended:
    """The stop's notice has the plans and the unknown outcomes already, and reads left nothing behind."""
    told = [
        call
        for call in request.calls
        if call.plan
        or not call.starts
        or (call.result and (call.result.read_only or call.result.outcome == "unknown"))
    ]
    return Ended(
        text=request.account(but=told)
        if any(not call.of_plan and call not in told for call in request.calls)
        else ""
    )


def end_of_wait(state: State, call: Call, said: list[Message], now: float) -> Finished | None:
    assert call.suspension
    if call.answer:
        return Finished(call=call.id, outcome="ok" if call.answer.ok else "failed", text=call.answer.text)
    if call.child:
        return None
    if fired_again(state):
        return Finished(
            call=call.id, outcome="withdrawn", text="Withdrawn, because the alert has fired again."
        )
    # A delayed reply may have been written for an earlier question.
    since = (each for each in said if (each.sent_at or each.at) > call.suspension.at)
    if call.is_question and (reply := next(since, None)):
        return Finished(
            call=call.id, outcome="ok", text=f"{reply.person.name} replied: {reply.text}", said=reply.position
        )
    if not call.is_question and (
        word := next((m for m in said if m.by_approver or state.is_author(m.person.id)), None)
    ):
        # Not "ok", so that the turn's later calls are withdrawn until the model has read it.
        text = f"The wait was cut short at {utc(now, seconds=True)} by a message from {word.person.name}, which follows."
        return Finished(call=call.id, outcome="withdrawn", text=text)
    if call.suspension.until > now:
        return None
    if call.is_question:
        return Finished(call=call.id, outcome="expired", text="Nobody answered in time.")
    text = f"The time has passed. It is now {utc(now, seconds=True)}."
    return Finished(call=call.id, outcome="ok", text=text)


def wait_for(calls: list[Call], now: float, *also: float) -> Wait:
    """Ignores past deadlines, or the worker would wake in a loop."""
    return Wait(min((at for at in (*timers(calls), *also) if now < at < inf), default=None))


def timers(calls: list[Call]) -> Iterator[float]:
    for call in calls:
        if call.suspension and call.suspension.until:
            yield call.suspension.until
        elif call.status is Status.CHECKING:
            yield call.checks[-1].again_at
        elif call.hold and (due := escalation_time(call.hold)):
            yield due
        elif call.approval and not call.starts:
            if (lapses := call.start_by() if call.approval.approved else call.approval.expires_at) < inf:
                yield lapses
            if due := escalation_time(call.approval):
                yield due


def escalation_time(approval: Approval) -> float | None:
    after = approval.terms.escalate_after
    return approval.asked.at + after if after and approval.open and not approval.escalated else None
