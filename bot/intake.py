"""The slow half of receiving: find out who spoke and what they meant, and tell the journal."""

import re

from bot.people import NotServed, People
from bot.text.incoming import as_typed
from workers.config.schema import Config
from workers.journal import events as e
from workers.journal import keys
from workers.journal.conversation import Conversation
from workers.journal.state import State
from workers.journal.store import Store, patiently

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
                event = (
                    self.vote(state, arrival)
                    if isinstance(arrival, e.Tapped)
                    else self.message(conversation.store, arrival)
                )
            except NotServed as refusal:
                event = e.Dismissed(of=arrival.id, answer=str(refusal))
            conversation.append(event)

    def message(self, store: Store, received: e.Received) -> e.Event:
        person = self.people.verify(received.user, groups=())
        limits = self.config.limits
        if len(received.text) > limits.message:
            raise NotServed(f"That message is longer than {limits.message:,} characters, so I did nothing.")
        if recent_requests(store, received) > limits.requests_per_minute:
            raise NotServed(
                f"You have sent more than {limits.requests_per_minute} requests in a minute, so I left "
                "this one out. Send it again shortly."
            )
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


def recent_requests(store: Store, received: e.Received) -> int:
    """In the minute up to this one. Counted by id, so that verifying a message twice counts it once."""

    def count() -> int:
        key = keys.requests(received.user)
        with store.redis.pipeline() as together:
            together.zadd(key, {received.id: received.at})
            together.zremrangebyscore(key, "-inf", received.at - 600)
            together.expire(key, 600)
            together.zcount(key, received.at - 60, received.at)
            return int(together.execute()[-1])

    return patiently(count)
