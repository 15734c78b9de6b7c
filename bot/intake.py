"""The slow half of receiving: find out who spoke and what they meant, and tell the journal."""

import re

from bot.slack.context.gather import gather
from bot.slack.context.incoming import as_typed
from bot.slack.directory import Directory, NotServed
from bot.slack.pending import Pending
from nod.config.rules import AccessConfig
from nod.config.schema import Config, LimitsConfig
from nod.conversation import events as e
from nod.conversation.events import Received
from nod.conversation.state import State
from nod.conversation.values import Person
from nod.store import keys
from nod.store.journal import Store, patiently
from nod.store.lease import Conversation

SWITCHES = ("freeze", "unfreeze")
HELP = """\
Mention me, send me a direct message, or type `/nod` and a request. I answer in a thread; mention me there \
to go on. Before a sensitive tool runs, I post a card with the exact call, and an approver decides.
`/nod run TOOL name=value …` makes one call, with no model.
`/nod pending` lists the cards that wait for you.
`/nod freeze` holds every call that is not read-only, until `/nod unfreeze` (approvers only).
In a thread, mention me in place of `/nod`, and say `stop` to end its run."""


class Intake:
    def __init__(self, config: Config, directory: Directory, pending: Pending) -> None:
        self.config, self.directory, self.pending = config, directory, pending

    def verify_arrivals(self, conversation: Conversation) -> None:
        """In the order in which they came, so that the first decision wins."""
        while arrival := next(iter(conversation.state.arrivals.values()), None):
            try:
                if isinstance(arrival, e.Tapped):
                    event = self.tap(conversation, arrival)
                else:
                    event = self.message(conversation, arrival)
            except NotServed as refusal:
                overheard = isinstance(arrival, e.Received) and not arrival.addressed
                event = e.Dismissed(of=arrival.id, answer="" if overheard else str(refusal))
            # The audit record or the stop signal that goes with it must be true of the journal as it then is.
            while not conversation.append(event, if_unchanged=isinstance(event, e.Voted | e.Stopped)):
                pass

    def message(self, conversation: Conversation, received: e.Received) -> e.Event:
        config, state = self.config, conversation.state
        person = self.directory.verify(received.user, config.people_named)
        if not meant_for_nod(state, received, person.id, is_approver=person.among(config.approvers)):
            raise NotServed("")
        me = rf"<@{self.directory.identity.user}(\|[^>]*)?>"
        markup = re.sub(rf"\A\s*{me}[\s:,]*|{me}\s*\Z", "", received.text).strip()
        word = command_word(markup, received)
        if word == "stop":
            return self.stop(state, received, person)
        if word in SWITCHES:
            if not person.among(config.approvers):
                raise NotServed(f"Only an approver can {word} Nod, so nothing has changed.")
            return e.Switched(of=received.id, person=person, frozen=word == "freeze")
        check_limits(config.limits, conversation.store, received)
        if word == "pending":
            return e.Dismissed(of=received.id, answer=self.pending.listing(person))
        check_access(config.access, person, received.place.channel)
        if word == "help":
            return e.Dismissed(of=received.id, answer=HELP)
        return self.request(state, received, person, markup)

    def request(self, state: State, received: e.Received, person: Person, markup: str) -> e.Said:
        waiting = (each.ts for each in state.arrivals.values() if isinstance(each, e.Received))
        since, known = max(state.said_at, default=""), {*state.said_at, *waiting}
        material, pictures = gather(self.directory, received, since, known, include_own=not state.said_at)
        text = as_typed(markup, self.directory.name).strip() or "(a mention with no words)"
        return e.Said(of=received.id, person=person, text=text, material=material, pictures=pictures)

    def stop(self, state: State, arrival: e.Arrival, person: Person) -> e.Event:
        if not person.among(self.config.approvers):
            check_access(self.config.access, person, arrival.place.channel)
        if not state.said_at:
            raise NotServed(
                "No run is here, so nothing was stopped. Say `stop` in the thread of its request."
            )
        return e.Stopped(of=arrival.id, person=person)

    def choice(self, state: State, tap: e.Tapped, person: Person) -> e.Chose:
        if tap.approval in state.calls and (
            state.is_requester(person.id) or person.among(self.config.approvers)
        ):
            return e.Chose(of=tap.id, person=person)
        raise NotServed("Only the requester or an approver can answer, and only while the question waits.")

    def tap(self, conversation: Conversation, tap: e.Tapped) -> e.Event:
        if tap.action in ("stop", "choose"):
            person = self.directory.verify(tap.user, self.config.people_named)
            return (self.stop if tap.action == "stop" else self.choice)(conversation.state, tap, person)
        approval = conversation.state.approvals.get(tap.approval)
        if not approval:
            raise NotServed("I have no record of this card, so nothing ran.")
        deciders = approval.terms.deciders(escalated=True)
        return e.Voted(of=tap.id, person=self.directory.verify(tap.user, self.config.people_named, deciders))


def meant_for_nod(state: State, received: e.Received, user: str, is_approver: bool) -> bool:
    if received.ts and received.ts in state.said_at:
        return False  # an edit added the mention to a reply that was heard already
    return (
        received.addressed or is_approver or received.id in state.from_requesters or state.is_requester(user)
    )


def command_word(markup: str, received: e.Received) -> str:
    """The message, if it may be a bare command. Only `stop` works without a mention."""
    if not (markup or received.files or received.place.thread not in ("", received.ts)):
        return "help"  # nothing was said, and there is no thread or file to look at
    word = re.sub(r"\W+\Z", "", markup.lower()) if len(markup) < 100 else ""
    if word in SWITCHES and "?" in markup:
        return ""  # a question, which must not change anything
    return word if received.addressed or word == "stop" else ""


def check_access(access: AccessConfig, person: Person, channel: str) -> None:
    if access.users and not person.among(access.users):
        raise NotServed("You are not among the people who may use me here, so I did nothing.")
    allowed = ", ".join(f"<#{id}>" for id in access.channels[:20]) or "a channel"
    if channel.startswith("D"):
        if not access.direct_messages:
            raise NotServed(f"I do not take requests in direct messages. Ask me in {allowed}.")
    elif access.channels and channel not in access.channels:
        raise NotServed(f"I do not take requests in this channel. Ask me in {allowed}.")


def check_limits(limits: LimitsConfig, store: Store, received: Received) -> None:
    if len(received.text) > limits.message:
        raise NotServed(f"That message is longer than {limits.message:,} characters, so I did nothing.")
    if patiently(lambda: recent_requests(store, received)) > limits.requests_per_minute:
        raise NotServed(
            f"You have sent more than {limits.requests_per_minute} requests in a minute, so I left this one "
            "out. Send it again shortly."
        )


def recent_requests(store: Store, received: Received) -> int:
    """In the minute up to this one. Counted by id, so that verifying a message twice counts it once."""
    key = keys.requests(received.user)
    with store.redis.pipeline() as together:
        together.zadd(key, {received.id: received.at})
        together.zremrangebyscore(key, "-inf", received.at - 600)
        together.expire(key, 600)
        together.zcount(key, received.at - 60, received.at)
        return int(together.execute()[-1])
