"""Gets one post into Slack once, and keeps it up to date."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

import httpx
import structlog

from bot.slack.api import CURABLE, TIMEOUT, SlackApi, SlackRejected, SlackRetryable, SlackThrottled
from bot.slack.delivery.abridged import abridged
from bot.slack.directory import Directory
from bot.slack.views.messages import Message, displaced, in_parts, without_markdown
from bot.slack.views.modals import notice_modal
from nod.conversation.events import Redraw
from nod.conversation.posts import ROOT, Post
from nod.conversation.subagents import run_of
from nod.data import Json
from nod.masking import mask
from nod.network import client
from nod.store import blobs
from nod.store.commit import LeaseLost, receive
from nod.store.connection import new_id
from nod.store.ledger import Ledger, Sent, sent_as

log = structlog.get_logger()

MALFORMED = {"invalid_blocks", "invalid_blocks_format", "msg_too_long", "msg_blocks_too_long"}
SPLITTABLE = ("answer", "remark", "output", "notice")  # the kinds of post that never change
TRIGGER_LASTS = 2  # of Slack's three seconds, some went before the tap was stored


class TooLong(Exception):
    """Slack refuses a message that can be split."""


class Blocked(Exception):
    """Slack refuses a message until an operator cures the cause, which this names."""


class MessageSender:
    def __init__(
        self, ledger: Ledger, directory: Directory, post_key: str, post: Post, deputies: Sequence[str] = ()
    ) -> None:
        self.deputies = deputies  # people and groups who stand in for an owner that is no person
        self.ledger, self.conversation = ledger, ledger.conversation
        self.directory, self.slack = directory, directory.slack
        self.post_key, self.post = post_key, post

    def show(self, message: Message) -> None:
        """A split is stored, so that the whole never follows some of its parts."""
        if (split := f"split:{message.key}") not in self.ledger.fields:
            try:
                self._show_whole(message)
            except TooLong:
                self.ledger.change({split: 1})
        if split in self.ledger.fields:
            for part in in_parts(message):
                self.show(part)

    def _show_whole(self, message: Message) -> None:
        """Shows it in its place if possible, and otherwise in a direct message to its owner."""
        try:
            if message.private:
                self._whisper(message)
            elif self.post.kind == "file":
                self._upload(message)
            else:
                self.post_or_update(message)
        except SlackRejected as refusal:
            # A key can be revoked for one channel, so its new messages may still get through elsewhere.
            one_channel = refusal.code == "ekm_access_denied" and not is_user(message.to)
            if refusal.code in CURABLE and (not one_channel or self.ledger.get("sent", message.key)):
                raise Blocked(refusal.code) from None
            if is_user(message.to) and refusal.code != "message_not_found":
                log.warning("cannot reach an approver directly", user=message.to, error=refusal.code)
                return
            self.ledger.change({f"sent:{message.key}": None})
            direct = "nobody to ask"
            for owner in self._owners(message):
                try:
                    self._post(message, Sent(channel=self._direct(owner), displaced=refusal.code))
                    return
                except SlackRejected as again:
                    direct = again.code
            for code in {refusal.code, direct} & CURABLE.keys():
                raise Blocked(code) from None
            log.error("Slack refuses a message everywhere", first=refusal.code, direct=direct)

    def _owners(self, message: Message) -> Iterator[str]:
        """Yields the people who may get a displaced message, in the order in which to try them."""
        owner = message.to if is_user(message.to) else self.post.owner
        if is_user(owner):
            yield owner
            return
        incident = self.conversation.state.incident
        yield from (person.id for person in (incident.alert.people if incident else ()) if is_user(person.id))
        for deputy in self.deputies:
            yield from sorted(self.directory.everyone_in([deputy]))

    def shows(self, message: Message) -> bool:
        sent = self.ledger.get("sent", message.key)
        return sent is not None and sent.digest == self._digest(message)

    def post_or_update(self, message: Message) -> None:
        sent = self.ledger.get("sent", message.key)
        # An intent beside a record means that a frozen bot recorded its post while another was in doubt.
        if not sent or self.ledger.get("intent", message.key):
            sent = self._post(message, sent or self.destination(message))
        if sent.digest == self._digest(message):
            return
        with self._changing_slack(message):
            self.ledger.change({f"sent:{message.key}": sent.model_copy(update={"digest": ""})})
            self._send("chat.update", message, sent, ts=sent.ts, text=message.updated_text, parse="none")
            self.ledger.change(
                {f"sent:{message.key}": sent.model_copy(update={"digest": self._digest(message)})}
            )

    def _post(self, message: Message, to: Sent) -> Sent:
        intent = f"intent:{message.key}"
        with self._changing_slack(message):
            if not (sent := self._claim_earlier(message)):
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
                except (SlackThrottled, SlackRejected, TooLong):
                    self.ledger.change({intent: None})
                    raise
                posted = to.model_copy(update={"ts": reply["ts"], "digest": self._digest(message)})
                sent = self._claim(message, posted)
            self.ledger.change({intent: None})
        return sent

    def _claim_earlier(self, message: Message) -> Sent | None:
        """Records every post that got through unconfirmed, and returns the one that stands."""
        for each in find_posted(message.key, self.ledger, self.directory):
            self._claim(message, each)
        return self.ledger.get("sent", message.key)

    def _claim(self, message: Message, sent: Sent) -> Sent:
        """Replies in another place begin a conversation of their own, so that no words pass between places."""
        if sent.thread:
            return self.ledger.claim(message.key, sent)
        if not message.to and (self.post_key == ROOT or not sent.displaced):
            return self.ledger.claim(message.key, sent, own_thread=True)
        card = self.conversation.state.approvals.get(self.post_key)
        return self.ledger.claim(
            message.key, sent, stops=":".join(run_of(self.conversation.id, self.conversation.state, card))
        )

    def _whisper(self, message: Message) -> None:
        if self.ledger.get("sent", message.key):
            return
        to = Sent(channel=self.post.place.channel, thread=self.post.place.thread)
        self._pop_up()
        with self.conversation.uninterrupted():
            self._send(
                "chat.postEphemeral",
                message,
                to,
                user=self.post.owner,
                thread_ts=self.directory.thread_for_note(to.channel, to.thread),
                text=message.text,
            )
            self.ledger.change({f"sent:{message.key}": to})

    def _pop_up(self) -> None:
        """A private message lands at the thread's end, out of sight of someone who has just tapped a card."""
        tap = self.post.tap
        # After a review or an edit, a modal is open already. A tap's id is its trigger.
        if tap and tap.action not in ("review", "edit") and self.conversation.now < tap.at + TRIGGER_LASTS:
            with suppress(SlackRejected, SlackRetryable):
                self.slack.call("views.open", trigger_id=tap.id, view=notice_modal(self.post.text))

    def _upload(self, apology: Message) -> None:
        if self.ledger.get("sent", apology.key):
            return
        try:
            self.directory.require_open((to := self.destination(apology)).channel, fresh=True)
            upload(apology.key, self.post, to, self.ledger, self.slack)
        except SlackRejected as refusal:
            log.warning("Slack refuses a file", error=refusal.code)
            self.post_or_update(apology)

    def destination(self, message: Message) -> Sent:
        if message.to:
            return Sent(channel=self._direct(message.to) if is_user(message.to) else message.to)
        place = self.post.place
        if not place.thread and self.post_key != ROOT:
            state, roots = self.conversation.state, [ROOT]
            # a client's card, or the link to it, begins its own thread
            if state.client_call and self.post.file:
                roots = [key for card in reversed(state.approvals) for key in (f"{card}/link", card)]
            for root in sent_as(self.conversation.store, state.home(self.conversation.id), *roots):
                return Sent(channel=root.channel, thread=root.ts)
        return Sent(channel=place.channel, thread=place.thread)

    def _direct(self, user: str) -> str:
        return str(self.slack.call("conversations.open", users=user)["channel"]["id"])

    def _send(self, method: str, message: Message, to: Sent, **arguments: Any) -> Json:
        def attempt(blocks: list[Json]) -> Json:
            home = to.channel if is_user(message.to) else message.to or self.post.place.channel
            first, *rest = [displaced(home, to.displaced), *blocks] if to.displaced else blocks
            marked = [first | {"block_id": self._mark(message)}, *rest]
            return self.slack.call(method, channel=to.channel, blocks=marked, **arguments)

        if not (message.to or message.private or to.displaced):
            self.directory.require_open(to.channel, fresh=method == "chat.postMessage")
        simpler = without_markdown(message.blocks)
        for blocks in [message.blocks] if simpler == message.blocks else [message.blocks, simpler]:
            try:
                return attempt(blocks)
            except SlackRejected as refusal:
                if refusal.code not in MALFORMED:
                    raise
                log.warning("Slack refuses a message's blocks", error=refusal.code)
        if method == "chat.postMessage" and self.post.kind in SPLITTABLE and in_parts(message):
            raise TooLong
        return attempt(without_markdown(abridged(message.blocks)))

    @contextmanager
    def _changing_slack(self, message: Message) -> Iterator[None]:
        """If the lease was lost meanwhile, the change came late, and the new holder must look again."""
        with self.conversation.uninterrupted():
            try:
                try:
                    yield
                except Exception:
                    self.conversation.write()  # a failed call may have taken effect too
                    raise
            except LeaseLost:
                with suppress(SlackRetryable):  # The new holder cannot know of a post whose reply was lost.
                    self._claim_earlier(message)
                receive(
                    self.conversation.store, Redraw(message=self.post_key), new_id(), self.conversation.id
                )
                raise

    def _mark(self, message: Message) -> str:
        return mark(self.conversation.id, message.key)

    def _digest(self, message: Message) -> str:
        return sha256(json.dumps([message.blocks, self.post.redraws]).encode()).hexdigest()[:16]


def is_user(id: str) -> bool:
    return id.startswith(("U", "W"))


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
    except SlackRejected as refusal:
        log.warning("cannot look for an earlier post; a double is better than a loss", error=refusal.code)
        return []


def marks(message: Json) -> set[str | None]:
    """Slack may ignore metadata, and it discards a Markdown block's id, so a post carries both."""
    in_metadata = message.get("metadata", {}).get("event_payload", {}).get("key")
    return {in_metadata, *(block.get("block_id") for block in message.get("blocks", []))}


def upload(key: str, post: Post, to: Sent, ledger: Ledger, slack: SlackApi) -> None:
    """Completing an upload works only once, so repeating that last step cannot double the file."""
    conversation, file = ledger.conversation, post.file
    name = file.name if file else f"{post.title}.txt"
    title = file.title if file and file.title else f"Output of {post.title}"
    earlier = ledger.get("upload", key)
    if not (uploaded := earlier):
        store, id = conversation.store, conversation.id
        content = blobs.content(store, id, file) if file else blobs.output(store, id, post.text)
        if not content:
            raise SlackRejected("output_not_kept")
        with suppress(UnicodeDecodeError):  # Only text can be masked.
            content = mask(content.decode()).encode()
        slot = slack.call("files.getUploadURLExternal", filename=name, length=len(content))
        try:
            send_bytes(slot["upload_url"], content)
        except httpx.HTTPError as error:
            raise SlackRetryable(f"file upload: {error}") from None
        ledger.change({f"upload:{key}": (uploaded := Sent(channel=to.channel, ts=slot["file_id"]))})
    try:
        files = [{"id": uploaded.ts, "title": title}]
        slack.call(
            "files.completeUploadExternal", files=files, channel_id=to.channel, thread_ts=to.thread or None
        )
    except SlackRejected:
        if not earlier:
            raise
    ledger.change({f"sent:{key}": to})


def send_bytes(upload_url: str, content: bytes) -> None:
    with client(upload_url, timeout=TIMEOUT * 6) as http:
        http.post(upload_url, content=content).raise_for_status()
