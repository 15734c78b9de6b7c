"""The Undo button. Each tap is worked on in a journal of its own, so that it waits behind nothing in the thread."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.posts import Posts
from nod.conversation.request import Message
from nod.conversation.targets import targets_of
from nod.conversation.values import Invocation, Person, UndoTask

if TYPE_CHECKING:
    from nod.conversation.state import State

UNDO_FOR = 86400
RUN_PLAN, UNDO_PLAN = "run_plan", "undo_plan"


@dataclass
class UndoRequest:
    by: Person
    journal: str  # Format 2 had none, and made it the thread's next request.
    steps: list[Call]  # those to undo, in that order
    at: float = 0
    ended: bool = False
    # of every tap's undos that started, by step
    outcomes: dict[Call, e.Outcome] = field(default_factory=dict)


def offered_until(card: Approval) -> float:
    assert card.call.result
    return card.call.result.at + UNDO_FOR


def left_to_undo(card: Approval) -> list[Call]:
    """The steps whose undos never started, the latest first."""
    plan = card.call.plan
    if not (plan and card.call.result) or card is not card.call.shown_on or card.undo_lapsed:
        return []
    if (asked := plan.undo_request) and not asked.ended:
        return []
    if any(undo.unreadable for undo in plan.rollback_calls):  # It lacks a value, and the others follow it.
        return []
    steps = (plan.step_of(undo) for undo in plan.rollback_calls if not undo.starts)
    return [step for step in steps if not (asked and step in asked.outcomes)]


def undo_of(card: Approval, now: float) -> Invocation | None:
    """Returns a new plan of those undos, while the card offers it."""
    if not ((plan := card.call.plan) and (steps := left_to_undo(card))) or now > offered_until(card):
        return None
    undos = [{"tool": plan.undos[step].name, "arguments": plan.undos[step].arguments} for step in steps]
    # Rules that name run_plan bind the undo of a plan that it made, and no other.
    tool = RUN_PLAN if card.call.name == RUN_PLAN and not plan.lone else UNDO_PLAN
    return Invocation(tool=tool, arguments={"title": f"Undo: {plan.title}"[:150], "steps": undos})


def note_offer(state: State, call: Call) -> None:
    if call.shown_on and left_to_undo(call.shown_on):
        state.undo_offers.append(call.shown_on)


def under_way(state: State) -> list[str]:
    """Lists the journals of the thread's Undos that have not ended."""
    own = (each.journal for each in state.undo_requests if each.journal and not each.ended)
    return [*own, *(journal for journal, ended in state.subagent_undos.items() if not ended)]


def fold(state: State, event: e.UndoEvent) -> None:
    card = state.approvals[event.undoes]
    plan = card.call.plan
    assert plan
    match event:
        case e.UndoRequested():
            earlier = plan.undo_request.outcomes if plan.undo_request else {}
            plan.undo_request = UndoRequest(event.person, event.journal, left_to_undo(card), outcomes=earlier)
            state.undo_requests.append(plan.undo_request)
            plan.undo_request.at = event.at
            if not event.journal:
                state.restored |= card.void
                state.inbox.append(
                    Message(
                        card.origin,
                        event.person,
                        card.place,
                        event.text,
                        state.length,
                        event.at,
                        call=event.call,
                        undoes=card,
                        behind=card.asked.requesters,
                    )
                )
        case e.UndoEnded() if asked := plan.undo_request:
            asked.ended = True
            asked.outcomes = asked.outcomes | {
                step: outcome for step, outcome in zip(asked.steps, event.outcomes, strict=False) if outcome
            }
        case e.UndoLapsed():
            card.undo_lapsed = True
            state.undo_offers.remove(card)


def post(outbox: Posts, before: State, event: e.UndoEvent) -> None:
    outbox.touch_cards(before.approvals[event.undoes].call)


def messages(conversation: str, state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    """Yields what an event puts in the journal of an undo, or in that of the plan which it undoes."""
    match event:
        case e.UndoRequested():
            yield event.journal, _task(conversation, state, event)
            if state.parent and not state.undoes:
                yield state.parent.conversation, e.SubagentUndoing(journal=event.journal)
        case e.Stopped():
            yield from ((journal, e.Stopped(person=event.person)) for journal in under_way(state))
        case e.Finished() if state.parent and state.undoes and state.ends_request(event):
            plan = state.calls[event.call].plan
            ended = [
                step.result.outcome if step.starts and step.result else None
                for step in (plan.steps if plan else ())
            ]
            yield (
                state.parent.conversation,
                e.UndoEnded(undoes=state.undoes.card, outcomes=tuple(ended), text=event.text),
            )
            if state.undoes.thread != state.parent.conversation:
                yield state.undoes.thread, e.SubagentUndoing(journal=conversation, ended=True)


def _task(conversation: str, state: State, event: e.UndoRequested) -> e.Delegated:
    card = state.approvals[event.undoes]
    assert card.call.result and card.plan
    targets = (each for step in left_to_undo(card) for each in targets_of(step, card.plan.undos[step]))
    return e.Delegated(
        conversation=conversation,
        call=card.call.id,
        role="",
        text=event.text,
        people=(event.person, *(each for each in card.asked.requesters if each.id != event.person.id)),
        place=card.place,
        origin=card.origin,
        sources=tuple(sorted(state.sources)),
        restored=card.void,
        alert=card.call.alert,
        in_incident=state.in_incident,
        undo=UndoTask(
            call=event.call,
            card=event.undoes,
            since=card.call.result.at,
            targets=tuple(targets),
            locks=card.call.locks,
            thread=state.home(conversation),
            hooked=card.hooked,
            runbook=card.plan.runbook,
            runbook_call=state.undoes.runbook_call if state.undoes else _runbook_call(card),
            fingerprints=tuple(_as_planned(card.plan.undos[step]) for step in left_to_undo(card)),
        ),
    )


def _runbook_call(card: Approval) -> Invocation | None:
    if not (card.plan and card.plan.runbook):
        return None
    return Invocation(tool=card.call.name, arguments=card.asked.definition.with_defaults(card.call.arguments))


def _as_planned(undo: Call) -> str:
    return tool.fingerprint(undo.arguments) if (tool := undo.planned_tool) else ""
