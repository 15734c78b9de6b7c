"""Plans: a call whose steps, checks and undos are calls too. One that cannot be checked goes on hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, Status, Vote
from nod.conversation.origin import Origin
from nod.conversation.posts import Post, Posts
from nod.conversation.values import Binding, Invocation, Reading, Step

if TYPE_CHECKING:
    from nod.conversation.request import Request
    from nod.conversation.state import State
    from nod.conversation.undo_requests import UndoRequest

STAYS_TRUE = 30  # seconds, by default, for a check that was true before the change
PROMPT = 3  # A try that comes within this many seconds of its time is never late.
WAS_ON_HOLD = (
    "The plan failed after it was on hold. This undo would land on top of any change made meanwhile, "
    "such as a fix outside Nod."
)


@dataclass(eq=False)
class Plan:
    planned: e.Planned
    steps: list[Call] = field(default_factory=list)
    undos: dict[Call, Call] = field(default_factory=dict)  # by step
    since: float = 0  # Its undos assume that nothing has changed after this time.
    trials: list[Call] = field(default_factory=list)  # Each is one try of a check, before the plan starts.
    # the steps whose undo is not the one on the plan's card
    recomputed: set[Call] = field(default_factory=set)
    hold: HoldCard | None = None  # the latest
    undo_request: UndoRequest | None = None  # the latest tap on Undo
    runbook: str = ""  # that it is, or that it undoes
    undoing: bool = False  # It comes from a tap on Undo.
    first_undos: dict[Call, Call] = field(default_factory=dict)  # before any was computed again
    restored: bool = False  # It was under way in a backup, so it may have gone further than its journal says.

    @property
    def title(self) -> str:
        return self.planned.title

    @property
    def lone(self) -> bool:
        """It is one call of a tool that brings its own undo or check."""
        return self.planned.lone

    @property
    def calls(self) -> list[Call]:
        return [*self.steps, *self.undos.values()]

    @property
    def checks(self) -> list[Call]:
        return [step for step in self.steps if step.check]

    @property
    def triable(self) -> list[Call]:
        """The checks that can be tried beforehand, since they need no earlier result."""
        return [check for check in self.checks if not check.later]

    @property
    def rollback_calls(self) -> list[Call]:
        """The undos of the steps that succeeded, the latest first."""
        return [self.undos[step] for step in reversed(self.steps) if step.succeeded and step in self.undos]

    @property
    def setback(self) -> Call | None:
        return next((step for step in self.steps if not step.succeeded), None)

    @property
    def next_call(self) -> Call | None:
        """Returns None once nothing more is to run by itself. After an expired card, nobody is there."""
        call = self.setback
        if call and call.result and call.result.outcome not in ("unknown", "withdrawn", "expired"):
            call = next((undo for undo in self.rollback_calls if not undo.succeeded), None)
        return None if not call or call.result else call

    def is_undo(self, call: Call) -> bool:
        return call in self.undos.values()

    def step_of(self, call: Call) -> Call:
        """Returns the step that an undo reverses or that a trial tries, and otherwise the call itself."""
        return call.trial_of or next((step for step, undo in self.undos.items() if undo is call), call)

    def own_check_of(self, step: Call) -> Call | None:
        following = self.steps[self.steps.index(step) + 1 :] if step in self.steps and not step.check else ()
        return following[0] if following and following[0].from_tool else None

    def is_stale(self, check: Call) -> bool:
        """Whether the world had changed when its step began, so that it may expect the wrong thing."""
        steps = (step for step in self.steps if self.own_check_of(step) is check)
        return any(start.stale_check for step in steps for start in step.starts)

    def number(self, call: Call) -> int:
        return self.steps.index(self.step_of(call)) + 1

    def numbers(self, steps: list[Call]) -> str:
        return ", ".join(str(self.number(step)) for step in steps)

    def name_of(self, call: Call) -> str:
        return f"{'The undo of step' if self.is_undo(call) else 'Step'} {self.number(call)} ({call.name})"

    def before(self, check: Call) -> Reading | None:
        """What the check read before the plan started."""
        tried = (trial.result for trial in reversed(self.trials) if trial.trial_of is check)
        result = next(filter(None, tried), None)
        return (result.reading or Reading(verdict="unknown", text=result.text)) if result else None

    def was(self, check: Call, verdict: str) -> bool:
        """Whether a check that follows a change read so before that change."""
        reading, earlier = self.before(check), self.steps[: self.steps.index(check)]
        return bool(reading and reading.verdict == verdict) and not all(step.check for step in earlier)

    def must_last(self, check: Call) -> float:
        """A check that was true already gives the change time to break it."""
        assert check.check
        if check.check.lasts is not None:
            return check.check.lasts
        return min(STAYS_TRUE, check.check.within / 2) if self.was(check, "true") else 0

    @property
    def verified(self) -> bool:
        """A change that nothing ran when it was made is proved only by a later check than its own."""
        after = max((self.number(self.own_check_of(step) or step) for step in self.untried), default=0)
        early = self.passed_early
        if (
            self.setback
            or self.passed_late
            or any(each.check and each.check.until_resolved for each in early)
        ):
            return False
        return any(self.was(step, "false") for step in self.steps[after:] if step.check and step not in early)

    @property
    def passed_early(self) -> list[Call]:
        return [
            step for step in self.steps if step.result and step.result.reading and step.result.reading.early
        ]

    @property
    def passed_late(self) -> bool:
        return any(step.result and step.result.reading and step.result.reading.late for step in self.steps)

    def is_late(self, check: Call, at: float) -> bool:
        """Its time counts from the step before it, since Nod may have been away before its first try."""
        if check.trial_of or not check.check:
            return False
        earlier = [step.result for step in self.steps[: self.steps.index(check)] if step.result]
        within, due = check.check.within, check.check_by
        if earlier and not check.hold:
            due = (earlier[-1].ended_at or earlier[-1].at) + within
        return at > due + max(within, PROMPT)

    @property
    def untried(self) -> list[Call]:
        return [step for step in self.steps if step.result and step.result.untried]

    def undo_outcome(self, step: Call) -> e.Outcome | None:
        """How the step's undo ended, if it ran, whether by itself or after a tap on Undo."""
        if self.undo_request and step in self.undo_request.outcomes:
            return self.undo_request.outcomes[step]
        undo = self.undos.get(step)
        return undo.result.outcome if undo and undo.starts and undo.result else None

    @property
    def in_effect(self) -> list[Call]:
        changes = ((step, step.result) for step in self.steps if step.result and not step.result.read_only)
        done = (step for step, result in changes if step.succeeded or result.partial)
        return [step for step in done if self.undo_outcome(step) not in ("ok", "unknown")]

    @property
    def maybe_in_effect(self) -> list[Call]:
        changes = (step for step in self.steps if not (step.result.read_only if step.result else step.check))
        return [
            step
            for step in changes
            if "unknown" in (step.result and step.result.outcome, self.undo_outcome(step))
            or (self.restored and not (step.starts or step.check))
        ]

    @property
    def effects_in_words(self) -> list[str]:
        kinds = (("Still in effect", self.in_effect), ("May be in effect", self.maybe_in_effect))
        return [
            f"{label}: {self.title if self.lone else 'step ' + self.numbers(steps)}."
            for label, steps in kinds
            if steps
        ]

    def attended_at(self, outer: Call, start_within: float, renews: Callable[[Approval], bool]) -> float:
        """The time from which `start_within` counts for the plan's next call.

        A person's decision renews it, and so does the time that calls took. Time away renews nothing.
        """
        at = outer.starts[0].at
        for call in outer.made:
            if call.approval and call.approval.approved and renews(call.approval):
                at = max(at, call.approval.approved_at)
            if call.hold and call.hold.decision and renews(call.hold):
                at = max(at, call.hold.decision.at)
            starts = call.starts[call.round :]
            if not (starts and call.result and starts[0].at <= at + start_within):
                continue
            ended = call.result.ended_at or call.result.at
            if not call.check:
                at = max(at, starts[0].at + ended - starts[-1].at)
            elif starts[-1].at <= call.check_by + max(call.check.within, PROMPT):
                at = max(at, min(ended, call.check_by))
            else:
                at = -inf
        return at


@dataclass(eq=False)
class HoldCard(Approval):
    """It asks whether to keep or undo a plan whose check cannot tell. It never expires."""

    decision: Vote | None = None

    @property
    def replaced(self) -> bool:
        return False

    @property
    def open(self) -> bool:
        return not self.settlement

    @property
    def expires_at(self) -> float:
        return inf

    @property
    def approved_by(self) -> list[Vote]:
        return [self.decision] if self.decision else []

    @property
    def settlement(self) -> str:
        return self.decision.tap.action if self.decision else "withdrawn" if self.call.stopped else ""


def fold(state: State, event: e.PlanEvent) -> None:
    if isinstance(event, e.TrustChanged):
        return
    if isinstance(event, e.Drafted):
        state.vote_in(event)[0].drafted = True
        return
    if isinstance(event, e.HoldDecided):
        card, vote = state.vote_in(event)
        assert isinstance(card, HoldCard) and isinstance(card.asked, e.OnHold)
        card.decision = vote
        if vote.tap.action == "retry":
            state.calls[card.asked.check].move(Status.NEW)
        for undo in card.plan.rollback_calls if card.plan else ():
            undo.ask_again = WAS_ON_HOLD if vote.tap.action == "retry" else None
        return
    call = state.calls[event.call]
    match event:
        case e.Planned():
            _planned(state, call, event)
        case e.Probing() if plan := call.plan:
            for number, check in enumerate(plan.triable):
                plan.trials.append(trial := _add(state, call, check.step, f"{number}t"))
                trial.trial_of = check
        case e.UndoChanged() if (plan := call.of_plan) and call.outer:
            plan.recomputed.add(call)
            plan.undos.pop(call, None)
            plan.undos |= {call: _add(state, call.outer, event.undo, "u", call.step)} if event.undo else {}
            call.ask_again = event.why or call.ask_again
        case e.Checked():
            call.move(Status.CHECKING)
            call.checks.append(event)
            call.tries = 0
        case e.OnHold() if plan := call.plan:
            (check := state.calls[event.check]).move(Status.ON_HOLD)
            check.round, check.tries, request = len(check.starts), 0, state.under_way
            card = HoldCard(
                event, call, request.first.origin, request.instruction.place, "", request.hooked, plan=plan
            )
            state.approvals[event.id] = plan.hold = check.hold = card
        case e.Receipt():
            state.approvals[event.id] = call.receipt = state.under_way.card_for(event, call)
            call.receipt.link = ""


def bind(state: State, binding: Binding) -> None:
    """An undo is now judged with its step, so that the step never runs with a way back that is refused."""
    call = state.calls[binding.call]
    call.later, call.unreadable, call.until = None, binding.missing, binding.until
    call.arguments = call.arguments | binding.arguments
    if step := call.step:
        words = binding.in_words or step.in_words
        call.step = step.model_copy(update={"arguments": call.arguments, "in_words": words})
    elif plan := call.of_plan:
        plan.recomputed.add(plan.step_of(call))


def _planned(state: State, outer: Call, event: e.Planned) -> None:
    undoes = state.undoes if not outer.plan else None
    plan = outer.plan = Plan(event, since=undoes.since if undoes else event.at)
    plan.runbook = outer.name if event.version else state.undoes.runbook if state.undoes else ""
    outer.ask_again = event.why if event.why or outer.approval else None
    for number, step in enumerate(event.steps):
        plan.steps.append(call := _add(state, outer, step, str(number)))
        if step.undo:
            plan.undos[call] = _add(state, outer, step.undo, f"{number}u", step)
    plan.undoing, plan.first_undos = bool(state.undoes), dict(plan.undos)


def _add(
    state: State, outer: Call, wanted: Invocation | None, suffix: str, undoes: Step | None = None
) -> Call:
    assert wanted
    call = state.add_call([], wanted.tool, wanted.arguments, suffix=suffix)
    call.outer, call.of_plan = outer, outer.plan
    call.step = wanted if isinstance(wanted, Step) else None
    call.from_tool = undoes.own_undo if undoes else bool(call.step and call.step.own_check)
    call.later = (undoes.undo_later if undoes else call.step and call.step.later) or None
    return call


def post(outbox: Posts, before: State, event: e.PlanEvent) -> None:
    match event:
        case e.Checked() | e.UndoChanged():
            outbox.touch_cards(before.calls[event.call])
        case e.TrustChanged():
            outbox.add(Post("notice", event.text, event.place, Origin.trigger(event.runbook)))
        case e.Drafted():
            card, _ = before.vote_in(event)
            outbox.touch(card.asked.id)
            outbox.add(Post("file", "", card.place, event.person.id, title=event.file.name, file=event.file))
        case e.OnHold() | e.Receipt():
            outbox.touch_cards(before.calls[event.call])
            outbox.show(before.under_way, "card", key=event.id)
        case e.HoldDecided():
            outbox.touch_cards(before.vote_in(event)[0].call)


def needs_notice(call: Call, result: e.Finished) -> bool:
    """A plan that ends badly is announced, unless its card shows that it undid itself whole."""
    if not (call.plan and call.starts) or result.outcome == "ok":
        return False
    if call.plan.lone and not call.plan.steps[0].succeeded:  # It ended as a plain call does.
        return result.outcome == "unknown"
    undone = all(undo.succeeded for undo in call.plan.rollback_calls)
    return not (result.outcome == "failed" and call.shown_on and undone)


def ran_unseen(request: Request, call: Call, result: e.Finished) -> bool:
    """Whether a rule let an alert or a schedule make a change that no card shows."""
    unattended = request.first.origin.kind == "trigger"  # A subagent has this even if a person has steered.
    # Nod's own tools need no rule, and each change that a script or a subagent makes is shown by itself.
    by_rule = any(start.rule and start.permit and start.permit.kind == "rule" for start in call.starts)
    return unattended and by_rule and not (result.read_only or call.plan or call.of_plan or result.v < 3)
