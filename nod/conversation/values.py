"""The values that events are made of."""

import json
from collections.abc import Collection
from hashlib import sha256
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from nod.arguments import with_defaults, with_whole_numbers
from nod.conversation.origin import SLACK, TERMINAL, Origin
from nod.data import Data, Json
from nod.terminal import without_escapes

T = TypeVar("T")

UNKNOWN_SOURCES = "(unknown)"  # It stands for those of a quoted conversation that can no longer be read.

# Secrets are masked in every stored field but a Verbatim one, which must stay exactly as it is.
Masked = Annotated[T, "masked"]
Verbatim = Annotated[T, "verbatim"]
Id = Verbatim[str]

Side = Literal["bot", "worker"]
SIDES: tuple[Side, ...] = ("bot", "worker")


class Person(Data):
    """A verified person, or a trigger or client in a requester's place. A group in neither list is unknown."""

    id: Id
    name: Masked[str] = ""
    groups: Verbatim[tuple[str, ...]] = ()
    not_in: Verbatim[tuple[str, ...]] = ()

    @property
    def origin(self) -> Origin:
        return Origin.of(self.id)

    @property
    def stands_in(self) -> bool:
        """The person in `nod chat`, which has a Redis of its own, stands in for every approver."""
        return self.id == TERMINAL

    def among(self, ids: Collection[str]) -> bool:
        return self.id in ids or any(group in ids for group in self.groups) or self.stands_in


class Place(Data):
    """Where replies go."""

    channel: Id
    thread: Id = ""  # empty for a slash command, whose thread the bot has yet to start


class FileRef(Data):
    """An attachment, as Slack's event names it."""

    id: Id
    name: Masked[str] = ""
    mimetype: Id = ""
    size: int = 0
    url: Id = ""


class Picture(Data):
    id: Id
    media_type: Id
    data: Verbatim[str] = Field(default="", exclude=True)  # Base64


class File(Picture):
    """What a tool returned besides text. It is stored as a picture is, whether or not it is one."""

    name: Masked[str]
    title: Masked[str] = ""
    size: int
    for_model: bool = False  # an image that providers accept


class ToolSpec(Data):
    name: str
    description: str
    parameters: Json


class Invocation(Data):
    """A tool with its arguments."""

    tool: Masked[str]
    arguments: Masked[Json]


class Definition(Data):
    """All that decides what a call does. An approval holds only while this stays the same."""

    spec: ToolSpec
    implementation: str  # a command's template and environment, or a digest of a function's source

    def same_as(self, other: "Definition | None") -> bool:
        """Also compares the stored text, because a default of NaN is not equal to itself."""
        return other is not None and (self == other or self.model_dump_json() == other.model_dump_json())

    def with_defaults(self, arguments: Json) -> Json:
        return with_defaults(self.spec.parameters, arguments)

    def fingerprint(self, arguments: Json, ignoring: Collection[str] = ()) -> str:
        """Two calls that do the same have the same fingerprint, wherever they are made."""
        whole = with_whole_numbers(self.with_defaults(arguments))
        kept = {name: value for name, value in whole.items() if name not in ignoring}
        return sha256(json.dumps([self.spec.name, kept], sort_keys=True).encode()).hexdigest()[:32]

    def is_call(self, other: Invocation, arguments: Json) -> bool:
        """Whether `other` is the call of this tool with these arguments."""
        return other.tool == self.spec.name and self.fingerprint(other.arguments) == self.fingerprint(
            arguments
        )


class Preview(Data):
    """What a dry run of a call showed."""

    ok: bool
    text: str  # masked, without its ignored lines, and cut to size
    digest: str  # of the same text before the cut

    def shows_same_as(self, earlier: "Preview") -> bool:
        """One that was stored in format 1 may still have a terminal's colours, which are no change."""
        return self.digest == earlier.digest or self.text == without_escapes(earlier.text) != earlier.text


class Client(Data):
    """A client, and what it says of its call. Only the name is verified."""

    name: Id
    run_by: Literal["nod", "client"] = "nod"
    reason: Masked[str] = ""
    preview: Masked[str] = ""


class Templates(Data):
    """The parts of a runbook's call that take a value from an earlier step, as its file has them."""

    arguments: Masked[Json]
    until: Masked[str] = ""


class Binding(Data):
    """Those parts, once the earlier steps have run."""

    call: Id
    arguments: Masked[Json] = Field(default_factory=dict)
    until: Masked[str] = ""
    in_words: Masked[str] = ""  # what `until` means, if a tool's own check says so
    missing: Masked[str] = ""  # why the call can never run


class Record(Data):
    """How this version of a runbook has done."""

    runs: int = 0
    verified: int = 0
    streak: int = 0  # of the latest runs, which is what `earn` reads
    last_at: float = 0  # of the latest verified run


class Step(Invocation):
    """A step of a plan. With `until` it is a check, which is repeated."""

    undo: Masked[Invocation | None] = None
    until: Masked[str] = ""
    in_words: Masked[str] = ""  # what `until` means, if a tool's own check says so
    within: float = 0
    every: float = 0
    lasts: float | None = None  # how long it must stay true
    on_error: Literal["hold", "undo"] = "hold"
    until_resolved: bool = False
    own_check: bool = False  # An earlier step's tool brought this check.
    own_undo: bool = False  # Its tool computed its undo, or that there is none.
    name: Id = ""  # by which a runbook's later steps take values from its result
    later: Masked[Templates | None] = None
    undo_later: Masked[Templates | None] = None

    @property
    def is_check(self) -> bool:
        return bool(self.until or self.until_resolved)


CheckVerdict = Literal["true", "false", "unknown"]


class Reading(Data):
    """What one try of a check found."""

    verdict: CheckVerdict
    text: Masked[str]
    malformed: bool = False  # No later try could do better.
    series: Masked[tuple[str, ...]] = ()  # for each in the answer, the labels that a successor would share
    early: bool = False  # The alerts had resolved before the change that it checks began.
    late: bool = False  # It is of a time when someone else may have made the fix.


class Target(Data):
    """Calls of this tool that have all of these arguments change what a step has changed."""

    tool: Id
    marks: Verbatim[tuple[str, ...]]
    since: float


class UndoTask(Data):
    """What a tap on Undo asks for."""

    call: Masked[Invocation]
    card: Id
    since: float  # when the plan ended
    targets: Verbatim[tuple[Target, ...]]  # of the steps that it undoes
    locks: Verbatim[tuple[str, ...]]  # that the plan held
    thread: Id  # the thread's own conversation, which is not the plan's if a subagent made it
    hooked: bool = False
    runbook: Id = ""
    runbook_call: Masked[Invocation | None] = None  # with its defaults, for the rules that name it
    fingerprints: Verbatim[tuple[str, ...]] = ()  # of each undo with its defaults, if those are known


class CallRef(Data):
    """A call as other conversations may know it: because it is the same as one of theirs, or holds a lock."""

    conversation: str
    call: str
    tool: str
    place: Place
    at: float
    status: Literal["waiting", "started", "unknown", "set_aside"]
    title: str = Field(default="", exclude_if=lambda title: not title)  # A guard compares the stored text.
    grade: str = Field(default="", exclude_if=lambda grade: not grade)  # of the alerts that it was made for

    @property
    def releasable(self) -> bool:
        """Nothing but an approver would ever free a lock that it holds."""
        return self.status in ("unknown", "set_aside")


class Waiter(Data):
    """A call's place in the queue for locks."""

    call: CallRef  # Its time is when it first had to wait.
    locks: tuple[str, ...]
    until: float  # It is passed over unless it has looked again by then.


class Note(Data):
    """What a channel has had Nod remember."""

    kind: Literal["note"] = "note"
    id: Id
    channel: Id
    text: Masked[str]
    author: Masked[Person]
    at: float


class Schedule(Data):
    """A request that is made again and again."""

    kind: Literal["schedule"] = "schedule"
    id: Id
    channel: Id
    text: Masked[str]
    author: Masked[Person]
    at: float
    cron: Id
    timezone: Id
    people: Masked[tuple[Person, ...]] = ()  # all who shaped it; they count as requesters of each run
    tools: Verbatim[tuple[str, ...]] = ("*",)
    sources: Verbatim[tuple[str, ...]] = ()  # what the conversation that made it had read


ChannelItem = Note | Schedule


class Shown(Data):
    """What a card shows of one call, besides its tool and arguments."""

    call: Id
    rendered: Masked[str] = ""
    preview: Verbatim[Preview | None] = None
    elsewhere: Verbatim[tuple[CallRef, ...]] = ()
    rule: int = 0
    asks: bool = True  # false for a step that the rules allow


class Facts(Data):
    """All that a rule may see about a call. The audit trail keeps it with the verdict."""

    tool: str
    arguments: Json
    requesters: tuple[Person, ...]  # the author of the latest instruction first
    channel: str
    at: float
    origin: Origin = SLACK  # of the request; each requester also has their own
    sources: tuple[str, ...] = ()  # what the conversation has read
    runbook: str = ""  # of which it is a step or an undo
    alert: dict[str, str] = Field(default_factory=dict)
    unknown: tuple[str, ...] = ()  # the arguments that wait for an earlier step's result


class GrantTerms(Data):
    seconds: float
    uses: int
    any: tuple[str, ...] = ()  # the arguments that may differ
    rule: str  # a digest, since a grant ends when its rule changes


class Terms(Data):
    """What a rule demands before a call may run."""

    approvers: tuple[str, ...]
    rule: int = 0  # its place in the config, from 1; 0 when no rule matched
    quorum: int = 1
    self_approve: bool = True
    expires: float = 86400
    start_within: float = 600
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()
    channel: str | None = None
    notify: bool = False
    break_glass: tuple[str, ...] = ()
    grant: GrantTerms | None = None

    def deciders(self, escalated: bool) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.approvers, *self.escalate_to))) if escalated else self.approvers


class Guard(Data):
    """A condition on shared state, which Redis checks inside the append that relies on it."""

    subject: Literal[
        "freeze",
        "time",
        "exists",
        "journal",
        "tick",
        "schedule",
        "lock",
        "waiters",
        "items",
        "changed",
        "calls",
        "start",
        "seen",
        "thread",
        "incident",
        "runs",
        "storm",
        "call",
        "limit",
        "record",
        "restore",
        "told",
    ]
    name: str = ""  # which one, where there are many
    expected: str = ""  # what must be found there; for the time, the moment that must not have come


class Allowance(Data):
    """The `limit` and `earn` of an allow rule."""

    rule: int
    name: str  # under which its uses are counted
    uses: int = 0
    per: float = 0
    earn: int = 0


class Permit(Data):
    """Why a call may start."""

    kind: Literal["rule", "votes", "plan", "grant", "break_glass"]
    approval: str = ""  # the card that was approved
    until: float = 0
    locks: tuple[str, ...] = ()  # taken as it starts
    allowances: tuple[Allowance, ...] = ()  # drawn on as it starts
    guards: tuple[Guard, ...] = Field(default=(), exclude=True)
