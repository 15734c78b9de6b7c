"""The one intake, for every origin: find out who spoke and what they meant, and tell the journal."""

import re
from collections.abc import Collection
from typing import Protocol

from nod.config.schema import Config, LimitsConfig
from nod.conversation import events as e
from nod.conversation.calls import Vote
from nod.conversation.events import Received
from nod.conversation.state import State
from nod.conversation.values import Person, Place
from nod.errors import NotServed
from nod.policy.votes import judge_vote
from nod.store import rates
from nod.store.connection import Store
from nod.store.lease import Conversation

SWITCHES = ("freeze", "unfreeze")


class Frontend(Protocol):
    """What differs from one origin to another. Any method may raise NotServed."""

    help: str

    def verify(self, user: str, deciders: Collection[str] = ()) -> Person:
        """For a vote, their membership of `deciders` must be fresh."""

    def admit(self, person: Person, place: Place) -> None:
        """Whether they may use Nod there."""

    def words(self, received: e.Received) -> str:
        """The message, without what addresses it to Nod."""

    def read(self, state: State, received: e.Received, person: Person) -> e.Said:
        """The message as plain text, with all that it refers to."""

    def pending(self, person: Person) -> str: ...


class Intake:
    def __init__(self, config: Config, frontend: Frontend) -> None:
        self.limits, self.approvers, self.frontend = config.limits, config.approvers, frontend

    def verify_arrivals(self, conversation: Conversation) -> None:
        """In the order in which they came, so that the first decision wins."""
        while arrival := next(iter(conversation.state.arrivals.values()), None):
            try:
                if isinstance(arrival, e.Tapped):
                    event = self.tap(conversation.state, arrival)
                else:
                    event = self.message(conversation, arrival)
            except NotServed as refusal:
                overheard = isinstance(arrival, e.Received) and not arrival.addressed
                event = e.Dismissed(of=arrival.id, answer="" if overheard else str(refusal))
            # A vote's outcome and a stop's position must be true of the journal as it is when they are stored.
            while not conversation.append(event, if_unchanged=isinstance(event, e.Voted | e.Stopped)):
                if isinstance(event, e.Voted):
                    event = judge_vote(*conversation.state.vote_in(event))

    def message(self, conversation: Conversation, received: e.Received) -> e.Event:
        frontend, state = self.frontend, conversation.state
        person = frontend.verify(received.user)
        if not meant_for_nod(state, received, is_approver=person.among(self.approvers)):
            raise NotServed("")
        word = command_word(frontend.words(received), received)
        if word == "stop":
            return self.stop(state, received, person)
        if word in SWITCHES:
            if not person.among(self.approvers):
                raise NotServed(f"Only an approver can {word} Nod, so nothing has changed.")
            return e.Switched(of=received.id, person=person, frozen=word == "freeze")
        check_limits(self.limits, conversation.store, received)
        if word == "pending":
            return e.Dismissed(of=received.id, answer=frontend.pending(person))
        frontend.admit(person, received.place)
        if word == "help":
            return e.Dismissed(of=received.id, answer=frontend.help)
        return frontend.read(state, received, person)

    def stop(self, state: State, arrival: e.Arrival, person: Person) -> e.Event:
        if not person.among(self.approvers):
            self.frontend.admit(person, arrival.place)
        if not state.said_at:
            raise NotServed(
                "No run is here, so nothing was stopped. Say `stop` in the thread of its request."
            )
        return e.Stopped(of=arrival.id, person=person)

    def choice(self, state: State, tap: e.Tapped, person: Person) -> e.Chose:
        if tap.approval in state.calls and (state.is_speaker(person.id) or person.among(self.approvers)):
            return e.Chose(of=tap.id, person=person)
        raise NotServed("Only the requester or an approver can answer, and only while the question waits.")

    def tap(self, state: State, tap: e.Tapped) -> e.Event:
        if tap.action in ("stop", "choose"):
            return (self.stop if tap.action == "stop" else self.choice)(
                state, tap, self.frontend.verify(tap.user)
            )
        if not (approval := state.approvals.get(tap.approval)):
            raise NotServed("I have no record of this card, so nothing ran.")
        if tap.action == "review":
            return e.Reviewed(of=tap.id, person=self.frontend.verify(tap.user))
        person = self.frontend.verify(tap.user, (*approval.deciders, *approval.escalates_to))
        return judge_vote(approval, Vote(person, tap))


def meant_for_nod(state: State, received: e.Received, is_approver: bool) -> bool:
    if received.ts and received.ts in state.said_at:
        return False  # an edit added the mention to a reply that was heard already
    return (
        received.addressed
        or is_approver
        or received.id in state.from_requesters
        or state.is_speaker(received.user)
    )


def command_word(words: str, received: e.Received) -> str:
    """The message, if it may be a bare command. Only `stop` works without a mention."""
    if not (words or received.files or received.attached or received.place.thread not in ("", received.ts)):
        return "help"  # nothing was said, and there is no thread or file to look at
    word = re.sub(r"\W+\Z", "", words.lower()) if len(words) < 100 else ""
    if word in SWITCHES and "?" in words:
        return ""  # a question, which must not change anything
    return word if received.addressed or word == "stop" else ""


def check_limits(limits: LimitsConfig, store: Store, received: Received) -> None:
    if len(received.text) > limits.message:
        raise NotServed(f"That message is longer than {limits.message:,} characters, so I did nothing.")
    if rates.recent_requests(store, received) > limits.requests_per_minute:
        raise NotServed(
            f"You have sent more than {limits.requests_per_minute} requests in a minute, so I left this one "
            "out. Send it again shortly."
        )
