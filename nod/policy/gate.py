"""The one gate. Whether a call may start is decided here and nowhere else."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from enum import Enum, auto
from functools import partial

from nod.conversation.calls import Approval, Call, Status
from nod.conversation.events import Finished, Outcome
from nod.conversation.state import Request, State
from nod.conversation.values import Guard, Permit, Person, Preview
from nod.data import Json
from nod.policy.rules import Verdict, who_must_vote
from nod.policy.votes import Ballot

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


Decision = Permit | Ask | Needs | Finished


def decide(state: State, call: Call, verdict: Verdict, situation: Situation) -> Decision:
    """A permit to start, a card to post, something to wait for, or the result of a call that will not run."""
    request, approval = state.under_way, call.approval
    if request.stopped_by:
        return stopped(call, request.stopped_by)
    if unsettled(state, situation):
        return Needs.VERIFICATION
    if call.objection and verdict.action in ("allow", "ask"):
        verdict = replace(verdict, action=call.objection.action, reason=call.objection.reason)
    if result := ending(request, call, verdict, situation.now):
        return result
    if verdict.elsewhere and not 0 < call.deferred_until <= situation.now:
        return (
            Needs.VOTES
            if call.status is Status.ASKED
            else Needs.UNFREEZE
            if situation.frozen_by
            else Needs.WORKER
        )
    if result := refusal(request, call, verdict):
        return result
    if call.status is Status.EDITED:
        return Needs.VOTES
    if (why := reason_to_ask(request, call, verdict, situation.now)) is not None:
        return Ask(why)
    if approval and not approval.approved:
        return Needs.VOTES
    if situation.frozen_by and not verdict.read_only:
        return Needs.UNFREEZE
    if approval and verdict.recheck and not call.starts and (stale := stale_preview(approval, situation)):
        return stale

    guards = [] if verdict.read_only else [Guard(subject="freeze")]
    if state.parent and situation.parent:
        guards.append(
            Guard(subject="journal", name=state.parent.conversation, expected=str(situation.parent.length))
        )
    if approval:
        return Permit(kind="votes", approval=approval.asked.id, until=approval.start_by, guards=tuple(guards))
    return Permit(kind="rule", guards=tuple(guards))


def unsettled(state: State, situation: Situation) -> bool:
    """A stop in the parent's thread, or a message that may be one, holds a subagent too."""
    parent = situation.parent
    return bool(state.arrivals or (parent and (parent.arrivals or parent.stopping)))


def stopped(call: Call, by: Person) -> Finished:
    if call.status is Status.RUNNING:
        return Finished(call=call.id, outcome="unknown", text=UNKNOWN)
    made = "".join(f"\nAlready made: {each.summary}" for each in call.made)
    return Finished(call=call.id, outcome="withdrawn", text=f"Withdrawn: stopped by {by.name}.{made}")


def result_of(call: Call, verdict: Verdict, outcome: Outcome, text: str, rule: int | None = None) -> Finished:
    return Finished(call=call.id, outcome=outcome, text=text, read_only=verdict.read_only, rule=rule)


def ending(request: Request, call: Call, verdict: Verdict, now: float) -> Finished | None:
    """By what has happened to the call, whatever the rules say."""
    approval, end = call.approval, partial(result_of, call, verdict)
    if call.status is Status.RUNNING:  # started but has no result: its worker crashed or lost the lease
        if len(call.starts) >= MAX_STARTS:
            return end("unknown", GIVEN_UP)
        repeatable = call.starts[-1].repeatable and verdict.repeatable
        return None if repeatable and still_permitted(request, call, verdict) else end("unknown", UNKNOWN)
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
        and not (call.approval or call.edits)
        and denied_before(request, call, verdict)
    ):
        return end("denied", "This same call was denied earlier in this request, so nobody was asked again.")
    return None


def still_permitted(request: Request, call: Call, verdict: Verdict) -> bool:
    """A call that has started is never asked about again, since a card would say that it had not run."""
    approval = call.approval
    if approval and not approval.asked.definition.same_as(verdict.definition):
        return False
    if verdict.action == "ask":
        return bool(approval and votes_suffice(request, approval, verdict))
    return verdict.action == "allow"


def votes_suffice(request: Request, approval: Approval, verdict: Verdict) -> bool:
    """By today's rules, which may not be those on the card."""
    terms, requesters = (verdict.terms, *verdict.also), request.requesters(approval.call)
    return replace(Ballot.of(approval), all_terms=terms, requesters=requesters).met


def denied_before(request: Request, call: Call, verdict: Verdict) -> bool:
    def spelt_out(arguments: Json) -> str:
        defaults = verdict.definition.defaults(arguments) if verdict.definition else {}
        return json.dumps(arguments | defaults, sort_keys=True)

    return spelt_out(call.arguments) in (
        spelt_out(each.arguments) for each in request.denied if each.tool == call.name
    )


def reason_to_ask(request: Request, call: Call, verdict: Verdict, now: float) -> str | None:
    """None if the call needs no new card."""
    approval = call.approval
    if not approval:
        return verdict.reason if verdict.action == "ask" else None
    if not approval.asked.definition.same_as(verdict.definition):
        return "The tool's definition has changed since the last card."
    if verdict.action == "ask":
        then, today = (
            set(map(who_must_vote, each)) for each in (approval.all_terms, (verdict.terms, *verdict.also))
        )
        if not (votes_suffice(request, approval, verdict) if approval.approved else then == today):
            return "The rules have changed since the last card."
    if call.status is Status.APPROVED and approval.start_by <= now:
        return "It was approved, but could not start in time (start_within)."
    return None


def stale_preview(approval: Approval, situation: Situation) -> Ask | Needs | None:
    """The world must still be as the approved preview showed it."""
    before = approval.asked.preview
    if not before or before == PREVIEW_GIVEN_UP:
        return None
    if approval.call.id not in situation.previews:
        return Needs.PREVIEW
    after = situation.previews[approval.call.id]
    # Two failures are alike whatever they say, or a timestamp in one would ask for ever.
    if not after or (after.ok == before.ok and (not after.ok or after.digest == before.digest)):
        return None
    lines = unified_diff(
        before.text.splitlines(), after.text.splitlines(), "approved", "now", n=1, lineterm=""
    )
    difference = "\n".join(lines) or "The change is in a part of the preview that is not shown."
    return Ask("The preview has changed since the last card.", difference)
