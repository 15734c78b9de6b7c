"""The private lists: what a channel keeps, with a button for each item, and `/nod tools`."""

import textwrap

from bot.triggers.schedules import configured
from nod.config.conditions import runbooks_named_in
from nod.config.schema import Config
from nod.conversation import events as e
from nod.conversation.values import ChannelItem, Person
from nod.cron import Cron
from nod.errors import NotServed
from nod.policy.rules import Policy, Traits, rules_for
from nod.store import catalogue, channel_items
from nod.store.connection import Store

LISTS = ("memory", "schedules")
OUTLOOKS = {
    "read-only": "Read-only, and run at once",
    "free": "Run with no approval",
    "asks": "Ask for approval",
    "uncertain": "Depend on the call",
    "runbook": "Runbooks, which are judged by their steps",
    "denied": "Denied to you here",
}
MAX_TOOLS, LINE = 8000, 600  # characters, which keep a list within Slack's limits


class Lists:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store

    def show(self, received: e.Received, word: str) -> e.HandledByBot:
        channel = received.place.channel
        answer, items = self._notes(channel) if word == "memory" else self._schedules(channel)
        return e.HandledByBot(of=received.id, answer=answer, items=items)

    def tools(self, person: Person, received: e.Received) -> str:
        if (tools := catalogue.published(self.store)) is None:
            return "No worker has listed its tools yet. Try again when one is running."
        policy, channel = Policy(self.config), received.place.channel
        found: dict[str, list[str]] = {outlook: [] for outlook in OUTLOOKS}
        for name, traits in sorted(tools.items()):
            if traits.harmless and not traits.runbook:  # These are the model's own aids.
                continue
            outlook: str = policy.outlook(name, traits, [received.origin], channel, person)
            outlook = "runbook" if traits.runbook and outlook != "denied" else outlook
            limits = self._allowances(name, traits) if outlook in ("runbook", "uncertain") else ""
            found[outlook].append(f"`{name}`" + f" ({limits})" * bool(limits))
        lines = ["*Your tools here.* Ask in words, or type `/nod run TOOL name=value …`."]
        for outlook, names in found.items():
            room = MAX_TOOLS // sum(map(bool, found.values())) if names else 0
            rows = textwrap.wrap(
                ", ".join(names),
                LINE,
                max_lines=room // LINE,
                placeholder=" and more",
                break_on_hyphens=False,
            )
            lines += [f"*{OUTLOOKS[outlook]}*", *rows] if names else []
        return "\n".join(lines)

    def _allowances(self, name: str, traits: Traits) -> str:
        """A rule whose condition names a runbook is shown with that runbook, and not with its tools."""
        rules = [
            rule
            for _, rule in rules_for(self.config.rules, name, traits)
            if not runbooks_named_in(rule.when or "")
        ]
        rules += [rule for rule in self.config.rules if name in runbooks_named_in(rule.when or "")]
        return "; ".join(dict.fromkeys(filter(None, (rule.allowance_in_words for rule in rules))))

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
