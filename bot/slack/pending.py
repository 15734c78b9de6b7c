"""What waits for a person, for `/nod pending` and the App Home, and the grants that they can see."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice

import structlog

from bot.slack.api import SlackRetryable
from bot.slack.directory import Directory
from bot.slack.views.blocks import mention
from bot.slack.views.incidents import status_line
from bot.slack.views.pointers import grant_line, hold_line, home_view, pending_line, review_line
from nod.audit.records import thread_link
from nod.config.schema import Config
from nod.conversation.calls import Approval
from nod.conversation.events import NewerFormat
from nod.conversation.fold import Fold
from nod.conversation.plans import HoldCard
from nod.conversation.values import Person
from nod.data import Json
from nod.errors import Damaged, NotServed
from nod.policy.votes import Ballot, may_decide_hold
from nod.store import incidents, journal, rates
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


def listed(heading: str, found: Iterator[str]) -> str:
    lines = list(islice(found, LISTED + 1))
    more = ["… and more."] if lines[LISTED:] else []
    return "\n".join([f"*{heading}*", *lines[:LISTED], *more]) if lines else ""


class Pending:
    def __init__(self, config: Config, store: Store, directory: Directory) -> None:
        self.config, self.store, self.directory = config, store, directory
        self._publisher = ThreadPoolExecutor(2)
        self._redrawer = ThreadPoolExecutor(1)
        self._stale: set[str] = set()  # people and groups for whom a card has changed
        self._stale_lock = threading.Lock()
        self._drawing = threading.Lock()  # so that an older list never replaces a newer one

    def listing(self, person: Person) -> str:
        return listed("Waiting for you", self._lines(person)) or "Nothing waits for you."

    def grants(self, person: Person, now: float) -> str:
        lines = self._grant_lines(person, now)
        return listed("Grants in force", lines) or "No grant is in force anywhere that you can see."

    def status(self, person: Person, now: float, frozen_by: str) -> str:
        freeze = (
            f"🧊 Nod is frozen. {mention(frozen_by)} asked for that." if frozen_by else "Nod is not frozen."
        )
        return f"{self._incidents(person, now) or 'No incident is open anywhere that you can see.'}\n{freeze}"

    def home_opened(self, event: Json) -> None:
        """This and every redraw may be lost: the next visit draws it again."""
        if event.get("tab") == "home":
            self._publisher.submit(self._welcome, event["user"])

    def cards_changed(self, fold: Fold, since: int) -> None:
        """Redraw, in the background, the App Home of whoever decides a card that changed after that event."""
        cards = (card for id, card in fold.state.approvals.items() if fold.outbox.posts[id].changed > since)
        deciders = {id for card in cards for id in card.reviewers}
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
            person = self.directory.verify(user, self.config.people_named)
            text = f"{self.listing(person)}\n{self._incidents(person, time.time())}"
        except NotServed:
            text = "Nod works only for full members of this workspace."
        return home_view(text)

    def _lines(self, person: Person) -> Iterator[str]:
        """Only the cards that they can review or approve, and that are somewhere they can see."""
        for conversation, card in self._cards(journal.awaiting_review(self.store, LOOKED_AT)):
            if card.may_review(person) and (link := self._link(person, conversation, card)):
                yield review_line(card, link)
        waiting = journal.waiting_for(self.store, (person.id, *person.groups), LOOKED_AT)
        for conversation, card in self._cards(waiting):
            if isinstance(card, HoldCard):
                if (
                    card.open
                    and may_decide_hold(card, person)
                    and (link := self._link(person, conversation, card))
                ):
                    yield hold_line(card, link)
                continue
            may_vote = card.open and person.among(card.deciders) and not Ballot.of(card).objection(person)
            if may_vote and (link := self._link(person, conversation, card)):
                yield pending_line(card, link)

    def _incidents(self, person: Person, now: float) -> str:
        return listed("Open incidents", self._incident_lines(person, now))

    def _incident_lines(self, person: Person, now: float) -> Iterator[str]:
        for id, brief in incidents.open_since(self.store, now - incidents.STALE_SHOWN_FOR, LOOKED_AT).items():
            if not self.directory.who_can_see(brief.channel, {person.id}):
                continue
            with suppress(Damaged, NewerFormat):  # Whoever works on it reports that.
                state = journal.read(self.store, id).state
                if state.incident and not state.incident.resolved_at:
                    thread = journal.thread_of(self.store, id)
                    link = thread_link(thread.channel, thread.thread) if thread else ""
                    yield status_line(state, brief.title, link)

    def _grant_lines(self, person: Person, now: float) -> Iterator[str]:
        """A grant whose rule has changed covers nothing, though its journal may not say so yet."""
        rules = {rule.digest(self.config.approvals) for rule in self.config.rules if rule.grant}
        for conversation, card in self._cards(journal.granted(self.store, now, LOOKED_AT)):
            grant = card.grant
            if (
                grant
                and not grant.ended
                and grant.terms.rule in rules
                and (link := self._link(person, conversation, card))
            ):
                yield grant_line(card, grant, link)

    def _cards(self, indexed: list[tuple[str, str]]) -> Iterator[tuple[str, Approval]]:
        for conversation, id in indexed:
            if journal.why_quarantined(self.store, conversation):
                continue
            try:
                if card := journal.read(self.store, conversation).state.approvals.get(id):
                    yield conversation, card
            except Damaged:
                continue  # reading it has set it aside
            except NewerFormat as error:
                log.error(str(error), conversation=conversation)

    def _link(self, person: Person, conversation: str, card: Approval) -> str:
        """Links to a copy of the card that they can see, if there is one."""
        try:
            copies = sent_as(self.store, conversation, card.asked.id, f"{card.asked.id}/{person.id}")
        except Damaged as damage:
            journal.quarantine(self.store, conversation, str(damage))
            return ""
        seen = (each for each in copies if self.directory.who_can_see(each.channel, {person.id}))
        return next((self.directory.link(each.channel, each.ts) for each in seen), "")
