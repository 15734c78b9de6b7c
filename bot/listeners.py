"""What Slack sends. Each listener stores it and returns, and only then is Slack acknowledged."""

import contextlib
import re
from collections.abc import Callable

import redis
import structlog
from slack_bolt import Ack, App, Respond
from slack_sdk import WebClient

from bot.people import Identity
from bot.views.buttons import APPROVE, DENY, REVIEW, CardRef, waiting_card
from bot.views.review import review_modal, review_pages
from workers.base import Json
from workers.journal.events import NewerFormat, Place, Received, Redraw, Tapped
from workers.journal.store import REMEMBER_ARRIVALS, Store

log = structlog.get_logger()

TYPED_BY_PEOPLE = (None, "file_share", "thread_broadcast")
ANYTHING = re.compile(".*")
GONE = "This conversation has been removed, so nothing ran. Please ask again."
NOT_STORED = "I could not store that, so do not count on it. Please try again in a moment."


class Listeners:
    def __init__(self, store: Store, identity: Identity) -> None:
        self.store, self.identity = store, identity

    def register(self, app: App) -> None:
        app.event("app_mention")(self.message)
        app.event({"type": "message", "subtype": "message_deleted"})(self.deleted)
        app.event("message")(self.message)
        app.event(ANYTHING)(lambda: None)  # Slack would retry an event that has no listener
        app.command(ANYTHING)(self.command)
        app.action(APPROVE)(self.tap)
        app.action(DENY)(self.tap)
        app.action(REVIEW)(self.open_review)
        app.view(REVIEW)(self.submit_review)
        app.error(self.failed)

    def message(self, event: Json) -> None:
        if event.get("bot_id") or not event.get("user") or event.get("subtype") not in TYPED_BY_PEOPLE:
            return
        if event["type"] != "app_mention" and event.get("channel_type") != "im":
            return
        # An edit may add the mention, but of a message this old we no longer know whether it was served.
        if (edit := event.get("edited")) and float(edit["ts"]) - float(event["ts"]) > REMEMBER_ARRIVALS:
            return
        place = Place(channel=event["channel"], thread=event.get("thread_ts") or event["ts"])
        # One message can come under several event ids, so its place and time are what identify it.
        id = f"{place.channel}:{event['ts']}"
        received = Received(
            id=id, user=event["user"], place=place, text=event.get("text", ""), ts=event["ts"]
        )
        self.store.receive(received, once=id, thread=place)

    def deleted(self, event: Json) -> None:
        """A waiting card that is gone could never be answered. Redrawing it finds that out."""
        message = event.get("previous_message", {})
        if message.get("bot_id") == self.identity.bot and (waiting := waiting_card(message)):
            conversation, approval = waiting
            self.store.receive(
                Redraw(message=approval), f"deleted:{event['channel']}:{message['ts']}", conversation
            )

    def command(self, ack: Ack, command: Json) -> None:
        place, id = Place(channel=command["channel_id"]), command["trigger_id"]
        self.store.receive(
            Received(id=id, user=command["user_id"], place=place, text=command.get("text", "")), id
        )
        ack()

    def tap(self, ack: Ack, body: Json, action: Json, respond: Respond) -> None:
        if not self._store_tap(body, CardRef.tapped(body, action), approve=action["action_id"] == APPROVE):
            tell(respond, GONE)
        ack()

    def open_review(self, ack: Ack, body: Json, action: Json, client: WebClient, respond: Respond) -> None:
        """Here rather than in a job, because the trigger that opens a modal lasts three seconds."""
        card = CardRef.tapped(body, action)
        if approval := self.store.state(card.conversation).approvals.get(card.approval):
            client.views_open(trigger_id=body["trigger_id"], view=review_modal(approval, card))
        else:
            tell(respond, GONE)
        ack()

    def submit_review(self, ack: Ack, body: Json, view: Json) -> None:
        card = CardRef.model_validate_json(view["private_metadata"])
        approval = self.store.state(card.conversation).approvals.get(card.approval)
        if approval and card.page + 1 < len(review_pages(approval)):
            ack(
                response_action="update",
                view=review_modal(approval, card.model_copy(update={"page": card.page + 1})),
            )
        elif self._store_tap(body, card, approve=True):
            ack()

    def failed(self, error: Exception, respond: Respond) -> None:
        """Slack gets no acknowledgement. It retries an event, but a tap or a command is up to the person."""
        expected = isinstance(error, redis.RedisError | NewerFormat)
        log.error("not acknowledged", error=str(error), exc_info=None if expected else error)
        if respond.response_url:
            tell(respond, NOT_STORED)

    def _store_tap(self, body: Json, card: CardRef, approve: bool) -> bool:
        id = body["trigger_id"]
        tap = Tapped(
            id=id, user=body["user"]["id"], place=card.place, approval=card.approval, approve=approve
        )
        return self.store.receive(tap, once=id, conversation=card.conversation) is not None


def tell(respond: Callable[..., object], text: str) -> None:
    with contextlib.suppress(OSError):
        respond(text=text, response_type="ephemeral", replace_original=False)
