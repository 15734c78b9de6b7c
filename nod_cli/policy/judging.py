"""The verdict that a worker would give a supposed call, with its steps, its `limit` and its `earn`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nod.config.rules import MOST_USES
from nod.config.schema import Config
from nod.conversation.calls import Call
from nod.conversation.events import Planned
from nod.conversation.plans import Plan
from nod.conversation.values import Facts, Guard, Step
from nod.errors import SetupError
from nod.policy.plans import as_step, verdict_on
from nod.policy.rules import Judged, Policy, Verdict
from nod.policy.trust import within_allowances
from nod_cli.policy.supposed import tool_named
from workers.agent.plan_tool import AlertsResolved, RunPlan


class Past(NamedTuple):
    """What Redis is supposed to hold."""

    verified: int = 0  # runs of the runbook in a row
    used: int = 0  # of each limit, within its time


TRUSTED, EXHAUSTED = Past(verified=10**9), Past(used=MOST_USES)


def within(policy: Policy, facts: Facts, verdict: Verdict, past: Past) -> Verdict:
    """Applies `limit` and `earn` to the rules' verdict on one call."""

    def value(guard: Guard) -> str:
        if guard.subject == "limit":
            return str(facts.at) if past.used >= int(guard.name.rpartition(":")[2]) else ""
        return str(past.verified) if guard.subject == "record" else ""

    def look(guards: Sequence[Guard]) -> dict[Guard, str]:
        return {guard: value(guard) for guard in guards}

    return within_allowances(policy, _call_of(facts), verdict, look, facts.at)


def _call_of(facts: Facts) -> Call:
    plan = _empty_plan(facts.runbook) if facts.runbook else None
    return Call("", facts.tool, facts.arguments, [], of_plan=plan)


def _empty_plan(runbook: str) -> Plan:
    version = "supposed" if runbook else ""
    return Plan(Planned(call="supposed", title=runbook, steps=(), version=version), runbook=runbook)


class Judge:
    def __init__(self, config: Config, tools: Mapping[str, Judged]) -> None:
        self.config, self.tools, self.policy = config, tools, Policy(config)

    def verdict(self, facts: Facts, past: Past) -> Verdict:
        """No tool is asked for its own undo or check, since that would read the real system."""
        tool = tool_named(self.config, self.tools, facts.tool)
        own = self._alone(tool, facts, past)
        if facts.runbook:
            return as_step(_call_of(facts), own)
        if not isinstance(tool, RunPlan) or own.action in ("invalid", "deny"):
            return own
        plan = self._plan(facts.tool if tool.traits.runbook else "", tool.written(facts.arguments)[1])
        calls = sorted(plan.calls, key=plan.number)
        return verdict_on(plan, own, {call: self._part(plan, call, facts, past) for call in calls})

    def _alone(self, tool: Judged, facts: Facts, past: Past) -> Verdict:
        return within(self.policy, facts, self.policy.judge(tool, facts), past)

    def _plan(self, runbook: str, steps: list[Step]) -> Plan:
        plan = _empty_plan(runbook)
        for step in steps:
            call = Call("", step.tool, step.arguments, [], of_plan=plan, step=step, later=step.later)
            plan.steps.append(call)
            replaced = not runbook and step.tool in self.tools and self.tools[step.tool].has_undo
            if (undo := step.undo) and not replaced:
                plan.undos[call] = Call(
                    "", undo.tool, undo.arguments, [], of_plan=plan, later=step.undo_later
                )
        return plan

    def _part(self, plan: Plan, call: Call, whole: Facts, past: Past) -> Verdict:
        try:
            for_alerts = call.check and call.check.until_resolved
            tool = AlertsResolved() if for_alerts else tool_named(self.config, self.tools, call.name)
        except SetupError as error:
            return Verdict("invalid", self.policy.terms[0], str(error))
        own = {"tool": call.name, "arguments": call.arguments, "runbook": plan.runbook}
        unknown = tuple(call.later.arguments) if call.later else ()
        return self._alone(tool, whole.model_copy(update=own | {"unknown": unknown}), past)

    def unjudged(self, facts: Facts, verdict: Verdict) -> list[str]:
        """Names the tools whose own undo or check the verdict leaves out."""
        steps = [call.name for call in verdict.steps if call.step and not call.check]
        tools = {name: self.tools.get(name) for name in steps or [facts.tool] * verdict.is_plan}
        return [name for name, tool in tools.items() if tool and (tool.has_undo or tool.has_check)]
