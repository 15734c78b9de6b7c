"""What goes with an event into Redis, in the same atomic append. All of it is worked out before the fold."""

import json
from collections.abc import Iterator

from nod.audit.records import audit_records
from nod.conversation import escalation, grants, plans, subagents, undo_requests
from nod.conversation import events as e
from nod.conversation.calls import Approval
from nod.conversation.silences import silence_messages
from nod.conversation.state import State
from nod.conversation.values import SIDES, Place, Side
from nod.store import audit, call_refs, channel_items, clients, incidents, keys, trust
from nod.store.rates import QUEUED_AFTER

Command = list[str]
FOR_GOOD = 2**53  # a position that no journal reaches, or a time that never comes


def sides_to_wake(state: State, event: e.Event, now: float) -> tuple[Side, ...]:
    """The sides that an event gives work to. Most steps of a run show nothing, and wake no bot."""
    match event:
        case e.Verified() if event.of and state.current:  # The run waits, with no timer, for each arrival.
            return SIDES
        case e.Received() | e.Tapped() | e.Redraw() | e.Paged() | e.Owned() | e.Rated() | e.SubagentAsked():
            return ("bot",)
        case e.Updated():
            return SIDES if event.alerts or event.resolved or event.stale or event.replaced else ("bot",)
        case e.Called() | e.Claimed() | e.Delegated() | e.Returned():
            return ("worker",)
        case _ if state.client_call:
            shows = bool(state.approvals) or isinstance(event, e.Card | e.Queued)
            shows |= any(call.queued for call in state.calls.values())
        case e.Heard():  # the bot follows a new request by itself, unless it found it waiting for a worker
            shows = bool(event.notice) or (not state.request and now - state.inbox[0].at > QUEUED_AFTER)
        case (
            e.Compacted()
            | e.Paused()
            | e.Previewing()
            | e.Previewed()
            | e.Objected()
            | e.Announced()
            | e.Planned()
            | e.Probing()
            | e.Prepared()
            | e.SideCallsRequested()
        ):
            shows = False
        case e.Retried():
            shows = bool(event.notice)
        case e.Replied():
            shows = not event.reply.calls
        case e.Started() | e.Finished():
            posts = isinstance(event, e.Finished) and (
                event.outcome == "unknown"
                or bool(event.shares or event.files or event.explained)
                or plans.ran_unseen(state.under_way, state.calls[event.call], event)
            )
            has_cards = any(
                call.card
                or call.suspension
                or call.obstacle
                or call.plan
                or (call.outer and call.outer.receipt)
                for call in state.calls[event.call].turn
            )
            shows = posts or has_cards or state.under_way.direct or state.stopping
        case _:
            shows = True
    return SIDES if shows else ("worker",)


def effects_of(conversation: str, state: State, event: e.Event, now: float) -> Iterator[Command]:
    yield from audited(conversation, state, event)
    yield from counted(conversation, state, event, now)
    yield from incidents.episode_summary(conversation, state, event)
    yield from incidents.note_change(conversation, state, event, now)
    yield from trust.changes(conversation, state, event, now)
    yield from clients.status_changes(conversation, state, event)
    yield from call_refs.ref_changes(conversation, state, event, now)
    yield from channel_items.item_changes(conversation, state, event, now)
    match event:
        case e.Triggered() if event.place.thread:
            yield from own_thread(conversation, event.place)
        case e.Said():
            for picture in event.pictures:
                yield from blob(conversation, keys.picture(conversation, picture.id), picture.data)
        case e.Drafted():
            yield from blob(conversation, keys.picture(conversation, event.file.id), event.file.data)
        case e.Stopped():
            yield signal_stop(conversation, state.length + 1)
            others = (*subagents.at_work(state), *state.begun_by_buttons)
            yield from (signal_stop(journal, FOR_GOOD) for journal in others)
        case e.Received() if event.holds_for:  # Asking again gains no time.
            mode = "GT" if event.holds_for == FOR_GOOD else "NX"
            yield ["ZADD", keys.FREEZES_ASKED, mode, f"{now + event.holds_for:.3f}", event.user]
            yield ["STAMPED", "SET", keys.FREEZE_ASKED_AT, ""]
        case e.FreezeChanged(frozen=True):
            yield ["SET", keys.FREEZE, event.person.id]
            yield ["ZREM", keys.FREEZES_ASKED, event.person.id]
        case e.FreezeChanged():
            yield ["DEL", keys.FREEZE, keys.FREEZES_ASKED]
        case e.HandledByBot() if (
            isinstance(asked := state.arrivals.get(event.of), e.Received) and asked.holds_for
        ):
            yield ["ZREM", keys.FREEZES_ASKED, asked.user]
        case e.Asked() | e.OnHold():
            yield from unlisted(conversation, state.calls[event.call].approval)
            for index in (
                keys.WAITING,
                *(keys.waiting_for(id) for terms in (event.terms, *event.also) for id in terms.approvers),
            ):
                yield ["ZADD", index, f"{now:.3f}", f"{conversation}:{event.id}"]
        case e.Voted() if event.approves:
            card, vote = state.vote_in(event)
            if vote.tap.action == "break_glass":
                yield ["ZADD", keys.REVIEWS, f"{now:.3f}", f"{conversation}:{card.asked.id}"]
            if event.grants and card.terms.grant:
                yield ["ZREMRANGEBYSCORE", keys.GRANTS, "-inf", f"{now:.3f}"]
                yield [
                    "ZADD",
                    keys.GRANTS,
                    f"{now + card.terms.grant.seconds:.3f}",
                    f"{conversation}:{card.asked.id}",
                ]
        case e.HoldDecided():
            yield from unlisted(conversation, state.vote_in(event)[0])
        case e.Acknowledged():
            yield ["ZREM", keys.REVIEWS, f"{conversation}:{state.vote_in(event)[0].asked.id}"]
        case e.Escalated():
            approval = state.approvals[event.approval]
            for index in map(keys.waiting_for, approval.escalates_to):
                yield ["ZADD", index, f"{approval.asked.at:.3f}", f"{conversation}:{event.approval}"]
        case e.Edited() if not event.refusal:
            yield from unlisted(conversation, state.approvals[event.approval])
        case e.Started():
            yield from unlisted(conversation, state.calls[event.call].approval)
        case e.Paused():
            if (used := state.calls[event.call].inner) and used.result and used.result.cut:
                yield ["DEL", keys.output(conversation, used.id)]
            yield from blob(conversation, keys.snapshot(conversation, event.call), event.snapshot)
        case e.Finished():
            yield from unlisted(
                conversation, state.calls[event.call].approval or state.calls[event.call].hold
            )
            if used := state.calls[event.call].inner:
                yield ["DEL", keys.snapshot(conversation, event.call), keys.output(conversation, used.id)]
            if (child := state.calls[event.call].child) and state.stopping:
                yield signal_stop(child, FOR_GOOD)
            if event.whole:
                yield from blob(conversation, keys.output(conversation, event.call), event.whole)
            for file in event.files:
                yield from blob(conversation, keys.picture(conversation, file.id), file.data)
            if event.saved:
                yield ["HSETNX", keys.SAVED_TOOLS, event.saved["name"], json.dumps(event.saved)]


def signal_stop(conversation: str, position: int) -> Command:
    """A worker that is busy with a model or a tool reads no events, so it is told where a stop lies."""
    return ["SET", keys.stop(conversation), str(position), "EX", "600"]


def audited(conversation: str, state: State, event: e.Event) -> Iterator[Command]:
    return (audit.adding(conversation, record) for record in audit_records(state, event))


def own_thread(conversation: str, place: Place) -> Iterator[Command]:
    return blob(conversation, keys.thread(place.channel, place.thread), conversation)


def blob(conversation: str, key: str, content: str) -> Iterator[Command]:
    yield ["SET", key, content]
    yield ["SADD", keys.owned_keys(conversation), key]


def unlisted(conversation: str, approval: Approval | None) -> Iterator[Command]:
    """Take an approval out of the indexes of what waits."""
    if approval:
        yield from call_refs.no_longer_waiting(conversation, approval)
        for index in (keys.WAITING, *map(keys.waiting_for, approval.deciders)):
            yield ["ZREM", index, f"{conversation}:{approval.asked.id}"]


def counted(conversation: str, state: State, event: e.Event, now: float) -> Iterator[Command]:
    """What an event adds to the budgets and to the totals behind /metrics."""
    budget = keys.spent(state.parent.conversation if state.parent else conversation)
    if isinstance(event, e.Heard | e.Commanded) and not (state.request or state.parent):
        yield ["DEL", budget]
    if isinstance(event, e.Replied | e.SideCallsRequested):
        yield ["HINCRBY", budget, "steps", "1"]
    if isinstance(event, e.Spending) and (tokens := event.usage.total):
        yield ["HINCRBY", budget, "tokens", str(tokens)]
        yield ["INCRBY", keys.spent_on(now), str(tokens)]
        yield ["EXPIRE", keys.spent_on(now), str(2 * 86400)]
    for field, amount in totals(state, event, now):
        yield ["HINCRBYFLOAT", keys.TOTALS, field, f"{amount:.3f}"]


def totals(state: State, event: e.Event, now: float) -> Iterator[tuple[str, float]]:
    if isinstance(event, e.Spending) and event.usage.total:
        yield from (("tokens input", event.usage.input), ("tokens output", event.usage.output))
    match event:
        case e.Finished():
            yield f"calls {event.outcome}", 1
        case e.Retried() if event.busy != "held":
            yield f"model_errors {event.cause}", 1
        case e.Ended() if event.model_failed:
            yield "model_errors final", 1
    if state.ends_request(event) and not state.parent:
        request = state.under_way
        for phase, seconds in request.cost.seconds.items():
            yield (
                f"loop_seconds {phase}",
                seconds + (max(now - state.last_at, 0) if phase == request.phase else 0),
            )


def relayed(conversation: str, state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    """Yields the events that this one causes in journals, its own included. They have no effects of their own."""
    yield from subagents.messages(conversation, state, event)
    yield from undo_requests.messages(conversation, state, event)
    if isinstance(event, e.Started | e.Finished) and (use := grants.use_in(conversation, state, event)):
        yield state.parent.conversation if state.parent else conversation, use
    yield from escalation.from_subagent(state, event)
    if isinstance(event, e.Investigated):
        yield from incidents.taken_off_list(conversation, state)
    yield from silence_messages(conversation, state, event)
