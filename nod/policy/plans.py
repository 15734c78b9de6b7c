"""A plan's verdict from those of its steps, its checks, and the account of where it left things."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from nod.config.conditions import ConditionFailed, holds
from nod.conversation.calls import Approval, Call
from nod.conversation.events import Checked, Finished, Outcome
from nod.conversation.plans import Plan
from nod.conversation.values import Invocation
from nod.data import parse_json
from nod.policy.rules import Verdict, combined, locks_of, with_objection, without_grant

UNDO_FOR = 86400
RESULT_SHOWN, RESULTS_SHOWN = 300, 4000  # characters of one result, and of all that succeeded


def as_step(call: Call, verdict: Verdict) -> Verdict:
    """The verdict on a call that a plan makes, given the one that it would get alone."""
    verdict, traits = with_objection(call, verdict), verdict.traits
    if traits.pauses or traits.harmless or traits.always_asks:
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
    """It never needs less than its steps and undos would alone."""
    steps = {call: as_step(call, verdict) for call, verdict in alone.items()}
    own = replace(
        own,
        steps=steps,
        needs_other_worker=any(each.needs_other_worker for each in steps.values()),
        read_only=all(each.read_only for each in steps.values()),
        locks=locks_of((own, *steps.values())),
    )
    if own.action in ("invalid", "deny"):
        return own
    for call, step in steps.items():
        if step.action in ("invalid", "deny"):
            reason = f"The plan was refused, and nothing ran. {plan.name_of(call)}: {step.reason}"
            return replace(own, action=step.action, reason=reason, explained=step.explained, terms=step.terms)
    asking = [each for each in (own, *steps.values()) if each.action == "ask"]
    if not asking:
        return own
    terms, *also = combined([terms for each in asking for terms in (each.terms, *each.also)])
    reason = " ".join(dict.fromkeys(each.reason for each in asking if each.reason))
    return replace(own, action="ask", terms=without_grant(terms), also=tuple(also), reason=reason)


def after_try(call: Call, result: Finished, now: float) -> Finished | Checked:
    """Judges one try of a check. An error in its tool or in its condition is never a pass."""
    assert call.check
    text = result.text
    if result.outcome == "ok":
        value: object = result.whole or text
        with suppress(ValueError, RecursionError):
            value = parse_json(result.whole or text)
        try:
            if holds(call.check.until, {"result": value}, over="result"):
                return result
        except ConditionFailed as failure:
            text = f"The condition could not be evaluated: {failure}. The result: {text}"
    if now < (deadline := call.starts[0].at + call.check.within):
        return Checked(call=call.id, text=text[:RESULT_SHOWN], again_at=min(now + call.check.every, deadline))
    said = f"The check `{call.check.until}` did not pass within {call.check.within:g} s. Its last try: {text}"
    return Finished(call=call.id, outcome="failed", text=said, read_only=True, files=result.files)


def account_of(call: Call, stopped_by: str = "") -> Finished:
    """A plan's own result, once nothing more of it is to run."""
    plan = call.plan
    assert plan
    outcome: Outcome = "failed"
    if all(step.succeeded for step in plan.steps):
        outcome, heading = "ok", "The plan succeeded."
    elif any(each.result and each.result.outcome == "unknown" for each in plan.calls):
        outcome, heading = (
            "unknown",
            "outcome unknown. One call may or may not have taken effect, so nothing more ran.",
        )
    elif stopped_by:
        outcome, heading = "withdrawn", f"Withdrawn: stopped by {stopped_by}. Nothing more ran."
    elif not all(undo.succeeded for undo in plan.rollback_calls):
        heading = "The plan failed, and so did an undo, so nothing more ran."
    else:
        heading = "The plan failed." + (" Its undos ran." if plan.rollback_calls else "")
    lines = [heading]
    if outcome != "ok" and (left := still_in_effect(plan)):
        lines.append(f"Still in effect: step {', '.join(str(plan.steps.index(step) + 1) for step in left)}.")
    listed = [*plan.steps, *(plan.rollback_calls if outcome != "ok" else ())]
    share = min(RESULT_SHOWN, RESULTS_SHOWN // len(listed))
    for each in listed:
        result, limit = each.result, share if each.succeeded else 5 * RESULT_SHOWN
        said = f"{result.outcome}: {result.text[:limit]}" if result else "did not run"
        lines.append(f"{plan.name_of(each)}: {said}")
    return Finished(call=call.id, outcome=outcome, text="\n".join(lines))


def still_in_effect(plan: Plan) -> list[Call]:
    changes = (step for step in plan.steps if step.result and step.succeeded and not step.result.read_only)
    return [step for step in changes if not (step in plan.undos and plan.undos[step].succeeded)]


def undo_of(card: Approval, now: float) -> Invocation | None:
    """A new plan of the undos that never started, while the card offers it."""
    call, plan = card.call, card.call.plan
    if not (plan and call.result) or card.replaced or plan.undone_by or now > call.result.at + UNDO_FOR:
        return None
    steps = [
        {"tool": undo.name, "arguments": undo.arguments} for undo in plan.rollback_calls if not undo.starts
    ]
    title = f"Undo: {plan.title}"[:150]
    return Invocation(tool=call.name, arguments={"title": title, "steps": steps}) if steps else None
