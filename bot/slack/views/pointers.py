"""Short messages that lead someone to a card."""

from collections.abc import Callable

from bot.slack.views.blocks import mention, mentions, moment, notification
from bot.slack.views.card import in_brief
from nod.conversation.calls import Approval

Words = Callable[[Approval, str], str]  # from an approval and the link to its card


def linked(approval: Approval, link: str) -> str:
    return f"<{link}|{approval.call.name}>"


def pending_line(approval: Approval, link: str) -> str:
    votes = f", {len(approval.votes)} of {approval.terms.quorum}" if approval.terms.quorum > 1 else ""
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
        f"Nobody can approve `{approval.call.name}`: it needs {approval.terms.quorum} approver(s), and fewer are "
        "eligible for this request. The card will expire unless the operator changes the rule or its groups."
    )
