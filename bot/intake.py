"""The slow half of receiving: find out who spoke and what they meant, and tell the journal."""

import re

from bot.people import NotServed, People
from bot.text.incoming import as_typed
from workers.config.schema import Config
from workers.journal import events as e
from workers.journal.conversation import Conversation
from workers.journal.state import State

HELP = (
    "Mention me, send me a direct message, or type `/nod` and a request, such as `/nod is the api healthy?`. "
    "I answer in a thread; mention me there to go on. Before a sensitive tool runs, I post a card with the "
    "exact call, and an approver decides."
)


class Intake:
    def __init__(self, config: Config, people: People) -> None:
        self.config, self.people = config, people

    def verify_arrivals(self, conversation: Conversation) -> None:
        """In the order in which they came, so that the first decision wins."""
        state = conversation.state
        while arrival := next(iter(state.arrivals.values()), None):
            try:
                event = self.vote(state, arrival) if isinstance(arrival, e.Tapped) else self.message(arrival)
            except NotServed as refusal:
                event = e.Dismissed(of=arrival.id, answer=str(refusal))
            conversation.append(event)

    def message(self, received: e.Received) -> e.Event:
        person = self.people.verify(received.user, groups=())
        address = rf"^\s*<@{self.people.identity.user}(\|[^>]*)?>[\s:,]*"
        text = as_typed(re.sub(address, "", received.text), self.people.name).strip()
        if text.lower() in ("", "help"):
            return e.Dismissed(of=received.id, answer=HELP)
        return e.Said(of=received.id, person=person, text=text)

    def vote(self, state: State, tap: e.Tapped) -> e.Event:
        approval = state.approvals.get(tap.approval)
        if not approval:
            return e.Dismissed(of=tap.id, answer="I have no record of this card, so nothing ran.")
        named = {*approval.asked.terms.approvers, *self.config.approvals.approvers}
        groups = {id for id in named if id.startswith("S")}
        return e.Voted(of=tap.id, person=self.people.verify(tap.user, groups, fresh=True))
