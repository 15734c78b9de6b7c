"""The one intake: find out who spoke and what they meant, and tell the journal."""

import re
from collections.abc import Collection
from math import inf
from typing import Protocol

from bot.lists import LISTS, Lists
from bot.near_misses import SWITCHES, usage_for
from bot.triggers.buttons import on_incident
from nod.config.schema import Config, LimitsConfig
from nod.conversation import events as e
from nod.conversation.calls import Approval, Vote
from nod.conversation.events import Received
from nod.conversation.plans import HoldCard
from nod.conversation.reverification import whom_to_verify
from nod.conversation.state import State
from nod.conversation.undo_requests import undo_of
from nod.conversation.values import Person, Place
from nod.drafts import as_file, can_be_saved, draft_of
from nod.errors import NotServed
from nod.masking import holds_secret
from nod.policy.votes import judge_vote, may_decide_hold
from nod.store import journal, rates
from nod.store.connection import Store, new_id
from nod.store.lease import Conversation
from nod.text import UNITS

REPORT = re.compile(r"report(?:\s+(\d{1,4})\s*([hd]))?")
OVERTAKEN = "Someone said `stop` after you sent this, so I did not act on it. Ask again if you want it."


class Frontend(Protocol):
    """What differs from one origin to another. Any method may raise NotServed."""

    help: str

    def verify(
        self, user: str, deciders: Collection[str] = (), tap: e.Tapped | None = None, within: float = inf
    ) -> Person:
        """For a vote, their membership of `deciders` must be looked up after the tap.

        Nothing may be taken from a lookup that is more than `within` seconds old.
        """

    def doubts(self, person: Person, ids: Collection[str]) -> str:
        """Returns sentences to add to a refusal, if they may be in one of these groups that cannot be read."""

    def admit(self, person: Person, place: Place) -> None:
        """Whether they may use Nod there."""

    def still_admits(self, person: Person, place: Place) -> bool:
        """The same, as far as the config alone can tell."""

    def words(self, received: e.Received) -> str:
        """The message, without what addresses it to Nod."""

    def read(self, state: State, received: e.Received, person: Person) -> e.Said:
        """The message as plain text, with all that it refers to."""

    def pending(self, person: Person) -> str: ...

    def grants(self, person: Person, now: float) -> str: ...

    def status(self, person: Person, now: float, frozen_by: str) -> str: ...

    def report(self, channel: str, since: float) -> str: ...


class Intake:
    def __init__(self, config: Config, store: Store, frontend: Frontend) -> None:
        self.config, self.lists = config, Lists(config, store)
        self.limits, self.approvers, self.frontend = config.limits, config.approvers, frontend

    def admit(self, requester: Person, place: Place) -> None:
        """Whatever begins or steers a run for a person passes here, each time. Being an approver is no way round."""
        origin = requester.origin
        sections = self.config.clients if origin.kind == "client" else self.config.triggers
        if origin.is_missing_from(sections):
            raise NotServed(f"The config no longer has the {origin.kind} {origin.name}.")
        self.frontend.admit(requester, place)

    def admit_again(self, requester: Person, place: Place, within: float = inf) -> Person:
        """Returns someone who spoke long ago, with the groups that they are in today."""
        today = (
            requester if requester.origin.unattended else self.frontend.verify(requester.id, within=within)
        )
        self.admit(today, place)
        return today

    def not_among(self, person: Person, ids: Collection[str], text: str) -> NotServed:
        """It also says if one of those groups could not be read."""
        return NotServed(text + self.frontend.doubts(person, ids))

    def only_approvers(self, person: Person, action: str) -> NotServed:
        return self.not_among(
            person, self.approvers, f"Only an approver can {action}, so nothing has changed."
        )

    def reverify(self, conversation: Conversation) -> None:
        """Looks at the requesters again when a worker asks, and before a tap or a message moves their run on."""
        state = conversation.state
        while (request := state.request) and state.needs_verifying:
            last = request.verification
            task = None if state.undoes else state.parent
            parent = journal.read(conversation.store, task.conversation).state if task else None
            requests = (request, parent.request) if parent and parent.request else (request,)
            known, people, barred = whom_to_verify(state, parent), [], []
            if self.may_trust(state, known, conversation.now):
                return
            for person in known:
                try:
                    today = self.admit_again(person, request.first.place)
                    # This bot may remember them from before another bot saw a change.
                    if seen := [r.verification.at for r in requests if r.verification.contradicts(today)]:
                        today = self.admit_again(person, request.first.place, conversation.now - max(seen))
                    people.append(today)
                except NotServed:
                    barred.append(person)
            same = people == known and not (last.barred or last.wanted)
            if same and not (known and last.has_lapsed(conversation.now)):
                return
            event = e.Reverified(people=tuple(people), barred=tuple(barred))
            if not conversation.commit(event, if_unchanged=True):
                return

    def may_trust(self, state: State, known: list[Person], now: float) -> bool:
        """A prompt tap waits for no lookup of the requesters, if today's config admits them as they were."""
        request, last = state.under_way, state.under_way.verification
        only_taps = all(isinstance(each, e.Tapped) for each in state.arrivals.values())
        if not only_taps or last.wanted or last.barred or last.has_lapsed(now):
            return False
        return all(self.frontend.still_admits(each, request.first.place) for each in known)

    def verify_arrivals(self, conversation: Conversation) -> None:
        """Takes them in the order in which they came, so that the first decision wins."""
        self.reverify(conversation)
        while arrival := next(iter(conversation.state.arrivals.values()), None):
            try:
                if isinstance(arrival, e.Tapped):
                    event = self.tap(conversation.state, arrival)
                else:
                    event = self.message(conversation, arrival)
            except NotServed as refusal:
                overheard = isinstance(arrival, e.Received) and not arrival.addressed
                event = e.HandledByBot(of=arrival.id, answer="" if overheard else str(refusal))
            # What is decided about a tap, and a stop's position, must be true of the journal as it is stored.
            guarded = isinstance(arrival, e.Tapped) or isinstance(event, e.Stopped)
            while failed := conversation.commit(event, if_unchanged=guarded):
                if failed.subject == "lock":
                    event = e.HandledByBot(of=arrival.id, answer="That lock has been released already.")
                elif isinstance(arrival, e.Tapped) and isinstance(event, e.Verified):
                    event = self.judge_tap(conversation.state, arrival, event.person)

    def message(self, conversation: Conversation, received: e.Received) -> e.Event:
        frontend, state = self.frontend, conversation.state
        person = frontend.verify(received.user)
        word = command_word(frontend.words(received), received)
        if not meant_for_nod(state, received, word, is_approver=person.among(self.approvers)):
            raise NotServed("")
        if word == "stop":
            return self.stop(state, received, person)
        if word in SWITCHES:
            if not person.among(self.approvers):
                raise self.only_approvers(person, f"{word} Nod")
            if word == "unfreeze" and received.late:
                return e.HandledByBot(of=received.id, missed=True)
            if word == "unfreeze" and received.sent_at < conversation.freeze_last_asked():
                raise NotServed("A freeze reached me after you sent this, so nothing was unfrozen.")
            return e.FreezeChanged(of=received.id, person=person, frozen=word == "freeze")
        if received.late:
            self.admit(person, received.place)
            return e.HandledByBot(of=received.id, missed=True)
        check_limits(self.limits, conversation.store, received)
        if word == "pending":
            return e.HandledByBot(of=received.id, answer=frontend.pending(person))
        # In a thread, "status" is a question for the model.
        if word == "status" and received.place.thread in ("", received.ts):
            answer = frontend.status(person, conversation.now, conversation.frozen_by)
            return e.HandledByBot(of=received.id, answer=answer)
        if word == "grants":
            return e.HandledByBot(of=received.id, answer=frontend.grants(person, conversation.now))
        # They can cancel what access has shut out.
        if not (word == "schedules" and person.among(self.approvers)):
            self.admit(person, received.place)
        if word in LISTS:
            return self.lists.show(received, word)
        if word == "help":
            return e.HandledByBot(of=received.id, answer=frontend.help)
        if word == "tools":
            return e.HandledByBot(of=received.id, answer=self.lists.tools(person, received))
        if (asked := REPORT.fullmatch(word)) and received.place.thread in ("", received.ts):
            since = max(conversation.now - int(asked[1] or 30) * UNITS[asked[2] or "d"], 0)
            return e.HandledByBot(of=received.id, answer=frontend.report(received.place.channel, since))
        slash = not received.place.thread
        if received.addressed and (usage := usage_for(frontend.words(received), frontend.help, slash)):
            raise NotServed(usage)
        if state.client_call:
            raise NotServed(
                "This thread is for a client's call, so I take no requests here. Ask me in a new one."
            )
        if state.heard_in - {received.place.channel}:
            raise NotServed(
                "This thread is tied to one in another place, so I take no requests here. Ask me in a new one."
            )
        if received.sent_at < state.stop_sent_at:
            raise NotServed(OVERTAKEN)
        return frontend.read(state, received, person).model_copy(
            update={"by_approver": person.among(self.approvers)}
        )

    def stop(self, state: State, arrival: e.Arrival, person: Person) -> e.Event:
        if not person.among(self.approvers):
            self.admit(person, state.current.place if state.current else arrival.place)
        call = state.calls.get(arrival.approval) if isinstance(arrival, e.Tapped) else None
        if call and not (state.request and call in state.request.calls):
            raise NotServed("That run has ended already, so nothing was stopped.")
        if not (state.said_at or state.incident or state.current):
            raise NotServed(
                "No run is here, so nothing was stopped. Say `stop` in the thread of its request."
            )
        # An incident, a grant or an Undo may be older than the stop, which must then still reach it.
        alone = not (state.incident or state.begun_by_buttons or state.grants_in_force(arrival.at))
        if (
            alone
            and isinstance(arrival, e.Received)
            and state.current
            and arrival.sent_at < state.current.sent_at
        ):
            raise NotServed("This run was asked for after you said `stop`, so nothing was stopped.")
        return e.Stopped(of=arrival.id, person=person)

    def choice(self, state: State, tap: e.Tapped, person: Person) -> e.Event:
        if tap.approval in state.calls and (state.is_author(person.id) or person.among(self.approvers)):
            self.admit(person, state.current.place if state.current else tap.place)
            return e.Chose(of=tap.id, person=person)
        text = "Only the requester or an approver can answer, and only while the question waits."
        raise self.not_among(person, self.approvers, text)

    def tap(self, state: State, tap: e.Tapped) -> e.Event:
        call = state.calls.get(tap.approval)
        card = state.approvals.get(tap.approval) or (call.card if call else None)
        deciders: tuple[str, ...] = ()
        if card and (isinstance(card, HoldCard) or tap.action not in ("review", "undo", "revoke", "save")):
            deciders = (
                *card.deciders,
                *card.escalates_to,
                *(id for terms in card.all_terms for id in terms.break_glass),
            )
        return self.judge_tap(state, tap, self.frontend.verify(tap.user, deciders, tap))

    def judge_tap(self, state: State, tap: e.Tapped, person: Person) -> e.Event:
        try:
            if tap.action in ("stop", "choose", "release"):
                return {"stop": self.stop, "choose": self.choice, "release": self.release}[tap.action](
                    state, tap, person
                )
            if tap.action == "remove":
                return self.lists.remove(tap, person)
            on_first_message = tap.action in ("investigate", "silence", "acknowledge") and not tap.approval
            if on_first_message or tap.action in ("right", "wrong"):
                return on_incident(state, tap, person, self.admit, self.approvers)
            if not (card := state.approvals.get(tap.approval)):
                raise NotServed("I have no record of this card, so nothing ran.")
            if isinstance(card, HoldCard) and tap.action != "review":
                return self.on_hold(card, tap, person)
            return self.on_card(state, card, tap, person)
        except NotServed as refusal:
            return e.HandledByBot(of=tap.id, answer=str(refusal))

    def on_hold(self, card: HoldCard, tap: e.Tapped, person: Person) -> e.Event:
        if not card.open or tap.action not in ("keep", "undo", "retry"):
            raise NotServed("That plan is no longer on hold, so your tap changed nothing.")
        # A hold never expires, so whoever decides it must be named in today's config.
        named = (*self.approvers, *(id for rule in self.config.rules for id in rule.break_glass))
        inherited = not set(card.deciders) & set(named) and person.among(self.config.approvals.approvers)
        if not (inherited or (may_decide_hold(card, person) and person.among(named))):
            text = "Only someone who could approve this plan can decide, so nothing has changed."
            raise self.not_among(person, card.deciders, text)
        return e.HoldDecided(of=tap.id, person=person)

    def on_card(self, state: State, card: Approval, tap: e.Tapped, person: Person) -> e.Event:
        if tap.action in ("undo", "save") or (tap.action == "revoke" and not person.among(self.approvers)):
            self.admit(person, card.place)
        match tap.action:
            case "review":
                return e.Reviewed(of=tap.id, person=person)
            case "undo":
                if not (call := undo_of(card, tap.at)):
                    raise NotServed(
                        "Undo is offered for a day, and each undo starts only once, so your tap changed nothing."
                    )
                return e.UndoRequested(
                    of=tap.id,
                    person=person,
                    text=call.arguments["title"],
                    call=call,
                    undoes=tap.approval,
                    journal=new_id(),
                )
            case "save":
                if card.drafted or not can_be_saved(card.call):
                    raise NotServed("Only a verified plan can be saved, and its file is posted once.")
                return e.Drafted(of=tap.id, person=person, file=as_file(draft_of(card.call, state), tap.id))
            case "revoke":
                if not card.grant or card.grant.ended:
                    raise NotServed("That grant has ended already.")
                return e.Revoked(of=tap.id, person=person)
            case "acknowledge":
                if not card.awaits_review:
                    raise NotServed("That needs no review any more.")
                if not card.may_review(person):
                    text = "Another approver of this call must acknowledge it."
                    raise self.not_among(person, card.reviewers, text)
                return e.Acknowledged(of=tap.id, person=person)
            case "keep" | "retry":
                raise NotServed("This card does not offer that, so nothing has changed.")
            case "approve" | "grant" | "break_glass" if card.open and holds_secret(card.asked.arguments):
                raise NotServed(
                    "This call holds a secret, which its card cannot show, so it can only be denied."
                )
        voted = judge_vote(card, Vote(person, tap))
        glass = [id for terms in card.all_terms for id in terms.break_glass]
        doubts = voted.refusal and self.frontend.doubts(
            person, glass if tap.action == "break_glass" else card.deciders
        )
        return voted.model_copy(update={"refusal": voted.refusal + doubts})

    def release(self, state: State, tap: e.Tapped, person: Person) -> e.Event:
        call = state.calls.get(tap.approval)
        if not (call and call.queued and call.queued.holder.releasable):
            raise NotServed("That call no longer waits for such a lock, so your tap changed nothing.")
        if not person.among(self.approvers):
            raise self.only_approvers(person, "release a lock")
        return e.Released(of=tap.id, person=person, lock=call.queued.lock, holder=call.queued.holder)


def meant_for_nod(state: State, received: e.Received, word: str, is_approver: bool) -> bool:
    if received.ts and received.ts in state.said_at:
        return False  # an edit added the mention to a reply that was heard already
    earlier = received.ts and not state.incident and received.ts < min(state.said_at, default="")
    if earlier and (word == "stop" or not received.addressed):
        return False  # It was said before anyone had asked Nod anything here.
    return (
        received.addressed
        or word == "stop"
        or is_approver
        or received.id in state.from_requesters
        or state.is_author(received.user)
    )


def bare_word(words: str) -> str:
    if len(words) >= 100:
        return ""
    polite_stop = re.fullmatch(r"(?i)(please\W+)?stop(\W+(please|pls|now|it))*[\s.!]*", words)
    return "stop" if polite_stop else re.sub(r"\W+\Z", "", words.lower())


def command_word(words: str, received: e.Received) -> str:
    """The message, if it may be a bare command. Only `stop` works without a mention."""
    if not (words or received.files or received.attached or received.place.thread not in ("", received.ts)):
        return "help"  # nothing was said, and there is no thread or file to look at
    with_reason = not received.place.thread and re.match(r"(?i)freeze[\s:,]", words)
    word = "freeze" if with_reason else bare_word(words)
    if word in SWITCHES and "?" in words:
        return ""  # a question, which must not change anything
    return word if received.addressed or word == "stop" else ""


def check_limits(limits: LimitsConfig, store: Store, received: Received) -> None:
    if len(received.text) > limits.message:
        raise NotServed(f"That message is longer than {limits.message:,} characters, so I did nothing.")
    if rates.recent_requests(store, received) > limits.requests_per_minute:
        raise NotServed(
            f"You have sent more than {limits.requests_per_minute} requests in a minute, so I left this one "
            "out. Send it again shortly."
        )
