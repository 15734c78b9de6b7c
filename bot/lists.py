"""`/nod memory` and `/nod schedules`: a private list of what a channel keeps, with a button for each item."""

from nod.config.schema import Config
from nod.conversation import events as e
from nod.conversation.values import Kept, Person
from nod.errors import NotServed
from nod.store import kept
from nod.store.connection import Store

LISTS = ("memory",)


class Lists:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store

    def show(self, received: e.Received, word: str) -> e.Dismissed:
        items = kept.notes(self.store, received.place.channel)
        answer = "*Notes for this channel*" if items else "This channel has no notes. Ask me to remember one."
        return e.Dismissed(of=received.id, answer=answer, items=tuple(items))

    def remove(self, tap: e.Tapped, person: Person) -> e.Removed:
        """Only from the channel in which the button was tapped."""
        channel = tap.place.channel
        items: list[Kept] = [*kept.notes(self.store, channel), *kept.schedules(self.store)]
        item = next((each for each in items if (each.id, each.channel) == (tap.approval, channel)), None)
        if not item:
            raise NotServed("That is gone already, so your tap changed nothing.")
        if person.id != item.author.id and not person.among(self.config.approvers):
            raise NotServed("Only its author or an approver can remove it, so nothing has changed.")
        return e.Removed(of=tap.id, person=person, item=item)
