"""Where a conversation's work stands: what has arrived, the request in hand, and its calls."""

import json
from dataclasses import dataclass, field

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, ClientCall, Grant, Plan, Status, Vote
from nod.conversation.request import Incident, Message, Request
from nod.conversation.values import Invocation, Person
from nod.data import Json
from nod.masking import mask

REQUESTS_REMEMBERED = 3  # whoever shaped a request counts as a requester in this many that follow it


@dataclass
class State:
    length: int = 0
    news: int = 0  # events other than an alert's repeats, which may come faster than a preview runs
    last_at: float = 0
    parent: e.Delegated | None = None
    arrivals: dict[str, e.Arrival] = field(default_factory=dict)  # awaiting verification
    from_requesters: set[str] = field(default_factory=set)  # ids of plain replies by a speaker of that moment
    said_at: list[str] = field(default_factory=list)  # Slack's ts of each message that was served
    inbox: list[Message] = field(default_factory=list)  # verified, not yet heard by the model
    request: Request | None = None
    shaped_by: list[list[Person]] = field(default_factory=list)  # each of the last few requests, newest first
    incident: Incident | None = None
    client_call: ClientCall | None = None  # if this is a client's conversation
    listed: dict[str, e.Listed] = field(default_factory=dict)  # by conversation, if this is a storm's
    sources: set[str] = field(default_factory=set)
    grants: list[Approval] = field(default_factory=list)  # every card that gave one
    calls: dict[str, Call] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    restored: bool = False  # the work in hand is from a backup, and may have been done since
    restored_at: int = 0  # the position of the latest restore

    @property
    def under_way(self) -> Request:
        assert self.request, "this event belongs to a request, and none is under way"
        return self.request

    @property
    def current(self) -> Message | None:
        """The message that began the request in hand, or that is about to begin one."""
        return self.request.first if self.request else next(iter(self.inbox), None)

    @property
    def stopping(self) -> bool:
        return bool(self.request and self.request.stopped_by)

    def is_author(self, user: str) -> bool:
        return bool(
            self.current
            and (user == self.current.person.id or (self.request and user in self.request.message_authors))
        )

    def waiting_message(self, position: int) -> Message | None:
        """The inbox's message at that journal position, or None if a stop has dropped it."""
        return next((each for each in self.inbox if each.position == position), None)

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

    def apply(self, event: e.Event) -> None:
        if request := self.request:
            request.cost.seconds[request.phase] += max(event.at - self.last_at, 0)
            request.cost.tokens += event.usage.total if isinstance(event, e.Spending) else 0
        self.length += 1
        self.news += not isinstance(event, e.Repeated)
        self.last_at = event.at
        if isinstance(event, e.Arrival | e.FromBot):
            self._from_people(event)
        elif isinstance(event, e.OfModel):
            self._of_model(event)
        elif isinstance(event, e.OfAlerts):
            self._of_alerts(event)
        elif isinstance(event, e.OfClients):
            self._of_clients(event)
        elif isinstance(event, e.OfPermits):
            self._of_permits(event)
        else:
            self._of_calls(event)
        if request and self.ends_request(event):
            people = [request.first.person, *request.message_authors.values(), *request.edit_authors.values()]
            people = [person for person in people if not person.is_nobody]
            self.shaped_by = [people, *self.shaped_by][:REQUESTS_REMEMBERED]
            self.request = None
        self.restored = self.restored and bool(self.current or self.arrivals)

    def _from_people(self, event: e.Arrival | e.FromBot) -> None:
        match event:
            case e.Received(addressed=False):
                about_to_begin = any(
                    isinstance(a, e.Received) and a.addressed for a in self.arrivals.values()
                )
                if self.is_author(event.user):
                    self.from_requesters.add(event.id)
                if self.current or about_to_begin:  # outside a run, a plain reply is not for Nod
                    self.arrivals[event.id] = event
            case e.Received() | e.Tapped():
                self.arrivals[event.id] = event
            case e.Said():
                self._said(event)
            case e.Voted() if not event.refusal:
                self._voted(event)
            case e.Chose():
                self._chose(event)
            case e.Investigated() if self.incident:
                self.incident.held = False
                self.inbox.append(self.incident.message(self.length, event.at))
            case e.UndoRequested():
                self._requested(event)
            case e.Revoked() if grant := self.vote_in(event)[0].grant:
                grant.end(f"{event.person.name} revoked it")
            case e.Acknowledged():
                approval, vote = self.vote_in(event)
                approval.acknowledged = vote
            case e.Stopped():
                for card in (message.undoes for message in self.inbox):
                    if card and card.call.plan:
                        card.call.plan.undone_by = None
                for _, grant in self.grants_in_force(0):
                    grant.end(f"{event.person.name} said stop")
                self.inbox = []
                if self.request:
                    self.request.stopped_by = event.person
                    for call in self.request.turn:
                        call.stopped = call.innermost.stopped = True
            case e.Posted():
                self.approvals[event.approval].link = event.link
        if isinstance(event, e.Verified | e.HandledByBot) and event.of:
            del self.arrivals[event.of]

    def _of_model(self, event: e.OfModel) -> None:
        match event:
            case e.Heard():
                messages, self.inbox = self.inbox[: event.count], self.inbox[event.count :]
                request = self.request or self._begin(messages[0], event.hooked)
                request.instruction = messages[-1]
                self.sources.update(["note"] if event.notes else [])
                request.inherited += [person for message in messages for person in message.behind]
                over = messages[-1].person.is_nobody and self.incident and self.incident.resolved_at
                request.resolved = e.Resolved() if over else None
                self.sources.update(*(message.sources for message in messages))
                request.message_authors |= {message.person.id: message.person for message in messages}
            case e.Replied():
                request = self.under_way
                request.retries, request.explanation = [], event.reply.text
                for call in event.reply.calls:
                    self._add_call(request.turn, call.name, call.arguments, call.error).provider_id = call.id
            case e.Retried(cause="fallback"):
                self.under_way.retries, self.under_way.fell_back = [], True
            case e.Retried():
                self.under_way.retries.append(event)
            case e.SideAnswer():
                self._take_from_inbox(event.said)
            case e.SideCallsRequested():
                request = self.under_way
                request.side_turn, request.asker = [], self.waiting_message(event.said) or request.instruction
                request.side_sources |= request.asker.sources
                for call in event.reply.calls:
                    added = self._add_call(request.side_turn, call.name, call.arguments, call.error)
                    added.provider_id, added.for_side_question = call.id, True

    def _of_alerts(self, event: e.OfAlerts) -> None:
        incident = self.incident
        match event:
            case e.Triggered():
                self.incident = Incident(
                    event, event.count, flaps=incident.flaps + 1 if incident else 0, held=bool(event.held)
                )
                self.inbox = [message for message in self.inbox if not message.person.is_nobody]
                if not event.held:
                    self.inbox.append(self.incident.message(self.length, event.at))
            case e.Repeated() if incident:
                incident.count, incident.resolved_at = event.count, 0
                incident.deliveries += 1
                if self.request:
                    self.request.resolved = None
            case e.Resolved():
                if incident and not event.relayed:
                    incident.resolved_at = event.at
                if (request := self.request) and not request.first.undoes:
                    request.resolved = event
                    for call in (each.innermost for each in request.turn):
                        card = call.approval
                        call.stopped |= bool(card and card.open and not (card.votes or call.of_plan))
            case e.Listed():
                known = None if event.title else self.listed.get(event.conversation)
                if not known:
                    self.listed[event.conversation] = event
                elif known.status != "investigated":  # its own thread tells the rest
                    self.listed[event.conversation] = known.model_copy(update={"status": event.status})

    def _of_clients(self, event: e.OfClients) -> None:
        match event:
            case e.Called(client=client):
                self.client_call, origin = ClientCall(event), f"client:{client.name}"
                nobody = Person(id=origin, name="a client")
                self.inbox.append(
                    Message(
                        origin, nobody, event.place, client.reason, self.length, event.at, call=event.call
                    )
                )
            case e.Claimed() if self.client_call:
                self.client_call.claim = event
            case e.Reported() if self.client_call:
                self.client_call.report = event
            case e.Withdrawn() if self.client_call:
                self.client_call.withdrawn = True
                for call in self.calls.values():
                    call.stopped = True

    def _of_permits(self, event: e.OfPermits) -> None:
        match event:
            case e.Restored():
                self._restored()
            case e.Cleared() if self.client_call:
                self.client_call.cleared_at = event.at
            case e.Planned():
                self._planned(event)
            case e.Checked():
                (call := self.calls[event.call]).move(Status.CHECKING)
                call.checks.append(event)
            case e.Queued():
                call = self.calls[event.call]
                call.queued, call.held_by = event, ""
            case e.Lapsed() if grant := self.approvals[event.approval].grant:
                grant.end(event.why)
                grant.end_recorded = True
            case e.Covered() if grant := self.approvals[event.approval].grant:
                grant.covered[event.name] = event
                if event.outcome not in (None, "ok"):
                    grant.end("a call did not succeed")
                elif len(grant.covered) >= grant.terms.uses:
                    grant.end("it was used up")

    def _of_calls(self, event: e.OfCalls | e.OfOthers) -> None:
        match event:
            case e.Commanded():
                request = self._begin(self.inbox.pop(0), event.hooked, direct=True)
                self._add_call(
                    request.turn, event.tool, event.arguments, event.unreadable
                ).client_call = self.client_call
            case e.Delegated():
                self.parent, self.restored = event, event.restored
                self.sources.update(event.sources)
                self.inbox.append(
                    Message(
                        event.origin,
                        event.people[0],
                        event.place,
                        event.text,
                        self.length,
                        event.at,
                        tools=event.tools,
                    )
                )
            case e.Previewing() | e.Previewed():
                for call in map(self.calls.__getitem__, event.calls):
                    call.dry_runs = call.dry_runs + 1 if isinstance(event, e.Previewing) else 0
            case e.Objected():
                self.calls[event.call].objection = event
            case e.Asked():
                self._asked(event)
            case e.Escalated():
                self.approvals[event.approval].escalated = True
            case e.Edited():
                self._edited(event)
            case e.Held():
                call = self.calls[event.call]
                call.queued, call.held_by = None, event.by
            case e.Stalled():
                self.calls[event.call].stalled = True
            case e.Deferred():
                self.calls[event.call].deferred_until = event.until
            case e.Started():
                self._started(event)
            case e.Paused():
                (script := self.calls[event.call]).move(Status.PAUSED)
                script.inner = self._add_call([], event.tool, event.arguments)
                script.inner.outer = script
                script.outermost.made.append(script.inner)
            case e.Suspended():
                (call := self.calls[event.call]).move(Status.SUSPENDED)
                call.suspension = event
            case e.Returned():
                (call := self.calls[event.call]).answer = event
                call.edit_authors += event.people
                self.sources.update(event.sources)
                if self.request:
                    self.request.cost.tokens += event.tokens
                    self.request.deny(event.denied)
            case e.Finished():
                self._finished(event)

    def _restored(self) -> None:
        self.restored, self.restored_at = True, self.length
        for card in self.approvals.values():
            card.void = True
        for _, grant in self.grants_in_force(0):
            grant.end("Nod was restored from a backup")
        for call in self.calls.values():
            call.restored |= not call.result

    def _said(self, event: e.Said) -> None:
        received = self.arrivals[event.of]
        assert isinstance(received, e.Received)
        self.said_at.append(received.ts)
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
            )
        )

    def _begin(self, first: Message, hooked: bool, direct: bool = False) -> Request:
        request = self.request = Request(first, first, direct, hooked, self.sources)
        if not direct:  # no earlier words shape a call that is typed out
            request.inherited = [person for people in self.shaped_by for person in people]
        request.inherited += first.behind
        if self.parent:
            request.message_authors = {person.id: person for person in self.parent.people}
            request.denied = list(self.parent.denied)
        return request

    def _add_call(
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

    def _requested(self, event: e.UndoRequested) -> None:
        card = self.approvals[event.undoes]
        assert card.call.plan
        card.call.plan.undone_by = event.person
        self.restored |= card.void
        self.inbox.append(
            Message(
                card.origin,
                event.person,
                card.place,
                event.text,
                self.length,
                event.at,
                call=event.call,
                undoes=card,
                behind=card.asked.requesters,
            )
        )

    def _planned(self, event: e.Planned) -> None:
        outer = self.calls[event.call]
        plan = outer.plan = Plan(event.title, [], {})

        def add(wanted: Invocation, suffix: str) -> Call:
            call = self._add_call([], wanted.tool, wanted.arguments, suffix=suffix)
            call.outer = outer
            return call

        for number, step in enumerate(event.steps):
            plan.steps.append(call := add(step, str(number)))
            call.check = step if step.until else None
            if step.undo:
                plan.undos[call] = add(step.undo, f"{number}u")

    def _started(self, event: e.Started) -> None:
        call = self.calls[event.call]
        if call.approval and call.status is Status.ASKED and event.permit and event.permit.kind == "grant":
            call.move(Status.APPROVED)
            call.approval.covered = True
        call.move(Status.RUNNING)
        if call.plan:
            call.move(Status.STEPPING)
        call.starts.append(event)

    def _asked(self, event: e.Asked) -> None:
        call, request = self.calls[event.call], self.under_way
        call.move(Status.ASKED)
        if call.client_call:
            call.client_call.claim = None  # the client is told that it cannot start, and may go away
        if event.approved:
            call.move(Status.APPROVED)
        votes = call.edits[-1:] if event.edit_counts else []
        if call.approval and call.approval.grant:
            call.approval.grant.end("its call was asked about again")
        call.approval = self.approvals[event.id] = Approval(
            event,
            call,
            request.first.origin,
            request.instruction.place,
            request.explanation,
            request.hooked,
            votes,
            event.approved,
        )

    def _voted(self, event: e.Voted) -> None:
        approval, vote = self.vote_in(event)
        call = approval.call
        match vote.tap.action:
            case "break_glass":
                call.move(Status.APPROVED)
                approval.approved, approval.glass = True, vote
            case "approve" | "grant":
                if event.grants and (terms := approval.terms.grant):
                    approval.grant = Grant(terms, vote.at + terms.seconds)
                    self.grants.append(approval)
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
            call.arguments, call.approval = edit.tap.arguments, None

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
        self.under_way.side_sources |= message.sources
        return [message.person]

    def _finished(self, event: e.Finished) -> None:
        call, request = self.calls[event.call], self.under_way
        call.move(Status.FINISHED)
        call.result = event
        call.edit_authors += self._take_from_inbox(event.said)
        if call.starts:
            (request.side_sources if call.for_side_question else self.sources).add(call.name)
        if call.for_side_question:
            return
        if call.of_plan and call.outer and call not in call.outer.made:
            call.outer.made.append(call)
        if call.approval and call.approval.grant and not call.succeeded:
            call.approval.grant.end("a call did not succeed")
        if event.outcome == "denied":
            request.deny(
                Invocation(tool=call.name, arguments=each) for each in (call.arguments, call.proposed)
            )
        if not call.outer and event.outcome != "withdrawn" and (request.failures or not call.succeeded):
            same = json.dumps([call.name, call.proposed], sort_keys=True)
            request.failures[same] = 0 if call.succeeded else request.failures[same] + 1
        if all(each.result for each in request.turn):
            read = (each for outer in request.turn for each in (outer, *outer.made))
            request.edit_authors |= {person.id: person for each in read for person in each.edit_authors}
            request.message_authors |= {person.id: person for person in request.pending_authors}
            self.sources |= request.side_sources
            request.turn, request.pending_authors, request.asker = [], [], None
