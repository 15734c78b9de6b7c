"""The one gate. Whether a call may start is decided here and nowhere else."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from enum import Enum, auto
from functools import partial
from math import inf
from typing import Any

from nod.conversation import reverification
from nod.conversation.calls import Approval, Call, Status
from nod.conversation.events import Deferred, Finished, Held, Outcome, Probing, Queued
from nod.conversation.incidents import alerts_reading, is_alerts_run
from nod.conversation.plans import HoldCard, Plan
from nod.conversation.request import Request
from nod.conversation.state import State
from nod.conversation.values import CallRef, Guard, Permit, Person, Preview, Shown
from nod.policy.denials import denied_earlier, is_newly_known
from nod.policy.grants import grant_for
from nod.policy.locks import WAITERS, ahead_of
from nod.policy.misgivings import has_outlived_its_alerts, misgiving, unwatched_changes, was_for_another_grade
from nod.policy.overtaken import has_moved, has_other_defaults, is_overtaken, to_read
from nod.policy.plans import account_of, as_step, malformed_check, needs_trials
from nod.policy.rules import Verdict, who_must_vote, with_objection
from nod.policy.votes import Ballot, may_break_glass

MAX_STARTS = 3

UNKNOWN = (
    "outcome unknown. The worker stopped while this call was running, so it may or may not have taken "
    "effect. It was not repeated: check before trying again."
)
GIVEN_UP = (
    "outcome unknown. This call started three times and its worker stopped each time, so it was given up. "
    "It may be what stops the worker."
)
POSSIBLY_RUN = "Possibly run already: Nod was restored from a backup, and does not know what ran after it."
VOTES_VOID = "Nod was restored from a backup, which voids the last card."
RESOLVED = "Withdrawn, because the alert has resolved. It did not run."
OUTLIVED = (
    "Withdrawn: the alerts that began it have resolved. Others of this incident have not. It did not run."
)
NOT_FREE = "It needs an approval, and Nod asks nobody for evidence. It did not run."
UNREPORTED = "outcome unknown. The client started this call, and has not said how it ended."
UNCLAIMED = "Expired: it was allowed, but the client did not start it in time (start_within)."
LAPSED = "It could not start in time (start_within), so the earlier approval no longer holds."
READ_LATE = "Nod was away, and read the check long after its time, so the earlier approval no longer holds."
NOW_KNOWN = "A value from an earlier step is now known, and the last card does not cover it."
THAWED = "The freeze held this undo after its check failed. The check may pass by now."
OVERTAKEN = (
    "Another change under the same lock has run since this plan was written, so its undos may be out of date."
)
UNDO_OVERTAKEN = "Another change has run since the step that this undoes. This undo would land on top of it."
AFTER_LOCK = (
    "It waited for a lock. Whoever held that may have fixed this, and it would land on top of their change."
)
REPEATED = (
    "The same change ran in the past hour, for an alert of another severity. It may not be needed again."
)
NEW_DEFAULT = "A default of its tool has changed since the plan was made, so it may reach somewhere else."
BARRED = "Denied. It is part of a request by {}, and Nod cannot confirm that they may still use it here."
EDITED = "The runbook's file has changed since the last card."
PREVIEW_GIVEN_UP = Preview(
    ok=False, text="It was cut short three times, and may be what stops the worker.", digest=""
)


@dataclass(frozen=True)
class Situation:
    """All that bears on a call besides its own conversation and the rules."""

    now: float
    frozen_by: str = ""
    parent: State | None = None  # of a subagent
    previews: Mapping[str, Preview | None] = field(default_factory=dict)  # run just now, by call
    shared: Mapping[Guard, str] = field(default_factory=dict)  # what has been looked up just now
    granting_rules: Collection[str] = ()  # the digests of today's rules that offer a grant
    conversation: str = ""
    catching_up: bool = False

    def call_ref(self, at: Guard) -> CallRef | None:
        return CallRef.model_validate_json(self.shared[at]) if self.shared.get(at) else None


@dataclass(frozen=True)
class Ask:
    why: str = ""
    difference: str = ""  # from the preview that was approved


class Needs(Enum):
    VERIFICATION = auto()  # of something that has arrived, which may be a stop, a denial or a timely vote
    REVERIFICATION = auto()  # of the requesters, whose groups or access may have changed during a wait
    VOTES = auto()
    UNFREEZE = auto()
    HISTORY = auto()  # of Slack, where a stop or a freeze may have been said during an outage
    DRY_RUN = auto()  # of its preview and its tool's undo and check, just before it starts
    WORKER = auto()  # one that has the tool
    NEXT_TRY = auto()  # of a check
    CLAIM = auto()  # a client's word that it is about to start its own call
    REPORT = auto()  # and its word on how that ended


@dataclass(frozen=True)
class ReadSharedState:
    """The gate must know some shared state first."""

    at: tuple[Guard, ...]


@dataclass(frozen=True)
class Prepare:
    """A plan's steps must be listed, for the first time or for a new card."""

    plan: Call
    why: str = ""


Decision = Permit | Ask | Needs | ReadSharedState | Prepare | Probing | Queued | Finished


def decide(state: State, call: Call, verdict: Verdict, situation: Situation) -> Decision:
    """A permit to start, a card to post, something to wait for, or the result of a call that will not run."""
    if by := state.under_way.stopped_by:
        return stopped(call, by)
    if unsettled(state, situation):
        return Needs.VERIFICATION
    verdict = as_step(call, verdict) if call.of_plan else with_objection(call, verdict)
    if call.status is not Status.RUNNING:
        decision = decide_start(state, call, verdict, situation)
        waits = isinstance(decision, Ask | Queued) or decision is Needs.UNFREEZE
        unasked = isinstance(decision, Permit) and is_unasked_change(call, verdict)
        begins = unasked and not has_begun_fix(state, situation)
        if (waits or begins) and is_moot(state, call, situation):
            return result_of(call, verdict, "withdrawn", RESOLVED)
        if not isinstance(decision, Finished) and has_outlived_its_alerts(state, call, waits):
            return result_of(call, verdict, "withdrawn", OUTLIVED)
        if unasked and (why := misgiving(state, situation.parent, call, verdict, begins)):
            decision = Ask(why)
        if isinstance(decision, Ask) and call.by_nod and not (call.plan or call.approval):
            return result_of(call, verdict, "withdrawn", NOT_FREE)
        if isinstance(decision, Ask) and call.approval and call.plan and call.approval.plan is call.plan:
            return Prepare(call, decision.why)
        if isinstance(decision, Ask) and verdict.reason not in decision.why:
            decision = replace(decision, why=f"{decision.why} {verdict.reason}".strip())
        if isinstance(decision, Ask) and possibly_run(call, verdict):
            return replace(decision, why=f"{POSSIBLY_RUN} Check first. {decision.why}".strip())
        return decision
    if call.client_call and call.run_by_client:
        return reported(call) if call.client_call.report or call.finish_by <= situation.now else Needs.REPORT
    # Started but has no result: its worker crashed or lost the lease. A card would say that it had not run.
    if call.tries >= MAX_STARTS:
        return result_of(call, verdict, "unknown", GIVEN_UP)
    if call.starts[-1].repeatable and verdict.repeatable and not verdict.needs_other_worker:
        again = decide_start(state, call, verdict, situation)
        if not isinstance(again, Ask | Finished) and again is not Needs.VOTES:
            return again
    return result_of(call, verdict, "unknown", UNKNOWN)


def decide_start(state: State, call: Call, verdict: Verdict, situation: Situation) -> Decision:
    """Asks in order: is it over, may it run at all, and may it run now?"""
    now = situation.now
    if result := already_ended(call, verdict, now):
        return result
    given_up = isinstance(call.obstacle, Deferred) and call.obstacle.until <= now
    if verdict.needs_other_worker and not (given_up or call.for_side_question):
        if call.status is Status.ASKED:
            return Needs.VOTES
        return Needs.UNFREEZE if situation.frozen_by else Needs.WORKER
    if from_older_file(call, verdict):
        return Prepare(call, EDITED * bool(call.approval))
    if result := refusal(state, call, verdict, situation):
        return result
    if verdict.is_plan and not (call.plan or call.of_plan or call.starts):
        return Prepare(call)
    if call.plan and (first := try_checks(call, call.plan, verdict)):
        return first
    if first := outdated_undo(state, call, verdict, situation):
        return first
    if call.status is Status.CHECKING and not try_is_due(situation.parent or state, call, now):
        return Needs.NEXT_TRY
    if not isinstance(permit := find_permit(state, call, verdict, situation), Permit):
        return permit
    if call.client_call and call.run_by_client and not call.client_call.claimed(now):
        gone = claim_by(call, verdict) <= now
        return result_of(call, verdict, "expired", UNCLAIMED) if gone else Needs.CLAIM
    if situation.frozen_by and not verdict.read_only:
        return Needs.UNFREEZE
    if situation.catching_up and not verdict.read_only:
        return Needs.HISTORY
    if rests_on_old_reading(call):
        return Ask(THAWED)
    ready = add_guards(state, call, verdict, permit, situation)
    if isinstance(ready, Permit) and not call.of_plan and reverification.is_due(state, situation.parent, now):
        return Needs.REVERIFICATION
    return ready


def rests_on_old_reading(call: Call) -> bool:
    """A fix may begin to work while the freeze holds the undo that its check called for."""
    setback = call.of_plan.setback if call.of_plan and call.is_undo else None
    by_check = setback and setback.result and setback.result.reading
    return bool(by_check and isinstance(call.obstacle, Held) and not (call.approval or call.starts))


def is_moot(state: State, call: Call, situation: Situation) -> bool:
    """Once its alert has resolved, an alert's own run asks nobody, begins no fix and waits for nothing."""
    run = (situation.parent or state).request
    return bool(run and run.resolved and run.first.unattended) and not (
        call.edits or call.of_plan or state.undoes
    )


def is_unasked_change(call: Call, verdict: Verdict) -> bool:
    harmless = verdict.read_only or (verdict.traits.harmless and not call.plan)
    return not (call.starts or call.approval or harmless)


def has_begun_fix(state: State, situation: Situation) -> bool:
    """If so, a later change may finish what the first began, as in scaling down and up."""
    runs = (each.request for each in (state, situation.parent) if each and each.request)
    return any(each.changed for run in runs for each in run.calls)


def from_older_file(call: Call, verdict: Verdict) -> bool:
    version = call.plan and not call.starts and call.plan.planned.version
    return bool(version and verdict.definition and verdict.definition.implementation != version)


def try_checks(call: Call, plan: Plan, verdict: Verdict) -> Decision | None:
    if fault := malformed_check(plan):
        return result_of(call, verdict, "invalid", fault)
    if needs_trials(call, plan):
        return Probing(call=call.id)
    return None


def outdated_undo(state: State, call: Call, verdict: Verdict, situation: Situation) -> Decision | None:
    if call.status not in (Status.NEW, Status.APPROVED) or call.ask_again is not None:
        return None
    if has_other_defaults(state, call, verdict):
        return Prepare(call, NEW_DEFAULT)
    if unread := tuple(at for at in to_read(state, call, verdict) if at not in situation.shared):
        return ReadSharedState(unread)
    if not is_overtaken(state, call, verdict, situation.shared, situation.conversation):
        return None
    return Prepare(call, UNDO_OVERTAKEN if state.undoes else OVERTAKEN) if call.plan else Ask(UNDO_OVERTAKEN)


def try_is_due(thread: State, call: Call, now: float) -> bool:
    """A try that cannot tell may know more than the thread, whether that has its alerts firing or resolved."""
    last = call.checks[-1]
    known = [last.verdict]
    if last.verdict == "unknown":
        seen = thread.incident and thread.incident.resolved_at < call.starts[-1].at
        known += ["false", "true"] if seen else ["false"]
    return last.again_at <= now or bool(
        call.check and call.check.until_resolved and alerts_reading(thread).verdict not in known
    )


def find_permit(
    state: State, call: Call, verdict: Verdict, situation: Situation
) -> Permit | Ask | Needs | Finished:
    """What lets the call run, apart from when."""
    card = call.card
    if call.status is Status.EDITED:
        return Needs.VOTES
    if call.ask_again is not None:
        return Ask(call.ask_again)
    if (not card or card.void) and possibly_run(call, verdict):
        return Ask()  # Neither a rule nor a grant can know whether it ran.
    if card and card.void:
        return Permit(kind="rule") if verdict.action == "allow" and not call.approval else Ask(VOTES_VOID)
    if call.by_nod and call.plan and not card and state.under_way.resolved:
        return result_of(call, verdict, "withdrawn", RESOLVED)
    if verdict.action == "allow" and not call.approval:
        if has_moved(call, verdict):
            return result_of(call, verdict, "failed", NEW_DEFAULT) if call.check else Ask(NEW_DEFAULT)
        free = Permit(kind="plan", approval=card.asked.id) if card else Permit(kind="rule")
        timed = call.of_plan and not verdict.read_only
        return in_time(state.under_way, call, verdict, free, situation.now) if timed else free
    if not (card and card.approved) and (
        permit := grant_for(state, situation.parent, call, verdict, situation.now)
    ):
        return permit
    if not card:
        return Ask()
    if why := outdated(state.under_way, card, call, verdict):
        return Ask(why)
    if not card.approved:
        return Needs.VOTES
    kind: Any = "break_glass" if card.glass else "votes" if card.call is call else "plan"
    return in_time(state.under_way, call, verdict, Permit(kind=kind, approval=card.asked.id), situation.now)


def in_time(request: Request, call: Call, verdict: Verdict, permit: Permit, now: float) -> Permit | Ask:
    renewal = partial(renews, request, call, verdict)
    start_by = inf if call.starts else call.start_by(verdict.terms.start_within, renewal)
    if start_by <= now:
        return Ask(READ_LATE if start_by == -inf else LAPSED)
    return permit.model_copy(update={"until": 0 if start_by == inf else start_by})


def renews(request: Request, call: Call, verdict: Verdict, card: Approval) -> bool:
    """A later card of its plan speaks for a call only if those who decided it could have approved that.

    One person alone may always keep a plan as it is, or send it back.
    """
    if isinstance(card, HoldCard) and (vote := card.decision):
        return vote.tap.action != "retry" or Ballot.of(card).met_with(vote.person)
    return verdict.action == "allow" or still_binding(request, card, call, verdict)


def possibly_run(call: Call, verdict: Verdict) -> bool:
    """Nod's own tools are left out: each call that they make is judged for itself."""
    return call.restored and not (verdict.read_only or (verdict.traits.harmless and not call.plan))


def outdated(request: Request, card: Approval, call: Call, verdict: Verdict) -> str:
    """Why the card no longer stands for the call, or nothing if it does."""
    for each, own in {call: verdict, **verdict.steps}.items():
        shown, today = card.shown(each)[0], own.definition
        # A plan's card shows its steps, so the words that taught the model to write them do not matter.
        if not (
            today and shown.implementation == today.implementation
            if own.traits.has_steps
            else shown.same_as(today)
        ):
            return "The tool's definition has changed since the last card."
    # A step that the rules allowed at the time was shown without its preview.
    unseen = verdict.recheck and not call.plan and not card.shown(call)[1].asks and not call.is_undo
    if verdict.action == "ask" and (unseen or not still_binding(request, card, call, verdict)):
        return NOW_KNOWN if is_newly_known(call) else "The rules have changed since the last card."
    return ""


def still_binding(request: Request, card: Approval, call: Call, verdict: Verdict) -> bool:
    """Whether the card meets today's rules, which may not be those that it shows."""
    terms = (verdict.terms, *verdict.also)
    ballot = replace(Ballot.of(card), all_terms=terms, requesters=request.requesters(call))
    if card.glass:  # Each step is judged by its own terms, which their vote alone may meet.
        return may_break_glass(card.glass.person, ballot) or (
            card.call is not call and ballot.met_with(card.glass.person)
        )
    if card.approved:
        return ballot.met
    return set(map(who_must_vote, card.all_terms)) == set(map(who_must_vote, terms))


def add_guards(state: State, call: Call, verdict: Verdict, permit: Permit, situation: Situation) -> Decision:
    """The permit, guarded by all the shared state that it relies on, unless some of that is in its way."""
    held = {*call.locks, *(call.outer.locks if call.outer else ())}
    locks = [Guard(subject="lock", name=lock) for lock in verdict.locks if lock not in held]
    kept = [] if verdict.read_only else [Guard(subject="lock", name=lock) for lock in sorted(held)]
    approved = as_approved(call, verdict) if permit.kind != "grant" else {}
    starts = {
        Guard(subject="start", name=own.definition.fingerprint(each.arguments)): shown
        for each, (own, shown) in approved.items()
        if own.definition and not own.repeatable
    }
    repeats = unwatched_changes(state, situation.parent, call, verdict) if permit.kind != "grant" else []
    # A start elsewhere is rare, so it is read only once its guard has failed.
    if unread := tuple(at for at in (*locks, *kept) if at not in situation.shared):
        return ReadSharedState(unread)

    for at in locks:
        if holder := situation.call_ref(at):
            return locked_out(call, at.name, holder)
    for at in kept:
        if not (holder := situation.call_ref(at)) or holder.conversation != situation.conversation:
            text = f"It did not run: the lock {at.name!r} was released while this conversation was set aside."
            return result_of(call, verdict, "failed", text)
    if locks and not (call.of_plan or call.locks):
        if WAITERS not in situation.shared:
            return ReadSharedState((WAITERS,))
        if behind := ahead_of(call, situation.conversation, verdict.locks, situation.shared[WAITERS]):
            return behind
        unwatched = permit.kind == "rule" and is_alerts_run(situation.parent or state)
        if call.queued_at and unwatched and not (verdict.read_only or state.undoes):
            return Ask(AFTER_LOCK)
    for at, shown in starts.items():
        other = situation.call_ref(at)
        if other and other.conversation != situation.conversation and other not in shown.elsewhere:
            return Ask("The same call has started elsewhere since the last card.")
    if any(
        (ref := situation.call_ref(at)) and was_for_another_grade(state, ref, situation.now) for at in repeats
    ):
        return Ask(REPEATED)
    if call.plan and call.id not in situation.previews and needs_trials(call, call.plan, situation.now):
        return Probing(call=call.id)
    if (computes_undo(call) or computes_check(call)) and call.id not in situation.previews:
        return Needs.DRY_RUN
    if call in approved and verdict.recheck and (stale := stale_preview(call, approved[call][1], situation)):
        return stale

    watched = [at for at in to_read(state, call, verdict) if at in situation.shared]
    guards = [
        at.model_copy(update={"expected": situation.shared.get(at, "")})
        for at in (*locks, *kept, *starts, *repeats, *watched)
    ]
    if not verdict.read_only:
        guards.append(Guard(subject="freeze"))
    if state.parent and situation.parent:
        length = str(situation.parent.length)
        guards.append(Guard(subject="journal", name=state.parent.conversation, expected=length))
    taken = {"locks": tuple(at.name for at in locks), "allowances": verdict.allowances}
    return permit.model_copy(update={"guards": (*guards, *verdict.guards), **taken})


def computes_undo(call: Call) -> bool:
    """A plan that waited on a card does so for all its steps at once, so that it asks again only once."""
    steps = call.plan.steps if call.plan and call.approval else [call]
    return not call.starts and any(each.step and each.step.own_undo and not each.later for each in steps)


def computes_check(call: Call) -> bool:
    """A step's own check is looked at again only if its failure could start an undo."""
    plan = call.of_plan
    return bool(plan and plan.undos and not call.starts and plan.own_check_of(call))


def as_approved(call: Call, verdict: Verdict) -> dict[Call, tuple[Verdict, Shown]]:
    """The calls that need the world to be as their card showed it.

    A plan answers for its steps too, so that it asks again once and not at each of them. An undo does not
    count: it is meant for a world that has changed.
    """
    if not (card := call.card) or call.starts:
        return {}
    return {
        each: (own, card.shown(each)[1])
        for each, own in (verdict.steps if call.plan else {call: verdict}).items()
        if each.approval or (own.action == "ask" and not each.is_undo)
    }


def locked_out(call: Call, lock: str, holder: CallRef) -> Queued | Finished:
    """Locks are taken all at once, and nothing that may hold one waits for another, so none can deadlock."""
    if call.of_plan or call.locks:
        text = f"It did not run: it now needs the lock {lock!r}, which another call holds."
        return Finished(call=call.id, outcome="failed", text=text)
    return Queued(call=call.id, lock=lock, holder=holder, calls_approvers=holder.releasable)


def unsettled(state: State, situation: Situation) -> bool:
    """A stop in the parent's thread, or a message that may be one, holds a subagent too."""
    parent = situation.parent
    return bool(state.arrivals or (parent and (parent.arrivals or parent.stopping)))


def claim_by(call: Call, verdict: Verdict) -> float:
    """When a client's allowed call is given up. An approved one is asked about again instead."""
    if call.card or not (call.client_call and call.client_call.cleared_at):
        return inf
    return (
        max(call.client_call.cleared_at, call.client_call.claim.at if call.client_call.claim else 0)
        + verdict.terms.start_within
    )


def reported(call: Call) -> Finished:
    if report := call.client_call and call.client_call.report:
        return Finished(call=call.id, outcome=report.outcome, text=report.text)
    return Finished(call=call.id, outcome="unknown", text=UNREPORTED)


def stopped(call: Call, by: Person) -> Finished:
    if call.status is Status.RUNNING:
        return (
            reported(call) if call.run_by_client else Finished(call=call.id, outcome="unknown", text=UNKNOWN)
        )
    if call.status is Status.STEPPING:
        return account_of(call, by.name)
    made = "".join(f"\nAlready made: {each.summary}" for each in call.made)
    return Finished(call=call.id, outcome="withdrawn", text=f"Withdrawn: stopped by {by.name}.{made}")


def result_of(call: Call, verdict: Verdict, outcome: Outcome, text: str, rule: int | None = None) -> Finished:
    if outcome != "unknown" and possibly_run(call, verdict):
        text += f" That is only since the restore. {POSSIBLY_RUN}"
    return Finished(call=call.id, outcome=outcome, text=text, read_only=verdict.read_only, rule=rule)


def already_ended(call: Call, verdict: Verdict, now: float) -> Finished | None:
    """Ends a call for what has happened to it, whatever the rules say."""
    approval, end = call.approval, partial(result_of, call, verdict)
    if call.client_call and call.client_call.withdrawn:
        return end("withdrawn", call.client_call.withdrawn.text)
    if approval and (denial := approval.denial):
        note = f" Their note: {denial.tap.note}" if denial.tap.note else ""
        return end("denied", f"Denied by {denial.person.name}. It did not run.{note}")
    if halted := next((each for each in call.earlier if each.halts_turn), None):
        return end(
            "withdrawn", f"Withdrawn, because the earlier call {halted.name} did not succeed. It did not run."
        )
    if call.stopped:  # and not by a person, or the request would be ending
        return end("withdrawn", RESOLVED)
    if approval and approval.open and approval.expires_at <= now:
        return end("expired", "Expired: it was not approved in time, and did not run.")
    return None


def refusal(state: State, call: Call, verdict: Verdict, situation: Situation) -> Finished | None:
    """Refuses a call by the rules, by an earlier denial, or for where it was made."""
    end = partial(result_of, call, verdict)
    if verdict.action in ("invalid", "deny"):
        result = end(
            "invalid" if verdict.action == "invalid" else "denied", verdict.reason, verdict.terms.rule
        )
        return result.model_copy(update={"explained": verdict.explained})
    if barred := state.under_way.verification.barred:
        return end("denied", BARRED.format(barred[0].name or barred[0].id)).model_copy(
            update={"explained": True}
        )
    if verdict.traits.has_steps and call.outer:
        return end("invalid", "A script cannot run a plan.")
    if call.for_side_question:
        plain = (
            verdict.action == "allow" and verdict.read_only and not (verdict.traits.pauses or verdict.locks)
        )
        text = "While a call waits, only plain tools that are allowed and read-only can be used."
        return None if plain else end("invalid", text)
    earlier = denied_earlier(state, call, verdict, situation.parent)
    return end("denied", earlier) if earlier else None


def stale_preview(call: Call, shown: Shown, situation: Situation) -> Ask | Needs | None:
    """The world must still be as the approved preview showed it."""
    if not (before := shown.preview) or before == PREVIEW_GIVEN_UP:
        return None
    if call.id not in situation.previews:
        return Needs.DRY_RUN
    after = situation.previews[call.id]
    # Two failures are alike whatever they say, or a timestamp in one would ask for ever.
    if not after or (after.ok == before.ok and (not after.ok or after.shows_same_as(before))):
        return None
    lines = unified_diff(
        before.text.splitlines(), after.text.splitlines(), "approved", "now", n=1, lineterm=""
    )
    difference = "\n".join(lines) or "The change is in a part of the preview that is not shown."
    return Ask("The preview has changed since the last card.", difference)
