"""What goes with an event into Redis, in the same atomic append. All of it is worked out before the fold."""

import json
from collections.abc import Iterator

from workers.journal import events as e
from workers.journal import keys
from workers.journal.calls import Approval
from workers.journal.keys import Side
from workers.journal.records import audit_records
from workers.journal.state import State

Command = list[str]


def concerned(state: State, event: e.Event) -> tuple[Side, ...]:
    """The sides that an event gives work to. Most steps of a run show nothing, and wake no bot."""
    match event:
        case e.Heard() | e.Compacted() | e.Commanded() | e.Paused() | e.Previewing():
            shows = False
        case e.Retried():
            shows = bool(event.notice)
        case e.Replied():
            shows = not event.reply.calls
        case e.Started() | e.Finished():
            posts = isinstance(event, e.Finished) and (event.outcome == "unknown" or bool(event.shares))
            has_cards = any(call.approval for call in state.calls[event.call].turn)
            shows = posts or has_cards or state.under_way.direct
        case _:
            shows = True
    return keys.SIDES if shows else ("worker",)


def commands_with(conversation: str, state: State, event: e.Event, now: float) -> Iterator[Command]:
    for record in audit_records(state, event):
        given = {name: value for name, value in record.items() if value not in ("", (), None)}
        text = json.dumps({"conversation": conversation} | given, separators=(",", ":"))
        yield ["XADD", keys.AUDIT, "*", "r", text]
    match event:
        case e.Switched():
            yield ["SET", keys.FREEZE, event.person.id] if event.frozen else ["DEL", keys.FREEZE]
        case e.Asked():
            yield from unlisted(conversation, state.calls[event.call].approval)
            for index in (keys.WAITING, *map(keys.waiting_for, event.terms.approvers)):
                yield ["ZADD", index, f"{now:.3f}", f"{conversation}:{event.id}"]
        case e.Escalated():
            approval = state.approvals[event.approval]
            for index in map(keys.waiting_for, approval.terms.escalate_to):
                yield ["ZADD", index, f"{approval.asked.at:.3f}", f"{conversation}:{event.approval}"]
        case e.Edited() if not event.refusal:
            yield from unlisted(conversation, state.approvals[event.approval])
        case e.Started():
            yield from unlisted(conversation, state.calls[event.call].approval)
        case e.Paused():
            yield from blob(conversation, keys.snapshot(conversation, event.call), event.snapshot)
        case e.Finished():
            yield from unlisted(conversation, state.calls[event.call].approval)
            if state.calls[event.call].inner:
                yield ["DEL", keys.snapshot(conversation, event.call)]
            if event.whole:
                yield from blob(conversation, keys.output(conversation, event.call), event.whole)
            if event.saved:
                yield ["HSETNX", keys.SAVED_TOOLS, event.saved["name"], json.dumps(event.saved)]


def blob(conversation: str, key: str, content: str) -> Iterator[Command]:
    yield ["SET", key, content]
    yield ["SADD", keys.belongings(conversation), key]


def unlisted(conversation: str, approval: Approval | None) -> Iterator[Command]:
    """Take an approval out of the indexes of what waits."""
    if approval:
        for index in (keys.WAITING, *map(keys.waiting_for, approval.deciders)):
            yield ["ZREM", index, f"{conversation}:{approval.asked.id}"]
