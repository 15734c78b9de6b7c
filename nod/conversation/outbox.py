"""What people are to be shown, as it follows from a conversation's events."""

import re
from dataclasses import dataclass, field
from itertools import chain

from nod.conversation import client_calls, grants, incidents, plans, undo_requests
from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.posts import ROOT, Post, Posts
from nod.conversation.request import Request
from nod.conversation.state import State
from nod.text import brief_call, shorten

CUT_OFF = "(This answer was cut off at the model's output limit. Ask me to go on.)"
FROZEN = "Nod is frozen: only read-only calls will start, anywhere, until an approver says /nod unfreeze."
FREEZE_REASON = r"(?i)\s*freeze\W+(\w.*)"
UNFROZEN = "Nod is no longer frozen. Held calls go on."
RESTORED = (
    "I was restored from a backup, and do not know what happened here after it. "
    "I will ask before any change that this request still makes."
)
UNVERIFIED = (
    "I cannot ask Slack about the latest message or tap, so the work waits. It goes on when Slack answers."
)
MENTION_NEEDED = "That run has ended, so I read nothing more here unless you mention me."
HINT_WITHIN = 900
MISSED = "I was away when you wrote this, so I did not act on it. Ask again if you still want it."
REMOVED = {
    "note": "Forgotten. No request reads that note from now on.",
    "schedule": "Cancelled. A run that has begun goes on until someone says `stop` in its thread.",
}


@dataclass
class Outbox(Posts):
    _ended_at: float = 0  # of the latest request
    _stop: Post | None = None  # the latest notice of a stop
    _hinted: set[str] = field(default_factory=set)
    _told_missed: dict[str, float] = field(default_factory=dict)  # when each person last was

    def apply(self, before: State, event: e.Event) -> None:
        self.position = before.length + 1
        if isinstance(event, e.Restored):
            self._bring_back_buttons(before)
        if isinstance(event, e.TriggerEvent):
            incidents.post(self, before, event)
        elif isinstance(event, e.ClientEvent):
            client_calls.post(self, before, event)
        elif isinstance(event, e.GrantEvent):
            grants.post(self, before, event)
        elif isinstance(event, e.PlanEvent):
            plans.post(self, before, event)
        elif isinstance(event, e.UndoEvent):
            undo_requests.post(self, before, event)
        elif isinstance(event, e.Stopped):
            self._stopped(before, event)
        elif isinstance(event, e.Verified | e.HandledByBot):
            self._reply(before, before.arrivals[event.of], event)
        elif isinstance(event, e.Redraw):
            self.redraw(event.message)
        elif isinstance(event, e.Unverified):
            if before.request and not before.client_call:
                self.show(before.request, "notice", UNVERIFIED)
            else:
                self.whisper(before.arrivals[event.of], UNVERIFIED)
        elif isinstance(event, e.Heard) and event.notice:
            self.add(Post("notice", event.notice, before.inbox[0].place, before.inbox[0].person.id))
        elif request := before.request:
            self._report(before, request, event)
            self._ended_at = event.at
        elif isinstance(event, e.Received) and self._needs_hint(before, event):
            self._hinted.add(event.user)
            self.whisper(event, MENTION_NEEDED)
        incidents.post_on_run(self, before, event)

    def _bring_back_buttons(self, before: State) -> None:
        """What waits for people in a backup may have been settled since, and so have lost its buttons in Slack."""
        for key, card in before.approvals.items():
            if card.awaits_review or not card.call.result:
                self.redraw(key)
        for call in before.calls.values():
            for key in () if call.result else (call.id, f"{call.id}-lock", *self.stuck.get(call.id, ())):
                self.redraw(key)

    def _needs_hint(self, before: State, reply: e.Received) -> bool:
        """Someone who took part in a run that has just ended is told once that plain replies go unread."""
        if reply.addressed or reply.v == 1 or reply.user in self._hinted or before.current or before.arrivals:
            return False
        voters = (vote.person for approval in before.approvals.values() for vote in approval.votes)
        took_part = any(person.id == reply.user for person in chain(*before.shaped_by, voters))
        return took_part and reply.at < self._ended_at + HINT_WITHIN

    def _stopped(self, before: State, event: e.Stopped) -> None:
        undoing = (message.undoes for message in before.inbox if message.undoes)
        for card in (*undoing, *(card for card, _ in before.grants_in_force(0))):
            self.touch(card.asked.id)
        self.touch_turn(before.request)
        if arrival := before.arrivals.get(event.of):
            run = before.current
            effect = (
                "No further tool will start." if run or before.begun_by_buttons else "Nothing was running."
            )
            # A stop on a card in another place is news for the run's own thread. The card itself shows it too.
            place = run.place if run and isinstance(arrival, e.Tapped) else arrival.place
            self._stop = self.add(
                Post("notice", f"Stopped by {event.person.name}. {effect}", place, arrival.user)
            )

    def _after_stop(self, before: State, event: e.Finished | e.Ended) -> bool:
        """What a stop left behind is added to its one notice. Returns False if the event needs its own post."""
        if not (self._stop and before.stopping) or event.v < 3:
            return False
        text = event.text
        if isinstance(event, e.Finished):
            call = before.calls[event.call]
            if call.plan and call.starts:
                text = " ".join(call.plan.effects_in_words)
                if text and not call.plan.lone:  # A lone call's effects name it already.
                    text = f"{call.plan.title}: {text}"
            elif before.ends_request(event) and event.outcome in ("ok", "failed"):
                return False
            else:
                unsure = event.outcome == "unknown" and not (call.made or call.of_plan)
                text = f"{call.name}: {event.text}" * unsure
        self._stop.text, self._stop.changed = f"{self._stop.text}\n{text}".strip(), self.position
        return True

    def _reply(self, before: State, arrival: e.Arrival, event: e.Verified | e.HandledByBot) -> None:
        match event:
            case e.Said() if not arrival.place.thread:
                self.add(Post("request", event.text, arrival.place, event.person.id), ROOT)
            case e.Said() if isinstance(arrival, e.Received) and arrival.shortcut:
                self.add(Post("request", event.text, arrival.place, event.person.id))
            case e.FreezeChanged():
                text = f"{event.person.name}: {FROZEN if event.frozen else UNFROZEN}"
                if isinstance(arrival, e.Received) and (why := re.match(FREEZE_REASON, arrival.text)):
                    text += f" Reason: {shorten(why[1], 300)}"
                self.add(Post("notice", text, arrival.place, arrival.user))
            case e.Released():
                place = before.current.place if before.current else arrival.place
                text = f"{event.person.name} released the lock {event.lock!r}."
                self.add(Post("notice", text, place, arrival.user))
            case e.HandledByBot(missed=True) if isinstance(arrival, e.Received):
                if arrival.sent_at > self._told_missed.get(arrival.user, 0):
                    self._told_missed[arrival.user] = event.at
                    self.add(Post("notice", MISSED, arrival.place, arrival.user, calls=(arrival.user,)))
            case e.HandledByBot() if event.items:
                self.whisper(arrival, event.answer, event.items)
            case e.Removed():
                self.whisper(arrival, REMOVED[event.item.kind])
            case e.HandledByBot(answer=text) | e.Voted(refusal=text) if text:
                self.whisper(arrival, text)
            case e.Voted() | e.Acknowledged():
                card, _ = before.vote_in(event)
                self.touch(card.asked.id)
                self.touch_cards(card.call)
            case e.Chose() if isinstance(arrival, e.Tapped):
                if (call := before.calls[arrival.approval]).answer or call.result:
                    self.whisper(arrival, "This question is already settled, so your tap changed nothing.")

    def _report(self, before: State, request: Request, event: e.Event) -> None:
        if isinstance(event, e.Asked | e.Obstacle | e.Started | e.Finished):
            self.touch_cards(call := before.calls[event.call])
        elif isinstance(event, e.Escalated | e.Edited):
            self.touch_cards((approval := before.approvals[event.approval]).call)
        for file in event.files if isinstance(event, e.Finished) else ():
            self.show(request, "file", call.id, f"{file.id}-file", call.name).file = file
        if before.client_call and not client_calls.needs_people(before, event):
            return
        match event:
            case e.Finished() | e.Ended() if self._after_stop(before, event):
                self.touch(event.call if isinstance(event, e.Finished) else "")
            case e.Restored() if not before.parent:
                self.show(request, "notice", RESTORED)
            case e.Asked():
                self.show(request, "card", key=event.id)
            case e.Edited() if event.refusal and approval.edit:
                self.whisper(
                    approval.edit.tap, f"Your edit was not accepted, and the card stands. {event.refusal}"
                )
            case e.Queued():
                if not call.approval and f"{call.id}-lock" not in self.posts:
                    self.show(request, "lock", call.id, f"{call.id}-lock")
                if event.calls_approvers:
                    self.show(request, "stuck_lock", call.id)
                    self.stuck.setdefault(call.id, []).append(str(self.position))
            case e.Held() if not call.card:
                text = f"{name_of(call)} is held, because Nod is frozen. It goes on after /nod unfreeze."
                self.show(request, "notice", text)
            case e.Stalled(on="slack"):
                text = "is waiting, because I cannot ask Slack whether its requesters may still use me."
                self.show(request, "notice", f"{name_of(call)} {text} It goes on when Slack answers.")
            case e.Stalled():
                text = "is waiting, because too few of Redis's replicas answer (workers.replicas)."
                self.show(request, "notice", f"{name_of(call)} {text} It goes on when they are back.")
            case e.Suspended():
                key = f"{request.turn[0].id}-remark"
                on_a_card = any(each.approval for each in request.turn)  # The card shows the same words.
                if request.explanation.strip() and not (
                    on_a_card or before.parent or event.v == 1 or key in self.posts
                ):
                    self.show(request, "remark", request.explanation, key)
                if event.text and not event.child:
                    self.show(request, "question", key=event.call)
            case e.Retried() | e.Prepared() if event.notice:
                self.show(request, "notice", event.notice)
            case e.SideAnswer() if before.waiting_message(event.said):
                self.show(request, "answer", event.text)
            case e.Finished():
                self._finished(before, request, event)
            case e.Replied() | e.Ended() if (
                before.ends_request(event) and last_word(event) and not before.parent
            ):
                answered = isinstance(event, e.Replied)
                post = self.show(request, "answer" if answered else "notice", last_word(event))
                post.cost = request.cost if answered and request.calls else None
                post.concludes = incidents.concludes(before, request, event)

    def _finished(self, before: State, request: Request, event: e.Finished) -> None:
        call, typed = before.calls[event.call], before.ends_request(event)
        name = request.first.text if typed and before.undoes else name_of(call)  # It may have no plan yet.
        self.touch(call.id)  # This is the key of its question, if it asked one.
        if shared := event.shares or (call.id if typed and event.cut else ""):
            self.show(request, "file", shared, f"{self.position}-file", before.calls[shared].name)
        if call.silence and event.outcome == "ok":
            what, span = ", ".join(call.arguments["matchers"]), call.arguments["duration"]
            self.show(request, "notice", f"{call.silence.person.name} has silenced {what} for {span}.")
        elif typed and event.text:
            undone = call.plan and call.plan.undoing and event.outcome == "ok"  # The title says it all.
            self.show(request, "output", "" if undone else event.text, title=f"{name}: {event.outcome}")
        elif plans.needs_notice(call, event) or (
            event.outcome == "unknown" and not (call.made or call.of_plan)
        ):
            self.show(request, "notice", f"{name}: {event.text}")
        elif plans.ran_unseen(request, call, event):
            self.show(
                request,
                "notice",
                f"A rule let this run with no card: {brief_call(call.name, call.arguments)}: {event.outcome}.",
            )
        elif event.explained and (key := f"{request.first.position}-rule-{event.rule}") not in self.posts:
            self.show(request, "notice", f"{name}: {event.text}", key)


def name_of(call: Call) -> str:
    return call.plan.title if call.plan else call.name


def last_word(event: e.Replied | e.Ended | e.Finished) -> str:
    if isinstance(event, e.Replied):
        return event.reply.text + (f"\n\n{CUT_OFF}" if event.reply.stop == "cut" else "")
    return event.text
