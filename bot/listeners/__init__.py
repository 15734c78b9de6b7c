"""What Slack sends. Each listener stores it and returns, and only then is Slack acknowledged."""

import re

import redis
import structlog
from slack_bolt import App, Respond

from bot.listeners.cards import CardListeners, tell
from bot.listeners.messages import MessageListeners
from bot.pending import Pending
from workers.journal.events import NewerFormat
from workers.journal.store import Store

log = structlog.get_logger()

NOT_STORED = "I could not store that, so do not count on it. Please try again in a moment."


def listen_to_slack(app: App, store: Store, pending: Pending) -> None:
    MessageListeners(store, pending.directory.identity).register(app)
    CardListeners(store).register(app)
    app.event("app_home_opened")(pending.home_opened)
    app.event(re.compile(".*"))(lambda: None)  # Slack would retry an event that has no listener
    app.error(failed)


def failed(error: Exception, respond: Respond) -> None:
    """Slack gets no acknowledgement. It retries an event, but a tap or a command is up to the person."""
    expected = isinstance(error, redis.RedisError | NewerFormat)
    log.error("not acknowledged", error=str(error), exc_info=None if expected else error)
    if respond.response_url:
        tell(respond, NOT_STORED)
