"""A client's call, which is all that its conversation holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.origin import Origin
from nod.conversation.posts import Posts
from nod.conversation.request import Message
from nod.conversation.values import Person

if TYPE_CHECKING:
    from nod.conversation.state import State

CLAIM_LASTS = 30


@dataclass
class ClientCall:
    called: e.Called
    cleared_at: float = 0
    claim: e.Claimed | None = None  # the latest
    report: e.Reported | None = None
    withdrawn: e.Withdrawn | None = None

    def claimed(self, now: float) -> bool:
        return bool(self.claim and now < self.claim.at + CLAIM_LASTS)


def fold(state: State, event: e.ClientEvent) -> None:
    match event, state.client_call:
        case e.Called(client=client, call=call) as called, _:
            state.client_call, origin = ClientCall(called), Origin.client(client.name)
            who = Person(id=origin, name="a client")
            state.inbox.append(
                Message(origin, who, called.place, client.reason, state.length, event.at, call=call)
            )
        case e.Cleared(), ClientCall() as asked:
            asked.cleared_at = event.at
        case e.Claimed() as claim, ClientCall() as asked:
            asked.claim = claim
        case e.Reported() as report, ClientCall() as asked:
            asked.report = report
        case e.Withdrawn() as withdrawal, ClientCall() as asked:
            asked.withdrawn = withdrawal
            for each in state.calls.values():
                each.stopped = True


def post(outbox: Posts, before: State, event: e.ClientEvent) -> None:
    for call in before.calls.values():
        outbox.touch_cards(call)


def needs_people(before: State, event: e.Event) -> bool:
    """A client gets its news from the API. People see only a card, or a lock that they must release."""
    match event:
        case e.Queued():
            return event.holder.releasable
        case e.Stalled():
            return bool(before.approvals)
    return isinstance(event, e.Asked | e.Edited)
