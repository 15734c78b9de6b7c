"""`/nod memory` and `/nod schedules`: a private list of what a channel keeps, with a button for each item."""

from bot.triggers.schedules import configured
from nod.config.schema import Config
from nod.conversation import events as e
from nod.conversation.values import ChannelItem, Person
from nod.cron import Cron
from nod.errors import NotServed
from nod.store import channel_items
from nod.store.connection import Store

LISTS = ("memory", "schedules")


class Lists:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store

    def show(self, received: e.Received, word: str) -> e.HandledByBot:
        channel = received.place.channel
        answer, items = self._notes(channel) if word == "memory" else self._schedules(channel)
        return e.HandledByBot(of=received.id, answer=answer, items=items)

    def _notes(self, channel: str) -> tuple[str, tuple[ChannelItem, ...]]:
        notes = tuple(channel_items.notes(self.store, channel))
        return (
            "*Notes for this channel*" if notes else "This channel has no notes. Ask me to remember one.",
            notes,
        )

    def _schedules(self, channel: str) -> tuple[str, tuple[ChannelItem, ...]]:
        made = tuple(each for each in channel_items.schedules(self.store) if each.channel == channel)
        fixed = [
            f"• `{name}`, in the operator's config: {Cron(each.cron, each.timezone).in_words}"
            for name, each in configured(self.config).items()
            if each.channel == channel
        ]
        if not (made or fixed):
            return "This channel has no schedules. Ask me to make one.", ()
        return "\n".join(["*Schedules in this channel*", *fixed]), made

    def remove(self, tap: e.Tapped, person: Person) -> e.Removed:
        """An item is removed only from the channel in which the button was tapped."""
        channel = tap.place.channel
        items: list[ChannelItem] = [
            *channel_items.notes(self.store, channel),
            *channel_items.schedules(self.store),
        ]
        item = next((each for each in items if (each.id, each.channel) == (tap.approval, channel)), None)
        if not item:
            raise NotServed("That is gone already, so your tap changed nothing.")
        if person.id != item.author.id and not person.among(self.config.approvers):
            raise NotServed("Only its author or an approver can remove it, so nothing has changed.")
        return e.Removed(of=tap.id, person=person, item=item)
