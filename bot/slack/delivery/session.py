"""A thread's agent session: Slack's own sign that Nod is at work, with Slack's own Stop button."""

from contextlib import suppress
from typing import Literal

from bot.slack.api import SlackApi, SlackRejected, SlackRetryable
from nod.store.ledger import Ledger, Sent

Status = Literal["processing", "suspended", "active"]

RENEW_EVERY = 1800  # Slack ends "processing" after an hour
RECORD = "status:session"  # a Sent, whose digest is the status, or empty while that is not known


def show_session(ledger: Ledger, slack: SlackApi, status: Status, where: Sent | None) -> bool:
    """Returns whether the status shows. Slack gives no session to an app that is not declared an agent.

    Only "processing" begins a session. No post ends it, so a change that fails must be tried again.
    """
    now, known = ledger.conversation.now, ledger.get("status", "session")
    session = known or (where if status == "processing" else None)
    if not (session and session.thread):
        return False
    stale = status == "processing" and now > session.at + RENEW_EVERY
    if not session.displaced and (session.digest != status or stale):
        ledger.change({RECORD: session.model_copy(update={"digest": ""})})
        try:
            set_status(slack, session.channel, session.thread, status)
            session = session.model_copy(
                update={"digest": status, "at": now if status == "processing" else 0}
            )
        except SlackRejected as refusal:
            session = session.model_copy(update={"displaced": refusal.code})
        ledger.change({RECORD: session})
    if status == "active":
        ledger.change({RECORD: None})
    return not session.displaced


def set_status(slack: SlackApi, channel: str, thread: str, status: Status) -> None:
    slack.call("agents.sessions.setStatus", channel_id=channel, thread_ts=thread, status=status)


def end_session(slack: SlackApi, channel: str, thread: str) -> None:
    """Ends the session of a thread whose conversation is gone or set aside."""
    with suppress(SlackRejected, SlackRetryable):
        set_status(slack, channel, thread, "active")
