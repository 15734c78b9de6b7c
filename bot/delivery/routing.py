"""Where a card goes besides its thread, so that it reaches someone who can decide it."""

from collections.abc import Iterator
from dataclasses import replace

from bot.delivery.ledger import Ledger, Sent
from bot.directory import Directory
from bot.views import pointers
from bot.views.messages import Message, own_words
from workers.base import Data
from workers.journal.calls import Approval

MOST_RECIPIENTS = 50


class Route(Data):
    """Worked out once, so that the copies which were sent are the ones that are updated."""

    links: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()  # for those who cannot see the card itself
    unsatisfiable: bool = False


def routed(
    card: Message, approval: Approval, asked_in: str, ledger: Ledger, directory: Directory
) -> Iterator[Message]:
    """The card first. What follows depends on where that ended up."""
    away = approval.terms.channel if approval.terms.channel != asked_in else None
    yield replace(card, to=away or "")
    sent = ledger.get("sent", card.key)
    if not sent:
        return

    def pointer(name: str, to: str, words: pointers.Words) -> Iterator[Message]:
        if not ledger.get("sent", key := f"{card.key}/{name}"):
            yield replace(own_words(key, words(approval, directory.link(sent.channel, sent.ts))), to=to)

    if away and not sent.displaced:
        yield from pointer("link", "", pointers.elsewhere)
    for escalated in {False, approval.escalated}:
        name = f"route:{card.key}:{sent.channel}:{escalated:d}"
        route = Route.model_validate_json(ledger.fields.get(name, "{}"))
        if (
            name not in ledger.fields
            and approval.open
            and (route := plan(approval, escalated, sent, directory)) != Route()
        ):
            ledger.change({name: route})
        if escalated:
            yield from pointer("escalated", away or "", pointers.escalation)
        elif route.copies:
            yield own_words(f"{card.key}/forwarded", pointers.forwarded(approval, route.copies))
        if route.unsatisfiable:
            yield own_words(f"{card.key}/unsatisfiable", pointers.unsatisfiable(approval))
        for user in route.links:
            yield from pointer(f"link/{user}", user, pointers.summons)
        for user in route.copies:
            yield replace(card, key=f"{card.key}/{user}", to=user)


def plan(approval: Approval, escalated: bool, card: Sent, directory: Directory) -> Route:
    terms, barred = approval.terms, approval.barred(approval.terms)
    called = directory.everyone_in(terms.escalate_to if escalated else terms.approvers) - barred
    present = directory.who_can_see(card.channel, called)
    return Route(
        links=tuple(sorted(present))[:MOST_RECIPIENTS] if terms.notify or escalated else (),
        copies=tuple(sorted(called - present))[:MOST_RECIPIENTS]
        if len(present) < terms.quorum or escalated
        else (),
        unsatisfiable=len(directory.everyone_in(terms.deciders(escalated=True)) - barred) < terms.quorum,
    )
