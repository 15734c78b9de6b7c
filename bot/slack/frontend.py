"""Slack as a way in and out: who spoke and what about, and the job that brings it up to date."""

import time
from collections.abc import Collection
from contextlib import suppress
from math import inf

import structlog

from bot.intake import OVERTAKEN, Intake, bare_word
from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.context.gather import gather, setting
from bot.slack.context.incoming import as_typed, without_mention
from bot.slack.delivery.outbox import Delivery
from bot.slack.delivery.progress import show_progress
from bot.slack.directory import Directory
from bot.slack.escalation import called_so_far, keep_watch
from bot.slack.pending import Pending
from bot.slack.report import channel_report
from nod.config.schema import Config
from nod.conversation.events import Posted, Received, Said, Tapped, Unverified
from nod.conversation.reverification import SILENT_FOR
from nod.conversation.state import State
from nod.conversation.values import UNKNOWN_SOURCES, Person, Place
from nod.errors import NotServed
from nod.store import journal
from nod.store.connection import Store
from nod.store.lease import Conversation
from nod.store.ledger import Ledger

log = structlog.get_logger()

LONGEST_BACKOFF = 30
PROMPT = 3  # A message that took more seconds to arrive may have been overtaken.
HEAD_START = 0.05  # for a call that was just approved, so that one of Slack's scarce updates tells of both


HELP = """\
Mention me, send me a direct message, or type `/nod` and a request. I answer in a thread; mention me there \
to go on. Before a sensitive tool runs, I post a card with the exact call, and an approver decides.
`/nod run TOOL name=value …` makes one call, with no model.
`/nod tools` lists the tools, and what the rules let you do with each here.
`/nod pending` lists the cards that wait for you, and each broken glass that needs your review.
`/nod status` lists the open incidents, and says whether Nod is frozen.
`/nod report` says what I did in this channel in 30 days, and how well. `/nod report 7d` covers a week.
`/nod grants` lists the grants in force: calls that run without a card for a while, until someone taps Revoke.
`/nod memory` lists this channel's notes, and `/nod schedules` its schedules.
`/nod freeze` holds every call that is not read-only, until `/nod unfreeze` (approvers only).
In a thread, mention me in place of `/nod`, and say `stop` to end its run."""


class SlackFrontend:
    help = HELP

    def __init__(self, config: Config, store: Store, directory: Directory) -> None:
        self.access, self.named, self.directory = config.access, config.people_named, directory
        self.config, self.store = config, store
        self.waiting = Pending(config, store, directory)
        self.intake = Intake(config, store, self)

    def verify(
        self, user: str, deciders: Collection[str] = (), tap: Tapped | None = None, within: float = inf
    ) -> Person:
        return self.directory.verify(user, self.named, deciders, tap, within)

    def doubts(self, person: Person, ids: Collection[str]) -> str:
        return self.directory.doubts(person, ids)

    def admit(self, person: Person, place: Place) -> None:
        access, channel = self.access, place.channel
        if not self.is_listed(person):
            doubts = self.doubts(person, access.users)
            raise NotServed(f"You are not among the people who may use me here, so I did nothing.{doubts}")
        allowed = ", ".join(f"<#{id}>" for id in access.channels[:20]) or "a channel"
        direct = channel.startswith("D")
        if not (direct or access.opens(channel)):
            raise NotServed(f"I do not take requests in this channel. Ask me in {allowed}.")
        if access.direct_messages and access.shared_channels:
            return
        # A group's direct message has a channel's id, and a channel can be shared at any moment.
        info = self.directory.channel(channel, fresh=not access.shared_channels)
        if not access.direct_messages and (direct or info.get("is_mpim")):
            raise NotServed(f"I do not take requests in direct messages. Ask me in {allowed}.")
        if not info:
            raise NotServed(
                f"I cannot tell who is here, so I did nothing. Invite me, or ask me in {allowed}."
            )
        if not access.shared_channels and info.get("is_ext_shared"):
            raise NotServed("I do not take requests where people of another organisation can read along.")

    def still_admits(self, person: Person, place: Place) -> bool:
        access, channel = self.access, place.channel
        there = access.direct_messages if channel.startswith("D") else access.opens(channel)
        return there and self.is_listed(person)

    def is_listed(self, person: Person) -> bool:
        return not self.access.users or person.origin.unattended or person.among(self.access.users)

    def words(self, received: Received) -> str:
        return without_mention(received.text, self.directory.identity.user)

    def stopped_on_its_way(self, received: Received) -> bool:
        """A stop that came before the message found no run, so only the thread knows of it."""
        place = received.place
        if received.shortcut or not (received.missed or received.at - received.sent_at >= PROMPT):
            return False
        span = {"channel": place.channel, "ts": place.thread, "oldest": received.ts}
        with suppress(SlackRejected):
            for reply in self.directory.slack.pages("conversations.replies", "messages", **span):
                word = bare_word(without_mention(reply.get("text") or "", self.directory.identity.user))
                if (
                    word == "stop"
                    and reply.get("user")
                    and received.sent_at < float(reply["ts"]) < received.at
                ):
                    with suppress(NotServed):
                        if not (person := self.verify(reply["user"])).among(self.config.approvers):
                            self.admit(person, place)
                        return True
        return False

    def read(self, state: State, received: Received, person: Person) -> Said:
        if self.stopped_on_its_way(received):
            raise NotServed(OVERTAKEN)
        waiting = (each.ts for each in state.arrivals.values() if isinstance(each, Received))
        since, known = max(state.said_at, default=""), {*state.said_at, *waiting}
        material, pictures, sources, others, unsigned, posters = gather(
            self.directory, self.access, received, since, known, include_own=not state.said_at
        )
        material = "\n\n".join(filter(None, [material, setting(self.directory, received, person)]))
        owners = {place: journal.posting_in(self.store, place) for place in (*others, *unsigned)}
        if not all(map(owners.get, unsigned)):
            sources += (UNKNOWN_SOURCES,)
        quoted = posters.union(*owners.values())
        sources = tuple(sorted(set(sources).union(*(journal.sources_of(self.store, id) for id in quoted))))
        text = as_typed(self.words(received), self.directory.name).strip() or "(a mention with no words)"
        return Said(
            of=received.id, person=person, text=text, material=material, pictures=pictures, sources=sources
        )

    def pending(self, person: Person) -> str:
        return self.waiting.listing(person)

    def status(self, person: Person, now: float, frozen_by: str) -> str:
        return self.waiting.status(person, now, frozen_by)

    def report(self, channel: str, since: float) -> str:
        return channel_report(self.config, self.store, channel, since)

    def grants(self, person: Person, now: float) -> str:
        return self.waiting.grants(person, now)

    def work(self, conversation: Conversation) -> float | None:
        """Verify what has arrived, then bring Slack up to date. Returns when to look again."""
        delays, open_cards = [], [each for each in conversation.state.approvals.values() if each.open]
        try:
            self.intake.verify_arrivals(conversation)
        except SlackRetryable as delay:
            delays.append(delay)
            tell_of_long_wait(conversation)
        timer = inf
        try:
            timer = keep_watch(conversation, self.config, self.directory)
        except SlackRetryable as delay:
            delays.append(delay)
        watched = conversation.state.length
        if any(card.approved for card in open_cards):
            time.sleep(HEAD_START)
            conversation.catch_up()
        ledger = Ledger(conversation)
        shown = ledger.number("cursor")
        called = called_so_far(conversation.state, self.config)
        delivery = Delivery(ledger, self.directory, self.intake.approvers, called)
        delays += delivery.run()
        self.waiting.cards_changed(conversation.fold, since=shown)
        if not delays:
            if links := self.new_links(ledger):
                conversation.append(*links)
            # What has been read wakes nobody again.
            if conversation.state.needs_verifying or conversation.state.length > watched:
                return conversation.now
            pause = show_progress(ledger, self.directory)
            pauses = delivery.behind + ([] if pause is None else [pause])
            due = min([timer, *(conversation.now + each for each in pauses)])
            return due if due < inf else None
        log.warning("Slack has to wait", why=str(delays[0]))
        failures = ledger.number("failures")
        ledger.change({"failures": failures + 1})
        backoff = min(0.5 * 2.0 ** min(failures, 10), LONGEST_BACKOFF)
        return min(timer, conversation.now + min(delay.seconds or backoff for delay in delays))

    def new_links(self, ledger: Ledger) -> list[Posted]:
        """Neither a client nor a hook, which runs in a worker, can ask Slack where a card is."""
        unlinked = (
            id
            for id, each in ledger.conversation.state.approvals.items()
            if (each.hooked or each.asked.client) and each.link is None
        )
        cards = {id: ledger.get("sent", id) for id in unlinked}
        return [
            Posted(approval=id, link=self.directory.link(card.channel, card.ts) if card else "")
            for id, card in cards.items()
        ]


def tell_of_long_wait(conversation: Conversation) -> None:
    state = conversation.state
    first = next(iter(state.arrivals.values()), None)
    if first and first.id != state.unverified and first.at + SILENT_FOR <= conversation.now:
        conversation.append(Unverified(of=first.id))
