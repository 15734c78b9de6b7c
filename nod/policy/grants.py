"""Which grant covers a call, and when a grant ends."""

from collections.abc import Collection

from nod.conversation.calls import Call
from nod.conversation.events import Lapsed
from nod.conversation.state import State
from nod.conversation.values import Permit
from nod.policy.rules import Verdict


def grant_for(state: State, parent: State | None, call: Call, verdict: Verdict, now: float) -> Permit | None:
    """A thread's grants are in its own journal. A subagent reads them there, under the guard on that journal."""
    terms, tool = verdict.terms.grant, verdict.definition
    if verdict.action != "ask" or not terms or not tool:
        return None
    if any(map(verdict.is_same, (*state.denied, *(parent or state).denied))):
        return None
    requesters = {person.id for person in state.under_way.requesters(call)}
    for card, grant in (parent or state).grants_in_force(now):
        asked = card.asked
        if (
            grant.terms == terms
            and asked.definition.same_as(tool)
            and tool.fingerprint(asked.arguments, terms.any) == tool.fingerprint(call.arguments, terms.any)
            and {person.id for person in asked.requesters} == requesters
        ):
            return Permit(kind="grant", approval=asked.id, until=grant.until)
    return None


def lapsed_grant(
    state: State, now: float, granting_rules: Collection[str], verdicts: Collection[Verdict] = ()
) -> Lapsed | None:
    """It also finds a grant that another event has ended, so that every end has the same record in the audit trail."""
    for card in state.grants:
        if card.grant and card.grant.ended and not card.grant.end_recorded:
            return Lapsed(approval=card.asked.id, why=card.grant.ended)
    tools = {each.definition.spec.name: each.definition for each in verdicts if each.definition}
    for card, grant in state.grants_in_force(0):
        if grant.until <= now:
            return Lapsed(approval=card.asked.id, why="its time was up")
        tool = card.asked.definition
        if grant.terms.rule not in granting_rules or not tool.same_as(tools.get(tool.spec.name, tool)):
            return Lapsed(approval=card.asked.id, why="its rule or its tool changed")
    return None
