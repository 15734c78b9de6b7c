"""Ends the calls that nobody waits for. A client asks for this with `Withdraw-After`."""

import math
import time

from nod.conversation.events import ClientEvent, Reported, Withdrawn
from nod.store import clients, trust
from nod.store.clients import ClientCallStatus
from nod.store.commit import commit
from nod.store.connection import Store

WATCH_EVERY = 1
OUTAGE = 5  # seconds between two looks that succeed
NEVER_HEARD = "It did not run: the client was gone before it heard that it may start."


class Watch:
    """No client can be heard while Nod is away, so silence counts only for as long as this bot has been at work."""

    def __init__(self, store: Store, replicated: bool) -> None:
        self.store, self.replicated = store, replicated
        self.since = self.last = -math.inf

    def look(self) -> None:
        now = time.monotonic()
        if now > self.last + OUTAGE:
            self.since = now
        for id in clients.unawaited(self.store):
            call = clients.status_of(self.store, id)
            if not (call and (event := self.ending(call))):
                clients.stop_watching(self.store, id)
            elif now >= self.since + call.withdraw_after:
                commit(self.store, [(id, event)], [clients.unchanged(id, call)])
        self.last = now

    def ending(self, call: ClientCallStatus) -> ClientEvent | None:
        """A call may start just after its client has died, and would then hold its locks for `finish_within`."""
        if call.withdrawable:
            return Withdrawn(client=call.client, abandoned=True)
        # A failover or a restore may have lost the record that the client was told.
        if not call.start_is_unheard or self.replicated or trust.restored_at(self.store) > call.claimed_at:
            return None
        return Reported(client=call.client, ok=False, text=NEVER_HEARD)
