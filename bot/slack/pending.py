"""What waits for a person, for `/nod pending` and the App Home."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import structlog

from bot.slack.directory import Directory
from bot.slack.views.blocks import markup
from bot.slack.views.pointers import pending_line
from nod.config.schema import Config
from nod.conversation.events import NewerFormat
from nod.conversation.values import Person
from nod.data import Json
from nod.errors import Damaged, NotServed
from nod.policy.votes import Ballot
from nod.store import journal
from nod.store.connection import Store
from nod.store.ledger import sent_as

log = structlog.get_logger()

LISTED, LOOKED_AT = 20, 200


class Pending:
    def __init__(self, config: Config, store: Store, directory: Directory) -> None:
        self.config, self.store, self.directory = config, store, directory
        self._publisher = ThreadPoolExecutor(2)

    def listing(self, person: Person) -> str:
        lines = list(islice(self._lines(person), LISTED + 1))
        more = ["…and more. These are the oldest."] if len(lines) > LISTED else []
        return "\n".join(["*Waiting for you*", *lines[:LISTED], *more]) if lines else "Nothing waits for you."

    def home_opened(self, event: Json) -> None:
        """Nothing is stored: the next visit draws it again."""
        if event.get("tab") == "home":
            self._publisher.submit(self._publish, event["user"])

    def _publish(self, user: str) -> None:
        try:
            try:
                text = self.listing(self.directory.verify(user, self.config.people_named))
            except NotServed:
                text = "Nod works only for full members of this workspace."
            view = {"type": "home", "blocks": [markup(line) for line in text.splitlines()]}
            self.directory.slack.call("views.publish", user_id=user, view=view)
        except Exception as error:
            log.warning("could not draw the App Home", error=str(error))

    def _lines(self, person: Person) -> Iterator[str]:
        """Only the cards that they can approve, and that are somewhere they can see."""
        for conversation, id in journal.waiting_for(self.store, (person.id, *person.groups), LOOKED_AT):
            try:
                yield from self._line(person, conversation, id)
            except Damaged as damage:
                journal.set_aside(self.store, conversation, str(damage))
            except NewerFormat as error:
                log.error(str(error), conversation=conversation)

    def _line(self, person: Person, conversation: str, id: str) -> Iterator[str]:
        if journal.why_aside(self.store, conversation):
            return
        approval = journal.read(self.store, conversation).state.approvals.get(id)
        if (
            not approval
            or not approval.open
            or not person.among(approval.deciders)
            or Ballot.of(approval).objection(person)
        ):
            return
        copies = sent_as(self.store, conversation, id, f"{id}/{person.id}")
        if card := next(
            (each for each in copies if self.directory.who_can_see(each.channel, {person.id})), None
        ):
            yield pending_line(approval, self.directory.link(card.channel, card.ts))
