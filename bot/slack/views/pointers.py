"""Short messages that lead someone to a card."""

from collections.abc import Callable

from bot.slack.views.blocks import mention, mentions, moment, notification
from bot.slack.views.card import eligible, in_brief
from nod.conversation.calls import Approval
from nod.policy.votes import Ballot

Words = Callable[[Approval, str], str]  # from an approval and the link to its card


def linked(approval: Approval, link: str) -> str:
    return f"<{link}|{approval.call.name}>"


def still_needed(approval: Approval) -> str:
    ballot = Ballot.of(approval)
    unmet = [terms for terms in approval.all_terms if ballot.missing(terms)]
    parts = [f"{ballot.missing(terms)} from {eligible(approval, terms, limit=3)}" for terms in unmet[:3]]
    return "; and ".join(parts + ["more"] * bool(unmet[3:]))


def pending_line(approval: Approval, link: str) -> str:
    one_tap_is_enough = [terms.quorum for terms in approval.all_terms] == [1]
    votes = "" if one_tap_is_enough else f". Approvals needed: {still_needed(approval)}"
    brief = notification(in_brief(approval.asked).removeprefix(approval.call.name), 120)
    asked = f"asked by {mention(approval.requester.id)}, {moment(approval.asked.at)}"
    return f"• {linked(approval, link)} {brief}, {asked}{votes}"


def elsewhere(approval: Approval, link: str) -> str:
    return f"The card for {linked(approval, link)} is in <#{approval.terms.channel}>."


def summons(approval: Approval, link: str) -> str:
    return f"{mention(approval.requester.id)} needs your decision on {linked(approval, link)}."


def escalation(approval: Approval, link: str) -> str:
    return f"{mentions(approval.escalates_to)}: {linked(approval, link)} is still waiting. You may decide it."


def forwarded(approval: Approval, people: tuple[str, ...]) -> str:
    return f"Too few approvers can see this conversation, so the card for `{approval.call.name}` went to {mentions(people)}."


def unsatisfiable(approval: Approval) -> str:
    return (
        f"Nobody can approve `{approval.call.name}`. Approvals needed: {still_needed(approval)}. Too few of them "
        "are eligible, so the card will expire unless the operator changes the rule or its groups."
    )
