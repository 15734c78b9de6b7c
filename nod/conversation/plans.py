"""Plans: a call whose steps, checks and undos are calls too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.calls import Call, Status
from nod.conversation.posts import Posts
from nod.conversation.request import Message
from nod.conversation.values import Invocation, Person

if TYPE_CHECKING:
    from nod.conversation.state import State


@dataclass
class Plan:
    title: str
    steps: list[Call]
    undos: dict[Call, Call]  # by step
    undone_by: Person | None = None  # who asked for the undos that never started

    @property
    def calls(self) -> list[Call]:
        return [*self.steps, *self.undos.values()]

    @property
    def rollback_calls(self) -> list[Call]:
        """The undos of the steps that succeeded, the latest first."""
        return [undo for step, undo in reversed(self.undos.items()) if step.succeeded]

    @property
    def next_call(self) -> Call | None:
        """Returns None once nothing more is to run by itself."""
        call = next((step for step in self.steps if not step.succeeded), None)
        if call and call.result and call.result.outcome not in ("unknown", "withdrawn"):
            call = next((undo for undo in self.rollback_calls if not undo.succeeded), None)
        return None if not call or call.result else call

    def is_undo(self, call: Call) -> bool:
        return call in self.undos.values()

    def number(self, call: Call) -> int:
        """Counts from 1. An undo has the number of its step."""
        return self.steps.index(next((step for step, undo in self.undos.items() if undo is call), call)) + 1

    def name_of(self, call: Call) -> str:
        return f"{'The undo of step' if self.is_undo(call) else 'Step'} {self.number(call)} ({call.name})"


def fold(state: State, event: e.PlanEvent) -> None:
    match event:
        case e.Planned():
            _planned(state, event)
        case e.Checked():
            (call := state.calls[event.call]).move(Status.CHECKING)
            call.checks.append(event)
        case e.UndoRequested():
            card = state.approvals[event.undoes]
            assert card.call.plan
            card.call.plan.undone_by = event.person
            state.restored |= card.void
            undo = Message(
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
            state.inbox.append(undo)


def _planned(state: State, event: e.Planned) -> None:
    outer = state.calls[event.call]
    plan = outer.plan = Plan(event.title, [], {})

    def add(wanted: Invocation, suffix: str) -> Call:
        call = state.add_call([], wanted.tool, wanted.arguments, suffix=suffix)
        call.outer = outer
        return call

    for number, step in enumerate(event.steps):
        plan.steps.append(call := add(step, str(number)))
        call.check = step if step.until else None
        if step.undo:
            plan.undos[call] = add(step.undo, f"{number}u")


def post(outbox: Posts, before: State, event: e.PlanEvent) -> None:
    match event:
        case e.Checked():
            outbox.touch_cards(before.calls[event.call])
        case e.UndoRequested():
            outbox.touch(event.undoes)


def needs_notice(call: Call, result: e.Finished) -> bool:
    """A plan that ends badly is announced, unless its card shows that it undid itself whole."""
    if not (call.plan and call.starts) or result.outcome == "ok":
        return False
    undone = all(undo.succeeded for undo in call.plan.rollback_calls)
    return not (result.outcome == "failed" and call.approval and undone)
