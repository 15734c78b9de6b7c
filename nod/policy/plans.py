"""A plan's verdict from those of its steps, what it relies on, and the account of where it left things."""

from collections.abc import Mapping
from dataclasses import replace

from nod.conversation.calls import Call
from nod.conversation.events import Finished, Outcome
from nod.conversation.plans import Plan
from nod.policy.rules import Verdict, combined, locks_of, who_must_vote, with_objection, without_grant

RESULT_SHOWN, RESULTS_SHOWN = 300, 4000  # characters of one result, and of all that succeeded
READING_LASTS = 60  # An older reading is taken again before the plan starts.
WENT_ON = "Nod was restored from a backup, after which this plan may have gone on, or been undone."


def as_step(call: Call, verdict: Verdict) -> Verdict:
    """The verdict on a call that a plan makes, given the one that it would get alone."""
    verdict, traits = with_objection(call, verdict), verdict.traits
    if (traits.pauses or traits.harmless or traits.always_asks) and not (
        call.check and call.check.until_resolved
    ):
        return replace(verdict, action="invalid", reason="A step is a plain tool, not one of Nod's own.")
    if (
        call.check
        and verdict.action in ("allow", "ask")
        and not (verdict.action == "allow" and verdict.read_only)
    ):
        return replace(
            verdict, action="invalid", reason="A check's tool must be allowed and read_only by the rules."
        )
    return replace(verdict, terms=without_grant(verdict.terms))


def verdict_on(plan: Plan, own: Verdict, alone: Mapping[Call, Verdict]) -> Verdict:
    """Joins the verdict on a plan with those on its calls, or that on a step with that on its new undo.

    The whole never needs less than a part would alone.
    """
    steps = {call: as_step(call, verdict) for call, verdict in alone.items()}
    parts = (own, *steps.values())
    own = replace(
        own,
        steps=steps,
        needs_other_worker=any(each.needs_other_worker for each in parts),
        read_only=all(each.read_only for each in parts),
        locks=locks_of(parts),
        allowances=tuple(dict.fromkeys(each for part in parts for each in part.allowances)),
        guards=tuple(each for part in parts for each in part.guards),
        earn=max(part.earn for part in parts),
    )
    if own.action in ("invalid", "deny"):
        return own
    for call, step in steps.items():
        if step.action in ("invalid", "deny"):
            reason = f"{plan.name_of(call)}{', which its tool brings' * call.from_tool}: {step.reason}"
            started = any(each.starts for each in plan.steps)
            reason = reason if started else f"The plan was refused, and nothing ran. {reason}"
            return replace(own, action=step.action, reason=reason, explained=step.explained, terms=step.terms)
    asking = [each for each in parts if each.action == "ask"]
    if not asking:
        return own
    all_terms = (terms for each in asking for terms in (each.terms, *each.also))
    terms, *also = combined(sorted(all_terms, key=lambda terms: -terms.quorum))
    reason = " ".join(dict.fromkeys(each.reason for each in asking if each.reason))
    return replace(own, action="ask", terms=without_grant(terms), also=tuple(also), reason=reason)


def bound_by_plan(call: Call, step: Verdict, plan: Verdict) -> Verdict:
    """A rule that names a plan binds its calls. If it denies by now, only the undos go on.

    A step's own card renews its plan's, so it needs the votes that the rule asked for there.
    """
    if not (plan.traits.has_steps and step.action in ("allow", "ask")):
        return step
    if plan.action == "deny" and not call.is_undo:
        return replace(step, action="deny", terms=plan.terms, reason=plan.reason, explained=plan.explained)
    if not (plan.action == "ask" and call.outer and (card := call.outer.approval)):
        return step
    given = set(map(who_must_vote, card.all_terms))
    named = (each for each in (plan.terms, *plan.also) if who_must_vote(each) in given)
    terms, *also = combined([step.terms, *step.also, *named])
    return replace(step, terms=terms, also=tuple(also))


def malformed_check(plan: Plan) -> str:
    for check in plan.checks:
        if (reading := plan.before(check)) and reading.malformed:
            return f"The plan was refused, and nothing ran. {plan.name_of(check)} cannot work as a check: {reading.text}"
    return ""


def needs_trials(call: Call, plan: Plan, now: float | None = None) -> bool:
    """With a time, it also asks whether the readings are too old to say how things stood before the change."""
    if not (plan.planned.with_trials and plan.triable) or not plan.trials:
        return plan.planned.with_trials and bool(plan.triable)
    read_at = max(trial.result.at for trial in plan.trials if trial.result)
    waited = [each.result.at for each in call.earlier if each.result]
    waited += [
        each.at for each in (call.obstacle, *(call.approval.approved_by if call.approval else ())) if each
    ]
    return now is not None and (max(waited, default=0) > read_at or now > read_at + READING_LASTS)


def account_of(call: Call, stopped_by: str = "") -> Finished:
    """A plan's own result, once nothing more of it is to run. Its first line says how things stand."""
    plan = call.plan
    assert plan
    outcome, heading = ending_of(plan, stopped_by)
    if plan.restored and outcome != "ok":
        heading += f" That is only since the restore. {WENT_ON}"
    first = plan.steps[0].result
    if plan.lone and first and (outcome == "ok" or first.outcome != "ok"):
        remark = f"\n[Nod] {verification(plan)}" if outcome == "ok" and plan.checks else ""
        text = first.text + remark
        return Finished(
            call=call.id,
            outcome=first.outcome,
            text=text,
            structured=first.structured,
            verified=plan.verified,
        )
    lines = [
        " ".join([heading, *([verification(plan)] if outcome == "ok" else plan.effects_in_words)]).strip()
    ]
    listed = [*plan.steps, *(plan.rollback_calls if outcome != "ok" else ())]
    share = min(RESULT_SHOWN, RESULTS_SHOWN // len(listed))
    for each in listed:
        result, limit = each.result, share if each.succeeded else 5 * RESULT_SHOWN
        unstarted = "may have run after the backup" if plan.restored else "did not run"
        said = f"{result.outcome}: {result.text[:limit]}" if result else unstarted
        lines.append(f"{plan.name_of(each)}: {said}")
    return Finished(call=call.id, outcome=outcome, text="\n".join(lines), verified=plan.verified)


def ending_of(plan: Plan, stopped_by: str) -> tuple[Outcome, str]:
    if not (setback := plan.setback):
        return "ok", "The plan succeeded."
    if any(each.result and each.result.outcome == "unknown" for each in plan.calls):
        return "unknown", "outcome unknown. One call may or may not have taken effect, so nothing more ran."
    if kept_by(plan):
        ran_whole = all(step.succeeded or step.check for step in plan.steps)
        return (
            ("ok", "Every change was made.")
            if ran_whole
            else ("failed", f"{verification(plan)} Nothing more ran.")
        )
    if stopped_by:  # To a client, "withdrawn" means that its call did not run.
        return "failed" if plan.lone else "withdrawn", f"Stopped by {stopped_by}. Nothing more ran."
    if expired := next(
        (each for each in plan.calls if each.result and each.result.outcome == "expired"), None
    ):
        return "failed", f"{plan.name_of(expired)} was not approved in time, so nothing more ran."
    if setback.result and setback.result.outcome == "withdrawn":
        return "failed", f"{plan.name_of(setback)} was withdrawn, so nothing more ran."
    if undo := next((undo for undo in plan.rollback_calls if not undo.succeeded), None):
        how = "so did an undo" if undo.starts else "an undo was refused"
        return "failed", f"The plan failed, and {how}, so nothing more ran."
    return "failed", "The plan failed." + (" Its undos ran." if plan.rollback_calls else "")


def kept_by(plan: Plan) -> str:
    vote = plan.hold and plan.hold.decision
    return vote.person.name if vote and vote.tap.action == "keep" else ""


def verification(plan: Plan) -> str:
    if name := kept_by(plan):
        return f"The change is not verified: a check could not tell, and {name} chose to keep it."
    if plan.verified:
        later = [step for step in plan.in_effect if plan.number(step) > plan.number(plan.checks[-1])]
        unchecked = f" No check followed step {plan.numbers(later)}." * bool(later)
        return f"The change is verified: a check that was false is now true.{unchecked}"
    if plan.passed_early:
        return "The change is not verified: the alert resolved before its last part began."
    if plan.passed_late:
        return "The change is not verified: a check passed only long after its time."
    if plan.untried:
        return "The change is not verified: it is saved, but nothing has been seen to run it."
    if any(plan.was(check, "true") for check in plan.checks):
        return "The change is not verified: its check was true before it, too."
    if any(plan.was(check, "unknown") for check in plan.checks):
        return "Its check passed, but could not be read beforehand, so the change is not verified."
    return ""
