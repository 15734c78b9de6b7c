"""What has happened, as the oracle reads it from the stored JSON. It does not use Nod's fold."""

import re
from dataclasses import dataclass, field

from tests.stateful.oracle.rules import BUILT_IN, in_full, is_person
from tests.stateful.runbooks import RUNBOOKS

MARK = re.compile(r"\[\[\d+]]")
REQUESTS_REMEMBERED = 3


@dataclass(eq=False)
class Words:
    """A marked text: a message, a note, an edit, an alert or a schedule's prompt."""

    authors: set
    quotes: bool = False  # It quotes someone else's message.
    since: int = 0  # How many of the thread's requests had ended when it was stored.
    read_in: int | None = None  # And when the model first read it.
    owed: bool = False  # It is a message that Nod has accepted, and has neither read nor dropped at a stop.
    barred: int | None = None  # The version of [access] that did not admit it.


@dataclass(eq=False)
class Thread:
    id: str
    channel: str = ""
    ts: str = ""
    length: int = 0
    last_at: float = 0
    requests: int = 0  # That have ended.
    busy: bool = False
    stopped: bool = False  # The request in hand.
    client: bool = False
    trigger: str = ""
    has_alert: bool = False
    tick_dropped: bool = False  # Someone said stop before its first request began.
    parent: "Call | None" = None
    arrivals: dict = field(default_factory=dict)
    words: dict = field(default_factory=dict)  # By mark.
    undo_by: set = field(default_factory=set)  # In the journal of a tap on Undo, the requesters.
    silence_by: str = ""  # In the journal of a tap on Silence, who tapped,
    silence_of: "Thread | None" = None  # and on which incident.
    calls: dict = field(default_factory=dict)
    denied: list = field(default_factory=list)  # The calls that people have denied in this request.
    sources: set = field(default_factory=set)

    @property
    def root(self):
        return self.parent.thread if self.parent else self


@dataclass(eq=False)
class Call:
    thread: Thread
    id: str
    tool: str
    arguments: dict
    requesters: set
    earlier: list  # In its turn.
    ends_request: bool = False
    plan: "Call | None" = None
    steps: list = field(default_factory=list)
    undo: "Call | None" = None
    undoes: "Call | None" = None
    written: dict = field(default_factory=dict)  # A step, as its plan lists it.
    from_tool: bool = False  # It is an undo or a check that a step's tool brought.
    trial_of: "Call | None" = None
    trial: "Call | None" = None  # A check's latest try before its plan started.
    readings: list = field(
        default_factory=list
    )  # A check's tries since its last hold: when, and what was so.
    hold: "Hold | None" = None  # A check's latest.
    listed_at: float = 0  # When a plan's steps were last listed.
    undo_journals: list = field(default_factory=list)  # A plan has one for each tap on Undo.
    made_by: str = "a model"
    card: "Card | None" = None
    receipt: "Card | None" = None  # It shows a plan that needed no card.
    editor: str = ""  # Whose edit has yet to get its card.
    queued: bool = False
    forbidden: str = ""  # Why it must never start from now on.
    starts: list = field(default_factory=list)
    outcome: str = ""
    ended_at: float = 0

    def __str__(self):
        return f"{self.tool} {self.arguments} (call {self.id} of {self.thread.id[:6]})"

    @property
    def until(self):
        """A check's condition."""
        return "resolved" if self.written.get("until_resolved") else self.written.get("until", "")

    @property
    def is_lone(self):
        return bool(self.steps) and self.tool not in BUILT_IN

    @property
    def runbook(self):
        """The runbook that it is a part of, or undoes a part of."""
        whole = self.thread.parent if self.thread.undo_by else self.plan
        return whole.tool if whole and whole.tool in RUNBOOKS else ""

    @property
    def left_to_undo(self):
        return [s for s in reversed(self.steps) if s.outcome == "ok" and s.undo and not s.undo.starts]

    @property
    def shown_on(self):
        """Its own card, or else the card of its step or of its plan that shows it."""
        cards = [each.card for each in (self.undoes, self.plan) if each and each.card]
        return self.card or next((card for card in cards if self.id in card.parts), None)

    @property
    def parts(self):
        """A plan's steps and undos, or else the call itself."""
        return [*self.steps, *(step.undo for step in self.steps if step.undo)] or [self]

    @property
    def effect(self):
        """Equal for two calls that do the same."""
        return [(each.tool, in_full(each.tool, each.arguments)) for each in self.parts]

    @property
    def outline(self):
        """Equal for two calls that ask the same of an approver, whatever a plan's title."""
        return self.tool, self.effect, [(step.until, bool(step.undo)) for step in self.steps]


@dataclass(eq=False)
class Card:
    id: str
    call: Call
    event: dict
    taps: list = field(default_factory=list)
    approved_at: float = 0
    escalated: bool = False
    granted_at: float = 0
    grant_ended: str = ""
    covered: list = field(default_factory=list)

    @property
    def arguments(self):
        return self.event["arguments"]

    @property
    def parts(self):
        return {each["call"] for each in self.event.get("steps", ())}

    @property
    def offers_grant(self):
        return "grant" in self.event["terms"]

    @property
    def waits(self):
        return self.call.card is self and not (self.approved_at or self.call.outcome or self.call.starts)


@dataclass(eq=False)
class Hold:
    id: str
    plan: Call
    event: dict
    choice: str = ""
    decided_at: float = 0

    @property
    def open(self):
        return not (self.choice or self.plan.outcome or self.plan.thread.stopped)


class Record:
    def __init__(self):
        self.threads, self.cards, self.schedules, self.holds = {}, {}, {}, {}
        self.undos = {}  # By journal, the plan of each Undo whose end has not been reported.
        self.marks = {}  # Each mark's author, and whether its message quotes another.
        self.readings = {}  # For each reply of the model, the marks that it had read.
        self.frozen = False

    def thread(self, id):
        return self.threads.setdefault(id, Thread(id))

    def unfinished(self):
        """A step or an undo that its plan never came to has no result of its own."""
        calls = (call for thread in self.threads.values() for call in thread.calls.values())
        return [call for call in calls if not (call.outcome or (call.plan and call.plan.outcome))]

    def open_work(self):
        found = [f"{call} has no result" for call in self.unfinished()]
        found += [f"the Undo in {id} has not ended" for id in self.undos]
        for thread in self.threads.values():
            found += [f"the request in {thread.id} has not ended"] * thread.busy
            found += [f"nobody verified {id}" for id in thread.arrivals]
            found += [
                f"the message {mark} was never read" for mark, words in thread.words.items() if words.owed
            ]
        return found

    def add(self, thread, event):
        thread.length += 1
        if place := event.get("place"):
            thread.channel, thread.ts = place["channel"], thread.ts or place.get("thread", "")
        thread.last_at = event["at"]
        arrival = event["type"] != "unverified" and thread.arrivals.pop(event.get("of"), None)
        if handle := getattr(self, f"on_{event['type']}", None):
            handle(thread, event, *([arrival] if "of" in event else []))

    # Whose words shape a call

    def keep_words(self, thread, text):
        found = [mark for mark in MARK.findall(str(text)) if mark in self.marks]
        for mark in found:
            author, quotes = self.marks[mark]
            thread.words[mark] = Words({author}, quotes, thread.requests)
        return [thread.words[mark] for mark in found]

    def shapers(self, thread, reply):
        """A person's words bind the next three requests too. An alert's or a schedule's bind only their own."""
        found = set(thread.parent.requesters) if thread.parent else set()
        for words in filter(None, map(thread.words.get, self.readings[reply["text"]])):
            words.read_in = thread.requests if words.read_in is None else words.read_in
            recent = thread.requests - words.since <= REQUESTS_REMEMBERED
            own = words.read_in == thread.requests
            found |= {each for each in words.authors if (recent if is_person(each) else own)}
        return found

    def on_received(self, thread, event):
        if event.get("addressed", True):
            thread.arrivals[event["id"]] = event

    def on_tapped(self, thread, event):
        thread.arrivals[event["id"]] = event
        self.keep_words(thread, [event.get("note"), event.get("arguments")])
        if card := self.cards.get(event["approval"]):
            card.taps.append(event)

    def on_said(self, thread, event, _arrival):
        for words in self.keep_words(thread, event["text"]):
            words.owed = not event["text"].startswith("run ")

    def on_triggered(self, thread, event):
        thread.trigger, thread.has_alert = event["trigger"], "alerts" in event
        self.keep_words(thread, event.get("summary"))
        for mark in MARK.findall(event["prompt"]):
            makers, sources = self.schedules[mark]
            thread.words[mark] = Words({f"trigger:{event['trigger']}", *makers})
            thread.sources |= sources

    def on_called(self, thread, _event):
        thread.client = True

    def on_silence_requested(self, thread, event, tap=None):
        if not tap:
            thread.silence_by, thread.silence_of = event["person"]["id"], self.threads[event["conversation"]]

    def typist(self, thread, event):
        return thread.silence_by or self.marks[event["arguments"]["note"]][0]

    def on_requested(self, thread, event, _arrival):
        plan = self.cards[event["undoes"]].call
        journal = self.thread(event["journal"])
        journal.undo_by, self.undos[journal.id] = {event["person"]["id"], *plan.requesters}, plan
        plan.undo_journals.append(journal)

    def on_undo_ended(self, _thread, event):
        del self.undos[self.cards[event["undoes"]].call.undo_journals[-1].id]

    def on_delegated(self, thread, event):
        thread.parent = self.threads[event["conversation"]].calls[event["call"]]
        thread.denied = [] if "undo" in event else list(thread.root.denied)
        thread.sources = set(thread.root.sources)
        if undo := event.get("undo"):
            thread.busy = True
            self.new_call(thread, 0, **undo["call"], requesters=thread.undo_by, ends_request=True)

    def on_subagent_denied(self, thread, event):
        children = (each for each in self.threads.values() if each.parent and each.root is thread)
        thread.denied += [
            call
            for child in children
            for call in child.denied
            if not child.parent.outcome
            and call.thread is child
            and (call.tool, call.arguments) == (event["call"]["tool"], event["call"]["arguments"])
        ]

    # Requests and calls

    def new_call(self, thread, suffix, tool, arguments, requesters, earlier=(), **more):
        call = Call(
            thread, f"{thread.length}.{suffix}", tool, arguments, set(requesters), list(earlier), **more
        )
        thread.calls[call.id] = call
        return call

    def on_heard(self, thread, _event):
        thread.busy = True

    def on_consulted(self, thread, event):
        requesters, turn = self.shapers(thread, event["reply"]), []
        for number, call in enumerate(event["reply"].get("calls", ())):
            turn.append(
                self.new_call(thread, number, call["name"], call.get("arguments", {}), requesters, turn)
            )

    def on_replied(self, thread, event):
        self.on_consulted(thread, event)
        # What the model reads only to answer a side question shapes none of the calls that wait.
        if any(
            thread.words[mark].quotes for mark in thread.words.keys() & self.readings[event["reply"]["text"]]
        ):
            thread.sources.add("thread")
        if event["reply"]["stop"] == "done":
            self.end_request(thread)

    def on_commanded(self, thread, event):
        arguments, thread.busy = event.get("arguments", {}), True
        requesters = {"client:ci"} if thread.client else {self.typist(thread, event)}
        made_by = "a client" if thread.client else "a person"
        self.new_call(thread, 0, event["tool"], arguments, requesters, ends_request=True, made_by=made_by)

    def on_prepared(self, thread, event):
        thread.busy, requesters = True, {f"trigger:{thread.trigger}"}
        for number, call in enumerate(event["calls"]):
            self.new_call(thread, number, call["tool"], call["arguments"], requesters, made_by="an alert")

    def on_paused(self, thread, event):
        requesters = thread.calls[event["call"]].requesters
        self.new_call(thread, 0, event["tool"], event["arguments"], requesters, made_by="a script")

    def new_part(self, plan, suffix, call, **more):
        tool, arguments = call["tool"], call["arguments"]
        return self.new_call(plan.thread, suffix, tool, arguments, plan.requesters, plan=plan, **more)

    def set_undo(self, step, suffix, written):
        own = step.written.get("own_undo", False)
        step.undo = written and self.new_part(step.plan, suffix, written, undoes=step, from_tool=own)

    def on_planned(self, thread, event):
        plan = thread.calls[event["call"]]
        plan.steps, plan.listed_at = [], event["at"]
        for number, written in enumerate(event["steps"]):
            own = written.get("own_check", False)
            plan.steps.append(step := self.new_part(plan, number, written, written=written, from_tool=own))
            self.set_undo(step, f"{number}u", written.get("undo"))

    def on_probing(self, thread, event):
        plan = thread.calls[event["call"]]
        for number, check in enumerate(step for step in plan.steps if step.until):
            same = {"written": check.written, "from_tool": check.from_tool}
            check.trial = self.new_part(plan, f"{number}t", check.written, trial_of=check, **same)

    def on_undo_changed(self, thread, event):
        self.set_undo(thread.calls[event["call"]], "u", event.get("undo"))

    def on_on_hold(self, thread, event):
        hold = self.holds[event["id"]] = Hold(event["id"], thread.calls[event["call"]], event)
        thread.calls[event["check"]].hold = hold

    def on_hold_decided(self, thread, event, tap):
        hold = self.holds[tap["approval"]]
        hold.choice, hold.decided_at = tap["action"], event["at"]
        if hold.choice == "retry":
            thread.calls[hold.event["check"]].readings = []

    def on_queued(self, thread, event):
        thread.calls[event["call"]].queued = True

    def on_started(self, thread, event):
        (call := thread.calls[event["call"]]).starts.append(event)
        call.queued = False
        if event["permit"]["kind"] == "grant":
            self.cards[event["permit"]["approval"]].covered.append(call)

    def on_finished(self, thread, event):
        call = thread.calls[event["call"]]
        call.outcome, call.ended_at = event["outcome"], event["at"]
        if call.outcome == "denied" and call.card and "rule" not in event:
            thread.denied.append(call)
        if call.tool == "schedule_request" and call.outcome == "ok":
            makers = set(filter(is_person, call.requesters))
            self.schedules[MARK.search(call.arguments["prompt"])[0]] = makers, set(thread.sources)
        for card in self.cards.values() if call.outcome != "ok" else ():
            if card.granted_at and call in (card.call, *card.covered):
                card.grant_ended = "a call did not succeed"
        if call.ends_request:
            self.end_request(thread)

    def on_ended(self, thread, _event):
        for words in thread.words.values():  # A stop or a limit may have come before the model read them.
            words.owed = False
            words.read_in = thread.requests if words.read_in is None else words.read_in
        self.end_request(thread)

    def end_request(self, thread):
        thread.requests += 1
        thread.busy, thread.stopped, thread.denied = False, False, []

    def on_stopped(self, thread, _event, _arrival=None):
        thread.stopped = thread.busy
        thread.tick_dropped |= not (thread.busy or thread.requests)
        for words in thread.words.values():
            words.owed = False
        for card in self.cards.values():
            if card.granted_at and card.call.thread is thread:
                card.grant_ended = "someone said stop"

    def on_switched(self, _thread, event, _arrival):
        self.frozen = event["frozen"]

    # Cards

    def on_asked(self, thread, event):
        call = thread.calls[event["call"]]
        call.card = self.cards[event["id"]] = Card(event["id"], call, event)
        if call.editor:  # An edit may count as a vote on the card that follows it.
            call.card.taps.append({"user": call.editor, "action": "approve", "at": event["at"]})
        call.card.approved_at, call.editor = event["at"] if event.get("approved") else 0, ""

    def on_receipt(self, thread, event):
        call = thread.calls[event["call"]]
        call.receipt = self.cards[event["id"]] = Card(event["id"], call, event)

    def on_voted(self, _thread, event, tap):
        card = self.cards[tap["approval"]]
        card.approved_at = tap["at"] if event.get("approves") else card.approved_at
        card.granted_at = tap["at"] if event.get("grants") else card.granted_at
        tap["counted"] = "refusal" not in event

    def on_edited(self, _thread, event):
        if "refusal" not in event:
            card = self.cards[event["approval"]]
            tap = [tap for tap in card.taps if tap["action"] == "edit" and tap.get("counted")][-1]
            call = card.call
            call.arguments, call.editor, call.card = tap["arguments"], tap["user"], None
            call.requesters.add(tap["user"])
            call.steps = []

    def on_escalated(self, _thread, event):
        self.cards[event["approval"]].escalated = True

    def on_revoked(self, _thread, _event, tap):
        self.cards[tap["approval"]].grant_ended = "it was revoked"
