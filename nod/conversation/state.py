"""Where a conversation's work stands: what has arrived, the request in hand, and its calls."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import assert_never

from nod.conversation import (
    client_calls,
    grants,
    incidents,
    plans,
    reverification,
    silences,
    subagents,
    undo_requests,
)
from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.client_calls import ClientCall
from nod.conversation.escalation import Escalation
from nod.conversation.grants import Grant
from nod.conversation.incidents import Incident
from nod.conversation.request import Message, Request
from nod.conversation.reverification import Verification
from nod.conversation.undo_requests import UndoRequest
from nod.conversation.values import Invocation, Person, UndoTask
from nod.data import Json
from nod.masking import mask

REQUESTS_REMEMBERED = 3  # Whoever shaped a request counts as a requester in this many that follow it.


@dataclass
class State:
    length: int = 0
    revision: int = (
        0  # It counts all events but an alert's repeats, which may come faster than a preview runs.
    )
    last_at: float = 0
    parent: e.Delegated | None = None
    arrivals: dict[str, e.Arrival] = field(default_factory=dict)  # awaiting verification
    unverified: str = ""  # the latest of those about whose wait people were told
    from_requesters: set[str] = field(default_factory=set)  # ids of plain replies by a requester
    said_at: list[str] = field(default_factory=list)  # Slack's ts of each message that was served
    stop_sent_at: float = 0  # of the latest stop
    inbox: list[Message] = field(default_factory=list)  # verified, not yet heard by the model
    request: Request | None = None
    shaped_by: list[list[Person]] = field(default_factory=list)  # each of the last few requests, newest first
    incident: Incident | None = None
    escalation: Escalation = field(default_factory=Escalation)  # of the incident, or of a storm's list
    conclusions: set[str] = field(default_factory=set)  # the positions of the answers of an alert's runs
    client_call: ClientCall | None = None  # if this is a client's conversation
    silence: e.SilenceRequested | None = None  # if this is the conversation of a tap on Silence
    open_silences: dict[str, int] = field(default_factory=dict)  # the episode of each tap here, by journal
    listed: dict[str, e.Listed] = field(default_factory=dict)  # by conversation, if this is a storm's
    sources: set[str] = field(default_factory=set)
    heard_in: set[str] = field(default_factory=set)  # the channels of the threads in which people wrote to it
    denied: list[Invocation] = field(default_factory=list)  # No grant covers these, in any request.
    grants: list[Approval] = field(default_factory=list)  # every card that gave one
    undo_offers: list[Approval] = field(default_factory=list)  # the cards whose Undo has yet to lapse
    undo_requests: list[UndoRequest] = field(default_factory=list)
    subagent_undos: dict[str, bool] = field(default_factory=dict)  # whether each has ended, by its journal
    calls: dict[str, Call] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    was_stopped: bool = False  # A person has said stop, and not to a run that a person began.
    restored: bool = False  # the work in hand is from a backup, and may have been done since
    restored_at: int = 0  # the position of the latest restore

    @property
    def begun_by_buttons(self) -> list[str]:
        """The journals of the thread's Undos and Silences that have not ended. A stop here reaches them."""
        return [*undo_requests.under_way(self), *self.open_silences]

    @property
    def under_way(self) -> Request:
        assert self.request, "this event belongs to a request, and none is under way"
        return self.request

    @property
    def current(self) -> Message | None:
        """The message that began the request in hand, or that is about to begin one."""
        return self.request.first if self.request else next(iter(self.inbox), None)

    @property
    def undoes(self) -> UndoTask | None:
        """If this is the journal of a tap on Undo, what that asks for."""
        return self.parent.undo if self.parent else None

    @property
    def in_incident(self) -> bool:
        """Whether its thread is an incident's."""
        return (
            self.parent.in_incident
            if self.parent
            else bool(self.incident and not self.incident.alert.scheduled)
        )

    @property
    def sources_shown(self) -> set[str]:
        """What its posts may quote. An alert's title is posted even if no run begins."""
        alerted = bool(self.incident and not self.incident.alert.scheduled)
        return self.sources.union(self.request.side_sources if self.request else (), ["trigger"] * alerted)

    def home(self, conversation: str) -> str:
        """Given this conversation's id, returns that of its thread. The Undo of a subagent's plan is two levels down."""
        if self.undoes:
            return self.undoes.thread
        return self.parent.conversation if self.parent else conversation

    @property
    def stopping(self) -> bool:
        return bool(self.request and self.request.stopped_by)

    @property
    def needs_verifying(self) -> bool:
        return bool(self.arrivals or (self.request and self.request.verification.wanted))

    def is_author(self, user: str) -> bool:
        return bool(
            self.current
            and (user == self.current.person.id or (self.request and user in self.request.message_authors))
        )

    def waiting_message(self, position: int) -> Message | None:
        """The inbox's message at that journal position, or None if a stop has dropped it."""
        return next((each for each in self.inbox if each.position == position), None)

    def heard_by(self, event: e.Heard) -> list[Message]:
        return [each for each in self.inbox if not (event.only_people and each.unattended)][: event.count]

    def grants_in_force(self, now: float) -> list[tuple[Approval, Grant]]:
        return [
            (card, card.grant)
            for card in self.grants
            if card.grant and not card.grant.ended and now < card.grant.until
        ]

    def vote_in(self, event: e.Verified) -> tuple[Approval, Vote]:
        tap = self.arrivals[event.of]
        assert isinstance(tap, e.Tapped)
        return self.approvals[tap.approval], Vote(event.person, tap)

    def ends_request(self, event: e.Event) -> bool:
        if isinstance(event, e.Finished):
            return self.under_way.is_typed(self.calls[event.call])
        return isinstance(event, e.Ended) or (
            isinstance(event, e.Replied) and event.reply.stop in ("done", "cut")
        )

    def add_call(
        self, turn: list[Call], name: str, arguments: Json, unreadable: str = "", suffix: str = ""
    ) -> Call:
        call = Call(
            f"{self.length}.{suffix or len(turn)}",
            name,
            arguments,
            turn,
            unreadable=unreadable,
            proposed=arguments,
            restored=self.restored,
        )
        self.calls[call.id] = call
        self.under_way.calls.append(call)
        turn.append(call)
        return call

    def begin_typed(self, message: Message, event: e.Commanded) -> Call:
        request = self._begin(message, event.hooked, direct=True)
        return self.add_call(request.turn, event.tool, event.arguments, event.unreadable)

    def deny(self, calls: Iterable[Invocation]) -> None:
        calls = list(calls)
        self.denied = distinct(*self.denied, *calls)
        if self.request:
            self.request.denied = distinct(*self.request.denied, *calls)

    def apply(self, event: e.Event) -> None:
        if request := self.request:
            request.cost.seconds[request.phase] += max(event.at - self.last_at, 0)
            if isinstance(event, e.Spending):
                request.cost.tokens += event.usage.total
                request.cost.replies.append(event.usage)
        self.length += 1
        self.revision += not isinstance(event, e.Updated)
        self.last_at = event.at
        if isinstance(event, e.ModelEvent):
            self._fold_model(event)
        elif isinstance(event, e.CallEvent):
            self._fold_call(event)
        elif isinstance(event, e.MessageEvent):
            self._fold_message(event)
        elif isinstance(event, e.CardEvent):
            self._fold_card(event)
        elif isinstance(event, e.PlanEvent):
            plans.fold(self, event)
        elif isinstance(event, e.UndoEvent):
            undo_requests.fold(self, event)
        elif isinstance(event, e.GrantEvent):
            grants.fold(self, event)
        elif isinstance(event, e.TriggerEvent):
            incidents.fold(self, event)
            self.sources.update(event.sources if isinstance(event, e.Triggered) else ())
        elif isinstance(event, e.ClientEvent):
            client_calls.fold(self, event)
        elif isinstance(event, e.SubagentEvent):
            subagents.fold(self, event)
        elif isinstance(event, e.Restored):
            self._restored()
        elif not isinstance(event, e.Announced):  # Only the hooks' queue changes.
            assert_never(event)
        if isinstance(event, e.Verified | e.HandledByBot) and event.of:
            del self.arrivals[event.of]
        if request and self.ends_request(event):
            self._end(request)
        incidents.observe(self, request, event)
        self.restored = self.restored and bool(self.current or self.arrivals)

    def _fold_message(self, event: e.MessageEvent) -> None:
        match event:
            case e.Received(addressed=False):
                about_to_begin = any(
                    isinstance(a, e.Received) and a.addressed for a in self.arrivals.values()
                )
                if self.is_author(event.user):
                    self.from_requesters.add(event.id)
                may_stop = "stop" in event.text.lower() and self.begun_by_buttons
                # Outside a run, any other plain reply is not for Nod.
                if self.current or about_to_begin or may_stop:
                    self.arrivals[event.id] = event
            case e.Received() | e.Tapped():
                self.arrivals[event.id] = event
            case e.Said():
                self._said(event)
            case e.Unverified():
                self.unverified = event.of
            case e.Reverifying() | e.Reverified():
                reverification.fold(self, event)
            case e.Stopped():
                if arrival := self.arrivals.get(event.of):
                    sent_at = arrival.sent_at if isinstance(arrival, e.Received) else arrival.at
                    self.stop_sent_at = max(self.stop_sent_at, sent_at)
                for card in (message.undoes for message in self.inbox):
                    if card and card.call.plan:
                        card.call.plan.undo_request = None
                grants.end_all(self, f"{event.person.name} said stop")
                silences.stop_silences(self)
                self.inbox = []
                self.was_stopped |= not self.request or self.request.first.unattended
                if self.request:
                    self.request.stopped_by = event.person
                    for call in self.request.turn:
                        call.stop()

    def _fold_model(self, event: e.ModelEvent) -> None:
        match event:
            case e.Heard():
                messages = self.heard_by(event)
                self.inbox = [each for each in self.inbox if each not in messages]
                request = self.request or self._begin(messages[0], event.hooked)
                request.instruction, request.unheard = messages[-1], False
                request.behind += [person for message in messages for person in message.behind]
                request.message_authors |= {message.person.id: message.person for message in messages}
                over = messages[-1].unattended and self.incident and self.incident.resolved_at
                request.resolved = e.Resolved() if over else None
                self.sources.update(["note"] if event.notes else [], *(each.sources for each in messages))
            case e.Commanded():
                call = self.begin_typed(self.inbox.pop(0), event)
                call.client_call, call.silence = self.client_call, self.silence
            case e.Prepared():
                request = self.under_way
                request.prepared, request.unheard = [*request.prepared, event.purpose], True
                request.runbook_at = event.at if event.purpose == "runbook" else request.runbook_at
                for wanted in event.calls:
                    self.add_call(request.turn, wanted.tool, wanted.arguments).by_nod = True
            case e.Replied():
                request = self.under_way
                request.replied, request.unheard = True, False
                request.retries, request.explanation = [], event.reply.text
                for made in event.reply.calls:
                    self.add_call(request.turn, made.name, made.arguments, made.error).provider_id = made.id
            case e.Retried(cause="fallback"):
                self.under_way.retries, self.under_way.fell_back = [], True
            case e.Retried():
                self.under_way.retries.append(event)
            case e.SideAnswer():
                self._take_from_inbox(event.said)
            case e.SideCallsRequested():
                request = self.under_way
                request.side_turn, request.asker = [], self.waiting_message(event.said) or request.instruction
                request.side_sources.update(request.asker.sources)
                for made in event.reply.calls:
                    call = self.add_call(request.side_turn, made.name, made.arguments, made.error)
                    call.provider_id, call.for_side_question = made.id, True

    def _fold_card(self, event: e.CardEvent) -> None:
        match event:
            case e.Asked():
                self._asked(event)
            case e.Voted() if not event.refusal:
                self._voted(event)
            case e.Escalated():
                self.approvals[event.approval].escalated = True
            case e.Edited():
                self._edited(event)
            case e.Acknowledged():
                approval, vote = self.vote_in(event)
                approval.acknowledged = vote
            case e.Posted():
                self.approvals[event.approval].link = event.link

    def _fold_call(self, event: e.CallEvent) -> None:
        match event:
            case e.Started():
                self._started(event)
            case e.Finished():
                self._finished(event)
            case e.Previewing() | e.Previewed():
                for call in map(self.calls.__getitem__, event.calls):
                    call.dry_runs = call.dry_runs + 1 if isinstance(event, e.Previewing) else 0
            case e.Objected():
                self.calls[event.call].objection = event
            case e.Held() | e.Queued() | e.Stalled() | e.Deferred():
                (call := self.calls[event.call]).obstacle = event
                if isinstance(event, e.Queued):
                    call.queued_at = call.queued_at or event.at
            case e.Paused():
                (script := self.calls[event.call]).move(Status.PAUSED)
                script.inner = self.add_call([], event.tool, event.arguments)
                script.inner.outer = script
                script.outermost.made.append(script.inner)
            case e.Suspended():
                (call := self.calls[event.call]).move(Status.SUSPENDED)
                call.suspension = event
            case e.Chose():
                self._chose(event)

    def _restored(self) -> None:
        self.restored, self.restored_at = True, self.length
        for card in self.approvals.values():
            # A hold permits nothing, so it can still be decided.
            card.void = not isinstance(card.asked, e.OnHold)
        grants.end_all(self, "Nod was restored from a backup")
        for call in self.calls.values():
            call.restored |= not call.result
            if call.plan and call.status is Status.STEPPING:
                call.plan.restored = True

    def _said(self, event: e.Said) -> None:
        received = self.arrivals[event.of]
        assert isinstance(received, e.Received)
        self.said_at.append(received.ts)
        self.heard_in.update([received.place.channel] if received.place.thread else [])
        text, material = mask(event.text), mask(event.material)  # a worker may know more secrets than the bot
        self.inbox.append(
            Message(
                received.origin,
                event.person,
                received.place,
                text,
                self.length,
                received.at,
                material,
                event.pictures,
                event.by_approver,
                event.sources,
                sent_at=received.sent_at if received.ts else 0,
            )
        )

    def _begin(self, first: Message, hooked: bool, direct: bool = False) -> Request:
        request = self.request = Request(first, first, Verification(first.at), direct, hooked, self.sources)
        if not direct:  # no earlier words shape a call that is typed out
            request.inherited = [person for people in self.shaped_by for person in people]
        request.behind += first.behind
        if self.parent:
            request.message_authors = {person.id: person for person in self.parent.people}
            request.denied, request.alert = list(self.parent.denied), self.parent.alert
        elif self.silence:
            request.alert = self.silence.alert
        return request

    def _end(self, request: Request) -> None:
        authors = (*request.message_authors.values(), *request.edit_authors.values(), *request.behind)
        people = [person for person in (request.first.person, *authors) if not person.origin.unattended]
        self.shaped_by = [people, *self.shaped_by][:REQUESTS_REMEMBERED]
        self.sources.update(request.first.sources)  # The material of a typed call joins the history now.
        self.request = None

    def _started(self, event: e.Started) -> None:
        call = self.calls[event.call]
        if call.approval and call.status is Status.ASKED and event.permit and event.permit.kind == "grant":
            call.move(Status.APPROVED)
            call.approval.covered = True
        call.move(Status.RUNNING)
        if call.plan:
            call.move(Status.STEPPING)
        call.starts.append(event)
        call.alert = self.under_way.alert
        call.tries += 1

    def _asked(self, event: e.Asked) -> None:
        call, request = self.calls[event.call], self.under_way
        call.move(Status.ASKED)
        call.ask_again = None
        if call.client_call:
            call.client_call.claim = None  # the client is told that it cannot start, and may go away
        if event.approved:
            call.move(Status.APPROVED)
        grants.end_own(call, "its call was asked about again")
        call.approval = self.approvals[event.id] = card = request.card_for(event, call)
        card.votes, card.approved = call.edits[-1:] if event.edit_counts else [], event.approved

    def _voted(self, event: e.Voted) -> None:
        approval, vote = self.vote_in(event)
        call = approval.call
        match vote.tap.action:
            case "break_glass":
                call.move(Status.APPROVED)
                approval.approved, approval.glass = True, vote
            case "approve" | "grant":
                if event.grants:
                    grants.give(self, approval, vote)
                call.move(Status.APPROVED if event.approves else Status.ASKED)
                approval.votes.append(vote)
                approval.approved = event.approves
            case "deny":
                call.move(Status.DENIED)
                approval.denial = vote
                call.edit_authors += [vote.person] if vote.tap.note else []
            case "edit":
                call.move(Status.EDITED)
                approval.edit = vote

    def _edited(self, event: e.Edited) -> None:
        approval = self.approvals[event.approval]
        call, edit = approval.call, approval.edit
        assert edit
        call.move(Status.ASKED if event.refusal else Status.NEW)
        if event.refusal:
            approval.edit = None
        else:
            call.edits.append(edit)
            call.edit_authors.append(edit.person)
            call.arguments, call.approval, call.plan, call.ask_again = edit.tap.arguments, None, None, None

    def _chose(self, event: e.Chose) -> None:
        tap = self.arrivals[event.of]
        assert isinstance(tap, e.Tapped)
        call = self.calls[tap.approval]
        if call.suspension and not (call.answer or call.result):
            text = f"{event.person.name} chose: {call.suspension.choices[int(tap.note)]}"
            call.answer = e.Returned(call=call.id, ok=True, text=text)
            call.edit_authors.append(event.person)
            self.under_way.pending_authors.append(event.person)

    def _take_from_inbox(self, position: int) -> list[Person]:
        """Take a message out of the inbox. The model reads it when the turn ends."""
        if not (message := self.waiting_message(position)):
            return []
        self.inbox.remove(message)
        self.under_way.pending_authors.append(message.person)
        self.under_way.pending_since = min(self.under_way.pending_since, message.at)
        self.under_way.side_sources.update(message.sources)
        return [message.person]

    def _finished(self, event: e.Finished) -> None:
        call, request = self.calls[event.call], self.under_way
        call.move(Status.FINISHED)
        call.result = event
        call.edit_authors += self._take_from_inbox(event.said)
        if call.starts:
            (request.side_sources if call.for_side_question else self.sources).update(
                [call.name], event.sources
            )
        if call.for_side_question or call.trial_of:
            return
        undo_requests.note_offer(self, call)
        for binding in event.bound:
            plans.bind(self, binding)
        if call.of_plan and call.outer and call not in call.outer.made:
            call.outer.made.append(call)
        if not call.succeeded:
            grants.end_own(call, grants.CALL_FAILED)
        if event.outcome == "denied":
            forms = [Invocation(tool=call.name, arguments=each) for each in (call.arguments, call.proposed)]
            if event.rule is None:  # The rules judge each try anew, and may permit the call in a runbook.
                self.deny(forms)
            steps = call.plan.calls if call.plan and event.rule is None else ()
            self.denied = distinct(
                *self.denied, *forms, *(Invocation(tool=s.name, arguments=s.arguments) for s in steps)
            )
        if not call.outer and event.outcome != "withdrawn" and (request.failures or not call.succeeded):
            same = json.dumps([call.name, call.proposed], sort_keys=True)
            request.failures[same] = 0 if call.succeeded else request.failures[same] + 1
        if all(each.result for each in request.turn):
            read = (each for outer in request.turn for each in (outer, *outer.made))
            request.edit_authors |= {person.id: person for each in read for person in each.edit_authors}
            request.message_authors |= {person.id: person for person in request.pending_authors}
            request.verification.joined_at = min(request.verification.joined_at, request.pending_since)
            request.pending_since = inf
            self.sources |= request.side_sources
            request.turn, request.pending_authors, request.asker = [], [], None


def distinct(*calls: Invocation) -> list[Invocation]:
    """Compares them as JSON, in which 1 is not true."""
    return list({call.model_dump_json(): call for call in calls}.values())
