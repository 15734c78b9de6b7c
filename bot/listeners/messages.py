"""Mentions, direct messages and slash commands."""

import re

from slack_bolt import Ack, App

from bot.context.files import file_refs
from bot.directory import Identity
from bot.views.buttons import waiting_card
from workers.base import Json
from workers.journal.events import Place, Received, Redraw
from workers.journal.store import REMEMBER_ARRIVALS, Store

TYPED_BY_PEOPLE = (None, "file_share", "thread_broadcast")


class MessageListeners:
    def __init__(self, store: Store, identity: Identity) -> None:
        self.store, self.identity = store, identity

    def register(self, app: App) -> None:
        app.event("app_mention")(self.message)
        app.event({"type": "message", "subtype": "message_deleted"})(self.deleted)
        app.event("message")(self.message)
        app.command(re.compile(".*"))(self.command)

    def message(self, event: Json) -> None:
        if event.get("bot_id") or not event.get("user") or event.get("subtype") not in TYPED_BY_PEOPLE:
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
        files = file_refs(event)
        received = Received(
            id=id,
            user=event["user"],
            place=place,
            text=text,
            ts=event["ts"],
            files=files,
            addressed=addressed,
        )
        self.store.receive(received, once=id, thread=place, may_open=addressed)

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
