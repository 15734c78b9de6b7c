"""Tells people that their conversation is set aside. It relies on no fold and no delivery record."""

import re
from collections.abc import Sequence
from contextlib import suppress

import structlog

from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.delivery.outbox import MAX_RECIPIENTS
from bot.slack.delivery.session import end_session
from bot.slack.directory import Directory
from bot.slack.views.blocks import notification, visible
from nod.conversation import events as e
from nod.conversation.values import Place
from nod.store import incidents, journal
from nod.store.lease import Conversation

log = structlog.get_logger()

RETRY_AFTER = 10
PARENT = re.compile(rb'"type":"delegated","conversation":"([\w.-]+)"')  # also in an entry that is cut short
NOTICE = (
    "I cannot go on with {what} because of a fault on my side, so I have set it aside. Its cards and "
    "messages wait until whoever runs Nod brings it back (`nod runs show {id}`). "
    "Meanwhile, you can ask me in a new thread."
)
STILL_QUARANTINED = (
    "This conversation is set aside, so nothing has happened. I will act on that if it is brought back."
)


def tell_quarantined(
    directory: Directory, approvers: Sequence[str], conversation: Conversation
) -> float | None:
    """The thread once, and then each person who taps or writes. Returns when to try again."""
    store, id = conversation.store, conversation.id
    stored, told = journal.stored_events(store, id), journal.told_of_quarantine(store, id)
    try:
        if not told:
            call_approvers(directory, approvers, conversation)
            tell_thread(directory, conversation, stored)
            journal.note_told_of_quarantine(store, id, told := len(stored))
        for position, entry in enumerate(stored[told:], told + 1):
            event = readable(entry)
            if isinstance(event, e.Tapped) or (isinstance(event, e.Received) and event.addressed):
                channel, thread = event.place.channel, event.place.thread
                place = Place(channel=channel, thread=directory.thread_for_note(channel, thread) or "")
                say(directory, "chat.postEphemeral", place, STILL_QUARANTINED, user=event.user)
                journal.note_told_of_quarantine(store, id, position)
    except SlackRetryable as delay:
        return conversation.now + (delay.seconds or RETRY_AFTER)
    return None


def tell_thread(directory: Directory, conversation: Conversation, stored: list[bytes]) -> None:
    store = conversation.store
    parent = found[1].decode() if stored and (found := PARENT.search(stored[0][:200])) else ""
    if parent and journal.why_quarantined(store, parent):
        return  # they share a thread
    text = NOTICE.format(what="a subagent's task" if parent else "this conversation", id=conversation.id)
    events = [
        event
        for event in map(readable, stored)
        if isinstance(event, e.Arrival | e.Delegated | e.Triggered | e.SilenceRequested | e.Called)
    ]
    places = [
        journal.thread_of(store, parent or conversation.id),
        *(event.place for event in events[:1]),
        *(Place(channel=event.user) for event in events[:1] if isinstance(event, e.Received)),
    ]
    if places[0]:
        end_session(directory.slack, places[0].channel, places[0].thread)
    if not any(say(directory, "chat.postMessage", place, text) for place in places if place):
        log.error("nobody could be told that this conversation is set aside")


def call_approvers(directory: Directory, approvers: Sequence[str], conversation: Conversation) -> None:
    """An open incident that is set aside climbs no more tiers, so they hear of it directly."""
    if not (brief := incidents.brief_of(conversation.store, conversation.id)):
        return
    directory.await_rotas(approvers)
    name = notification(visible(brief.title)) if directory.is_public(brief.channel) else "An incident"
    text = f"{name} in <#{brief.channel}> needs a person. A fault on my side keeps me from working on it."
    for user in sorted(directory.everyone_in(approvers))[:MAX_RECIPIENTS]:
        say(directory, "chat.postMessage", Place(channel=user), text)


def say(directory: Directory, method: str, place: Place, text: str, **more: str) -> bool:
    try:
        directory.slack.call(method, channel=place.channel, thread_ts=place.thread or None, text=text, **more)
    except SlackRejected as refusal:
        log.warning("Slack refuses a notice", error=refusal.code)
        return False
    return True


def readable(entry: bytes) -> e.Event | None:
    with suppress(ValueError, e.NewerFormat):
        return e.decode(entry)
    return None
