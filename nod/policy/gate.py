"""The one gate. Whether a call may start is decided here and nowhere else."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from enum import Enum, auto
from functools import partial
from math import inf
from typing import Any

from nod.conversation.calls import Approval, Call, Status
from nod.conversation.events import Finished, Lapsed, Outcome, Queued
from nod.conversation.request import Request
from nod.conversation.state import State
from nod.conversation.values import Guard, Permit, Person, Preview, Shown, Sighting
from nod.data import Json
from nod.policy.plans import account_of, as_step, name_of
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


@dataclass(frozen=True)
class Ask:
    why: str = ""
    difference: str = ""  # from the preview that was approved


class Needs(Enum):
    VERIFICATION = auto()  # of something that has arrived, which may be a stop, a denial or a timely vote
    VOTES = auto()
    UNFREEZE = auto()
    PREVIEW = auto()
    WORKER = auto()  # one that has the tool
    STEPS = auto()  # a plan's, as calls that can be judged
    NEXT_TRY = auto()  # of a check


@dataclass(frozen=True)
class Look:
    """The gate must know some shared state first."""

    at: tuple[Guard, ...]


Decision = Permit | Ask | Needs | Look | Queued | Finished


def decide(state: State, call: Call, verdict: Verdict, situation: Situation) -> Decision:
    """A permit to start, a card to post, something to wait for, or the result of a call that will not run."""
    if by := state.under_way.stopped_by:
        return stopped(call, by)
    if unsettled(state, situation):
        return Needs.VERIFICATION
    verdict = as_step(call, verdict) if call.of_plan else with_objection(call, verdict)
    if call.status is not Status.RUNNING:
        return weigh(state, call, verdict, situation)
    # Started but has no result: its worker crashed or lost the lease. A card would say that it had not run.
    if call.tries >= MAX_STARTS:
        return result_of(call, verdict, "unknown", GIVEN_UP)
    if call.starts[-1].repeatable and verdict.repeatable and not verdict.elsewhere:
        again = weigh(state, call, verdict, situation)
        if not isinstance(again, Ask | Finished) and again is not Needs.VOTES:
            return again
    return result_of(call, verdict, "unknown", UNKNOWN)


def weigh(state: State, call: Call, verdict: Verdict, situation: Situation) -> Decision:
    request, now = state.under_way, situation.now
    if result := ending(call, verdict, now):
        return result
    if verdict.elsewhere and not (0 < call.deferred_until <= now or call.aside):
        return (
            Needs.VOTES
            if call.status is Status.ASKED
            else Needs.UNFREEZE
            if situation.frozen_by
            else Needs.WORKER
        )
    if result := refusal(request, call, verdict):
        return result
    if verdict.traits.has_steps and not call.plan:
        return Needs.STEPS
    if call.checks and now < call.checks[-1].again_at:
        return Needs.NEXT_TRY
    if not isinstance(permit := entitlement(state, call, verdict, situation), Permit):
        return permit
    if situation.frozen_by and not verdict.read_only:
        return Needs.UNFREEZE

    guards = [] if verdict.read_only else [Guard(subject="freeze")]
    if state.parent and situation.parent:
        guards.append(
            Guard(subject="journal", name=state.parent.conversation, expected=str(situation.parent.length))
        )
    held = {*call.locks, *(call.outer.locks if call.outer else ())}
    locks = tuple(lock for lock in verdict.locks if lock not in held)
    looks = [Guard(subject="lock", name=lock) for lock in locks]
    shown = on_card(call, verdict, permit)
    if shown and verdict.definition and not verdict.repeatable:
        looks.append(Guard(subject="start", name=verdict.definition.fingerprint(call.arguments)))
    if unknown := tuple(each for each in looks if each not in situation.shared):
        return Look(unknown)
    for each in looks:
        found = situation.shared[each]
        if found and (conflict := clash(call, each, Sighting.model_validate_json(found), shown, situation)):
            return conflict
        guards.append(each.model_copy(update={"expected": found}))
    if shown and verdict.recheck and (stale := stale_preview(call, shown.preview, situation)):
        return stale
    return permit.model_copy(update={"guards": tuple(guards), "locks": locks})


def entitlement(state: State, call: Call, verdict: Verdict, situation: Situation) -> Permit | Ask | Needs:
    """What lets the call run, apart from when."""
    card = call.card
    if call.status is Status.EDITED:
        return Needs.VOTES
    if verdict.action == "allow" and not call.approval:
        return Permit(kind="plan", approval=card.asked.id) if card else Permit(kind="rule")
    if not (card and card.approved) and (permit := grant_for(state, call, verdict, situation)):
        return permit
    if not card:
        return Ask(verdict.reason)
    if not all(
        card.shown(each)[0].same_as(own.definition) for each, own in {call: verdict, **verdict.steps}.items()
    ):
        return Ask("The tool's definition has changed since the last card.")
    if verdict.action == "ask" and not still_binding(state.under_way, card, call, verdict):
        return Ask("The rules have changed since the last card.")
    if not card.approved:
        return Needs.VOTES
    if not call.starts and call.start_by <= situation.now:
        return Ask("It was approved, but could not start in time (start_within).")
    kind: Any = "break_glass" if card.glass else "votes" if card.call is call else "plan"
    return Permit(
        kind=kind, approval=card.asked.id, until=0 if call.starts or call.start_by == inf else call.start_by
    )


def still_binding(request: Request, card: Approval, call: Call, verdict: Verdict) -> bool:
    """By today's rules, which may not be those on the card."""
    terms = (verdict.terms, *verdict.also)
    if card.glass:
        return may_break_glass(card.glass.person, terms)
    if card.approved:
        return replace(Ballot.of(card), all_terms=terms, requesters=request.requesters(call)).met
    return set(map(who_must_vote, card.all_terms)) == set(map(who_must_vote, terms))


def grant_for(state: State, call: Call, verdict: Verdict, situation: Situation) -> Permit | None:
    """A thread's grants are in its own journal. A subagent reads them there, under the guard on that journal."""
    if verdict.action != "ask" or not (terms := verdict.terms.grant) or not verdict.definition:
        return None

    def fixed(arguments: Json) -> str:
        assert verdict.definition
        whole = arguments | verdict.definition.defaults(arguments)
        return json.dumps(
            {name: value for name, value in whole.items() if name not in terms.any}, sort_keys=True
        )

    requesters = {person.id for person in state.under_way.requesters(call)}
    for card, grant in (situation.parent or state).grants_in_force(situation.now):
        same_call = card.asked.definition.same_as(verdict.definition) and fixed(
            card.asked.arguments
        ) == fixed(call.arguments)
        if (
            grant.terms == terms
            and same_call
            and requesters == {person.id for person in card.asked.requesters}
        ):
            return Permit(kind="grant", approval=card.asked.id, until=grant.until)
    return None


def lapsed_grant(state: State, situation: Situation, verdicts: Collection[Verdict] = ()) -> Lapsed | None:
    for card, grant in state.grants_in_force(0):
        tool = card.asked.definition
        today = (
            each.definition
            for each in verdicts
            if each.definition and each.definition.spec.name == tool.spec.name
        )
        if grant.until <= situation.now:
            return Lapsed(approval=card.asked.id, why="its time was up")
        if grant.terms.rule not in situation.granting_rules or not all(map(tool.same_as, today)):
            return Lapsed(approval=card.asked.id, why="its rule or its tool changed")
    return None


def on_card(call: Call, verdict: Verdict, permit: Permit) -> Shown | None:
    """What was approved, if the world must still be as it was then. An undo is for a world that has changed."""
    plan, card = call.of_plan, call.card
    if not card or call.starts or call.plan or permit.kind == "grant":
        return None
    if plan and not call.approval and (plan.is_undo(call) or verdict.action == "allow"):
        return None
    return card.shown(call)[1]


def clash(
    call: Call, at: Guard, other: Sighting, shown: Shown | None, situation: Situation
) -> Ask | Queued | Finished | None:
    if at.subject == "start":
        news = shown and other not in shown.elsewhere and other.conversation != situation.conversation
        return Ask("The same call has started elsewhere since the last card.") if news else None
    if (
        call.of_plan
    ):  # a plan takes its locks all at once and never waits while it holds one, so none can deadlock
        text = f"It did not run: it now needs the lock {at.name!r}, which another call holds."
        return Finished(call=call.id, outcome="failed", text=text)
    return Queued(call=call.id, lock=at.name, holder=other)


def unsettled(state: State, situation: Situation) -> bool:
    """A stop in the parent's thread, or a message that may be one, holds a subagent too."""
    parent = situation.parent
    return bool(state.arrivals or (parent and (parent.arrivals or parent.stopping)))


def stopped(call: Call, by: Person) -> Finished:
    if call.status is Status.RUNNING:
        return Finished(call=call.id, outcome="unknown", text=UNKNOWN)
    if call.status is Status.STEPPING:
        return account_of(call, by.name)
    made = "".join(f"\nAlready made: {each.summary}" for each in call.made)
    return Finished(call=call.id, outcome="withdrawn", text=f"Withdrawn: stopped by {by.name}.{made}")


def result_of(call: Call, verdict: Verdict, outcome: Outcome, text: str, rule: int | None = None) -> Finished:
    return Finished(call=call.id, outcome=outcome, text=text, read_only=verdict.read_only, rule=rule)


def ending(call: Call, verdict: Verdict, now: float) -> Finished | None:
    """By what has happened to the call, whatever the rules say."""
    approval, end = call.approval, partial(result_of, call, verdict)
    if approval and (denial := approval.denial):
        note = f" Their note: {denial.tap.note}" if denial.tap.note else ""
        return end("denied", f"Denied by {denial.person.name}. It did not run.{note}")
    if halted := next((each for each in call.earlier if each.halts_turn), None):
        return end(
            "withdrawn", f"Withdrawn, because the earlier call {halted.name} did not succeed. It did not run."
        )
    if approval and approval.open and approval.expires_at <= now:
        return end("expired", "Expired: it was not approved in time, and did not run.")
    return None


def refusal(request: Request, call: Call, verdict: Verdict) -> Finished | None:
    end = partial(result_of, call, verdict)
    if verdict.action in ("invalid", "deny"):
        return end("invalid" if verdict.action == "invalid" else "denied", verdict.reason, verdict.terms.rule)
    if (
        verdict.action == "ask"
        and not (call.card or call.edits or call.aside)
        and denied_before(request, call, verdict)
    ):
        return end("denied", "This same call was denied earlier in this request, so nobody was asked again.")
    for step, own in verdict.steps.items() if call.plan and not call.approval else ():
        if own.action == "ask" and call.plan and denied_before(request, step, own):
            return end(
                "denied",
                f"The plan was refused. {name_of(call.plan, step)} was denied earlier in this request.",
            )
    if verdict.traits.has_steps and call.outer:
        return end("invalid", "A script cannot run a plan.")
    if call.aside and (
        verdict.action != "allow" or not verdict.read_only or verdict.traits.pauses or verdict.locks
    ):
        return end(
            "invalid", "While a call waits, only plain tools that are allowed and read-only can be used."
        )
    return None


def denied_before(request: Request, call: Call, verdict: Verdict) -> bool:
    def spelt_out(arguments: Json) -> str:
        defaults = verdict.definition.defaults(arguments) if verdict.definition else {}
        return json.dumps(arguments | defaults, sort_keys=True)

    return spelt_out(call.arguments) in (
        spelt_out(each.arguments) for each in request.denied if each.tool == call.name
    )


def stale_preview(call: Call, before: Preview | None, situation: Situation) -> Ask | Needs | None:
    """The world must still be as the approved preview showed it."""
    if not before or before == PREVIEW_GIVEN_UP:
        return None
    if call.id not in situation.previews:
        return Needs.PREVIEW
    after = situation.previews[call.id]
    # Two failures are alike whatever they say, or a timestamp in one would ask for ever.
    if not after or (after.ok == before.ok and (not after.ok or after.shows_same_as(before))):
        return None
    lines = unified_diff(
        before.text.splitlines(), after.text.splitlines(), "approved", "now", n=1, lineterm=""
    )
    difference = "\n".join(lines) or "The change is in a part of the preview that is not shown."
    return Ask("The preview has changed since the last card.", difference)
