"""The things that a workspace holds."""

import mimetypes
import time
from dataclasses import dataclass, field

from nod_demo.slack import display
from nod_demo.slack.display import Json
from nod_demo.slack.markup import unescape


@dataclass
class User:
    id: str
    name: str
    guest: bool = False
    external: bool = False
    bot: bool = False
    deleted: bool = False
    email: str = ""
    timezone: str = "UTC"


@dataclass
class Channel:
    id: str
    name: str
    members: set[str] = field(default_factory=set)
    private: bool = False
    is_im: bool = False
    is_mpim: bool = False
    archived: bool = False
    has_bot: bool = True


@dataclass
class File:
    id: str
    name: str
    content: bytes = field(default=b"", repr=False)
    title: str = ""

    @property
    def mimetype(self) -> str:
        return mimetypes.guess_type(self.name)[0] or "text/plain"


@dataclass(eq=False)
class Message:
    channel: str
    ts: str
    user: str
    text: str = ""
    thread_ts: str | None = None
    bot_id: str | None = None
    blocks: list[Json] = field(default_factory=list)
    attachments: list[Json] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    metadata: Json | None = None
    only_for: str | None = None
    subtype: str | None = None
    edited: Json | None = None
    updates: int = 0
    acked: bool = False
    # Both cover every version of the message: an update cannot take back a ping or a fetch.
    pings: set[str] = field(default_factory=set)
    unfurls: bool = False
    events: list[Json] = field(default_factory=list, repr=False)
    retries: int = field(default=0, repr=False)

    @property
    def all_blocks(self) -> list[Json]:
        return self.blocks + display.attachment_blocks(self.attachments)

    @property
    def buttons(self) -> list[str]:
        return [button["text"]["text"] for _, button in display.buttons(self.all_blocks)]

    @property
    def menu(self) -> list[str]:
        return [option["text"]["text"] for *_, option in display.menu_options(self.all_blocks)]

    @property
    def shown(self) -> str:
        text = "" if self.blocks else unescape(self.text)
        return "\n".join(filter(None, [text, display.shown(self.all_blocks)]))

    def note_effects(self, *, link_names: bool, may_unfurl: bool) -> None:
        blocks = self.all_blocks
        self.pings = self.pings | display.pings(self.text, blocks, link_names=link_names)
        self.unfurls = self.unfurls or (may_unfurl and display.has_link(self.text, blocks))


@dataclass(frozen=True)
class Ack:
    ok: bool
    body: Json | None = None
    seconds: float = 0.0


@dataclass
class ReplyToken:
    """The short-lived right to answer someone that a trigger id or a response URL carries."""

    user: str
    channel: str = ""
    source: Message | None = None
    uses: int = 0
    issued: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.issued
