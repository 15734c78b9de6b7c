"""What waits for a person, for `/nod pending` and the App Home."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import structlog

from bot.slack.api import SlackRetryable
from bot.slack.directory import Directory
from bot.slack.views.blocks import markup
from bot.slack.views.pointers import pending_line
from nod.config.schema import Config
from nod.conversation.events import NewerFormat
from nod.conversation.fold import Fold
from nod.conversation.values import Person
from nod.data import Json
from nod.errors import Damaged, NotServed
from nod.policy.votes import Ballot
from nod.store import journal, rates
from nod.store.connection import Store
from nod.store.ledger import sent_as

log = structlog.get_logger()

LISTED, LOOKED_AT = 20, 200
REDRAW_EVERY = 1  # Slack allows 100 a minute, and a visit should find some left


@contextmanager
def logged_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("could not draw the App Home", error=str(error))


class Pending:
    def __init__(self, config: Config, store: Store, directory: Directory) -> None:
        self.config, self.store, self.directory = config, store, directory
        self._publisher = ThreadPoolExecutor(2)
        self._redrawer = ThreadPoolExecutor(1)
        self._stale: set[str] = set()  # people and groups for whom a card has changed
        self._stale_lock = threading.Lock()
        self._drawing = threading.Lock()  # so that an older list never replaces a newer one

    def listing(self, person: Person) -> str:
        lines = list(islice(self._lines(person), LISTED + 1))
        more = ["…and more. These are the oldest."] if len(lines) > LISTED else []
        return "\n".join(["*Waiting for you*", *lines[:LISTED], *more]) if lines else "Nothing waits for you."

    def home_opened(self, event: Json) -> None:
        """This and every redraw may be lost: the next visit draws it again."""
        if event.get("tab") == "home":
            self._publisher.submit(self._welcome, event["user"])

    def cards_changed(self, fold: Fold, since: int) -> None:
        """Redraw, in the background, the App Home of whoever decides a card that changed after that event."""
        cards = (card for id, card in fold.state.approvals.items() if fold.outbox.posts[id].changed > since)
        deciders = {id for card in cards for id in card.deciders}
        with self._stale_lock:
            if deciders and not self._stale:
                self._redrawer.submit(self._redraw)
            self._stale |= deciders

    def _welcome(self, user: str) -> None:
        with logged_failure():
            rates.note_home_visit(self.store, user)
            self._publish(user)

    def _redraw(self) -> None:
        time.sleep(REDRAW_EVERY / 4)  # a tap changes its card several times in a row
        with self._stale_lock:
            deciders, self._stale = self._stale, set()
        with logged_failure():
            for user in rates.home_visitors(self.store, self.directory.everyone_in(deciders)):
                with logged_failure():
                    self._publish(user)
                time.sleep(REDRAW_EVERY)

    def _publish(self, user: str) -> None:
        for attempts_left in reversed(range(3)):
            try:
                with self._drawing:
                    self.directory.slack.call("views.publish", user_id=user, view=self._home(user))
                return
            except SlackRetryable as delay:
                if not attempts_left:
                    raise
                time.sleep(delay.seconds or REDRAW_EVERY)

    def _home(self, user: str) -> Json:
        try:
            text = self.listing(self.directory.verify(user, self.config.people_named))
        except NotServed:
            text = "Nod works only for full members of this workspace."
        return {"type": "home", "blocks": [markup(line) for line in text.splitlines()]}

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
