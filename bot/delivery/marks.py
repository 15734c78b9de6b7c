"""Every post carries a mark, by which it is found again when Slack's reply was lost."""

import structlog

from bot.delivery.ledger import Ledger, Sent
from bot.directory import Directory
from bot.slack import Refused
from workers.base import Json

log = structlog.get_logger()

CLOCK_SKEW = 600


def mark(conversation: str, key: str) -> str:
    return f"nod:{conversation}:{key}"


def find_posted(key: str, ledger: Ledger, directory: Directory) -> list[Sent]:
    """An intent with no message on record means that a post may or may not have got through."""
    intent = ledger.get("intent", key)
    if not intent:
        return []
    method = "conversations.replies" if intent.thread else "conversations.history"
    where = {"ts": intent.thread} if intent.thread else {"oldest": f"{intent.at - CLOCK_SKEW:.6f}"}
    messages = directory.slack.pages(
        method, "messages", channel=intent.channel, include_all_metadata=True, **where
    )
    try:
        return [
            intent.model_copy(update={"ts": found["ts"], "at": 0})
            for found in messages
            if found.get("bot_id") == directory.identity.bot
            and mark(ledger.conversation.id, key) in marks(found)
        ]
    except Refused as refusal:
        log.warning("cannot look for an earlier post; a double is better than a loss", error=refusal.code)
        return []


def marks(message: Json) -> set[str | None]:
    """Slack may ignore metadata, and it discards a Markdown block's id, so a post carries both."""
    in_metadata = message.get("metadata", {}).get("event_payload", {}).get("key")
    return {in_metadata, *(block.get("block_id") for block in message.get("blocks", []))}
