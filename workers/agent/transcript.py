"""An earlier conversation as one channel saw it. A post counts only if delivery put it in that channel."""

import html
import json
from collections.abc import Iterator, Sequence

from nod.audit.records import thread_link
from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.fold import Fold
from nod.conversation.posts import ROOT
from nod.errors import Damaged
from nod.masking import mask, mask_json
from nod.store import journal, revisions
from nod.store.connection import Store
from nod.store.ledger import all_sent
from nod.text import brief_call, on_one_line, utc

LONGEST_LINE, MAX_LINES = 600, 40
SMALL_PLAN = 1000  # characters; the steps of a larger one may have been behind Review
NOT_TEXT = ("private", "lock", "file", "request")

Line = tuple[float, str]


class Transcripts:
    def __init__(self, store: Store, channel: str) -> None:
        self.store, self.channel = store, channel
        self.bytes_read = 0
        self.sources: set[str] = set()  # of the conversations that were returned

    def of(self, conversation: str, words: Sequence[str]) -> str:
        """Returns nothing if the channel saw nothing of it, or if one of the casefolded words is not in it."""
        talk: list[Line] = []
        try:
            revised = revisions.latest(self.store, conversation)
            lines = sorted(self._lines(conversation, revised, talk), key=lambda line: line[0])
        except (Damaged, e.NewerFormat):
            return "" if words else "A thread whose record cannot be read."
        whole = "\n".join(f"{utc(at, seconds=True)} {mask(text)}" for at, text in lines + talk).casefold()
        if not (lines and all(word in whole for word in words)):
            return ""
        self.sources |= {"thread", *journal.sources_of(self.store, conversation)}
        place = journal.thread_of(self.store, conversation)
        link = thread_link(place.channel, place.thread) if place and place.channel == self.channel else ""
        # Each on one line, so that nothing quoted can pass for another entry.
        kept = sorted(abridged(lines, words) + abridged(talk, words), key=lambda line: line[0])
        texts = [f"{utc(at, seconds=True)} {on_one_line(mask(text), LONGEST_LINE)}" for at, text in kept]
        extra = len(lines) + len(talk) - len(kept)
        return "\n".join([f"Thread {link}", *texts, *[f"[{extra} entries are left out.]"] * bool(extra)])

    def _lines(self, conversation: str, revised: dict[str, str], talk: list[Line]) -> Iterator[Line]:
        """What people wrote in the thread without asking Nod is added to `talk`."""
        sent = all_sent(self.store, conversation)
        here = {key: float(each.ts) for key, each in sent.items() if each.channel == self.channel and each.ts}
        # A post may be in parts, and goes whole if one of them was deleted.
        gone = {key.partition("/")[0] for key in here if sent[key].ts in revised}
        here = {key: at for key, at in here.items() if key.partition("/")[0] not in gone}
        fold = Fold()
        written: dict[str, e.Received] = {}
        names: dict[str, str] = {}
        for stored in journal.stored_events(self.store, conversation):
            self.bytes_read += len(stored)
            arrivals = dict(fold.state.arrivals)
            fold.read([stored])
            if isinstance(event := e.decode(stored), e.Verified):
                names[event.person.id] = event.person.name
            match event:
                case e.Received() if event.ts and event.place.channel == self.channel and not event.shortcut:
                    written[event.ts] = event
                case e.Said() if (arrival := arrivals[event.of]).place.channel == self.channel:
                    edited = revised.get(arrival.ts) if isinstance(arrival, e.Received) else None
                    text = event.text if edited is None else html.unescape(edited)
                    # A slash command is seen only once Nod has posted it.
                    if text and (arrival.place.thread or ROOT in here):
                        yield arrival.at, f"{event.person.name} asked: {text}"
                case e.Started() if here and (request := fold.state.request):
                    call = fold.state.calls[event.call]
                    if request.instruction.place.channel == self.channel and not (
                        call.card or call.checks or call.trial_of
                    ):
                        yield event.at, f"Ran with no card: {call.name}"  # as its progress message says
        talk += [
            (
                each.at,
                f"{names.get(each.user) or 'Slack user ' + each.user} wrote: {html.unescape(text)}",
            )
            for ts, each in written.items()
            if ts not in fold.state.said_at and (text := revised.get(ts, each.text))
        ]
        for key, post in fold.outbox.posts.items():
            at = here.get(key) or here.get(f"{key}/0") or here.get(f"{key}/0/0")  # it may be in parts
            if not at or post.kind in NOT_TEXT:
                continue
            if post.kind == "card":
                yield from card_lines(fold.state.approvals[key], at)
            elif post.kind == "question" and (question := fold.state.calls[key].suspension):
                yield at, f"Nod asked: {question.text}"
            elif post.text:
                yield at, f"Nod: {post.title} {post.text}"
        for call in fold.state.calls.values():
            if call.child:  # a subagent's cards are in the same thread
                yield from self._lines(call.child, revised, talk)


def abridged(lines: list[Line], words: Sequence[str]) -> list[Line]:
    """Keeps the beginning and the end, and of the rest some that hold a word that is looked for."""
    half = MAX_LINES // 2
    if len(lines) <= MAX_LINES:
        return lines
    hits = [line for line in lines[half:-half] if any(word in line[1].casefold() for word in words)]
    return [*lines[:half], *hits[:half], *lines[-half:]]


def card_lines(card: Approval, posted_at: float) -> Iterator[Line]:
    call, name = card.call, card.call.name
    yield posted_at, f"Card: {brief_call(name, mask_json(card.asked.arguments))}"
    for vote in card.approved_by:
        yield vote.at, f"{vote.person.name} approved {name}"
    for verb, decision in (("denied", card.denial), ("edited", card.edit)):
        if decision:
            yield decision.at, f"{decision.person.name} {verb} {name}"
    if card.replaced:
        return
    small = len(json.dumps(call.arguments)) <= SMALL_PLAN
    steps: list[Call] = call.plan.calls if call.plan and small else []
    for step in steps:
        if step.result and step.starts:
            yield (
                step.result.at,
                f"Step {brief_call(step.name, mask_json(step.arguments))}: {step.result.outcome}",
            )
    if call.result:
        yield call.result.at, f"Outcome of {name}: {call.result.outcome}"
