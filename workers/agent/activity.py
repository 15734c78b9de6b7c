"""What Nod and its clients changed, as one channel saw it. A call counts only if delivery showed it there."""

from collections.abc import Iterator

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.fold import Fold
from nod.errors import Damaged
from nod.masking import mask_json
from nod.store import audit, journal
from nod.store.connection import Store
from nod.store.ledger import all_sent
from nod.text import brief_call
from workers.agent.transcript import SMALL_PLAN
from workers.tools.tool import Activity

MAX_RECORDS, MAX_CONVERSATIONS, MAX_CALLS = 20_000, 100, 15


def activity_in(store: Store, channel: str, since: float) -> Activity:
    entries = audit.latest(store, since, MAX_RECORDS)
    records = (entry.fields for entry in entries)
    ids = dict.fromkeys(
        each["conversation"] for each in records if each["kind"] == "start" or each.get("permit")
    )
    calls: list[tuple[float, str]] = []
    read, cut = 0, len(entries) == MAX_RECORDS
    for id in ids:
        if not (
            posts := {key for key, sent in all_sent(store, id).items() if sent.channel == channel and sent.ts}
        ):
            continue
        if (read := read + 1) > MAX_CONVERSATIONS:
            cut = True
            break
        try:
            calls += [each for each in changes_in(store, id, channel, posts) if each[0] >= since]
        except (Damaged, e.NewerFormat):
            cut = True
    gap = "Some of what ran through Nod is left out." if cut or calls[MAX_CALLS:] else ""
    return Activity(tuple(sorted(calls, reverse=True)[:MAX_CALLS]), gap)


def changes_in(store: Store, conversation: str, channel: str, posts: set[str]) -> Iterator[tuple[float, str]]:
    fold = Fold()
    fold.read(journal.stored_events(store, conversation))
    thread = journal.thread_of(store, conversation)
    for call in fold.state.calls.values():
        if (
            not call.starts
            or call.plan
            or call.check
            or (call.result.read_only if call.result else not call.card)
        ):
            continue
        outcome = call.result.outcome if call.result else "still running"
        if (card := call.card) and card.asked.id in posts:
            client = f" for the client {card.asked.client.name}" if card.asked.client else ""
            names = ", ".join(vote.person.name for vote in card.approved_by)
            approved = f", approved by {names}" if names else ""
            yield call.starts[0].at, f"{as_shown(call)}{client}{approved}: {outcome}"
        elif not card and thread and thread.channel == channel:
            yield call.starts[0].at, f"{call.name}, with no card"  # its progress message said no more


def as_shown(call: Call) -> str:
    """The steps of a large plan were behind Review, where the channel did not see them."""
    large = call.outer and call.outer.plan and len(str(call.outer.arguments)) > SMALL_PLAN
    return f"{call.name}(…)" if large else brief_call(call.name, mask_json(call.arguments))
