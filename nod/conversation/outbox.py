"""What people are to be shown, as it follows from a conversation's events."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.request import Cost, Request
from nod.conversation.state import State
from nod.conversation.values import ChannelItem, File, Place

ROOT = "root"  # the key of the post that starts a slash command's thread

CUT_OFF = "(This answer was cut off at the model's output limit. Ask me to go on.)"
FROZEN = "Nod is frozen: only read-only calls will start, anywhere, until an approver says /nod unfreeze."
UNFROZEN = "Nod is no longer frozen. Held calls go on."
RESTORED = (
    "I was restored from a backup, and do not know what happened here after it. "
    "I will ask before any change that this request still makes."
)
MENTION_NEEDED = "That run has ended, so I read nothing more here unless you mention me."
HINT_WITHIN = 900
REMOVED = {
    "note": "Forgotten. No request reads that note from now on.",
    "schedule": "Cancelled. A run that has begun goes on until someone says `stop` in its thread.",
}


PostKind = Literal[
    "answer",  # the model's Markdown
    "remark",  # the same, written beside a call that waits
    "notice",  # Nod's own words
    "private",  # Nod's own words, for the owner alone
    "output",  # a tool's result, under a title
    "file",  # one that a tool returned, or else the id of a call whose whole output is wanted
    "request",  # a slash command's text, which starts its thread
    "incident",  # the alert or tick that starts a thread
    "storm",  # the alerts that were not investigated
    "card",  # its key is the approval's id
    "question",  # its key is the call's id
    "lock",  # why a call with no card waits; its text is the call's id
]


@dataclass
class Post:
    kind: PostKind
    text: str
    place: Place
    owner: str  # the person who gets it directly if it cannot be shown in its place
    changed: int = 0  # the position of the event that last changed it
    title: str = ""
    cost: Cost | None = None  # for an answer that used tools
    file: File | None = None
    redraws: int = 0
    can_wait_since: int = 0  # the changes after this position are only to a count
    tap: e.Tapped | None = None  # what a private post answers
    items: tuple[ChannelItem, ...] = ()  # that it lists


@dataclass
class Outbox:
    """Posts by key. How they look is the bot's business."""

    posts: dict[str, Post] = field(default_factory=dict)
    _position: int = 0
    _ended_at: float = 0  # of the latest request
    _hinted: set[str] = field(default_factory=set)

    def apply(self, before: State, event: e.Event) -> None:
        self._position = before.length + 1
        if isinstance(event, e.Stopped):
            undoing = (message.undoes for message in before.inbox if message.undoes)
            for card in (*undoing, *(card for card, _ in before.grants_in_force(0))):
                self.posts[card.asked.id].changed = self._position
        if isinstance(event, e.Stopped) and before.request:
            for call in before.request.turn:
                self._touch_cards(call.innermost)
        if isinstance(event, e.Verified | e.HandledByBot):
            if event.of:
                self._reply(before, before.arrivals[event.of], event)
        elif isinstance(event, e.OfAlerts):
            self._alert(before, event)
        elif isinstance(event, e.OfClients):
            for call in before.calls.values():
                self._touch_cards(call)
        elif isinstance(event, e.Redraw):
            if post := self.posts.get(event.message):
                post.changed, post.redraws = self._position, post.redraws + 1
        elif isinstance(event, e.Covered | e.Lapsed):
            self.posts[event.approval].changed = self._position
        elif request := before.request:
            self._report(before, request, event)
            self._ended_at = event.at
        elif isinstance(event, e.Received) and self._needs_hint(before, event):
            self._hinted.add(event.user)
            self._whisper(event, MENTION_NEEDED)

    def _alert(self, before: State, event: e.OfAlerts) -> None:
        incident, root = before.incident, self.posts.get(ROOT)
        match event:
            case e.Listed() if not root:
                self._add(Post("storm", "", Place(channel=event.channel), f"trigger:{event.trigger}"), ROOT)
            case e.Triggered() if root and incident:
                self._add(Post("notice", "🔥 It is firing again.", root.place, root.owner))
            case e.Triggered() if not event.held:
                self._start_thread(event)
            case e.Resolved() if not event.relayed:
                for call in before.request.turn if before.request else ():
                    self._touch_cards(call.innermost)
                if root and incident:
                    self._add(Post("notice", "✅ The alert has resolved.", root.place, root.owner))
        if root:
            only_counts = isinstance(event, e.Repeated) and incident and not incident.resolved_at
            only_counts = only_counts or (isinstance(event, e.Listed) and event.status != "investigated")
            root.can_wait_since = (root.can_wait_since or root.changed) if only_counts else 0
            root.changed = self._position

    def _start_thread(self, alert: e.Triggered) -> None:
        if not (alert.place.thread or ROOT in self.posts):  # another bot's message has a thread of its own
            self._add(Post("incident", alert.title, alert.place, f"trigger:{alert.trigger}"), ROOT)

    def _needs_hint(self, before: State, reply: e.Received) -> bool:
        """Once, for someone who took part in a run that has just ended."""
        if reply.addressed or reply.v == 1 or reply.user in self._hinted or before.current or before.arrivals:
            return False
        voters = (vote.person for approval in before.approvals.values() for vote in approval.votes)
        took_part = any(person.id == reply.user for person in chain(*before.shaped_by, voters))
        return took_part and reply.at < self._ended_at + HINT_WITHIN

    def _reply(self, before: State, arrival: e.Arrival, event: e.Verified | e.HandledByBot) -> None:
        match event:
            case e.Said() if not arrival.place.thread:
                self._add(Post("request", event.text, arrival.place, event.person.id), ROOT)
            case e.Said() if isinstance(arrival, e.Received) and arrival.shortcut:
                self._add(Post("request", event.text, arrival.place, event.person.id))
            case e.Investigated() if before.incident:
                self._start_thread(before.incident.alert)
            case e.Stopped():
                effect = "No further tool will start." if before.current else "Nothing was running."
                self._add(
                    Post("notice", f"Stopped by {event.person.name}. {effect}", arrival.place, arrival.user)
                )
            case e.FreezeChanged():
                text = f"{event.person.name}: {FROZEN if event.frozen else UNFROZEN}"
                self._add(Post("notice", text, arrival.place, arrival.user))
            case e.Released():
                place = before.current.place if before.current else arrival.place
                text = f"{event.person.name} released the lock {event.lock!r}."
                self._add(Post("notice", text, place, arrival.user))
            case e.HandledByBot() if event.items:
                self._whisper(arrival, event.answer, event.items)
            case e.Removed():
                self._whisper(arrival, REMOVED[event.item.kind])
            case e.HandledByBot(answer=text) | e.Voted(refusal=text) if text:
                self._whisper(arrival, text)
            case e.Voted() | e.UndoRequested() | e.Revoked() | e.Acknowledged():
                self.posts[before.vote_in(event)[0].asked.id].changed = self._position
                self._touch_cards(before.vote_in(event)[0].call)
            case e.Chose() if isinstance(arrival, e.Tapped):
                if (call := before.calls[arrival.approval]).answer or call.result:
                    self._whisper(arrival, "This question is already settled, so your tap changed nothing.")

    def _report(self, before: State, request: Request, event: e.Event) -> None:
        def show(
            kind: PostKind, text: str = "", key: str = "", title: str = "", cost: Cost | None = None
        ) -> None:
            to = request.instruction
            self._add(Post(kind, text, to.place, to.person.id, title=title, cost=cost), key)

        if isinstance(event, e.Asked | e.Held | e.Deferred | e.Queued | e.Checked | e.Started | e.Finished):
            self._touch_cards(call := before.calls[event.call])
        elif isinstance(event, e.Escalated | e.Edited):
            self._touch_cards((approval := before.approvals[event.approval]).call)
        # A client gets its news from the API. People see only what needs them: a card, or a lock to release.
        stuck = isinstance(event, e.Queued) and event.holder.status == "unknown"
        stalled = isinstance(event, e.Stalled) and bool(before.approvals)
        for file in event.files if isinstance(event, e.Finished) else ():
            show("file", call.id, key := f"{file.id}-file", call.name)
            self.posts[key].file = file
        if before.client_call and not (stuck or isinstance(event, e.Asked | e.Edited) or stalled):
            return
        match event:
            case e.Restored() if not before.parent:
                show("notice", RESTORED)
            case e.Asked():
                show("card", key=event.id)
            case e.Edited() if event.refusal and approval.edit:
                self._whisper(
                    approval.edit.tap, f"Your edit was not accepted, and the card stands. {event.refusal}"
                )
            case e.Queued() if not call.approval and f"{call.id}-lock" not in self.posts:
                show("lock", call.id, f"{call.id}-lock")
            case e.Held() if not call.card:
                show("notice", f"{call.name} is held, because Nod is frozen. It goes on after /nod unfreeze.")
            case e.Suspended():
                turn = request.turn
                on_a_card = any(each.approval for each in turn)  # which shows the same words
                key = f"{turn[0].id}-remark"
                if request.explanation.strip() and not (
                    on_a_card or before.parent or event.v == 1 or key in self.posts
                ):
                    show("remark", request.explanation, key)
                if event.text and not event.child:
                    show("question", key=event.call)
            case e.Stalled():
                show(
                    "notice",
                    f"{before.calls[event.call].name} is waiting, because too few of Redis's replicas answer "
                    "(workers.replicas). It goes on when they are back.",
                )
            case e.Retried() if event.notice:
                show("notice", event.notice)
            case e.SideAnswer() if before.waiting_message(event.said):
                show("answer", event.text)
            case e.Finished():
                typed = before.ends_request(event)
                if call.is_question:
                    self.posts[call.id].changed = self._position
                if shared := event.shares or (call.id if typed and event.cut else ""):
                    show("file", shared, f"{self._position}-file", before.calls[shared].name)
                if typed and event.text:
                    show(
                        "output",
                        event.text,
                        title=f"{call.plan.title if call.plan else call.name}: {event.outcome}",
                    )
                elif (
                    call.plan
                    and call.starts
                    and event.outcome != "ok"
                    and (
                        event.outcome != "failed"
                        or not call.approval
                        or not all(undo.succeeded for undo in call.plan.rollback_calls)
                    )
                ):
                    show("notice", f"{call.plan.title}: {event.text}")
                elif event.outcome == "unknown" and not (call.made or call.of_plan):
                    show("notice", f"{call.name}: {event.text}")
            case e.Replied() | e.Ended() if (
                before.ends_request(event) and last_word(event) and not before.parent
            ):
                answered = isinstance(event, e.Replied)  # a subagent reports to its parent instead
                cost = request.cost if answered and request.calls else None
                show("answer" if answered else "notice", last_word(event), cost=cost)

    def _add(self, post: Post, key: str = "") -> None:
        post.changed = self._position
        self.posts[key or str(self._position)] = post

    def _whisper(self, arrival: e.Arrival, text: str, items: tuple[ChannelItem, ...] = ()) -> None:
        # Slack hides a private message in a thread that has no replies yet.
        starts_thread = isinstance(arrival, e.Received) and arrival.ts == arrival.place.thread
        place = Place(channel=arrival.place.channel) if starts_thread else arrival.place
        tap = arrival if isinstance(arrival, e.Tapped) else None
        self._add(Post("private", text, place, arrival.user, tap=tap, items=items))

    def _touch_cards(self, call: Call) -> None:
        """A card also says what its call waits for, so a change to one call concerns the whole turn."""
        for each in (*call.turn, *(call.outer.turn if call.outer and call.outer.plan else ())):
            for key in (each.approval and each.approval.asked.id, f"{each.id}-lock"):
                if key and key in self.posts:
                    self.posts[key].changed = self._position


def last_word(event: e.Replied | e.Ended | e.Finished) -> str:
    if isinstance(event, e.Replied):
        return event.reply.text + (f"\n\n{CUT_OFF}" if event.reply.stop == "cut" else "")
    return event.text
