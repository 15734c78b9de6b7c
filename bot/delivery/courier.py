"""Gets one post into Slack once, and keeps it up to date."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import structlog

from bot.delivery.ledger import Ledger, Sent, sent_as
from bot.delivery.marks import find_posted, mark
from bot.delivery.uploads import upload
from bot.directory import Directory
from bot.slack import Refused, Throttled
from bot.views.messages import Message, displaced, without_markdown
from workers.base import Json
from workers.journal.conversation import LeaseLost
from workers.journal.events import Redraw
from workers.journal.posts import Post, Text
from workers.journal.state import ROOT
from workers.journal.store import new_id, patiently

log = structlog.get_logger()

MALFORMED = {"invalid_blocks", "invalid_blocks_format", "msg_too_long", "msg_blocks_too_long"}


class Courier:
    def __init__(self, ledger: Ledger, directory: Directory, post_key: str, post: Post) -> None:
        self.ledger, self.conversation = ledger, ledger.conversation
        self.directory, self.slack = directory, directory.slack
        self.post_key, self.post = post_key, post

    def show(self, message: Message) -> None:
        """In its place if possible, and otherwise in a direct message to its owner."""
        try:
            if message.private:
                self._whisper(message)
            elif isinstance(file := self.post.content, Text) and file.kind == "file":
                self._upload(message, file)
            else:
                self.post_or_update(message)
        except Refused as refusal:
            if is_user(message.to):
                log.warning("cannot reach an approver directly", user=message.to, error=refusal.code)
                return
            try:
                self.ledger.change({f"sent:{message.key}": None})
                self._post(message, Sent(channel=self._direct(self.post.owner), displaced=refusal.code))
            except Refused as again:
                log.error("Slack refuses a message everywhere", first=refusal.code, direct=again.code)

    def shows(self, message: Message) -> bool:
        sent = self.ledger.get("sent", message.key)
        return sent is not None and sent.digest == self._digest(message)

    def post_or_update(self, message: Message) -> None:
        sent = self.ledger.get("sent", message.key) or self._post(message, self._destination(message))
        if sent.digest == self._digest(message):
            return
        with self._changing_slack():
            self.ledger.change({f"sent:{message.key}": sent.model_copy(update={"digest": ""})})
            self._send("chat.update", message, sent, ts=sent.ts, text=message.updated_text, parse="none")
            self.ledger.change(
                {f"sent:{message.key}": sent.model_copy(update={"digest": self._digest(message)})}
            )

    def _post(self, message: Message, to: Sent) -> Sent:
        intent = f"intent:{message.key}"
        with self._changing_slack():
            posted = find_posted(message.key, self.ledger, self.directory)
            if not posted:
                self.ledger.change({intent: to.model_copy(update={"at": self.conversation.now})})
                try:
                    reply = self._send(
                        "chat.postMessage",
                        message,
                        to,
                        thread_ts=to.thread or None,
                        text=message.text,
                        metadata={"event_type": "nod_message", "event_payload": {"key": self._mark(message)}},
                        unfurl_links=False,
                        unfurl_media=False,
                    )
                except (Throttled, Refused):
                    self.ledger.change({intent: None})
                    raise
                posted = [to.model_copy(update={"ts": reply["ts"], "digest": self._digest(message)})]
            for each in posted:
                sent = self.ledger.claim(message.key, each, own_thread=not (each.thread or message.to))
            self.ledger.change({intent: None})
        return sent

    def _whisper(self, message: Message) -> None:
        if self.ledger.get("sent", message.key):
            return
        to = Sent(channel=self.post.place.channel, thread=self.post.place.thread)
        with self.conversation.uninterrupted():
            self._send(
                "chat.postEphemeral",
                message,
                to,
                user=self.post.owner,
                thread_ts=to.thread or None,
                text=message.text,
            )
            self.ledger.change({f"sent:{message.key}": to})

    def _upload(self, apology: Message, file: Text) -> None:
        if self.ledger.get("sent", apology.key):
            return
        try:
            upload(apology.key, file, self._destination(apology), self.ledger, self.slack)
        except Refused as refusal:
            log.warning("Slack refuses a file", error=refusal.code)
            self.post_or_update(apology)

    def _destination(self, message: Message) -> Sent:
        if message.to:
            return Sent(channel=self._direct(message.to) if is_user(message.to) else message.to)
        place = self.post.place
        if not place.thread and self.post_key != ROOT:
            parent = self.conversation.state.parent
            for root in sent_as(
                self.conversation.store, parent.conversation if parent else self.conversation.id, ROOT
            ):
                return Sent(channel=root.channel, thread=root.ts)
        return Sent(channel=place.channel, thread=place.thread)

    def _direct(self, user: str) -> str:
        return str(self.slack.call("conversations.open", users=user)["channel"]["id"])

    def _send(self, method: str, message: Message, to: Sent, **arguments: Any) -> Json:
        def attempt(blocks: list[Json]) -> Json:
            first, *rest = (
                [displaced(message.to or self.post.place.channel, to.displaced), *blocks]
                if to.displaced
                else blocks
            )
            marked = [first | {"block_id": self._mark(message)}, *rest]
            return self.slack.call(method, channel=to.channel, blocks=marked, **arguments)

        try:
            return attempt(message.blocks)
        except Refused as refusal:
            if refusal.code not in MALFORMED:
                raise
            return attempt(without_markdown(message.blocks))

    @contextmanager
    def _changing_slack(self) -> Iterator[None]:
        """If the lease was lost meanwhile, the change came late, and the new holder must look again."""
        with self.conversation.uninterrupted():
            try:
                try:
                    yield
                except Exception:
                    self.conversation.write()  # a failed call may have taken effect too
                    raise
            except LeaseLost:
                store, once = self.conversation.store, new_id()
                patiently(lambda: store.receive(Redraw(message=self.post_key), once, self.conversation.id))
                raise

    def _mark(self, message: Message) -> str:
        return mark(self.conversation.id, message.key)

    def _digest(self, message: Message) -> str:
        return sha256(json.dumps([message.blocks, self.post.redraws]).encode()).hexdigest()[:16]


def is_user(id: str) -> bool:
    return id.startswith(("U", "W"))
