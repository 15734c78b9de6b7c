"""The operator's rules, applied to one call. The first match wins; with no match, ask."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Literal

from nod.config.rules import ConditionFailed, Rule, holds
from nod.config.schema import Config
from nod.config.tools import ALWAYS_ASKED, HARMLESS
from nod.conversation.values import Definition, Person, Terms
from nod.data import Json


@dataclass(frozen=True)
class Facts:
    requester: Person
    channel: str
    now: float


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny", "invalid"]
    terms: Terms
    reason: str = ""  # for "ask", only when a condition failed
    read_only: bool = False
    repeatable: bool = False
    trace: tuple[tuple[int, str], ...] = ()  # what the condition of each rule that was tried gave
    definition: Definition | None = None
    alone: bool = False


class Rules:
    def __init__(self, config: Config) -> None:
        self.rules = config.rules
        self.terms = [
            Terms(rule=number, **dict(demands))
            for number, demands in enumerate(
                [config.approvals, *(r.demands(config.approvals) for r in config.rules)]
            )
        ]

    def strictest(self, tool: str, arguments: Json, requesters: Sequence[Facts]) -> Verdict:
        """Where several people shaped a call, it gets the strictest verdict that any of them would."""
        verdicts = (self.decide(tool, arguments, facts) for facts in requesters)
        order = ("deny", "ask", "allow")
        return min(
            verdicts, key=lambda each: (order.index(each.action), -each.terms.quorum, each.terms.self_approve)
        )

    def decide(self, tool: str, arguments: Json, facts: Facts) -> Verdict:
        """`arguments` includes the tool's defaults."""
        trace: list[tuple[int, str]] = []
        for number, rule in rules_for(self.rules, tool):
            terms = self.terms[number]
            try:
                matches = not rule.when or holds(rule.when, variables(rule, tool, arguments, facts))
            except ConditionFailed as failure:  # never falls through: a later rule might allow it
                trace.append((number, f"failed: {failure}"))
                reason = f"The condition of rule {number} could not be evaluated: {failure}"
                if rule.action == "deny":
                    return Verdict("deny", terms, f"Denied. {reason}", trace=tuple(trace))
                return Verdict("ask", terms, reason, trace=tuple(trace))
            trace.append((number, str(matches).lower() if rule.when else "no condition"))
            if matches:
                reason = f"Denied by rule {number} of the operator's config." if rule.action == "deny" else ""
                repeatable = rule.read_only or rule.idempotent
                return Verdict(rule.action, terms, reason, rule.read_only, repeatable, tuple(trace))
        if tool in HARMLESS:
            return Verdict("allow", self.terms[0], read_only=True, repeatable=True, trace=tuple(trace))
        return Verdict("ask", self.terms[0], trace=tuple(trace))


def variables(rule: Rule, tool: str, arguments: Json, facts: Facts) -> Json:
    person = facts.requester
    for group in rule.groups_in_condition:
        if group not in (*person.groups, *person.not_in):
            raise ConditionFailed(f"it is not known whether the requester is in {group}")
    return {
        "args": arguments,
        "tool": tool,
        "requester": person.id,
        "groups": list(person.groups),
        "channel": facts.channel,
        "now": datetime.fromtimestamp(facts.now, UTC),
    }


def rules_for(rules: Sequence[Rule], tool: str) -> list[tuple[int, Rule]]:
    """The numbered rules that can decide a call of this tool: up to the first with no condition."""
    found = []
    for number, rule in enumerate(rules, 1):
        if covers(rule, tool):
            found.append((number, rule))
            if not rule.when:
                break
    return found


def covers(rule: Rule, tool: str) -> bool:
    if tool in ALWAYS_ASKED and rule.action == "allow":
        return False
    return tool in rule.tool or (tool not in HARMLESS and any(fnmatchcase(tool, glob) for glob in rule.tool))


def idle_rules(rules: Sequence[Rule], tools: Collection[str]) -> list[str]:
    """A misspelt name in a deny rule would otherwise pass unnoticed."""
    return [
        f"Rule {number}: {pattern!r} matches no tool. Check its spelling."
        for number, rule in enumerate(rules, 1)
        for pattern in rule.tool
        if not any(fnmatchcase(tool, pattern) for tool in tools)
    ]
