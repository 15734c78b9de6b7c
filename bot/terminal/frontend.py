"""The terminal's side of the intake: who is there, and how what they type reaches a journal."""

import re
from collections.abc import Collection
from math import inf
from typing import Literal

from bot.intake import Intake
from nod.config.schema import Config
from nod.conversation.events import Arrival, Received, Said, Tapped
from nod.conversation.fold import Fold
from nod.conversation.origin import TERMINAL
from nod.conversation.state import State
from nod.conversation.values import Person, Place
from nod.groups import is_group
from nod.store.commit import receive
from nod.store.connection import Store, new_id
from nod.store.lease import Conversation

PLACE = Place(channel=TERMINAL, thread=TERMINAL)

HELP = """\
Type a request. Before a sensitive tool runs, I draw a card with the exact call, and you answer y or n.
`run TOOL name=value …` makes one call, with no model.
Ctrl-C stops a run. At the prompt, Ctrl-C, Ctrl-D or `exit` leaves, and the conversation is forgotten."""


class TerminalFrontend:
    help = HELP

    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self.intake = Intake(config, store, self)

    def verify(
        self, user: str, deciders: Collection[str] = (), tap: Tapped | None = None, within: float = inf
    ) -> Person:
        groups = tuple(id for id in self.config.people_named if is_group(id))
        return Person(id=TERMINAL, name="the user", not_in=groups)

    def doubts(self, person: Person, ids: Collection[str]) -> str:
        return ""

    def admit(self, person: Person, place: Place) -> None:
        """[access] is about Slack. Whoever can start this command has the config and the tools already."""

    def still_admits(self, person: Person, place: Place) -> bool:
        return True

    def words(self, received: Received) -> str:
        return re.sub(r"\A[/@]nod\s+", "", received.text, flags=re.IGNORECASE)

    def read(self, state: State, received: Received, person: Person) -> Said:
        return Said(of=received.id, person=person, text=self.words(received))

    def status(self, person: Person, now: float, frozen_by: str) -> str:
        return "Nod is frozen." if frozen_by else "Nod is not frozen."

    def report(self, channel: str, since: float) -> str:
        return "A terminal keeps no record. `nod report` tells of your installation."

    def grants(self, person: Person, now: float) -> str:
        return "A terminal has no grants: each card is answered by itself."

    def pending(self, person: Person) -> str:
        return "Nothing waits. Here, each card is answered as it comes."

    def say(self, conversation: str, text: str, addressed: bool = True) -> str:
        """Returns the conversation, which is a new one if none was named."""
        said = Received(
            id=new_id(), user=TERMINAL, place=PLACE, text=text, origin=TERMINAL, addressed=addressed
        )
        return self._take(conversation, said)

    def tap(
        self,
        conversation: str,
        action: Literal["approve", "deny", "choose", "stop", "release", "keep", "undo", "retry"],
        on: str = "",
        note: str = "",
    ) -> None:
        self._take(
            conversation,
            Tapped(id=new_id(), user=TERMINAL, place=PLACE, approval=on, action=action, note=note),
        )

    def _take(self, conversation: str, arrival: Arrival) -> str:
        """This process is the only bot, so it verifies at once what it has stored."""
        id = receive(self.store, arrival, arrival.id, conversation)
        assert id, "a conversation is opened before anything else is sent to it"
        held = Conversation(self.store, "bot", id, self.config.workers.lease, Fold())
        if held.acquire():
            self.intake.verify_arrivals(held)
            held.release(None)
        return id
