"""Grants: one approval that also covers later calls like it, for a while."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, Vote
from nod.conversation.posts import Posts
from nod.conversation.values import GrantTerms

if TYPE_CHECKING:
    from nod.conversation.state import State

CALL_FAILED = "a call did not succeed"


@dataclass
class Grant:
    terms: GrantTerms
    until: float
    covered: dict[str, e.Covered] = field(default_factory=dict)  # the latest event about each call
    ended: str = ""  # why
    end_recorded: bool = False

    def end(self, why: str) -> None:
        self.ended = self.ended or why


def give(state: State, card: Approval, vote: Vote) -> None:
    assert card.terms.grant
    card.grant = Grant(card.terms.grant, vote.at + card.terms.grant.seconds)
    state.grants.append(card)
    # The approvers have now said yes to this very call, so an earlier no to it is out of date.
    state.denied = [
        each for each in state.denied if not card.asked.definition.is_call(each, card.call.arguments)
    ]


def end_all(state: State, why: str) -> None:
    for _, grant in state.grants_in_force(0):
        grant.end(why)


def end_own(call: Call, why: str) -> None:
    if call.approval and call.approval.grant:
        call.approval.grant.end(why)


def fold(state: State, event: e.GrantEvent) -> None:
    if not (grant := card_of(state, event).grant):
        return
    match event:
        case e.Revoked():
            grant.end(f"{event.person.name} revoked it")
        case e.Lapsed():
            grant.end(event.why)
            grant.end_recorded = True
        case e.Covered():
            grant.covered[event.name] = event
            if event.outcome not in (None, "ok"):
                grant.end(CALL_FAILED)
            elif len(grant.covered) >= grant.terms.uses:
                grant.end("it was used up")


def post(outbox: Posts, before: State, event: e.GrantEvent) -> None:
    outbox.touch(card_of(before, event).asked.id)


def card_of(state: State, event: e.GrantEvent) -> Approval:
    return state.vote_in(event)[0] if isinstance(event, e.Revoked) else state.approvals[event.approval]


def use_in(conversation: str, state: State, event: e.Started | e.Finished) -> e.Covered | None:
    """Returns the record for the grant's card, if the event starts or ends a call under a grant."""
    call = state.calls[event.call]
    start = event if isinstance(event, e.Started) else next(reversed(call.starts), None)
    if not (start and start.permit and start.permit.kind == "grant"):
        return None
    return e.Covered(
        approval=start.permit.approval,
        name=f"{conversation}:{call.id}",
        arguments=call.arguments,
        outcome=event.outcome if isinstance(event, e.Finished) else None,
    )
