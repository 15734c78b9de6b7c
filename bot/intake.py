"""The slow half of receiving: find out who spoke and what they meant, and tell the journal."""

import re

from bot.admission import check_access, check_limits
from bot.directory import Directory, NotServed
from bot.pending import Pending
from bot.text.incoming import as_typed
from workers.config.schema import Config
from workers.journal import events as e
from workers.journal.conversation import Conversation

HELP = """\
Mention me, send me a direct message, or type `/nod` and a request. I answer in a thread; mention me there \
to go on. Before a sensitive tool runs, I post a card with the exact call, and an approver decides.
`/nod run TOOL name=value …` makes one call, with no model.
`/nod pending` lists the cards that wait for you.
`/nod freeze` holds every call that is not read-only, until `/nod unfreeze` (approvers only).
In a thread, mention me in place of `/nod`."""


class Intake:
    def __init__(self, config: Config, directory: Directory, pending: Pending) -> None:
        self.config, self.directory, self.pending = config, directory, pending

    def verify_arrivals(self, conversation: Conversation) -> None:
        """In the order in which they came, so that the first decision wins."""
        while arrival := next(iter(conversation.state.arrivals.values()), None):
            try:
                if isinstance(arrival, e.Tapped):
                    event = self.vote(conversation, arrival)
                else:
                    event = self.message(conversation, arrival)
            except NotServed as refusal:
                event = e.Dismissed(of=arrival.id, answer=str(refusal))
            # The audit record that goes with it must be true of the journal as it then is.
            while not conversation.append(event, if_unchanged=isinstance(event, e.Voted)):
                pass

    def message(self, conversation: Conversation, received: e.Received) -> e.Event:
        config = self.config
        person = self.directory.verify(received.user, config.people_named)
        me = rf"<@{self.directory.identity.user}(\|[^>]*)?>"
        markup = re.sub(rf"\A\s*{me}[\s:,]*|{me}\s*\Z", "", received.text)
        word = markup.lower().strip().rstrip(".!?…")
        if word in ("freeze", "unfreeze"):
            if not person.among(config.approvers):
                raise NotServed(f"Only an approver can {word} Nod, so nothing has changed.")
            return e.Switched(of=received.id, person=person, frozen=word == "freeze")
        check_limits(config.limits, conversation.store, received)
        if word == "pending":
            return e.Dismissed(of=received.id, answer=self.pending.listing(person))
        check_access(config.access, person, received.place.channel)
        if word == "help" or not markup.strip():
            return e.Dismissed(of=received.id, answer=HELP)
        return e.Said(of=received.id, person=person, text=as_typed(markup, self.directory.name).strip())

    def vote(self, conversation: Conversation, tap: e.Tapped) -> e.Event:
        approval = conversation.state.approvals.get(tap.approval)
        if not approval:
            raise NotServed("I have no record of this card, so nothing ran.")
        deciders = approval.terms.deciders(escalated=True)
        return e.Voted(of=tap.id, person=self.directory.verify(tap.user, self.config.people_named, deciders))
