"""The state of one workspace, with no network in sight."""

import copy
import itertools
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable

from nod_demo.slack.display import Json
from nod_demo.slack.markup import from_typed
from nod_demo.slack.records import Channel, File, Message, ReplyToken, User

SCOPES = frozenset(
    {"app_mentions:read", "chat:write", "commands", "im:write", "users:read", "usergroups:read"}
    | {"files:read", "files:write", "reactions:write", "users:read.email", "assistant:write"}
    | {f"{kind}:{right}" for kind in ("channels", "groups", "im", "mpim") for right in ("read", "history")}
)


def id_of(record: User | Channel | str) -> str:
    return record if isinstance(record, str) else record.id


class Workspace:
    team_id = "T0NOD0001"
    external_team_id = "T0OTHER01"
    app_id = "A0NOD0001"
    bot_user_id = "U0NODBOT1"
    bot_id = "B0NOD0001"

    def __init__(self) -> None:
        self.url = ""
        self.socket_url = ""
        self.bot_token = f"xoxb-{secrets.token_hex(12)}"
        self.app_token = f"xapp-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self.scopes = set(SCOPES)
        self.lock = threading.RLock()
        self.version = 0
        self.users = {self.bot_user_id: User(self.bot_user_id, "Nod", bot=True)}
        self.channels: dict[str, Channel] = {}
        self.groups: dict[str, list[str]] = {}
        self.offers_status = True  # Only an app that is declared an agent has sessions.
        self.statuses: dict[tuple[str, str], str] = {}  # by channel and thread, unless it is "active"
        self.modals: dict[str, Json] = {}
        self.homes: dict[str, Json] = {}
        self.uploads: dict[str, File] = {}  # begun, and not yet completed
        self.files: dict[str, File] = {}
        self.triggers: dict[str, ReplyToken] = {}
        self.response_urls: dict[str, ReplyToken] = {}
        self.calls: list[tuple[str, Json]] = []
        self.rejected: list[str] = []
        self._by_channel: defaultdict[str, dict[str, Message]] = defaultdict(dict)
        self._by_thread: defaultdict[tuple[str, str], dict[str, Message]] = defaultdict(dict)
        self._serials = itertools.count(1)
        self._last_microsecond = 0

    def add_user(
        self, id: str, name: str, *, guest: bool = False, external: bool = False, bot: bool = False
    ) -> User:
        with self.lock:
            self.users[id] = User(id, name, guest, external, bot)
            self.changed()
            return self.users[id]

    def add_channel(
        self,
        id: str,
        name: str,
        *,
        members: Iterable[User | str] = (),
        private: bool = False,
        has_bot: bool = True,
    ) -> Channel:
        with self.lock:
            self.channels[id] = Channel(id, name, set(map(id_of, members)), private, has_bot=has_bot)
            self.changed()
            return self.channels[id]

    def dm(self, user: User | str) -> str:
        channel = f"D{id_of(user)}"
        with self.lock:
            if channel not in self.channels:
                name = self.users[id_of(user)].name
                self.add_channel(channel, name, members=[user], private=True).is_im = True
        return channel

    def messages(self, channel: Channel | str, thread_ts: str | None = None) -> list[Message]:
        """The whole channel in order, or one thread with its root; ephemerals included."""
        with self.lock:
            if thread_ts is None:
                return list(self._by_channel.get(id_of(channel), {}).values())
            return list(self._by_thread.get((id_of(channel), thread_ts), {}).values())

    def replies(self, channel: str, thread_ts: str) -> list[Message]:
        return [each for each in self.messages(channel, thread_ts) if each.thread_ts and not each.only_for]

    def modal(self, user: User | str) -> Json | None:
        return self.modals.get(id_of(user))

    def home(self, user: User | str) -> Json | None:
        return self.homes.get(id_of(user))

    def markup(self, typed: str) -> str:
        """What Slack turns typed text into."""
        with self.lock:
            return from_typed(typed, {user.name: user.id for user in self.users.values()})

    def bot_id_of(self, user: str) -> str:
        return self.bot_id if user == self.bot_user_id else f"B{user}"

    def team_of(self, user: str) -> str:
        return self.external_team_id if user in self.users and self.users[user].external else self.team_id

    def is_ext_shared(self, channel: Channel) -> bool:
        return any(self.users[user].external for user in self.users.keys() & channel.members)

    def changed(self) -> None:
        with self.lock:
            self.version += 1

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._serials):09d}"

    def new_ts(self) -> str:
        with self.lock:
            self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
            return "{}.{:06d}".format(*divmod(self._last_microsecond, 1_000_000))

    def find(self, channel: str, ts: str) -> Message | None:
        return self._by_channel.get(channel, {}).get(ts)

    def store(self, message: Message) -> Message:
        with self.lock:
            if message.thread_ts and (parent := self.find(message.channel, message.thread_ts)):
                message.thread_ts = parent.thread_ts or parent.ts
            elif not self._by_thread.get((message.channel, message.thread_ts or "")):
                # Slack reports no error for a thread that is not there: the message lands in the channel.
                message.thread_ts = None
            if (
                message.only_for
                and message.thread_ts
                and not self.replies(message.channel, message.thread_ts)
            ):
                return message  # Slack reports success, but a thread with no replies cannot be opened.
            self._by_channel[message.channel][message.ts] = message
            self._by_thread[message.channel, message.thread_ts or message.ts][message.ts] = message
            self.changed()
            return message

    def remove(self, message: Message) -> None:
        with self.lock:
            self._by_channel[message.channel].pop(message.ts, None)
            self._by_thread[message.channel, message.thread_ts or message.ts].pop(message.ts, None)
            self.changed()

    def show_modal(self, user: str, view: Json, view_id: str | None = None) -> Json:
        with self.lock:
            self.modals[user] = self._as_shown(view, view_id)
            self.changed()
            return self.modals[user]

    def show_home(self, user: str, view: Json) -> Json:
        with self.lock:
            self.homes[user] = self._as_shown(view, self.homes.get(user, {}).get("id"))
            self.changed()
            return self.homes[user]

    def _as_shown(self, view: Json, view_id: str | None) -> Json:
        view_id = view_id or self.new_id("V")
        shown: Json = {"private_metadata": "", "callback_id": ""} | copy.deepcopy(view)
        for block in shown["blocks"]:
            block.setdefault("block_id", self.new_id("b"))
            if block["type"] == "input":
                block["element"].setdefault("action_id", self.new_id("a"))
        return shown | {
            "id": view_id,
            "root_view_id": view_id,
            "hash": self.new_id("h"),
            "team_id": self.team_id,
            "app_installed_team_id": self.team_id,
            "state": {"values": {}},
        }

    def hide_modal(self, user: str) -> Json | None:
        with self.lock:
            self.changed()
            return self.modals.pop(user, None)
