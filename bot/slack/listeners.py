"""What Slack sends. Each listener stores it and returns, and only then is Slack acknowledged."""

import html
import re
import time
from contextlib import suppress
from typing import Any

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
from bot.slack.views.blocks import (
    ACKNOWLEDGE,
    APPROVE,
    BREAK_GLASS,
    CHOOSE,
    DENY,
    EDIT,
    GRANT,
    INVESTIGATE,
    KEEP,
    MENU,
    NOTE,
    RELEASE,
    REMOVE,
    RETRY,
    REVIEW,
    REVOKE,
    RIGHT,
    SAVE,
    SILENCE,
    STOP,
    UNDO,
    WRONG,
    CardRef,
    as_button,
    waiting_card,
)
from bot.slack.views.modals import (
    edit_may_vote,
    edit_modal,
    edited_arguments,
    field_at_fault,
    glass_modal,
    note_modal,
    notice_modal,
    review_modal,
    review_pages,
    typed_in,
)
from bot.triggers.incidents import deliver, one_off
from nod.config.environment import Environment
from nod.config.schema import Config
from nod.conversation.calls import Approval, Status, Vote
from nod.conversation.events import Action, NewerFormat, Received, Redraw, Tapped
from nod.conversation.subagents import run_of
from nod.conversation.values import Place
from nod.data import TOO_DEEP, Json, too_deep
from nod.errors import NotServed, StoreUnavailable
from nod.groups import is_group
from nod.masking import mask
from nod.network import slack_settings
from nod.policy.votes import Ballot, may_break_glass, why_refused
from nod.store import journal, revisions
from nod.store.commit import receive
from nod.store.connection import Store
from nod.store.effects import FOR_GOOD
from nod.store.journal import REMEMBER_ARRIVALS
from nod.text import shorten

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
HOLDING = {
    FOR_GOOD: "Calls are held from now, while Slack confirms that you may freeze Nod.",
    DOUBTFUL_FREEZE: "Until Slack confirms that you may freeze Nod, calls are held for at most 5 minutes in all.",
}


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

    def alert(self, event: Json) -> bool:
        """A named bot's top-level message. Never one of any Nod, so that two cannot set each other off."""
        senders, ts = {event.get("bot_id"), event.get("user")}, event.get("ts")
        if event.get("thread_ts", ts) != ts or event.get("edited") or not event.get("bot_id"):
            return False
        if self.identity.bot in senders or any(str(mark).startswith("nod:") for mark in marks(event)):
            return False
        for name, trigger in self.config.triggers.items():
            if trigger.channel == event.get("channel") and not senders.isdisjoint(trigger.bots or ()):
                text, id = flatten(event, lambda user: user), f"{trigger.channel}:{ts}"
                title = text.partition("\n")[0]
                topic = re.sub(r"\d+", "", title)  # counts and times differ from one episode to the next
                alert = one_off(id, topic, title, event, text, id, thread=str(ts))
                if deliver(self.store, self.config, name, alert) != "ignored":
                    return True
        return False

    def message(self, event: Json) -> None:
        if self.config.triggers and self.alert(event):
            return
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
        if bare_word(re.sub(r"<@[^>]*>[\s:,]*", "", text).strip()) == "stop" and self.stop_shown_run(
            event, place
        ):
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


GONE = "This conversation has been removed, so your tap changed nothing."
MODALS = {REVIEW: review_modal, NOTE: note_modal, EDIT: edit_modal, BREAK_GLASS: glass_modal}
EDIT_PATIENCE = 1.5  # of the three seconds in which Slack wants its answer


class CardListeners:
    def __init__(self, store: Store, directory: Directory) -> None:
        self.store, self.directory = store, directory

    def register(self, app: App) -> None:
        for action in (
            APPROVE,
            INVESTIGATE,
            SILENCE,
            RIGHT,
            WRONG,
            DENY,
            STOP,
            GRANT,
            REVOKE,
            UNDO,
            KEEP,
            RETRY,
            SAVE,
            RELEASE,
            ACKNOWLEDGE,
            re.compile(f"{CHOOSE}-"),
        ):
            app.action(action)(self.tap)
        app.action(REMOVE)(self.tap)
        for kind in MODALS:
            app.action(kind)(self.open_modal)
            app.view(kind)(self.submit)
        app.action(MENU)(self.choose_from_menu)

    def choose_from_menu(
        self, ack: Ack, body: Json, action: Json, client: WebClient, respond: Respond
    ) -> None:
        button = as_button(action)
        if button["action_id"] in MODALS:
            self.open_modal(ack, body, button, client, respond)
        else:
            self.tap(ack, body, button, respond)

    def tap(self, ack: Ack, body: Json, action: Json, respond: Respond) -> None:
        kind, _, choice = action["action_id"].partition("-")
        card = CardRef.tapped(body, action)
        if kind == STOP and card.approval:
            state = journal.read(self.store, card.conversation).state
            run, call = run_of(card.conversation, state, state.approvals.get(card.approval))
            card = CardRef(conversation=run, approval=call, place=card.place)
        if kind == SILENCE:  # Its call is shown under the message, which may have no thread yet.
            place = Place(channel=card.place.channel, thread=card.place.thread or body["message"]["ts"])
            card = card.model_copy(update={"place": place})
        if not self._store_tap(body, card, action=kind, note=choice):
            tell(respond, GONE)
        ack()

    def open_modal(self, ack: Ack, body: Json, action: Json, client: WebClient, respond: Respond) -> None:
        """This is not left to a job, because the trigger that opens a modal lasts three seconds."""
        card = CardRef.tapped(body, action)
        approval, served, kind = (
            self._approval(card),
            self._is_served(body["user"]["id"]),
            action["action_id"],
        )
        if approval and served and kind == BREAK_GLASS and not self._may_break_glass(body, approval):
            self._store_tap(body, card, action=kind)  # to be refused on record, before a reason is typed
            ack()
            return
        if (
            approval
            and served
            and kind in (NOTE, EDIT)
            and (refusal := self._refusal(body, card, approval, kind))
        ):
            client.views_open(trigger_id=body["trigger_id"], view=notice_modal(html.unescape(refusal)))
            tell(respond, refusal)
            ack()
            return
        # A review shows text that was never posted, so it is on record first. So is a refusal, which the job explains.
        on_record = (served and kind in (NOTE, EDIT)) or self._store_tap(body, card, action="review")
        if not (approval and on_record):
            tell(respond, GONE)
        elif served:
            client.views_open(trigger_id=body["trigger_id"], view=MODALS[kind](approval, card))
        ack()

    def submit(self, ack: Ack, body: Json, view: Json) -> None:
        card, kind = CardRef.model_validate_json(view["private_metadata"]), view["callback_id"]
        approval, typed = self._approval(card), typed_in(view)
        if not approval:
            ack(response_action="update", view=notice_modal(GONE))
            return
        if kind == NOTE:
            self._store_tap(body, card, action="deny", note=typed[NOTE].strip())
        elif kind == EDIT:
            arguments = edited_arguments(approval.asked, typed)
            if arguments is None or too_deep(arguments):
                error = TOO_DEEP if arguments else "Nothing has changed. Use Approve on the card."
                ack(response_action="errors", errors={next(iter(typed)): error})
                return
            self._store_tap(body, card, action="edit", arguments=arguments, saw_all=edit_may_vote(approval))
            if refusal := self._refusal_of_edit(card, body["trigger_id"]):
                field = field_at_fault(approval.asked, typed, refusal)
                ack(response_action="errors", errors={field: shorten(refusal, 500)})
                return
        elif card.page + 1 < len(review_pages(approval)):
            ack(
                response_action="update",
                view=MODALS[kind](approval, card.model_copy(update={"page": card.page + 1})),
            )
            return
        elif kind == BREAK_GLASS:
            if not (reason := typed[NOTE].strip()):
                ack(response_action="errors", errors={NOTE: "Give a reason. Every approver will read it."})
                return
            self._store_tap(body, card, action=kind, note=reason)
        else:
            self._store_tap(body, card, action="approve")
        ack()

    def _refusal_of_edit(self, card: CardRef, tap: str) -> str:
        """Only a worker can judge an edit. If it does so in time, what was typed need not be typed again."""
        deadline, fold = time.monotonic() + EDIT_PATIENCE, None
        with suppress(StoreUnavailable):  # the edit is stored, and its refusal is also sent as a message
            while time.monotonic() < deadline:
                fold = journal.read(self.store, card.conversation, fold)
                approval = fold.state.approvals.get(card.approval)
                if tap not in fold.state.arrivals and not (
                    approval and approval.call.status is Status.EDITED
                ):
                    posts = fold.outbox.posts.values()
                    return next((post.text for post in posts if post.tap and post.tap.id == tap), "")
                time.sleep(0.05)
        return ""

    def _refusal(self, body: Json, card: CardRef, approval: Approval, kind: str) -> str:
        """Says why a note or an edit would be refused, before it is typed. In doubt, its submission decides."""
        user, deciders = body["user"]["id"], approval.deciders
        action: Action = "edit" if kind == EDIT else "deny"
        tap = Tapped(
            id="", at=time.time(), user=user, place=card.place, approval=card.approval, action=action
        )
        with suppress(SlackRetryable, NotServed):
            person = self.directory.verify(user, deciders)
            if not person.among(deciders):  # They may have joined a group a moment ago.
                person = self.directory.verify(user, (), deciders)
            refusal = why_refused(approval, Vote(person, tap))
            return refusal and refusal + self.directory.doubts(person, deciders)
        return ""

    def _is_served(self, user: str) -> bool:
        try:
            self.directory.verify(user, ())
        except NotServed:
            return False
        return True

    def _may_break_glass(self, body: Json, approval: Approval) -> bool:
        named = [id for terms in approval.all_terms for id in terms.break_glass]
        try:
            return may_break_glass(
                self.directory.verify(body["user"]["id"], (), (*named, *approval.deciders)),
                Ballot.of(approval),
            )
        except NotServed:
            return False
        except SlackRetryable:
            return True  # The submission decides.

    def _approval(self, card: CardRef) -> Approval | None:
        return journal.read(self.store, card.conversation).state.approvals.get(card.approval)

    def _store_tap(self, body: Json, card: CardRef, **decision: Any) -> bool:
        id = body["trigger_id"]
        tap = Tapped(id=id, user=body["user"]["id"], place=card.place, approval=card.approval, **decision)
        return receive(self.store, tap, once=id, conversation=card.conversation) is not None


def tell(respond: Respond, text: str) -> None:
    with suppress(OSError):
        respond(text=mask(text), response_type="ephemeral", replace_original=False)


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
