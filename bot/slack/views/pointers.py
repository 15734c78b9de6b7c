"""Short messages that lead someone to a card."""

from collections.abc import Callable

from bot.slack.views.blocks import markup, mention, mentions, moment, notification
from bot.slack.views.card import eligible, summary, title
from nod.conversation.calls import Approval
from nod.conversation.grants import Grant
from nod.data import Json
from nod.policy.votes import Ballot

Words = Callable[[Approval, str], str]  # from an approval and the link to its card


def linked(approval: Approval, link: str) -> str:
    return f"<{link}|{notification(title(approval.call))}>"


def described(approval: Approval, link: str) -> str:
    brief = summary(approval).removeprefix(title(approval.call)).strip()
    return f"{linked(approval, link)} {notification(brief, 120)}"


def still_needed(approval: Approval) -> str:
    ballot = Ballot.of(approval)
    unmet = [terms for terms in approval.all_terms if ballot.missing(terms)]
    parts = [f"{ballot.missing(terms)} from {eligible(approval, terms, limit=3)}" for terms in unmet[:3]]
    return "; and ".join(parts + ["more"] * bool(unmet[3:]))


def home_view(text: str) -> Json:
    return {"type": "home", "blocks": [markup(line) for line in text.splitlines()]}


def pending_line(approval: Approval, link: str) -> str:
    one_tap_is_enough = [terms.quorum for terms in approval.all_terms] == [1]
    votes = "" if one_tap_is_enough else f". Approvals needed: {still_needed(approval)}"
    asked = f"asked by {mention(approval.requester.id)}, {moment(approval.asked.at)}"
    return f"• {described(approval, link)}, {asked}{votes}"


def hold_line(card: Approval, link: str) -> str:
    return (
        f"• ✋ {described(card, link)} is on hold since {moment(card.asked.at)}. Tap Keep, Undo or Try again."
    )


def review_line(approval: Approval, link: str) -> str:
    assert approval.glass
    who, when = mention(approval.glass.person.id), moment(approval.glass.at)
    return f"• 🚨 {described(approval, link)}: {who} broke the glass, {when}. Review it, and tap Acknowledge."


def grant_line(approval: Approval, grant: Grant, link: str) -> str:
    who = mentions((person.id for person in approval.asked.requesters), 3)
    free = f", with any {notification(', '.join(grant.terms.any), 80)}" if grant.terms.any else ""
    left = f"{grant.terms.uses - len(grant.covered)} of {grant.terms.uses} calls left"
    return f"• {described(approval, link)}{free}, for {who}, until {moment(grant.until)}: {left}"


def alarm(approval: Approval, link: str) -> str:
    assert approval.glass
    who = mention(approval.glass.person.id)
    return (
        f"🚨 {who} broke the glass for {linked(approval, link)}. Review it, and tap Acknowledge on its card."
    )


def elsewhere(approval: Approval, link: str) -> str:
    return f"The card for {linked(approval, link)} is in <#{approval.terms.channel}>."


def summons(approval: Approval, link: str, alert: str = "") -> str:
    if alert:
        return f"🔥 {notification(alert, 150)} needs your decision on {described(approval, link)}"
    return f"{mention(approval.requester.id)} needs your decision on {linked(approval, link)}."


def escalation(approval: Approval, link: str) -> str:
    return f"{mentions(approval.escalates_to)}: {linked(approval, link)} is still waiting. You may decide it."


def on_call(people: tuple[str, ...], approval: Approval, link: str) -> str:
    return f"{mentions(people)}: you are on call, and {linked(approval, link)} needs a decision."


def gaps(approval: Approval, reasons: tuple[str, ...]) -> str:
    return "\n".join(
        [f"Some approvers of `{approval.call.name}` were not told.", *map(notification, reasons)]
    )


def forwarded(approval: Approval, people: tuple[str, ...]) -> str:
    return f"Too few approvers can see this conversation, so the card for `{approval.call.name}` went to {mentions(people)}."


def unsatisfiable(approval: Approval) -> str:
    return (
        f"Nobody can approve `{approval.call.name}`. Approvals needed: {still_needed(approval)}. Too few of them "
        "are eligible, so the card will expire unless the operator changes the rule or its groups."
    )
