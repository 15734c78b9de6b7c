"""The bot's job for a conversation: verify what has arrived, then bring Slack up to date."""

import time
from dataclasses import dataclass

import structlog

from bot.intake import Intake
from bot.slack.api import SlackRetryable
from bot.slack.delivery.outbox import Delivery
from bot.slack.delivery.progress import show_progress
from bot.slack.directory import Directory
from nod.conversation.events import Posted
from nod.store.lease import Conversation
from nod.store.ledger import Ledger

log = structlog.get_logger()

LONGEST_BACKOFF = 30
HEAD_START = 0.05  # for a call that was just approved, so that one of Slack's scarce updates tells of both


@dataclass
class BotJob:
    intake: Intake
    directory: Directory

    def __call__(self, conversation: Conversation) -> float | None:
        delays, open_cards = [], [each for each in conversation.state.approvals.values() if each.open]
        try:
            self.intake.verify_arrivals(conversation)
        except SlackRetryable as delay:
            delays.append(delay)
        if any(card.granted for card in open_cards):
            time.sleep(HEAD_START)
            conversation.catch_up()
        ledger = Ledger(conversation)
        delays += Delivery(ledger, self.directory).run()
        if not delays:
            if links := self.new_links(ledger):
                conversation.append(*links)
            if links or conversation.state.arrivals:  # what has been read wakes nobody again
                return conversation.now
            pause = show_progress(ledger, self.directory)
            return None if pause is None else conversation.now + pause
        log.warning("Slack has to wait", why=str(delays[0]))
        failures = ledger.number("failures")
        ledger.change({"failures": failures + 1})
        backoff = min(0.5 * 2.0 ** min(failures, 10), LONGEST_BACKOFF)
        return conversation.now + min(delay.seconds or backoff for delay in delays)

    def new_links(self, ledger: Ledger) -> list[Posted]:
        """Hooks run in a worker, which cannot ask Slack where a card is."""
        unlinked = (
            id
            for id, each in ledger.conversation.state.approvals.items()
            if each.hooked and each.link is None
        )
        cards = {id: ledger.get("sent", id) for id in unlinked}
        return [
            Posted(approval=id, link=self.directory.link(card.channel, card.ts) if card else "")
            for id, card in cards.items()
        ]
