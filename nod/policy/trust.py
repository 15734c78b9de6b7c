"""An allow rule's `limit` and `earn`. While either is not met, the rule asks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from nod.conversation.calls import Call
from nod.conversation.values import Allowance, Guard, Terms
from nod.policy.rules import Policy, Verdict, combined, who_must_vote
from nod.text import period

RESTORE = Guard(subject="restore")
Look = Callable[[Sequence[Guard]], Mapping[Guard, str]]


def within_allowances(policy: Policy, call: Call, verdict: Verdict, look: Look, now: float) -> Verdict:
    """Returns the verdict with what it relies on in Redis as its guards, or else one that asks.

    If it asks already, for another requester or a failed condition, each rule that is not met adds its terms.
    """
    due = tuple(each for each in verdict.allowances if each.name not in drawn_on(call))
    if verdict.action == "ask":
        due = tuple(each for each in due if not is_excused(call, policy.terms[each.rule]))
    if not due or verdict.action not in ("allow", "ask"):
        return replace(verdict, allowances=()) if verdict.allowances else verdict
    plan = call.of_plan or call.plan
    record = f"{plan.runbook}:{plan.planned.version}" if plan and plan.planned.version else ""
    if verdict.traits.runbook and verdict.definition:
        record = f"{call.name}:{verdict.definition.implementation}"
    found = look([guard for each in due for guard in guards_of(each, record)])
    unmet = {each: why for each in due if (why := shortfall(each, record, found, now))}
    if verdict.action == "ask":
        return asking(policy, verdict, unmet) if unmet else replace(verdict, allowances=())
    verdict = replace(verdict, earn=max(each.earn for each in due))
    if not (unmet or left_to_people(call)):
        guards = tuple(at.model_copy(update={"expected": value}) for at, value in found.items())
        return replace(verdict, allowances=due, guards=guards)
    return asking(policy, verdict, unmet or dict.fromkeys(due, ""))


def asking(policy: Policy, verdict: Verdict, unmet: Mapping[Allowance, str]) -> Verdict:
    all_terms = [verdict.terms, *verdict.also] if verdict.action == "ask" else []
    all_terms += [policy.terms[each.rule] for each in unmet]
    terms, *also = combined(sorted(all_terms, key=lambda terms: -terms.quorum))
    reason = " ".join([verdict.reason, *unmet.values()]).strip()
    return replace(verdict, action="ask", terms=terms, also=tuple(also), reason=reason, allowances=())


def is_excused(call: Call, terms: Terms) -> bool:
    """The failure that calls for an undo also ends its runbook's trust, which must not hold the undo back.

    So an undo is spared the terms that its plan's card did not have.
    """
    card = call.outer.approval if call.is_undo and call.outer and call.outer.starts else None
    return bool(card and who_must_vote(terms) not in map(who_must_vote, card.all_terms))


def drawn_on(call: Call) -> set[str]:
    """A whole plan counts once, and what it was allowed as it began holds until it ends."""
    outer = call.outer if call.of_plan and call.outer else call
    calls = (outer, *outer.plan.calls, *outer.plan.trials) if outer.plan else (call,)
    permits = (start.permit for each in calls for start in each.starts)
    return {each.name for permit in permits if permit for each in permit.allowances}


def left_to_people(call: Call) -> bool:
    """What a card has asked about stays with that card, and uses up nothing."""
    part = call.plan.steps[0] if call.plan and call.plan.lone else call
    return bool(part.card and not part.plan and part.card.shown(part)[1].asks)


def guards_of(allowance: Allowance, record: str) -> Iterator[Guard]:
    if allowance.uses:
        yield from (oldest_use(allowance), RESTORE)
    if allowance.earn and record:
        yield Guard(subject="record", name=record)


def oldest_use(allowance: Allowance) -> Guard:
    """Of the latest uses that the limit permits. There is room for another once that one is out of the window."""
    return Guard(subject="limit", name=f"{allowance.name}:{allowance.uses}")


def shortfall(allowance: Allowance, record: str, found: Mapping[Guard, str], now: float) -> str:
    if allowance.earn and not record:
        return f"Rule {allowance.rule} allows this only in a runbook that has earned it."
    if allowance.earn and (
        unearned := not_earned(allowance, int(found[Guard(subject="record", name=record)] or 0))
    ):
        return unearned
    if allowance.uses:
        limit = f"Rule {allowance.rule} allows this {allowance.uses} time(s) in {period(allowance.per)}"
        if float(found[oldest_use(allowance)] or 0) > now - allowance.per:
            return f"{limit}, and that limit is reached."
        if float(found[RESTORE] or 0) > now - allowance.per:
            return f"{limit}, and the count was lost in a restore."
    return ""


def not_earned(allowance: Allowance, streak: int) -> str:
    wanted = f"Rule {allowance.rule} waives the card after {allowance.earn} verified run(s) in a row"
    return f"{wanted}, and this runbook has {streak}." * (streak < allowance.earn)
