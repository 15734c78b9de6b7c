"""Withdraws the calls that nobody waits for. A client asks for this with `Withdraw-After`."""

import math
import time

from nod.conversation.events import Withdrawn
from nod.store import clients
from nod.store.commit import commit
from nod.store.connection import Store

WATCH_EVERY = 1
OUTAGE = 5  # seconds between two looks that succeed


class Watch:
    """No client can be heard while Nod is away, so silence counts only for as long as this bot has been at work."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.since = self.last = -math.inf

    def look(self) -> None:
        now = time.monotonic()
        if now > self.last + OUTAGE:
            self.since = now
        for id in clients.unawaited(self.store):
            call = clients.status_of(self.store, id)
            if not (call and call.withdrawable):
                clients.stop_watching(self.store, id)
            elif now >= self.since + call.withdraw_after:
                event = Withdrawn(client=call.client, abandoned=True)
                commit(self.store, [(id, event)], [clients.unchanged(id, call)])
        self.last = now
