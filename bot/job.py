"""The bot's job for a conversation: verify what has arrived, then bring Slack up to date."""

from dataclasses import dataclass

import structlog

from bot.delivery.follow import Delivery
from bot.delivery.ledger import Ledger
from bot.directory import Directory
from bot.intake import Intake
from bot.slack import Later
from workers.journal.conversation import Conversation

log = structlog.get_logger()

LONGEST_BACKOFF = 30


@dataclass
class BotJob:
    intake: Intake
    directory: Directory

    def __call__(self, conversation: Conversation) -> float | None:
        delays = []
        try:
            self.intake.verify_arrivals(conversation)
        except Later as delay:
            delays.append(delay)
        ledger = Ledger(conversation)
        delays += Delivery(ledger, self.directory).run()
        if not delays:
            return None
        log.warning("Slack has to wait", why=str(delays[0]))
        failures = ledger.number("failures")
        ledger.change({"failures": failures + 1})
        backoff = min(0.5 * 2.0 ** min(failures, 10), LONGEST_BACKOFF)
        return conversation.now + min(delay.seconds or backoff for delay in delays)
