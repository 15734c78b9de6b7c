"""What people do in Slack. Each action sends its payloads and waits for the acknowledgement."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from nod_demo.slack import block_kit, forms, payloads, posting
from nod_demo.slack.display import Json
from nod_demo.slack.faults import MalformedRequest
from nod_demo.slack.gateway import Gateway
from nod_demo.slack.records import Ack, Channel, File, Message, ReplyToken, User
from nod_demo.slack.workspace import id_of


class People(Gateway, ABC):
    @abstractmethod
    def send(self, payload: Json, *, retry: int = 0) -> Ack: ...

    def say(
        self,
        user: User | str,
        channel: Channel | str,
        text: str,
        *,
        thread_ts: str | None = None,
        blocks: list[Json] | None = None,
        attachments: list[Json] | None = None,
        files: Sequence[tuple[str, bytes]] = (),
        through_app: bool = False,
    ) -> Message:
        """`text` is already Slack markup; see `markup`."""
        with self.lock:
            author, place = self.users[id_of(user)], self.channels[id_of(channel)]
            # Nobody can speak in a channel without joining it.
            place.members.add(author.id)
            message = Message(place.id, self.new_ts(), author.id, text, thread_ts)
            message.blocks, message.attachments = blocks or [], attachments or []
            message.files = [File(self.new_id("F"), name, content) for name, content in files]
            self.files |= {file.id: file for file in message.files}
            if author.bot or through_app:
                message.bot_id = self.bot_id_of(author.id)
            message.note_effects(link_names=False, may_unfurl=True)
            message.events = payloads.said(self, self.store(message))
        message.acked = self._send_events(message.events).ok
        return message

    def redeliver(self, message: Message) -> Ack:
        message.retries += 1
        ack = self._send_events(message.events, retry=message.retries)
        message.acked = message.acked or ack.ok
        return ack

    def edit(self, message: Message, text: str) -> Ack:
        with self.lock:
            previous = payloads.message_json(self, message)
            message.text = text
            message.updates += 1
            self.changed()
            events = payloads.edited(self, message, previous)
        return self._send_events(events)

    def delete(self, message: Message) -> Ack:
        with self.lock:
            if any(not each.only_for for each in self.messages(message.channel, message.ts)[1:]):
                left = Message(message.channel, message.ts, "USLACKBOT", "This message was deleted.")
                left.subtype = "tombstone"
                events = payloads.entombed(self, message, self.store(left))
            else:
                self.remove(message)
                events = payloads.deleted(self, message)
        return self._send_events(events)

    def shortcut(self, user: User | str, message: Message, callback_id: str) -> Ack:
        with self.lock:
            payload = payloads.shortcut(self, id_of(user), message, callback_id)
        return self.send(payload)

    def command(self, user: User | str, channel: Channel | str, text: str, name: str = "/nod") -> Ack:
        with self.lock:
            payload = payloads.command(self, id_of(user), self.channels[id_of(channel)], name, text)
        ack = self.send(payload)
        if ack.body and (ack.body.get("text") or ack.body.get("blocks")):
            try:
                with self.lock:
                    posting.reply(self, ReplyToken(id_of(user), id_of(channel)), ack.body)
            except MalformedRequest as error:
                self.reject(f"reply to {name}", error)
        return ack

    def open_home(self, user: User | str, tab: str = "home") -> Ack:
        """Slack sends the same event for the "messages" tab."""
        with self.lock:
            payload = payloads.home_opened(self, id_of(user), tab)
        return self.send(payload)

    def stop_session(self, user: User | str, channel: str, thread_ts: str) -> Ack:
        """Taps Slack's own Stop button, which leaves the status as it is."""
        with self.lock:
            if self.statuses.get((channel, thread_ts)) != "processing":
                raise LookupError("the thread shows no Stop button")
            payload = payloads.session_stopped(self, id_of(user), channel, thread_ts)
        return self.send(payload)

    def tap(self, user: User | str, message: Message, label: str, value: str = "") -> Ack:
        return self.send(self.tap_payload(user, message, label, value))

    def tap_payload(self, user: User | str, message: Message, label: str, value: str = "") -> Json:
        with self.lock:
            return payloads.tap(self, id_of(user), message, label, value)

    def submit(self, user: User | str, values: Mapping[str, str] | None = None) -> Ack:
        user = id_of(user)
        view = self.modal(user)
        if view is None or "submit" not in view:
            raise LookupError(f"{user} has no modal to submit")
        state, errors = forms.fill(view, values or {})
        if errors:
            return Ack(ok=False, body={"response_action": "errors", "errors": errors})
        submission = {"view": view | {"state": {"values": state}}, "response_urls": []}
        ack = self.send(payloads.interaction(self, "view_submission", user) | submission)
        if ack.ok:
            try:
                self._follow_response_action(user, view, ack.body or {})
            except MalformedRequest as error:
                self.reject("reply to view_submission", error)
        return ack

    def close_modal(self, user: User | str) -> None:
        view = self.hide_modal(id_of(user))
        if view and view.get("notify_on_close"):
            closing = {"view": view, "is_cleared": False}
            self.send(payloads.interaction(self, "view_closed", id_of(user)) | closing)

    def _follow_response_action(self, user: str, view: Json, body: Json) -> None:
        match body.get("response_action"):
            case "errors":
                inputs = {block["block_id"] for block in view["blocks"] if block["type"] == "input"}
                if not body.get("errors") or body["errors"].keys() - inputs:
                    raise MalformedRequest(
                        "invalid_arguments", "errors must be keyed by the ids of input blocks"
                    )
            case "update":
                block_kit.check_modal(body.get("view"))
                self.show_modal(user, body["view"], view["id"])
            case "clear" | None:
                self.hide_modal(user)
            case other:
                raise MalformedRequest("invalid_arguments", f"the stand-in has no response_action {other!r}")

    def _send_events(self, events: list[Json], retry: int = 0) -> Ack:
        acks = [self.send(event, retry=retry) for event in events]
        return Ack(
            bool(acks) and all(ack.ok for ack in acks), None, max((a.seconds for a in acks), default=0)
        )
