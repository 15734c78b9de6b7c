"""Everything that can happen in a conversation, and its stored form.

A field that has its default value is not stored, so a default here is part of the format. An excluded
field is stored beside the journal, in the same append: see `nod.store.effects`.
"""

import json
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_origin

from pydantic import Field, TypeAdapter
from pydantic.fields import FieldInfo

from nod.conversation.alerts import Alert, Silence
from nod.conversation.origin import SLACK, Origin
from nod.conversation.turns import Reply, Usage
from nod.conversation.values import (
    Binding,
    CallRef,
    ChannelItem,
    CheckVerdict,
    Client,
    Definition,
    File,
    FileRef,
    Guard,
    Id,
    Invocation,
    Masked,
    Note,
    Permit,
    Person,
    Picture,
    Place,
    Preview,
    Reading,
    Record,
    Shown,
    Step,
    Terms,
    UndoTask,
    Verbatim,
)
from nod.data import UNRANKED, Data, Json
from nod.errors import SetupError
from nod.masking import mask_json

D = TypeVar("D", bound=Data)

FORMAT_VERSION = 3

Outcome = Literal["ok", "failed", "unknown", "invalid", "denied", "expired", "withdrawn"]

VoteAction = Literal["approve", "deny", "edit", "grant", "break_glass"]
Action = Literal[
    VoteAction,
    "remove",
    "choose",
    "stop",
    "review",
    "undo",
    "keep",
    "retry",
    "revoke",
    "acknowledge",
    "release",
    "investigate",
    "save",
    "silence",
    "right",
    "wrong",
]


class NewerFormat(SetupError):
    def __init__(self, version: int) -> None:
        super().__init__(
            f"Redis holds data of format {version}, written by a newer Nod; this one knows format "
            f"{FORMAT_VERSION}. The data is untouched. Upgrade Nod."
        )


class Stamped(Data):
    """Redis writes these two as it stores the event, so that all processes share one clock."""

    v: int = Field(default=FORMAT_VERSION, exclude=True)
    at: float = 0


# Stored by a listener, before the sender is acknowledged. Nothing in them is trusted yet.


class Received(Stamped):
    type: Literal["received"] = "received"
    id: Id
    user: Id
    place: Verbatim[Place]
    text: Masked[str]
    origin: Verbatim[Origin] = SLACK
    ts: Id = ""
    files: Masked[tuple[FileRef, ...]] = ()
    attached: Masked[str] = ""  # what the message holds besides its text: a forwarded message, a table
    forwards: Verbatim[tuple[Place, ...]] = ()  # the threads of the messages there that Nod may have written
    shortcut: bool = False  # asked from a message's menu, which leaves no trace in the thread
    addressed: bool = True  # false for a plain reply in the thread
    holds_for: int = 0  # seconds for which a request for the freeze acts as one, unless it is verified sooner
    missed: bool = False  # It was found in the history after an outage.
    late: bool = False  # It was sent so long before it arrived that it may start nothing.

    @property
    def sent_at(self) -> float:
        """Slack retries a message for minutes."""
        return min(self.at, float(self.ts)) if self.ts else self.at


class Tapped(Stamped):
    type: Literal["tapped"] = "tapped"
    id: Id
    user: Id
    place: Verbatim[Place]
    approval: Id  # for a choice, a lock's release or a stop, the call
    action: Action
    note: Masked[str] = ""  # for a choice, its number; for breaking the glass, the reason
    arguments: Masked[Json] = Field(default_factory=dict)
    saw_all: bool = True  # false for an edit whose form said that it is no vote


Arrival = Received | Tapped


# Stored by a listener too, but trusted: the sender has shown its secret.


class Triggered(Stamped):
    """An alert or a schedule begins a request that no person stands behind."""

    type: Literal["triggered"] = "triggered"
    trigger: Id
    place: Verbatim[Place]
    prompt: Masked[str]
    title: Masked[str]
    tools: Verbatim[tuple[str, ...]] = ("*",)
    summary: Masked[str] = ""
    material: Masked[str] = ""
    topic: Id = ""  # the same for every episode of an alert
    count: int = 1  # Format 2 stored this in place of the alerts.
    alerts: Masked[tuple[Alert, ...]] = ()
    stale_after: float = 0
    can_silence: bool = False
    resolves: bool = True  # Its sender says when it is over.
    held: Masked[str] = ""  # why it waits for someone to ask for it
    storm: Id = ""  # the conversation that lists it meanwhile
    due: float = 0  # a schedule's tick
    late: bool = False  # of a tick, or of an alert that is a Slack message
    people: Masked[tuple[Person, ...]] = ()  # who made the schedule
    sources: Verbatim[tuple[str, ...]] = ()  # what their conversation had read

    @property
    def scheduled(self) -> bool:
        return bool(self.due)


class Updated(Stamped):
    """News of an open incident's alerts, which are named by their ids."""

    type: Literal["repeated"] = "repeated"
    count: int = 1  # Format 2 stored this in place of the alerts.
    alerts: Masked[tuple[Alert, ...]] = ()  # those that join, or are no longer stale
    heard: Verbatim[tuple[str, ...]] = ()  # They still fire.
    resolved: Verbatim[tuple[str, ...]] = ()
    # The seconds for which each of those fired, if its sender says.
    lasted: Verbatim[dict[str, float]] = {}  # noqa: RUF012 (pydantic copies it)
    stale: Verbatim[tuple[str, ...]] = ()
    note: Masked[str] = ""  # why those are stale
    replaced: Verbatim[tuple[str, ...]] = ()  # They stood in for alerts that were not known one by one.
    stale_after: float = 0
    material: Masked[str] = ""  # if the model is to hear of it
    worse: bool = False  # An alert that joins is of a worse severity than all that fire.
    unheard: bool = False  # A new kind joins, and the model has been woken too often to hear of it.
    doubted: Masked[tuple[str, ...] | None] = None  # the names of all resolved alerts that may be firing
    silence: Id = ""  # the conversation of a tap on Silence, whose call has ended
    muted: Masked[Silence | None] = None  # by that call, or by one of a subagent or an Undo
    unmuted: bool = False  # The time of its silence has run out.
    labels: Verbatim[dict[str, str] | None] = None  # in a subagent, those that its parent's rules now see

    @property
    def fires(self) -> bool:
        return bool(self.heard) or any(alert.status == "firing" for alert in self.alerts)


class Admitted(Stamped):
    """There is room for the run of an incident that was only listed."""

    type: Literal["admitted"] = "admitted"


class Paged(Stamped):
    """One tier of a trigger's `escalate` is told that an incident needs a person."""

    type: Literal["paged"] = "paged"
    trigger: Id
    tier: int  # from 0
    why: Masked[str]
    to: Verbatim[tuple[str, ...]]  # people and user groups; a rota is stored as whoever was on call
    people: Verbatim[tuple[str, ...]] = ()  # all who are in those
    absent: Verbatim[tuple[str, ...]] = ()  # They are not in the channel, and get a direct message.
    unreachable: Masked[tuple[str, ...]] = ()  # why some of this tier, or of earlier ones, were not told
    partial: bool = False  # Some of this tier could not be read, so the next tier does not wait.
    orphaned: bool = False  # The config had lost the trigger, so this went to the approvers.


class SubagentAsked(Stamped):
    """A subagent of an alert's run has posted a card."""

    type: Literal["subagent_asked"] = "subagent_asked"
    call: Id


class Resolved(Stamped):
    """Every alert of the incident has resolved."""

    type: Literal["resolved"] = "resolved"
    relayed: bool = False  # by a worker, to the subagents


class Listed(Stamped):
    """News of an alert that was not investigated, in the conversation that lists those."""

    type: Literal["listed"] = "listed"
    trigger: Id
    channel: Id
    conversation: Id
    status: Literal["firing", "resolved", "investigated"] = "firing"
    title: Masked[str] = ""
    why: Masked[str] = ""
    rank: int = UNRANKED
    urgent: bool = False  # It is of a top severity.
    # If this is set, the only news is whether a resolved alert may be firing.
    doubted: Verbatim[bool | None] = None

    @property
    def may_fire(self) -> bool:
        return self.status == "firing" or (self.status == "resolved" and bool(self.doubted))

    @property
    def label(self) -> str:
        return f"{self.title} (may be back)" if self.status == "resolved" else self.title


class Skipped(Stamped):
    """A schedule's tick began no run, and its channel is told why."""

    type: Literal["skipped"] = "skipped"
    trigger: Id
    place: Verbatim[Place]
    text: Masked[str]
    to: Verbatim[tuple[str, ...]] = ()  # the people and groups who can put it right


class Called(Stamped):
    """A client asks for one call, which is all that its conversation holds."""

    type: Literal["called"] = "called"
    client: Masked[Client]
    place: Verbatim[Place]
    call: Masked[Invocation]
    finish_within: float
    digest: Id = Field(default="", exclude=True)


class Claimed(Stamped):
    """The client is ready to start its own call."""

    type: Literal["claimed"] = "claimed"
    nonce: Id


class Reported(Stamped):
    """How the client's own call ended, by its own word. It may come after "outcome unknown"."""

    type: Literal["reported"] = "reported"
    client: Id
    ok: bool
    text: Masked[str]
    handed_over: bool = False  # The client passed the call on, and will never learn how it ends.

    @property
    def outcome(self) -> Outcome:
        return "ok" if self.ok else "failed"


class Withdrawn(Stamped):
    type: Literal["withdrawn"] = "withdrawn"
    client: Id
    abandoned: bool = False  # Nod withdrew it, because the client had stopped asking about it.

    @property
    def text(self) -> str:
        why = ", because the client no longer waits for it" if self.abandoned else " by the client"
        return f"Withdrawn{why}. It did not run."


class Restored(Stamped):
    """Stored by `nod restore`. The journal is from a backup, so more may have happened than it says."""

    type: Literal["restored"] = "restored"


# Stored by the bot, once it knows who is speaking. Each settles the arrival that `of` names.


class Verified(Stamped):
    of: Id
    person: Masked[Person]


class Said(Verified):
    type: Literal["said"] = "said"
    text: Masked[str]
    material: Masked[str] = ""  # what others wrote in the thread, and attached text
    pictures: Verbatim[tuple[Picture, ...]] = ()
    by_approver: bool = False
    sources: Verbatim[tuple[str, ...]] = ()  # the kinds of that material


class Voted(Verified):
    """A vote is stored with its outcome, so that no later release can judge it differently."""

    type: Literal["voted"] = "voted"
    refusal: Masked[str] = ""  # why it does not count
    approves: bool = False  # it is the last vote that the card needed
    grants: bool = False  # and all of them chose the grant


class UndoRequested(Verified):
    """Someone taps Undo on a plan that has ended."""

    type: Literal["requested"] = "requested"
    text: Masked[str]
    call: Masked[Invocation]
    undoes: Id  # the plan's card
    journal: Id = ""  # in which it is worked on


class UndoEnded(Stamped):
    type: Literal["undo_ended"] = "undo_ended"
    undoes: Id
    outcomes: Verbatim[tuple[Outcome | None, ...]]  # None stands for an undo that never started.
    text: Masked[str]


class UndoLapsed(Stamped):
    """A plan's card no longer offers Undo."""

    type: Literal["undo_lapsed"] = "undo_lapsed"
    undoes: Id


class Drafted(Verified):
    """Someone asks for a verified plan as a runbook's file."""

    type: Literal["drafted"] = "drafted"
    file: Masked[File]


class TrustChanged(Stamped):
    """A runbook has earned trust or lost it. This notice is all that its conversation holds."""

    type: Literal["trust_changed"] = "trust_changed"
    runbook: Id
    place: Verbatim[Place]
    text: Masked[str]


class HoldDecided(Verified):
    """The tap says whether a plan on hold is kept, undone or checked again."""

    type: Literal["hold_decided"] = "hold_decided"


class Investigated(Verified):
    """Someone asks for an incident's run: its first, if it was only listed, or another."""

    type: Literal["investigated"] = "investigated"


class Owned(Verified):
    """Someone acknowledges an incident. Without `of`, they have acted on the card of one of its subagents."""

    type: Literal["owned"] = "owned"
    approves: bool = False  # A subagent's card was approved.
    of: Id = ""


class SilenceRequested(Verified):
    """Someone taps Silence. A copy without `of` begins a conversation for the call, which so waits behind no card.

    Each of the two names the other's conversation.
    """

    type: Literal["silence_requested"] = "silence_requested"
    conversation: Id
    place: Verbatim[Place]
    call: Masked[Invocation]
    alert: Masked[dict[str, str]] = Field(default_factory=dict)  # the labels that the firing alerts share


class Rated(Verified):
    """Someone says whether the conclusion of an alert's run was right."""

    type: Literal["rated"] = "rated"
    conclusion: Id  # the position of that answer
    right: bool


class Revoked(Verified):
    """Someone ends the grant on the card that they tapped."""

    type: Literal["revoked"] = "revoked"


class Acknowledged(Verified):
    """Another approver has looked at a call for which the glass was broken."""

    type: Literal["acknowledged"] = "acknowledged"


class Released(Verified):
    """An approver frees a lock that a call of unknown outcome still held."""

    type: Literal["released"] = "released"
    lock: Id
    holder: Verbatim[CallRef]


class Removed(Verified):
    """A note is forgotten, or a schedule cancelled."""

    type: Literal["removed"] = "removed"
    item: Masked[ChannelItem]


class Reviewed(Verified):
    """Someone was shown the whole of a call that is too long for its card."""

    type: Literal["reviewed"] = "reviewed"


class FreezeChanged(Verified):
    """An approver turns the freeze on or off, for every conversation."""

    type: Literal["switched"] = "switched"
    frozen: bool


class Stopped(Verified):
    type: Literal["stopped"] = "stopped"
    of: Id = ""  # empty in a subagent's journal


class Chose(Verified):
    type: Literal["chose"] = "chose"


class HandledByBot(Stamped):
    """The bot has dealt with an arrival by itself, or refused it."""

    type: Literal["dismissed"] = "dismissed"
    of: Id
    answer: Masked[str] = ""  # shown to that person alone
    items: Masked[tuple[ChannelItem, ...]] = ()  # listed below it, each with a button that removes it
    missed: bool = False  # The message came too late, and its thread is told so.


class Unverified(Stamped):
    """Slack does not answer the bot's questions about an arrival, and all that follows it waits."""

    type: Literal["unverified"] = "unverified"
    of: Id


class Reverified(Stamped):
    """The bot has looked again at those who made or steered the request."""

    type: Literal["reverified"] = "reverified"
    people: Masked[tuple[Person, ...]] = ()  # with the groups that they are in now
    barred: Masked[tuple[Person, ...]] = ()  # They may no longer use Nod there, or that cannot be told.


class Posted(Stamped):
    """A card's link, stored only when there are hooks or a client to tell."""

    type: Literal["posted"] = "posted"
    approval: Id
    link: Id


class Redraw(Stamped):
    """A message in Slack may no longer be what the journal says it should be."""

    type: Literal["redraw"] = "redraw"
    message: Id


# Stored by a worker.


class Heard(Stamped):
    """The first `count` waiting messages join the history, and begin a request if none is under way."""

    type: Literal["heard"] = "heard"
    count: int
    only_people: bool = False  # An alert among them is passed over, and keeps waiting.
    prompt: Id
    hooked: bool = False
    notes: Masked[tuple[Note, ...] | None] = None  # the channel's, if the history does not hold just these
    briefing: Masked[str] = ""  # for an alert's run: what else fires, and what has just been changed
    notice: Masked[str] = ""  # It tells the thread which files of instructions the model goes without.


class Commanded(Stamped):
    """The first waiting message is a call, typed out."""

    type: Literal["commanded"] = "commanded"
    tool: Id
    arguments: Masked[Json] = Field(default_factory=dict)
    unreadable: Masked[str] = ""
    hooked: bool = False


class Prepared(Stamped):
    """Nod makes calls of its own for an alert, before the model is asked."""

    type: Literal["prepared"] = "prepared"
    calls: Masked[tuple[Invocation, ...]]
    purpose: Literal["runbook", "evidence"]
    notice: Masked[str] = ""  # what people and the model must know about those calls


class Replied(Stamped):
    type: Literal["replied"] = "replied"
    reply: Masked[Reply]

    @property
    def usage(self) -> Usage:
        return self.reply.usage


class SideAnswer(Stamped):
    """The answer to a message that came while a call, or the model, was waited for."""

    type: Literal["aside"] = "aside"
    said: int  # that message's position
    text: Masked[str]
    usage: Verbatim[Usage] = Usage()


class SideCallsRequested(Stamped):
    """To answer a side question, the model makes calls of its own."""

    type: Literal["consulted"] = "consulted"
    said: int
    reply: Masked[Reply]

    @property
    def usage(self) -> Usage:
        return self.reply.usage


class Retried(Stamped):
    """An attempt at a reply gave nothing usable, and another follows."""

    type: Literal["retried"] = "retried"
    cause: Literal["transient", "cap", "correction", "reasoning", "overflow", "pictures", "fallback"]
    # The provider asked for patience: in its answer to this attempt, or to another run, so that none was made.
    busy: Literal["", "answered", "held"] = ""
    detail: Masked[str] = ""  # the model reads it if the cause is a correction
    until: float = 0
    notice: Masked[str] = ""
    usage: Verbatim[Usage] = Usage()


class Compacted(Stamped):
    """A summary takes the place of the history's first `count` turns."""

    type: Literal["compacted"] = "compacted"
    count: int
    summary: Masked[str]
    usage: Verbatim[Usage] = Usage()


class Planned(Stamped):
    """Each step of a plan, and each undo, becomes a call."""

    type: Literal["planned"] = "planned"
    call: Id
    title: Masked[str]
    steps: Masked[tuple[Step, ...]]
    lone: bool = False
    why: Masked[str] = ""  # It needs a card for this reason, whatever the rules say.
    with_trials: bool = True  # Before format 3, no check was tried beforehand.
    version: Id = ""  # of the runbook that it comes from
    params: Masked[Json] = Field(default_factory=dict)  # that runbook's, with their defaults
    without_alert: bool = False  # That runbook's last step, until_resolved, is left out.


class Probing(Stamped):
    """Each check of a plan is to be tried once before the plan starts."""

    type: Literal["probing"] = "probing"
    call: Id


class UndoChanged(Stamped):
    """Just before a step, its tool has computed another undo than the plan has."""

    type: Literal["undo_changed"] = "undo_changed"
    call: Id
    undo: Masked[Invocation | None] = None
    why: Masked[str] = ""  # The step needs a card for this reason, whatever the rules say.


class Checked(Stamped):
    """A plan's check has not passed yet, and is repeated."""

    type: Literal["checked"] = "checked"
    call: Id
    text: Masked[str]
    again_at: float
    verdict: CheckVerdict = "false"
    true_since: float = 0
    series: Masked[tuple[str, ...]] = ()  # as in its reading, if no earlier one had any


class Covered(Stamped):
    """A call starts or ends under a grant. It goes to the journal that holds the grant's card."""

    type: Literal["covered"] = "covered"
    approval: Id
    name: Id  # of the call: its conversation and its id
    arguments: Masked[Json]
    outcome: Verbatim[Outcome | None] = None


class Lapsed(Stamped):
    """A grant's time is up, or what it was given for has changed."""

    type: Literal["lapsed"] = "lapsed"
    approval: Id
    why: Masked[str]


class Queued(Stamped):
    """A call waits for a lock."""

    type: Literal["queued"] = "queued"
    call: Id
    lock: Id
    holder: Verbatim[CallRef]  # or, while the lock is free, the call whose turn it is
    calls_approvers: bool = False  # They are told that only they can release it.


class Previewing(Stamped):
    """Stored first, so that a preview which kills its worker is not run for ever."""

    type: Literal["previewing"] = "previewing"
    calls: Verbatim[tuple[str, ...]]


class Previewed(Stamped):
    """The previews of these calls ended without killing their worker."""

    type: Literal["previewed"] = "previewed"
    calls: Verbatim[tuple[str, ...]]


class Card(Stamped):
    """All that a card shows, so that the bot needs nothing else."""

    type: Verbatim[str]
    id: Id
    call: Id
    definition: Verbatim[Definition]
    arguments: Masked[Json]
    requesters: Masked[tuple[Person, ...]] = ()
    terms: Verbatim[Terms]
    also: Verbatim[tuple[Terms, ...]] = ()  # of other requesters' rules, which the votes must meet too
    rendered: Masked[str] = ""
    why: Masked[str] = ""  # when a condition failed, or the call is asked about a second time
    preview: Verbatim[Preview | None] = None
    difference: Masked[str] = ""  # from the preview that was approved before
    elsewhere: Verbatim[tuple[CallRef, ...]] = ()  # of the same call: where it waits, and its latest start
    steps: Masked[tuple[Shown, ...]] = ()  # of a plan, its undos included
    step_tools: Verbatim[tuple[Definition, ...]] = ()
    client: Masked[Client | None] = None
    record: Verbatim[Record | None] = None  # of a runbook
    edit_counts: bool = False  # the edit that led to this card is its first vote
    approved: bool = False  # and the only one that it needs


class Asked(Card):
    type: Literal["asked"] = "asked"


class OnHold(Card):
    """A plan's check cannot tell, so a person must say what becomes of the steps that are in effect."""

    type: Literal["on_hold"] = "on_hold"
    check: Id


class Receipt(Card):
    """A plan starts with no card. This shows it in the thread, and later offers Undo."""

    type: Literal["receipt"] = "receipt"


class Escalated(Stamped):
    type: Literal["escalated"] = "escalated"
    approval: Id


class Edited(Stamped):
    """A worker has judged the arguments that an approver typed."""

    type: Literal["edited"] = "edited"
    approval: Id
    refusal: Masked[str] = ""


class Held(Stamped):
    """A call may start, but Nod is frozen."""

    type: Literal["held"] = "held"
    call: Id
    by: Id


class Deferred(Stamped):
    """A worker lacks the tool as it was offered, as in a rolling deploy, and leaves the call to another."""

    type: Literal["deferred"] = "deferred"
    call: Id
    until: float


class Stalled(Stamped):
    """A call may start, but too few of Redis's replicas answer, or its requesters cannot be verified again."""

    type: Literal["stalled"] = "stalled"
    call: Id
    on: Literal["replicas", "slack"] = "replicas"


class Reverifying(Stamped):
    """A call may start once the bot has verified its requesters again."""

    type: Literal["reverifying"] = "reverifying"


class Cleared(Stamped):
    """The rules allow a client's own call, so the client may ask to start it."""

    type: Literal["cleared"] = "cleared"
    call: Id


class Started(Stamped):
    type: Literal["started"] = "started"
    call: Id
    permit: Verbatim[Permit | None] = None  # format 1 named none
    rule: int = 0
    repeatable: bool = False
    nonce: Id = ""  # under which a client runs it
    step_tools: Verbatim[tuple[Definition, ...]] = ()  # those with defaults, if no card shows them
    stale_check: bool = False  # Its tool would now bring another check than its plan has.
    fingerprint: Id = Field(default="", exclude=True)  # if other conversations should know of it
    earn: int = Field(default=0, exclude=True)  # the streak that would waive this runbook's card
    replicas: int = Field(default=0, exclude=True)  # that must hold this event before the call runs


class Paused(Stamped):
    """A script has come to a call of another tool."""

    type: Literal["paused"] = "paused"
    call: Id
    tool: Masked[str]
    arguments: Masked[Json]
    snapshot: Verbatim[str] = Field(default="", exclude=True)


class Objected(Stamped):
    """A hook refuses a call, or makes it ask."""

    type: Literal["objected"] = "objected"
    call: Id
    action: Literal["ask", "deny"]
    reason: Masked[str]


class Announced(Stamped):
    """The hooks have been told of the first `count` events in their queue."""

    type: Literal["announced"] = "announced"
    count: int


class Suspended(Stamped):
    """A call waits for a subagent, for the answer to a question, or just for a time."""

    type: Literal["suspended"] = "suspended"
    call: Id
    until: float = 0
    text: Masked[str] = ""  # the task or the question
    choices: Masked[tuple[str, ...]] = ()
    child: Id = ""
    role: Id = ""


class Delegated(Stamped):
    """The first event in a subagent's journal."""

    type: Literal["delegated"] = "delegated"
    conversation: Id
    call: Id
    role: Id
    text: Masked[str]
    people: Masked[tuple[Person, ...]]
    place: Verbatim[Place]
    origin: Verbatim[Origin] = SLACK
    tools: Verbatim[tuple[str, ...]] = ("*",)
    sources: Verbatim[tuple[str, ...]] = ()
    denied: Masked[tuple[Invocation, ...]] = ()
    alert: Masked[dict[str, str]] = Field(default_factory=dict)
    in_incident: bool = False  # its thread is an incident's
    restored: bool = False  # the parent's request is from a backup
    undo: Masked[UndoTask | None] = None  # With this, it is no subagent's journal, but that of a tap on Undo.


class SubagentDenied(Stamped):
    """A subagent's call was denied. Its parent and its siblings learn of that at once."""

    type: Literal["subagent_denied"] = "subagent_denied"
    call: Masked[Invocation]


class SubagentUndoing(Stamped):
    """The Undo of a subagent's plan has begun or ended. Meanwhile, a stop in the thread must reach it."""

    type: Literal["subagent_undoing"] = "subagent_undoing"
    journal: Id
    ended: bool = False


class Returned(Stamped):
    """A subagent's report, in its parent's journal."""

    type: Literal["returned"] = "returned"
    call: Id
    ok: bool
    text: Masked[str]
    tokens: int = 0
    denied: Masked[tuple[Invocation, ...]] = ()
    people: Masked[tuple[Person, ...]] = ()  # whose edits or notes the subagent read
    sources: Verbatim[tuple[str, ...]] = ()
    halts_turn: bool = False  # one of its calls would have, in the parent's turn
    changed: bool = False  # One of its calls may have begun a fix.
    unknown: Masked[tuple[Invocation, ...]] = ()  # its calls whose outcome is unknown


class Finished(Stamped):
    type: Literal["finished"] = "finished"
    call: Id
    outcome: Outcome
    text: Masked[str]
    read_only: bool = False
    rule: int | None = None  # when the result is the policy's own verdict
    explained: bool = False  # That rule gives a reason, which the thread is shown.
    structured: bool = False
    cut: bool = False
    partial: bool = False  # The call failed, but a part of its change is in effect.
    untried: bool = False  # Its change is saved, but nothing runs it yet.
    muted: Masked[Silence | None] = None
    reading: Masked[Reading | None] = None  # of a check
    verified: bool = False  # A check of this plan that was false became true.
    gives: Masked[Json] = Field(default_factory=dict)  # what a runbook takes from this step's result
    bound: Masked[tuple[Binding, ...]] = ()  # the calls that now have all their values
    ended_at: float = 0  # when a step's tool returned, which is earlier than `at` if Redis was away
    sources: Verbatim[tuple[str, ...]] = ()  # of the other conversations that it quotes
    said: int = 0  # the position of the message that answered a question
    shares: Id = ""  # the call whose whole output goes to the thread as a file
    files: Masked[tuple[File, ...]] = ()  # for the thread
    whole: Verbatim[str] = Field(default="", exclude=True)  # masked as the tool wrote it
    saved: Verbatim[Json | None] = Field(default=None, exclude=True)  # a new tool, exactly as approved
    keeps: Masked[ChannelItem | None] = Field(default=None, exclude=True)
    guards: Verbatim[tuple[Guard, ...]] = Field(default=(), exclude=True)  # what its keeping relies on


class Ended(Stamped):
    """A request ends without an answer from the model."""

    type: Literal["ended"] = "ended"
    text: Masked[str]
    model_failed: bool = False
    usage: Verbatim[Usage] = Usage()


Obstacle = Held | Queued | Stalled | Deferred
Spending = Replied | SideAnswer | SideCallsRequested | Retried | Compacted | Ended

MessageEvent = (
    Arrival
    | Said
    | HandledByBot
    | Stopped
    | FreezeChanged
    | Removed
    | Redraw
    | Unverified
    | Reverifying
    | Reverified
)
ModelEvent = Heard | Commanded | Prepared | Spending
CardEvent = Asked | Voted | Reviewed | Escalated | Edited | Acknowledged | Posted
CallEvent = (
    Previewing | Previewed | Objected | Obstacle | Released | Started | Paused | Suspended | Chose | Finished
)
PlanEvent = (
    Planned | Probing | UndoChanged | Checked | OnHold | HoldDecided | Receipt | Drafted | TrustChanged
)
UndoEvent = UndoRequested | UndoEnded | UndoLapsed
GrantEvent = Covered | Lapsed | Revoked
EscalationEvent = Paged | Owned | SubagentAsked
TriggerEvent = (
    Triggered
    | Skipped
    | Updated
    | Resolved
    | Listed
    | Investigated
    | Admitted
    | SilenceRequested
    | Rated
    | EscalationEvent
)
ClientEvent = Called | Cleared | Claimed | Reported | Withdrawn
SubagentEvent = Delegated | SubagentDenied | SubagentUndoing | Returned
FeatureEvent = PlanEvent | UndoEvent | GrantEvent | TriggerEvent | ClientEvent | SubagentEvent
Event = MessageEvent | ModelEvent | CardEvent | CallEvent | FeatureEvent | Announced | Restored

_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def encode(event: Event) -> bytes:
    fields = {"type": event.type} | event.model_dump(exclude_defaults=True)
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def decode(stored: bytes) -> Event:
    """A field that this release does not know is an error."""
    # Redis writes the version first. It is read alone, since a newer event may not parse.
    if (version := int(stored[len(b'{"v":') : stored.index(b",")])) > FORMAT_VERSION:
        raise NewerFormat(version)
    return _EVENT.validate_json(stored)


def masked(value: D) -> D:
    """Every event passes through here on its way into the journal."""
    kind: Any = type(value)
    return value.model_copy(update={name: _masked(getattr(value, name)) for name in _masked_fields(kind)})


@cache
def _masked_fields(kind: type[Data]) -> list[str]:
    return [name for name, field in kind.model_fields.items() if may_hold_secret(field)]


def may_hold_secret(field: FieldInfo) -> bool:
    plain = field.annotation in (int, float, bool, int | None) or get_origin(field.annotation) is Literal
    return not plain and "verbatim" not in field.metadata


def _masked(value: object) -> object:
    match value:
        case Reply():  # thinking is signed, and so cannot be altered: a reply that holds a secret loses it
            whole = value.model_dump(mode="json", include={"text", "calls", "raw"})
            clean = mask_json(whole)
            return (
                value if clean == whole else Reply.model_validate(value.model_dump() | clean | {"raw": None})
            )
        case Data():
            return masked(value)
        case tuple():
            return tuple(map(_masked, value))
    return mask_json(value)
