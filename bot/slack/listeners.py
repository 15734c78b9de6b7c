"""What Slack sends. Each listener stores it and returns, and only then is Slack acknowledged."""

import re
import time
from dataclasses import replace

import structlog
from slack_bolt import Ack, App, Respond
from slack_bolt.authorization import AuthorizeResult
from slack_sdk import WebClient

from bot.intake import bare_word, command_word
from bot.slack import probe
from bot.slack.api import SlackRetryable
from bot.slack.context.attachments import file_refs
from bot.slack.context.gather import to_store
from bot.slack.context.incoming import besides_text, flatten, whole, without_mention
from bot.slack.context.other_threads import forwarded_from
from bot.slack.delivery.sender import marks
from bot.slack.delivery.session import end_session
from bot.slack.directory import Directory, Identity
from bot.slack.pending import Pending
from bot.slack.taps import CardListeners, tell
from bot.slack.views.blocks import (
    waiting_card,
)
from bot.triggers.incidents import deliver, one_off
from nod.config.environment import Environment
from nod.config.schema import Config
from nod.conversation.events import NewerFormat, Received, Redraw, Tapped
from nod.conversation.values import Place
from nod.data import Json
from nod.errors import StoreUnavailable
from nod.groups import is_group
from nod.network import slack_settings
from nod.store import hearing, journal, revisions
from nod.store.commit import receive
from nod.store.connection import Store
from nod.store.effects import FOR_GOOD
from nod.store.journal import REMEMBER_ARRIVALS

log = structlog.get_logger()

NOT_STORED = "I could not store that, so do not count on it. Please try again in a moment."


def listen_to_slack(app: App, store: Store, directory: Directory, pending: Pending, config: Config) -> None:
    MessageListeners(store, directory, config, pending.directory).register(app)
    CardListeners(store, directory).register(app)
    app.action(probe.PROBE)(probe.tapped)
    app.event("app_home_opened")(pending.home_opened)
    app.event(re.compile(".*"))(lambda: None)  # Slack would retry an event that has no listener
    app.error(failed)


def failed(error: Exception, respond: Respond) -> None:
    """Slack gets no acknowledgement. It retries an event, but a tap or a command is up to the person."""
    expected = isinstance(error, StoreUnavailable | NewerFormat | SlackRetryable)
    log.error("not acknowledged", error=str(error), exc_info=None if expected else error)
    if respond.response_url:
        tell(respond, NOT_STORED)


TYPED_BY_PEOPLE = (None, "file_share", "thread_broadcast", "me_message")
SHORTCUT = "ask_about_this"
ABOUT_THIS = "What does this message mean, and what should be done about it?"
DOUBTFUL_FREEZE = 300
LATE_AFTER = 600  # Slack's ordinary retries end sooner.
HOLDING = {
    FOR_GOOD: "Calls are held from now, while Slack confirms that you may freeze Nod.",
    DOUBTFUL_FREEZE: "Until Slack confirms that you may freeze Nod, calls are held for at most 5 minutes in all.",
}


def says_stop(event: Json) -> bool:
    return bare_word(re.sub(r"<@[^>]*>[\s:,]*", "", event.get("text") or "").strip()) == "stop"


class MessageListeners:
    def __init__(self, store: Store, directory: Directory, config: Config, of_jobs: Directory) -> None:
        """`of_jobs` is the directory that verifies people, and so remembers who was in each group."""
        self.store, self.slack, self.identity = store, directory.slack, directory.identity
        self.config, self.last_seen_among = config, of_jobs.last_seen_among

    def register(self, app: App) -> None:
        app.event("app_mention")(self.message)
        app.event({"type": "message", "subtype": "message_deleted"})(self.deleted)
        app.event({"type": "message", "subtype": "message_changed"})(self.changed)
        app.event("message")(self.message)
        app.event("agent_session_stopped")(self.session_stopped)
        app.message_shortcut(SHORTCUT)(self.shortcut)
        app.command(re.compile(".*"))(self.command)

    def alert(self, event: Json, missed: bool) -> bool:
        """A named bot's top-level message. Never one of any Nod, so that two cannot set each other off."""
        senders, ts = {event.get("bot_id"), event.get("user")}, event.get("ts")
        if event.get("thread_ts", ts) != ts or not event.get("bot_id"):
            return False
        if self.identity.bot in senders or any(str(mark).startswith("nod:") for mark in marks(event)):
            return False
        for name, trigger in self.config.triggers.items():
            # An edit is no alert, and nobody knows what `when` would have said of the text before it.
            if event.get("edited") and (trigger.when or not missed):
                continue
            if trigger.channel == event.get("channel") and not senders.isdisjoint(trigger.bots or ()):
                text, id = flatten(event, lambda user: user), f"{trigger.channel}:{ts}"
                if missed and hearing.was_ignored(self.store, name, id):
                    continue
                title = text.partition("\n")[0]
                topic = re.sub(r"\d+", "", title)  # counts and times differ from one episode to the next
                alert = one_off(id, topic, title, event, text, id, thread=str(ts))
                late = missed or time.time() - float(str(ts)) > LATE_AFTER
                if deliver(self.store, self.config, name, replace(alert, late=late)) != "ignored":
                    return True
                hearing.note_ignored(self.store, name, id)
        return False

    def message(self, event: Json) -> None:
        if not (self.config.triggers and self.alert(event, missed=False)):
            self.from_person(event)

    def missed(self, event: Json) -> None:
        """A person's message counts as it now stands, but an edit makes it no younger."""
        if not self.alert(event, missed=True):
            self.from_person(event | {"edited": None}, missed=True)

    def cannot_wait(self, event: Json) -> bool:
        """A freeze, or a stop in a thread that Nod knows. Any other stop must follow what it is to stop."""
        word = bare_word(without_mention(event.get("text") or "", self.identity.user))
        place = Place(channel=event["channel"], thread=event.get("thread_ts") or event["ts"])
        return word == "freeze" or (says_stop(event) and bool(journal.posting_in(self.store, place)))

    def from_person(self, event: Json, missed: bool = False) -> None:
        # A person who posts through an app has a bot_id too, so other bots are told apart at verification.
        if event.get("user") in (None, "", self.identity.user) or event.get("subtype") not in TYPED_BY_PEOPLE:
            return
        text = event.get("text") or ""
        mentioned = event["type"] == "app_mention" or re.search(f"<@{self.identity.user}[|>]", text)
        addressed = bool(mentioned or event.get("channel_type") == "im")
        if not (addressed or event.get("thread_ts")):
            return
        # An edit may add the mention, but of a message this old we no longer know whether it was served.
        if (edit := event.get("edited")) and float(edit["ts"]) - float(event["ts"]) > REMEMBER_ARRIVALS:
            return
        place = Place(channel=event["channel"], thread=event.get("thread_ts") or event["ts"])
        # One message can come under several event ids, so its place and time are what identify it.
        id = f"{place.channel}:{event['ts']}" + ("" if addressed else ":plain")
        if says_stop(event) and self.stop_shown_run(event, place):
            return
        files = file_refs(event)
        received = Received(
            id=id,
            user=event["user"],
            place=place,
            text=text,
            ts=event["ts"],
            files=files,
            attached=to_store(besides_text(event)),
            forwards=forwarded_from(event, self.identity),
            addressed=addressed,
            missed=missed,
            late=time.time() - float((edit or event)["ts"]) > LATE_AFTER,
        )
        receive(self.store, self.with_hold(received), once=id, thread=place, may_open=addressed)

    def with_hold(self, received: Received) -> Received:
        """A freeze cannot wait for Slack to say who sent it. It holds briefly if they only might be an approver."""
        if command_word(without_mention(received.text, self.identity.user), received) != "freeze":
            return received
        approvers = self.config.approvers
        doubtful = DOUBTFUL_FREEZE if any(map(is_group, approvers)) else 0
        seconds = FOR_GOOD if self.last_seen_among(received.user, approvers) else doubtful
        return received.model_copy(update={"holds_for": seconds})

    def stop_shown_run(self, event: Json, place: Place) -> bool:
        """A stop under a card goes to the card's run. Returns False if this thread has a run of its own to stop."""
        conversation, call = journal.run_shown(self.store, place)
        if not conversation:
            return False
        id = f"{place.channel}:{event['ts']}:stop"
        receive(
            self.store,
            Tapped(id=id, user=event["user"], place=place, approval=call, action="stop"),
            id,
            conversation,
        )
        own = journal.of_thread(self.store, place.channel, place.thread)
        state = journal.read(self.store, own).state if own else None
        return not (state and (state.current or state.arrivals))

    def session_stopped(self, event: Json) -> None:
        """Slack's own Stop button does what Nod's does."""
        place = Place(channel=event["channel"], thread=event["thread_ts"])
        id = f"{place.channel}:{event['event_ts']}:stop"
        tap = Tapped(id=id, user=event["user"], place=place, approval="", action="stop")
        if not receive(self.store, tap, once=id, thread=place, may_open=False):
            end_session(self.slack, place.channel, place.thread)

    def shortcut(self, ack: Ack, shortcut: Json) -> None:
        """The message is stored with the request, since Nod may have no right to read its channel."""
        message, id = shortcut["message"], shortcut["trigger_id"]
        place = Place(channel=shortcut["channel"]["id"], thread=message.get("thread_ts") or message["ts"])
        received = Received(
            id=id,
            user=shortcut["user"]["id"],
            place=place,
            text=ABOUT_THIS,
            ts=shortcut["action_ts"],
            files=file_refs(message),
            attached=to_store(whole(message)),
            forwards=forwarded_from(message, self.identity),
            shortcut=True,
        )
        receive(self.store, received, once=id, thread=place)
        ack()

    def changed(self, event: Json) -> None:
        """Deleting a message that has replies only turns it into a tombstone."""
        now, before = event.get("message", {}), event.get("previous_message", {})
        if now.get("subtype") == "tombstone":
            self.deleted(event)
        elif now.get("bot_id") != self.identity.bot and now.get("text") != before.get("text"):
            self.note_revision(event, now, now.get("text") or "")

    def note_revision(self, event: Json, message: Json, text: str) -> None:
        """Nod deletes a progress message after most runs, and the search never has those."""
        if (ts := message.get("ts")) and not any(":progress" in str(mark) for mark in marks(message)):
            thread = Place(channel=event["channel"], thread=message.get("thread_ts") or ts)
            revisions.note(self.store, thread, ts, float(event["ts"]), text)

    def deleted(self, event: Json) -> None:
        """A waiting card that is gone could never be answered. Redrawing it finds that out."""
        message = event.get("previous_message", {})
        self.note_revision(event, message, "")
        if message.get("bot_id") == self.identity.bot and (waiting := waiting_card(message)):
            conversation, approval = waiting
            receive(
                self.store,
                Redraw(message=approval),
                f"deleted:{event['channel']}:{message['ts']}",
                conversation,
            )

    def command(self, ack: Ack, command: Json) -> None:
        place, id = Place(channel=command["channel_id"]), command["trigger_id"]
        received = self.with_hold(
            Received(id=id, user=command["user_id"], place=place, text=command.get("text", ""))
        )
        receive(self.store, received, id)
        ack(HOLDING.get(received.holds_for, ""))  # This answer needs no Web API.


LISTENER_TIMEOUT = 2  # Slack waits three seconds for an acknowledgement


def bolt_app(environment: Environment, identity: Identity) -> App:
    authorized = AuthorizeResult(
        enterprise_id=identity.enterprise,
        team_id=identity.team,
        bot_token=environment.slack_bot_token,
        bot_id=identity.bot,
        bot_user_id=identity.user,
    )
    return App(
        client=WebClient(
            base_url=environment.slack_api_url,
            timeout=LISTENER_TIMEOUT,
            retry_handlers=[],
            **slack_settings(environment.slack_api_url),
        ),
        authorize=lambda: authorized,
        signing_secret=environment.slack_signing_secret,
        request_verification_enabled=not environment.slack_app_token,
        process_before_response=True,  # acknowledged means stored
        ignoring_self_events_enabled=False,  # the listeners ignore every bot, and care about deleted cards
    )
