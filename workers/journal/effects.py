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
        case e.Heard() | e.Compacted() | e.Commanded():
            shows = False
        case e.Retried():
            shows = bool(event.notice)
        case e.Replied():
            shows = not event.reply.calls
        case e.Started() | e.Finished():
            unknown = isinstance(event, e.Finished) and event.outcome == "unknown"
            has_cards = any(call.approval for call in state.calls[event.call].turn)
            shows = unknown or has_cards or state.under_way.direct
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
        case e.Started() | e.Finished():
            yield from unlisted(conversation, state.calls[event.call].approval)


def unlisted(conversation: str, approval: Approval | None) -> Iterator[Command]:
    """Take an approval out of the indexes of what waits."""
    if approval:
        for index in (keys.WAITING, *map(keys.waiting_for, approval.deciders)):
            yield ["ZREM", index, f"{conversation}:{approval.asked.id}"]
