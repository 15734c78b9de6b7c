"""Find a conversation, and read as much of it as can be read."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qs

from nod.audit.chain import iso
from nod.conversation import events as e
from nod.conversation.fold import Fold
from nod.conversation.origin import Origin
from nod.conversation.state import State
from nod.data import Json
from nod.errors import SetupError
from nod.store import journal
from nod.store.connection import Store
from nod_cli.runs.status import Status

LINK = re.compile(r"/archives/(\w+)/p(\d+)(\d{6})\b|/thread/(\w+)-(\d+)\.(\d{6})\b")
FIRST_WORDS = 60


def linked_thread(written: str) -> tuple[str, str] | None:
    """The channel and the thread, if this is a Slack link to any message of one."""
    written = written.strip().strip("<>").partition("|")[0]
    if not (link := LINK.search(written)):
        return None
    channel, seconds, fraction = filter(None, link.groups())
    query = parse_qs(written.replace("&amp;", "&").partition("?")[2])
    return channel.upper(), query.get("thread_ts", [f"{seconds}.{fraction}"])[0]


def resolve(store: Store, written: str) -> str:
    """An id, or a Slack link to any message of the thread."""
    written = written.strip().strip("<>").partition("|")[0]
    if thread := linked_thread(written):
        if not (found := journal.of_thread(store, *thread)):
            raise SetupError(
                "There is no conversation in that thread. `nod runs list` shows those that are kept."
            )
        return found
    if not journal.exists(store, written.lower()):
        raise SetupError(
            f"There is no conversation {written!r}. Give an id from `nod runs list`, or a Slack link to the thread."
        )
    return written.lower()


@dataclass
class Stored:
    id: str
    events: list[e.Event | bytes]  # one that cannot be decoded stays as it was stored
    state: State
    fault: str = ""  # why the state stops short of the journal's end
    quarantined: str = ""  # why it is set aside

    @property
    def status(self) -> Status:
        state = self.state
        if self.fault:
            return Status.unreadable
        if self.quarantined:
            return Status.set_aside
        if state.request:
            return Status.running if state.request.working else Status.waiting
        return Status.running if state.arrivals or state.inbox else Status.finished

    def has(self, status: Status) -> bool:
        """One that is unreadable may be set aside as well."""
        return status is self.status or (status is Status.set_aside and bool(self.quarantined))

    @property
    def subagents(self) -> list[str]:
        undos = [
            event.journal for event in self.events if isinstance(event, e.UndoRequested) and event.journal
        ]
        return [
            event.child for event in self.events if isinstance(event, e.Suspended) and event.child
        ] + undos

    def summary(self) -> Json:
        first = next((each for each in self.events if isinstance(each, e.Received | e.Delegated)), None)
        said = next((each for each in self.events if isinstance(each, e.Said | e.Delegated)), first)
        last = max((each.at for each in self.events if not isinstance(each, bytes)), default=0)
        people = (
            [first.user] if isinstance(first, e.Received) else [p.id for p in first.people] if first else []
        )
        words, channel = said.text if said else "", first.place.channel if first else ""
        match next(iter(self.events), None):
            case e.Triggered() | e.Listed() as alert:
                people, words = [Origin.trigger(alert.trigger)], alert.title
                channel = alert.channel if isinstance(alert, e.Listed) else alert.place.channel
            case e.Skipped() | e.TrustChanged() as notice:
                people = [Origin.trigger(notice.trigger)] if isinstance(notice, e.Skipped) else []
                words, channel = notice.text, notice.place.channel
            case e.SilenceRequested() as tap:
                people, words, channel = [tap.person.id], "Silence", tap.place.channel
            case e.Called() as called:
                people, channel = [Origin.client(called.client.name)], called.place.channel
                words = f"{called.call.tool} {called.client.reason}"
        return {
            "id": self.id,
            "last_activity": iso(moment(last)),
            "status": self.status.value,
            "requester": next(iter(people), ""),
            "channel": channel,
            "text": " ".join(words.split())[:FIRST_WORDS],
            "parent": first.conversation if isinstance(first, e.Delegated) else None,
            "set_aside": self.quarantined or None,
        }


def load(store: Store, conversation: str) -> Stored:
    fold = Fold()
    run = Stored(conversation, [], fold.state, quarantined=journal.why_quarantined(store, conversation))
    for number, stored in enumerate(journal.stored_events(store, conversation), 1):
        event: e.Event | bytes = stored
        try:
            event = decoded = e.decode(stored)
            if not run.fault:
                fold.apply(decoded)
        except Exception as error:  # a damaged journal is just what an operator needs to see and remove
            cause = str(error) if isinstance(error, SetupError) else f"{type(error).__name__}."
            run.fault = run.fault or f"Event {number} cannot be read: {cause}"
        run.events.append(event)
    return run


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)
