"""What the demo's workspace starts with: people, channels and an alert."""

from collections.abc import Sequence
from dataclasses import dataclass

from nod.config.schema import Config
from nod.groups import is_group
from nod_demo.slack import Message, Slack

CHANNEL_ID = "C0DEMOOPS"
CHANNEL_NAME = "ops"
ALERTS_ID = "C0DEMOALERTS"  # the example's trigger names it
QUESTION = "what is this?"
ATTACHMENT = {
    "color": "danger",
    "title": "[FIRING] HighLatency",
    "text": "The slowest requests have taken over 2 s for 5 minutes.",
    "fields": [{"title": "Service", "value": "api"}, {"title": "Severity", "value": "critical"}],
}


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    role: str


APPROVERS = (Person("U0DEMOADA", "Ada", "approver"), Person("U0DEMOBEN", "Ben", "approver"))
COLLEAGUE = Person("U0DEMOCLEO", "Cleo", "not an approver")
GUEST = Person("U0DEMOGUS", "Gus", "guest")


def populate(slack: Slack, config: Config) -> Sequence[Person]:
    """Give everyone whom the config names a person to play them. Ada and Ben are in each group."""
    named = dict.fromkeys(config.people_named)
    groups = [id for id in named if is_group(id)]
    stock = {person.id: person for person in APPROVERS}
    approvers = [
        stock.get(id, Person(id, id, "approver" if id in config.approvers else "not an approver"))
        for id in named
        if id not in groups
    ]
    if groups:
        approvers = list(dict.fromkeys([*approvers, *APPROVERS]))
    people = [*approvers, COLLEAGUE, GUEST]
    for person in people:
        slack.add_user(person.id, person.name, guest=person is GUEST)
    for group in groups:
        slack.groups[group] = [person.id for person in APPROVERS]
    in_use = [section.channel for section in (config.approvals, *config.rules)]
    in_use += [*config.access.channels, *(trigger.channel for trigger in config.triggers.values())]
    names = {ALERTS_ID: "alerts"} if ALERTS_ID in in_use else {}  # the page opens on the first
    names[CHANNEL_ID] = CHANNEL_NAME
    for channel in dict.fromkeys(filter(None, (*names, *in_use))):
        slack.add_channel(channel, names.get(channel, channel), members=[person.id for person in people])
    return people


def post_alert(slack: Slack) -> Message:
    """Like many real alerts, it has attachments and no text."""
    monitor = slack.add_user("U0DEMOMON", "Monitor", bot=True)
    return slack.store(
        Message(CHANNEL_ID, slack.new_ts(), monitor.id, bot_id="B0DEMOMON", attachments=[ATTACHMENT])
    )
