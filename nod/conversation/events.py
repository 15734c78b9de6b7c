"""Everything that can happen in a conversation, and its stored form.

A field that has its default value is not stored, so a default here is part of the format. An excluded
field is stored beside the journal, in the same append: see `effects`.
"""

import json
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from nod.conversation.turns import Reply, Usage
from nod.conversation.values import Definition, Person, Preview, Terms
from nod.data import Data, Json
from nod.errors import SetupError

FORMAT_VERSION = 1


class NewerFormat(SetupError):
    def __init__(self, version: int) -> None:
        super().__init__(
            f"Redis holds data of format {version}, written by a newer Nod; this one knows format "
            f"{FORMAT_VERSION}. The data is untouched. Upgrade Nod."
        )


Outcome = Literal["ok", "failed", "unknown", "invalid", "denied", "expired", "withdrawn"]


class Place(Data):
    channel: str
    thread: str = ""  # empty for a slash command, whose thread the bot has yet to start


class FileRef(Data):
    """An attachment, as Slack's event names it."""

    id: str
    name: str = ""
    mimetype: str = ""
    size: int = 0
    url: str = ""


class Picture(Data):
    id: str
    media_type: str
    data: str = Field(default="", exclude=True)  # Base64


class Stamped(Data):
    at: float = 0  # set by Redis as it stores the event, so that all processes share one clock


# Stored by a listener, before Slack is acknowledged. Nothing in them is trusted yet.


class Received(Stamped):
    type: Literal["received"] = "received"
    id: str
    user: str
    place: Place
    text: str
    ts: str = ""
    files: tuple[FileRef, ...] = ()
    addressed: bool = True  # false for a plain reply in the thread


class Tapped(Stamped):
    type: Literal["tapped"] = "tapped"
    id: str
    user: str
    place: Place
    approval: str  # for a choice, the call that asks the question
    action: Literal["approve", "deny", "edit", "choose", "stop"]
    note: str = ""  # for a choice, its number
    arguments: Json = Field(default_factory=dict)


Arrival = Received | Tapped

# Stored by the bot, once it knows who is speaking. Each settles the arrival that `of` names.


class Said(Stamped):
    type: Literal["said"] = "said"
    of: str
    person: Person
    text: str
    material: str = ""  # what others wrote in the thread, and attached text
    pictures: tuple[Picture, ...] = ()


class Voted(Stamped):
    type: Literal["voted"] = "voted"
    of: str
    person: Person


class Dismissed(Stamped):
    type: Literal["dismissed"] = "dismissed"
    of: str
    answer: str = ""  # shown to that person alone


class Switched(Stamped):
    """An approver turns the freeze on or off, for every conversation."""

    type: Literal["switched"] = "switched"
    of: str
    person: Person
    frozen: bool


class Stopped(Stamped):
    type: Literal["stopped"] = "stopped"
    of: str = ""  # empty in a subagent's journal
    person: Person


class Chose(Stamped):
    type: Literal["chose"] = "chose"
    of: str
    person: Person


class Posted(Stamped):
    """Only when hooks want a card's link."""

    type: Literal["posted"] = "posted"
    approval: str
    link: str


class Redraw(Stamped):
    """A message in Slack may no longer be what the journal says it should be."""

    type: Literal["redraw"] = "redraw"
    message: str


# Stored by a worker.


class Heard(Stamped):
    """The first `count` waiting messages join the history, and begin a request if none is under way."""

    type: Literal["heard"] = "heard"
    count: int
    prompt: str
    hooked: bool = False


class Commanded(Stamped):
    """The first waiting message is a call, typed out."""

    type: Literal["commanded"] = "commanded"
    tool: str
    arguments: Json = Field(default_factory=dict)
    unreadable: str = ""
    hooked: bool = False


class Replied(Stamped):
    type: Literal["replied"] = "replied"
    reply: Reply

    @property
    def usage(self) -> Usage:
        return self.reply.usage


class Aside(Stamped):
    """The answer to a message that came while a call waited."""

    type: Literal["aside"] = "aside"
    said: int  # that message's position
    text: str
    usage: Usage = Usage()


class Retried(Stamped):
    """An attempt at a reply gave nothing usable, and another follows."""

    type: Literal["retried"] = "retried"
    cause: Literal["transient", "cap", "correction", "reasoning", "overflow", "pictures"]
    detail: str = ""  # the model reads it if the cause is a correction
    until: float = 0
    notice: str = ""
    usage: Usage = Usage()


class Compacted(Stamped):
    """A summary takes the place of the history's first `count` turns."""

    type: Literal["compacted"] = "compacted"
    count: int
    summary: str
    usage: Usage = Usage()


class Previewing(Stamped):
    """Stored first, so that a preview which kills its worker is not run for ever."""

    type: Literal["previewing"] = "previewing"
    calls: tuple[str, ...]


class Previewed(Stamped):
    """The worker outlived them."""

    type: Literal["previewed"] = "previewed"
    calls: tuple[str, ...]


class Asked(Stamped):
    type: Literal["asked"] = "asked"
    id: str
    call: str
    definition: Definition
    arguments: Json
    terms: Terms
    rendered: str = ""
    why: str = ""  # when a condition failed, or the call is asked about a second time
    preview: Preview | None = None
    difference: str = ""  # from the preview that was approved before


class Escalated(Stamped):
    type: Literal["escalated"] = "escalated"
    approval: str


class Edited(Stamped):
    """A worker has judged the arguments that an approver typed."""

    type: Literal["edited"] = "edited"
    approval: str
    refusal: str = ""


class Held(Stamped):
    type: Literal["held"] = "held"
    call: str
    by: str


class Started(Stamped):
    type: Literal["started"] = "started"
    call: str
    rule: int = 0
    repeatable: bool = False


class Paused(Stamped):
    """A script has come to a call of another tool."""

    type: Literal["paused"] = "paused"
    call: str
    tool: str
    arguments: Json
    snapshot: str = Field(default="", exclude=True)


class Objected(Stamped):
    """A hook refuses a call, or makes it ask."""

    type: Literal["objected"] = "objected"
    call: str
    action: Literal["ask", "deny"]
    reason: str


class Announced(Stamped):
    type: Literal["announced"] = "announced"
    count: int


class Suspended(Stamped):
    """A call waits for a subagent, for the answer to a question, or just for a time."""

    type: Literal["suspended"] = "suspended"
    call: str
    until: float = 0
    text: str = ""  # the task or the question
    choices: tuple[str, ...] = ()
    child: str = ""
    role: str = ""


class Denial(Data):
    """A call that is not asked about again within its request."""

    tool: str
    arguments: Json


class Delegated(Stamped):
    """The first event in a subagent's journal."""

    type: Literal["delegated"] = "delegated"
    conversation: str
    call: str
    role: str
    text: str
    people: tuple[Person, ...]
    place: Place
    denied: tuple[Denial, ...] = ()


class Returned(Stamped):
    """A subagent's report, in its parent's journal."""

    type: Literal["returned"] = "returned"
    call: str
    ok: bool
    text: str
    tokens: int = 0
    denied: tuple[Denial, ...] = ()
    halts_turn: bool = False  # one of its calls would have, in the parent's turn


class Finished(Stamped):
    type: Literal["finished"] = "finished"
    call: str
    outcome: Outcome
    text: str
    read_only: bool = False
    rule: int | None = None  # when the result is the policy's own verdict
    structured: bool = False
    cut: bool = False
    said: int = 0  # the position of the message that answered a question
    shares: str = ""  # the call whose whole output goes to the thread as a file
    whole: str = Field(default="", exclude=True)
    saved: Json | None = Field(default=None, exclude=True)  # a new tool


class Ended(Stamped):
    """A request ends without an answer from the model."""

    type: Literal["ended"] = "ended"
    text: str
    model_failed: bool = False
    usage: Usage = Usage()


FromBot = Said | Voted | Dismissed | Switched | Stopped | Chose | Posted | Redraw
OfModel = Heard | Replied | Aside | Retried | Compacted | Ended
OfCalls = Commanded | Previewing | Previewed | Asked | Escalated | Edited | Held | Started | Paused | Finished
OfOthers = Objected | Announced | Suspended | Delegated | Returned
Event = Arrival | FromBot | OfModel | OfCalls | OfOthers
Spending = Replied | Aside | Retried | Compacted | Ended

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def encode(event: Event) -> bytes:
    fields = {"type": event.type} | event.model_dump(exclude_defaults=True)
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def decode(stored: bytes) -> Event:
    # Redis writes the version first. It is read alone, since a newer event may not parse.
    if (version := int(stored[len(b'{"v":') : stored.index(b",")])) > FORMAT_VERSION:
        raise NewerFormat(version)
    return _EVENT.validate_json(stored)
