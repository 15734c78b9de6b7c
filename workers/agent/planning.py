"""Getting a plan ready: its steps with their tools' own undos and checks, and later its hold."""

import json
from functools import partial

from nod.conversation.calls import Call
from nod.conversation.events import OnHold, Planned, UndoChanged, masked
from nod.conversation.incidents import alerts_reading
from nod.conversation.values import Invocation, Step
from nod.data import too_deep
from nod.errors import InvalidArguments
from nod.policy.checks import Hold
from nod.policy.gate import PREVIEW_GIVEN_UP
from nod.policy.rules import combined, without_grant
from nod.store.connection import new_id
from nod.text import brief_call
from workers.agent.dry_runs import dry_run, given_up, in_parallel
from workers.agent.plan_tool import STEP, RunPlan, parsed
from workers.agent.run import Run
from workers.tools.arguments import check_arguments
from workers.tools.tool import CannotCompute, Tool
from workers.toolsets.toolset import ToolsetTool

NO_ALERT = (
    "This thread has no alert that can resolve, so the runbook's last step, until_resolved, is left out."
)
UNFIT = "Its check no longer fits either. If that fails, Nod will ask whether to keep the change."


def prepare(run: Run, call: Call, why: str = "") -> None:
    """Lists the steps. Each new card of a plan begins here, so that it shows the world as it is now."""
    tool = run.tool(call)
    lone = not isinstance(tool, RunPlan)
    title, steps = (
        tool.written(call.arguments)
        if isinstance(tool, RunPlan)
        else (call.name, [Step(tool=call.name, arguments=call.arguments)])
    )
    troubles: list[str] = []
    if tool.traits.runbook and steps[1:] and steps[-1].until_resolved and alerts_reading(run.state).malformed:
        steps, troubles = steps[:-1], [NO_ALERT]
    # An undo that a person asked for must not undo itself.
    tools = [None if run.state.undoes else with_companions(run, call, step) for step in steps]
    if any(tools):
        work = partial(
            in_parallel,
            lambda n: completed(call, steps[n], tools[n], troubles, tool.traits.runbook),
            range(len(steps)),
        )
        if not (found := dry_run(run, [call], work)):
            return
        every = [step for some in found for step in some]
        # A check that several steps share, such as a service's health, can only pass after the last of them.
        steps = [step for n, step in enumerate(every) if not (step.own_check and step in every[n + 1 :])]
    planned = Planned(
        call=call.id,
        title=title,
        steps=tuple(steps),
        lone=lone,
        why=" ".join([why, *sorted(set(troubles))]).strip(),
        version=tool.definition.implementation if tool.traits.runbook else "",
        params=tool.definition.with_defaults(call.arguments) if tool.traits.runbook else {},
        without_alert=NO_ALERT in troubles,
    )
    run.conversation.append(planned, if_unchanged=True)


def with_companions(run: Run, outer: Call, step: Step) -> Tool | None:
    """Returns the step's tool if it brings an undo or a check. None of its code runs for a call that is refused."""
    runbook = outer.name if run.tool(outer).traits.runbook else ""
    tool = (run.agent.toolbox.current() if runbook else run.tools).get(step.tool)
    if step.is_check or not (tool and (tool.has_undo or tool.has_check)):
        return None
    unknown = tuple(step.later.arguments) if step.later else ()
    facts = run.state.under_way.facts(outer, run.now).model_copy(
        update={"tool": step.tool, "arguments": step.arguments, "runbook": runbook, "unknown": unknown}
    )
    return tool if run.agent.policy.judge(tool, facts).action in ("allow", "ask") else None


def completed(
    outer: Call, step: Step, tool: Tool | None, troubles: list[str], by_operator: bool
) -> list[Step]:
    """A runbook's own undo wins over its tool's. A tool cannot be asked about a call that lacks a value."""
    computes = tool and tool.has_undo and not (step.undo and by_operator)
    if step.later:
        return [step.model_copy(update={"own_undo": bool(computes)})]
    if tool and computes:
        step = step.model_copy(update={"undo": own_undo(outer, tool, step, troubles), "own_undo": True})
    check = computed(outer, tool, "check", step, troubles) if tool and tool.has_check else None
    return [step, check.model_copy(update={"own_check": True})] if check else [step]


def own_undo(call: Call, tool: Tool, step: Invocation, troubles: list[str]) -> Invocation | None:
    undo = computed(call, tool, "undo", step, troubles)
    return undo and masked(Invocation(tool=undo.tool, arguments=undo.arguments))


def computed(call: Call, tool: Tool, what: str, step: Invocation, troubles: list[str]) -> Step | None:
    """A failure is noted for the card, since Nod must not take it to mean that there is none."""
    try:
        if given_up(call):
            raise CannotCompute(PREVIEW_GIVEN_UP.text)
        if (written := (tool.undo if what == "undo" else tool.own_check)(step.arguments)) is None:
            return None
        if too_deep(written):
            raise CannotCompute("It is nested too deeply.")
        words = written.pop("in_words", "") if isinstance(tool, ToolsetTool) else ""
        check_arguments(STEP, written)
        if (found := parsed(written)).is_check != (what == "check") or found.undo:
            raise CannotCompute("An undo has only a tool and arguments, and a check needs until.")
        return found.model_copy(update={"in_words": words})
    except (CannotCompute, InvalidArguments, ValueError) as error:
        troubles.append(f"{tool.name} could not work out its {what}, so it has none here: {error}")
        return None


def changed_undos(run: Run, call: Call) -> list[UndoChanged]:
    """Computes again the undos of a plan's steps, or that of one step, and returns those that differ."""
    plan = call.plan or call.of_plan

    def compare(step: Call) -> UndoChanged | None:
        assert plan and step.step
        troubles: list[str] = []
        old, new = plan.undos.get(step), own_undo(call, run.tool(step), step.step, troubles)
        if spelt(Invocation(tool=old.name, arguments=old.arguments) if old else None) == spelt(new):
            return None
        was = brief_call(old.name, old.arguments) if old else "none"
        if not call.plan and has_stale_check(run, step):
            troubles.append(UNFIT)
        asks, which = troubles or step.card, "" if plan.lone else f" of step {plan.number(step)}"
        why = " ".join(
            [
                f"The undo{which} has changed since the last card. It was {was}.",
                *troubles,
            ]
        )
        return UndoChanged(call=step.id, undo=new, why=why if asks else "")

    steps = call.plan.steps if call.plan else [call]
    return list(
        filter(
            None,
            in_parallel(
                compare, [step for step in steps if step.step and step.step.own_undo and not step.later]
            ),
        )
    )


def has_stale_check(run: Run, step: Call) -> bool:
    """A change in the world may change what a step does, and so how to check it."""
    check = step.of_plan and step.of_plan.own_check_of(step)
    if not (check and (old := check.step) and step.step):
        return False
    if not (found := computed(step, run.tool(step), "check", step.step, [])):
        return False
    new = masked(found)
    return (new.tool, new.arguments, new.until) != (old.tool, old.arguments, old.until)


def spelt(call: Invocation | None) -> str:
    return json.dumps(call and call.model_dump(), sort_keys=True)


def hold_card(run: Run, hold: Hold) -> OnHold:
    """It goes to those who could approve the plan, or who would have if it had needed a card."""
    outer = hold.check.outer
    assert outer and outer.plan
    card = outer.approval
    at_stake = outer.plan.in_effect or outer.plan.rollback_calls
    changes = sorted((run.judge(call).terms for call in at_stake), key=lambda terms: -terms.quorum)
    terms, *also = card.all_terms if card else combined(changes)
    return OnHold(
        id=new_id(),
        call=outer.id,
        check=hold.check.id,
        definition=card.asked.definition if card else RunPlan(outer.name).definition,
        arguments={},
        requesters=run.state.under_way.requesters(outer),
        terms=without_grant(terms),
        also=tuple(also),
        why=hold.why,
    )
