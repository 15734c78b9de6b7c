"""Follow the journal from the cursor: post what is new, in order, and update what has changed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import structlog

from bot.slack.api import CURABLE, SlackRejected, SlackRetryable
from bot.slack.delivery.progress import (
    LOOK_EVERY,
    checklist_may_move,
    count_may_move,
    outcome_is_near,
    remove_old_progress,
)
from bot.slack.delivery.sender import Blocked, MessageSender, is_user
from bot.slack.directory import Directory
from bot.slack.views import pointers
from bot.slack.views.blocks import context, mentions
from bot.slack.views.card import Audience
from bot.slack.views.incidents import page_blocks, page_words
from bot.slack.views.messages import Message, card_message, messages_for, own_words, stuck_lock
from bot.slack.views.overlap import Locate
from bot.slack.views.permits import reason
from nod.conversation.calls import Approval, Status
from nod.conversation.escalation import still_calls
from nod.conversation.incidents import is_alerts_run
from nod.conversation.posts import Post
from nod.conversation.values import Place
from nod.data import Data
from nod.groups import is_group, rota_name
from nod.policy.votes import Ballot
from nod.store import journal
from nod.store.ledger import Ledger, Sent

log = structlog.get_logger()

AWAIT_CURE = 86400  # for a message; a card that needs people waits for as long as it does


class Delivery:
    """One pass. A throttled method holds up nothing that uses another, nor one channel another."""

    def __init__(
        self, ledger: Ledger, directory: Directory, approvers: Sequence[str], called: Sequence[str]
    ) -> None:
        self.ledger, self.directory, self.approvers = ledger, directory, approvers
        self.called = called  # by the incident's tiers
        self.delays: list[SlackRetryable] = []
        self.behind: list[float] = []  # seconds until each update that waits for its turn may have it
        self._held: set[str] = set()  # channels and people for whom an earlier post has yet to go out

    def run(self) -> list[SlackRetryable]:
        """Returns what has to be tried again."""
        fold, cursor = self.ledger.conversation.fold, self.ledger.number("cursor")
        changed = {key: post for key, post in fold.outbox.posts.items() if post.changed > cursor}
        for key, post in changed.items():
            try:
                self._show(key, post)
            except SlackRetryable as delay:
                self.delays.append(delay)
        try:
            self._delete_doubles()
            if not self._held:  # not before the answer is there
                remove_old_progress(self.ledger, self.directory)
        except SlackRetryable as delay:
            self.delays.append(delay)
        if not self.delays and (changed or self.ledger.number("failures")):
            self.ledger.change({"cursor": cursor if self.behind else fold.state.length, "failures": None})
        return self.delays

    def _show(self, key: str, post: Post) -> None:
        ledger = self.ledger
        sender = MessageSender(ledger, self.directory, key, post, self.approvers)
        for message in self._messages(key, post):
            takes_its_turn = not (message.private or ledger.get("sent", message.key))
            to = message.to or post.place.channel
            if takes_its_turn and to in self._held:
                continue
            if not (takes_its_turn or sender.shows(message)) and (pause := self._pause(key, post, message)):
                self.behind.append(pause)
                continue
            try:
                sender.show(message)
            except SlackRetryable as delay:
                self.delays.append(delay)
                # Files go to another host, whose trouble must not keep a card from its approvers.
                if takes_its_turn and post.kind != "file":
                    self._held.add(to)
            except Blocked as blocked:
                if self._awaits_cure(key, str(blocked)) and takes_its_turn:
                    self._held.add(to)

    def _awaits_cure(self, key: str, code: str) -> bool:
        """Has the post tried again, ever less often, unless it is too late for it."""
        ledger, now = self.ledger, self.ledger.conversation.now
        if not ledger.number(since := f"blocked-at:{key}"):
            log.error("Slack refuses a message, which waits", error=code, cure=CURABLE[code])
            ledger.change({since: int(now)})
        waited, card = now - ledger.number(since), ledger.conversation.state.approvals.get(key)
        if waited > AWAIT_CURE and not (card and (card.open or card.awaits_review)):
            return False
        self.behind.append(min(1 + waited / 4, 30))
        return True

    def _pause(self, key: str, post: Post, message: Message) -> float:
        """Checklists and counts change often, and must leave Slack's few updates to cards."""
        ledger = self.ledger
        if self._runs_a_plan(key) and not checklist_may_move(ledger, message.key):
            return LOOK_EVERY
        if outcome_is_near(ledger, key):
            return LOOK_EVERY
        if 0 < post.can_wait_since <= ledger.number("cursor") and not count_may_move(ledger, post):
            return 60 - ledger.conversation.now % 60
        return 0

    def _runs_a_plan(self, key: str) -> bool:
        card = self.ledger.conversation.state.approvals.get(key)
        return bool(
            card
            and card.call.status is Status.STEPPING
            and not (card.replaced or card.call.stopped or card.call.innermost.hold)
        )

    def _locate(self, shown_in: set[str], place: Place) -> str:
        """Only a public channel is named, and only to this organisation. In doubt, nothing."""
        directory = self.directory
        with suppress(SlackRetryable):
            outsiders = any(directory.channel(each).get("is_ext_shared") for each in shown_in)
            if directory.is_public(place.channel) and not outsiders:
                thread = (
                    f"<{directory.link(place.channel, place.thread)}|a thread> of " if place.thread else ""
                )
                return f"in {thread}<#{place.channel}>"
        return ""

    def _messages(self, key: str, post: Post) -> Iterable[Message]:
        state = self.ledger.conversation.state
        away = state.approvals[key].terms.channel if post.kind == "card" else None
        locate = partial(self._locate, {post.place.channel, away or post.place.channel})
        if post.kind == "stuck_lock":
            return self._call_approvers(key, post, locate)
        if post.kind != "card":
            messages = messages_for(key, post, state, self.ledger.conversation.id, locate)
            return chain(messages, self._direct_pages(key, post), self._call_absent(key, post, messages))
        first = self._first_in_line(state.approvals[key])
        return routed(
            partial(self._card, key, post.place.channel, locate, first),
            first,
            state.approvals[key],
            post.place.channel,
            self.ledger,
            self.directory,
        )

    def _direct_pages(self, key: str, post: Post) -> Iterator[Message]:
        """A mention notifies only a channel's members. The others learn the alert's name only if it is public."""
        ledger, directory = self.ledger, self.directory
        if not (post.page and (sent := ledger.get("sent", key))):
            return
        page = post.page.model_copy(update={"to": ()})
        # If Slack has refused the channel, the thread is in one person's direct messages.
        absent = page.absent if sent.channel == post.place.channel else page.people[:MAX_RECIPIENTS]
        if not absent:
            return
        words = page_words(page, post.text if directory.is_public(sent.channel) else "An incident")
        words += f" <{directory.link(sent.channel, sent.ts)}|Open its thread>."
        calls = still_calls(ledger.conversation.state, post.page)
        for user in absent:
            if calls or ledger.get("sent", f"{key}/{user}"):  # Nobody is woken by a page that is over.
                yield Message(
                    f"{key}/{user}", words, page_blocks(words, ledger.conversation.id, calls), to=user
                )

    def _call_absent(self, key: str, post: Post, shown: list[Message]) -> Iterator[Message]:
        """Whoever a post's mention does not notify gets a link to it, with its words only if they are public."""
        ledger, directory = self.ledger, self.directory
        if not (post.calls and (sent := ledger.get("sent", key))):
            return
        directory.await_rotas(post.calls)
        mentioned = directory.everyone_in(id for id in post.calls if not rota_name(id))
        absent = directory.everyone_in(post.calls) - directory.who_is_in(sent.channel, mentioned)
        words = shown[0].text if directory.is_public(sent.channel) else "A private conversation needs you."
        for user in sorted(absent)[:MAX_RECIPIENTS]:
            if not ledger.get("sent", f"{key}/{user}"):
                link = f"<{directory.link(sent.channel, sent.ts)}|Open it>."
                yield replace(own_words(f"{key}/{user}", f"{words} {link}"), to=user)

    def _call_approvers(self, key: str, post: Post, locate: Locate) -> list[Message]:
        """They are mentioned in the thread or, if none of them is in its channel, told directly."""
        conversation, directory = self.ledger.conversation, self.directory
        call = conversation.state.calls[post.text]
        draw = partial(stuck_lock, key, call, conversation.id, locate)
        if not (call.queued and call.queued.holder.releasable):  # What was sent loses its button.
            sent = (name.removeprefix("sent:").partition("/") for name in self.ledger.fields)
            return [draw(to=user) for name, _, user in sent if name == key]
        directory.await_rotas(self.approvers)
        everyone = directory.everyone_in(self.approvers)
        if present := directory.who_is_in(post.place.channel, everyone):
            return [draw(who=mentions(sorted(present), MAX_RECIPIENTS))]
        return [draw(to=user) for user in sorted(everyone)[:MAX_RECIPIENTS]]

    def _first_in_line(self, card: Approval) -> tuple[str, ...]:
        """If someone whom the incident has called can decide its card alone, the card wakes no later tier."""
        terms, directory = card.terms, self.directory
        of_incident = card.asked.id in self.ledger.conversation.state.escalation.cards
        simple = [each.quorum for each in card.all_terms] == [1] and not (terms.channel or terms.notify)
        if self.called and of_incident and card.open and simple and not card.escalated:
            with suppress(SlackRetryable):  # The card does not wait for this.
                able = directory.everyone_in(terms.approvers) - Ballot.of(card).barred(terms)
                first = directory.who_is_in(card.place.channel, able & directory.everyone_in(self.called))
                return tuple(filter(directory.is_active, sorted(first))) if first != able else ()
        return ()

    def _card(self, key: str, asked_in: str, locate: Locate, first: tuple[str, ...], to: str) -> Message:
        """Draws the card for its own thread, or for the channel or person that `to` names."""
        audience = Audience.APPROVERS if to else Audience.THREAD
        if to and not is_user(to):
            outsiders = self.directory.channel(to).get("is_ext_shared")
            audience = audience if self.directory.is_public(asked_in) and not outsiders else Audience.WIDER
        conversation = self.ledger.conversation
        card = card_message(conversation.state.approvals[key], conversation.id, audience, locate, first)
        return replace(card, key=f"{key}/{to}" if is_user(to) else key, to=to)

    def _delete_doubles(self) -> None:
        for name, double in self.ledger.doubles().items():
            with suppress(SlackRejected):
                self.directory.slack.call("chat.delete", channel=double.channel, ts=double.ts)
            self.ledger.change({name: None})


MAX_RECIPIENTS = 50


class Route(Data):
    """A route is worked out once, so the copies that were sent are the ones that are updated."""

    links: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()  # for those who cannot see the card itself
    unsatisfiable: bool = False
    on_call: tuple[
        str, ...
    ] = ()  # mentioned beside the card, since its own mention of a rota notifies nobody
    gaps: tuple[str, ...] = ()  # a sentence for each group that cannot be read, and each empty rota


def routed(
    draw: Callable[[str], Message],
    first: tuple[str, ...],
    approval: Approval,
    asked_in: str,
    ledger: Ledger,
    directory: Directory,
) -> Iterator[Message]:
    """The card first. What follows depends on where that ended up."""
    away = approval.terms.channel if approval.terms.channel != asked_in else None
    card = draw(away or "")
    yield warned(card, away or asked_in, directory) if approval.open else card
    sent = ledger.get("sent", card.key)
    if not sent:
        return

    def pointer(name: str, to: str, words: pointers.Words) -> Iterator[Message]:
        if not ledger.get("sent", key := f"{card.key}/{name}"):
            yield replace(own_words(key, words(approval, directory.link(sent.channel, sent.ts))), to=to)

    def summon(name: str, to: str, words: pointers.Words) -> Iterable[Message]:
        """Nobody is woken for a card that was settled while Slack was away."""
        return pointer(name, to, words) if approval.open else ()

    if approval.glass:
        yield from alarms(draw, approval, sent, ledger, directory)
    if away and not sent.displaced:
        yield from pointer("link", "", pointers.elsewhere)
    if first:  # The incident's later tiers are told in their turn.
        return
    for escalated in {False, approval.escalated}:
        name = f"route:{card.key}:{sent.channel}:{escalated:d}"
        route = Route.model_validate_json(ledger.fields.get(name, "{}"))
        if (
            name not in ledger.fields
            and approval.open
            and (route := route_for(approval, escalated, sent, directory)) != Route()
        ):
            ledger.change({name: route})
        if escalated:
            yield from summon("escalated", away or "", pointers.escalation)
        elif route.copies:
            yield own_words(f"{card.key}/forwarded", pointers.forwarded(approval, route.copies))
        if route.on_call:
            yield from summon(f"on-call/{escalated:d}", away or "", partial(pointers.on_call, route.on_call))
        if route.gaps:
            yield own_words(f"{card.key}/gaps/{escalated:d}", pointers.gaps(approval, route.gaps))
        if route.unsatisfiable:
            yield own_words(f"{card.key}/unsatisfiable", pointers.unsatisfiable(approval))
        for user in route.links:
            alert = alert_title(ledger) if not away or directory.is_public(asked_in) else ""
            yield from summon(f"link/{user}", user, partial(pointers.summons, alert=alert))
        for user in route.copies:
            yield draw(user)


def alert_title(ledger: Ledger) -> str:
    """Returns nothing unless an alert began the run. A subagent's card is for its parent's alert."""
    state = ledger.conversation.state
    if state.parent and state.parent.origin.kind == "trigger":
        state = journal.read(ledger.conversation.store, state.home(ledger.conversation.id)).state
    return state.incident.title if state.incident and is_alerts_run(state) else ""


def alarms(
    draw: Callable[[str], Message], approval: Approval, sent: Sent, ledger: Ledger, directory: Directory
) -> Iterator[Message]:
    """Every approver hears that the glass was broken. Whoever cannot see the card gets a copy to acknowledge."""
    assert approval.glass
    if (name := f"route:{approval.asked.id}:glass") not in ledger.fields:
        directory.await_rotas(approval.reviewers)
        called = directory.everyone_in(approval.reviewers) - {approval.glass.person.id}
        present = directory.who_can_see(sent.channel, called)
        ledger.change({name: Route(links=tuple(sorted(present)), copies=tuple(sorted(called - present)))})
    route = Route.model_validate_json(ledger.fields[name])
    for user in (*route.links, *route.copies):
        if user in route.copies:
            yield draw(user)
        if not ledger.get("sent", key := f"{approval.asked.id}/glass/{user}"):
            theirs = ledger.get("sent", f"{approval.asked.id}/{user}") or sent
            alarm = own_words(key, pointers.alarm(approval, directory.link(theirs.channel, theirs.ts)))
            yield replace(alarm, blocks=[*alarm.blocks, reason(approval)], to=user)


def warned(card: Message, channel: str, directory: Directory) -> Message:
    with suppress(SlackRetryable):  # the card does not wait for this
        if directory.channel(channel).get("is_ext_shared"):
            warning = context("People of another organisation can read this channel.")
            return replace(card, blocks=[*card.blocks[:-1], warning, card.blocks[-1]])
    return card


def route_for(approval: Approval, escalated: bool, card: Sent, directory: Directory) -> Route:
    ballot = Ballot.of(approval)
    links: set[str] = set()
    copies: set[str] = set()
    on_call: set[str] = set()
    gaps: dict[str, str] = {}
    unsatisfiable = False
    for terms in approval.all_terms:
        barred, named = ballot.barred(terms), terms.escalate_to if escalated else terms.approvers
        directory.await_rotas(named)
        called = directory.everyone_in(named) - barred
        inside = directory.who_is_in(card.channel, called)
        on_call |= inside & directory.everyone_in(filter(rota_name, named))
        gaps |= {id: gap for id in filter(is_group, named) if (gap := gap_in(id, directory))}
        present = called if directory.is_public(card.channel) else inside
        everyone = approval.terms.notify or escalated
        links |= present if everyone else present - inside
        copies |= called - present if len(present) < terms.quorum or escalated else set()
        if not any(map(rota_name, deciders := terms.deciders(escalated=True))):  # the next shift may approve
            active = filter(directory.is_active, sorted(directory.everyone_in(deciders) - barred))
            unsatisfiable |= len(list(islice(active, terms.quorum))) < terms.quorum
    return Route(
        links=tuple(sorted(links))[:MAX_RECIPIENTS],
        copies=tuple(sorted(copies))[:MAX_RECIPIENTS],
        unsatisfiable=unsatisfiable,
        on_call=tuple(sorted(on_call)),
        gaps=tuple(gaps.values()),
    )


def gap_in(group: str, directory: Directory) -> str:
    if (rota := rota_name(group)) and directory.members(group) == []:
        return f"Nobody is on call for {rota} now."
    return directory.why_unreadable(group)
