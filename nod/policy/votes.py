"""Whether a vote counts, and whether a card has enough. Each vote is judged once, and stored with its outcome."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.events import Asked, Voted
from nod.conversation.state import State
from nod.conversation.values import Person, Terms


@dataclass(frozen=True)
class Ballot:
    all_terms: Sequence[Terms]
    requesters: Collection[Person]
    voters: Sequence[Person] = ()
    escalated: bool = False

    @classmethod
    def of(cls, approval: Approval) -> Self:
        voters = [vote.person for vote in approval.votes]
        return cls(approval.all_terms, approval.asked.requesters, voters, approval.escalated)

    def barred(self, terms: Terms) -> set[str]:
        return set() if terms.self_approve else {person.id for person in self.requesters}

    def counts(self, person: Person, terms: Terms) -> bool:
        return person.stands_in or (
            person.among(terms.deciders(self.escalated)) and person.id not in self.barred(terms)
        )

    def missing(self, terms: Terms) -> int:
        given = sum(
            terms.quorum if voter.stands_in else 1 for voter in self.voters if self.counts(voter, terms)
        )
        return max(terms.quorum - given, 0)

    @property
    def met(self) -> bool:
        return not any(map(self.missing, self.all_terms))

    def met_with(self, person: Person) -> bool:
        return replace(self, voters=[*self.voters, person]).met

    def objection(self, approver: Person) -> str:
        """Why their approval would not count, or nothing if it would."""
        served = [terms for terms in self.all_terms if self.counts(approver, terms)]
        if not served:
            return "You requested, steered or edited this call, so someone else must approve it."
        if any(voter.id == approver.id for voter in self.voters):
            return "You have approved this call already. It needs another approver."
        if not any(map(self.missing, served)):
            return "This call needs the approval of someone else. The card says whose."
        return ""


def judge_vote(approval: Approval, vote: Vote) -> Voted:
    action, refusal = vote.tap.action, why_refused(approval, vote)
    last = action in ("approve", "grant") and Ballot.of(approval).met_with(vote.person)
    approves = not refusal and (last or action == "break_glass")
    grants = approves and all(each.tap.action == "grant" for each in (*approval.votes, vote))
    return Voted(of=vote.tap.id, person=vote.person, refusal=refusal, approves=approves, grants=grants)


def may_break_glass(person: Person, ballot: Ballot) -> bool:
    """They must be named for some of the terms, and their own vote must complete each of the others."""
    voted = (
        ballot
        if any(each.id == person.id for each in ballot.voters)
        else replace(ballot, voters=[*ballot.voters, person])
    )
    others = [
        terms for terms in ballot.all_terms if not (terms.break_glass and person.among(terms.break_glass))
    ]
    return len(others) < len(ballot.all_terms) and not any(map(voted.missing, others))


def may_decide_hold(card: Approval, person: Person) -> bool:
    ballot = Ballot.of(card)
    return any(ballot.counts(person, terms) for terms in card.all_terms) or may_break_glass(person, ballot)


def why_refused(approval: Approval, vote: Vote) -> str:
    action = vote.tap.action
    if action == "break_glass":
        if not may_break_glass(vote.person, Ballot.of(approval)):
            return "You may not break the glass for this call, so nothing has changed."
        if not vote.tap.note.strip():
            return "Breaking the glass needs a reason, so nothing has changed."
    elif not vote.person.among(approval.deciders):
        return "You are not an approver for this call, so nothing has changed. The card says who is."
    if approval.void and action != "deny":
        return "This card is from before Nod was restored from a backup, so your tap changed nothing."
    if vote.at >= approval.expires_at and not (approval.approved or approval.denial):
        return "This card has expired, so your tap ran nothing."
    # A denial stands even while an edit is being judged, or a restore has voided the card.
    undecided = approval.call.status is Status.EDITED or (
        approval.void and approval.call.status is Status.ASKED
    )
    if not (approval.open or (undecided and not approval.replaced and action == "deny")):
        return "This card is already settled, so your tap changed nothing."
    if (action == "grant" and not approval.terms.grant) or (action == "edit" and not approval.call.editable):
        return "This card does not offer that, so nothing has changed."
    return Ballot.of(approval).objection(vote.person) if action in ("approve", "grant") else ""


def with_editors_vote(state: State, call: Call, asked: Asked) -> Asked:
    """An edit is a vote on the card that follows it, if the editor has seen all that this card shows."""
    if call.approval or call.plan or not call.edits:
        return asked
    edit, ballot = call.edits[-1], Ballot((asked.terms, *asked.also), asked.requesters)
    seen = state.approvals[edit.tap.approval].asked
    unchanged = seen.preview == asked.preview and seen.definition.same_as(asked.definition)
    if (
        state.approvals[edit.tap.approval].void
        or not (edit.tap.saw_all and unchanged)
        or ballot.objection(edit.person)
    ):
        return asked
    return asked.model_copy(update={"edit_counts": True, "approved": ballot.met_with(edit.person)})
