"""The verdict on one call: is it valid, and what do the rules say? The first match wins; with none, ask."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Literal, Protocol

from nod.config.conditions import ConditionFailed, evaluate, holds
from nod.config.rules import Rule
from nod.config.schema import Config
from nod.conversation.calls import Call
from nod.conversation.values import Definition, Facts, GrantTerms, Person, Terms
from nod.data import TOO_DEEP, Json, too_deep
from nod.errors import InvalidArguments
from nod.masking import holds_secret

STRICTEST_FIRST = ("deny", "ask", "allow")
MAX_LOCK_NAME = 200


@dataclass(frozen=True)
class Traits:
    """How the rules and the planner treat a tool, whatever its name."""

    harmless: bool = False  # it needs no approval, and only a rule that gives its exact name applies to it
    always_asks: bool = False  # no rule can allow it
    allowed_by_name: bool = False  # only a rule that gives its exact name can allow it; any can ask or deny
    pauses: bool = False  # it has no effects of its own, and may wait for something
    starts_subagent: bool = False  # so it may start while others like it wait
    has_steps: bool = False  # a plan
    reads: bool = False  # it is a read tool of one of Nod's own toolsets
    for_subagents: Literal["if listed", "always", "never"] = "if listed"

    @property
    def takes_locks(self) -> bool:
        """The calls of a script or a subagent would wait for its lock. A plan's steps share theirs."""
        return self.has_steps or not self.pauses


PLAIN = Traits()
SETTLED_BY_TOOL = (
    None,
    "reads",
)  # with one of these as its condition, a rule matches every call that it covers


class Judged(Protocol):
    """As much of a tool as the policy needs."""

    definition: Definition
    traits: Traits
    has_preview: bool
    recheck: bool

    def check(self, arguments: Json) -> None: ...


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny", "invalid"]
    terms: Terms
    reason: str = ""  # for "ask", only when a condition failed
    read_only: bool = False
    repeatable: bool = False
    trace: tuple[tuple[int, str], ...] = ()  # what the condition of each rule that was tried gave
    also: tuple[Terms, ...] = ()  # of other requesters' rules
    definition: Definition | None = None
    traits: Traits = PLAIN
    recheck: bool = False  # its preview is run again just before it starts
    needs_other_worker: bool = False  # another worker may have the tool as it was offered; this one has not
    locks: tuple[str, ...] = ()
    steps: Mapping[Call, "Verdict"] = field(default_factory=dict)  # of a plan, its undos included


class Policy:
    def __init__(self, config: Config) -> None:
        self.rules, self.largest = config.rules, config.limits.arguments
        self.terms = [Terms(**dict(config.approvals))]
        for number, rule in enumerate(config.rules, 1):
            grant = rule.grant and GrantTerms(
                seconds=rule.grant,
                uses=rule.grant_uses,
                any=rule.grant_any,
                rule=rule.digest(config.approvals),
            )
            demands = dict(rule.demands(config.approvals))
            self.terms.append(
                Terms(rule=number, break_glass=rule.break_glass, grant=grant or None, **demands)
            )
        self.granting_rules = frozenset(terms.grant.rule for terms in self.terms if terms.grant)

    def judge(self, tool: Judged, facts: Facts, unreadable: str = "") -> Verdict:
        verdict = self.decide(facts, tool.traits, tool.definition)
        if fault := unreadable or self.fault(tool, facts.arguments):
            return replace(verdict, action="invalid", reason=f"Invalid arguments: {fault}")
        ungranted = tool.has_preview or tool.traits.always_asks or verdict.reason
        unattended = any(person.is_nobody for person in facts.requesters)
        return replace(
            verdict,
            definition=tool.definition,
            traits=tool.traits,
            recheck=tool.has_preview and tool.recheck,
            repeatable=verdict.repeatable or tool.traits.pauses,
            terms=without_grant(verdict.terms) if ungranted or unattended else verdict.terms,
            locks=verdict.locks if tool.traits.takes_locks else (),
        )

    def decide(self, facts: Facts, traits: Traits = PLAIN, definition: Definition | None = None) -> Verdict:
        """The strictest verdict that any requester would get, on the terms of all who would get it."""
        arguments = facts.arguments | (definition.defaults(facts.arguments) if definition else {})
        verdicts = [self._first_match(facts, arguments, person, traits) for person in facts.requesters]
        if len(verdicts) == 1:
            return verdicts[0]
        ranked = sorted(
            verdicts, key=lambda v: (STRICTEST_FIRST.index(v.action), -v.terms.quorum, v.terms.self_approve)
        )
        strictest = ranked[0]
        terms, *also = combined([each.terms for each in ranked if each.action == strictest.action])
        reason = strictest.reason
        if strictest.action == "deny" and verdicts[0].action != "deny":
            person = facts.requesters[verdicts.index(strictest)]
            reason += f" That rule applies to {person.name or person.id}, who also shaped this call."
        return replace(
            strictest,
            terms=terms,
            also=tuple(also),
            reason=reason,
            read_only=all(each.read_only for each in verdicts),
            repeatable=all(each.repeatable for each in verdicts),
            locks=locks_of(verdicts),
        )

    def _first_match(self, facts: Facts, arguments: Json, person: Person, traits: Traits) -> Verdict:
        trace: list[tuple[int, str]] = []
        for number, rule in rules_for(self.rules, facts.tool, traits):
            terms = self.terms[number]
            try:
                matches = not rule.when or holds(rule.when, variables(rule, facts, arguments, person, traits))
            except ConditionFailed as failure:  # never falls through: a later rule might allow it
                trace.append((number, f"failed: {failure}"))
                reason = f"The condition of rule {number} could not be evaluated: {failure}"
                if rule.action == "deny":
                    return Verdict("deny", terms, f"Denied. {reason}", trace=tuple(trace))
                return locked(
                    Verdict("ask", terms, reason, trace=tuple(trace)), rule, facts, arguments, person, traits
                )
            trace.append((number, str(matches).lower() if rule.when else "no condition"))
            if matches:
                reason = f"Denied by rule {number} of the operator's config." if rule.action == "deny" else ""
                repeatable = rule.read_only or rule.idempotent
                verdict = Verdict(rule.action, terms, reason, rule.read_only, repeatable, tuple(trace))
                if person.is_nobody and rule.action == "allow" and not (rule.read_only or rule.unattended):
                    verdict = replace(
                        verdict,
                        action="ask",
                        reason=f"Rule {number} allows this only when a person asks for it.",
                    )
                return locked(verdict, rule, facts, arguments, person, traits)
        if traits.harmless:
            return Verdict("allow", self.terms[0], read_only=True, repeatable=True, trace=tuple(trace))
        return Verdict("ask", self.terms[0], trace=tuple(trace))

    def excess(self, arguments: Json) -> str:
        if too_deep(arguments):
            return TOO_DEEP
        if len(json.dumps(arguments, ensure_ascii=False).encode(errors="replace")) > self.largest:
            return f"they are larger than {self.largest:,} bytes (limits.arguments)."
        return ""

    def fault(self, tool: Judged, arguments: Json) -> str:
        if excess := self.excess(arguments):
            return excess
        if holds_secret(arguments):
            return "they hold a secret, so the call is refused. A tool must get secrets from its environment."
        try:
            tool.check(arguments)
        except InvalidArguments as error:
            return str(error)
        return ""


def locked(
    verdict: Verdict, rule: Rule, facts: Facts, arguments: Json, person: Person, traits: Traits
) -> Verdict:
    if not rule.lock or verdict.action == "deny":
        return verdict
    try:
        name = evaluate(rule.lock, variables(rule, facts, arguments, person, traits))
        if isinstance(name, bool) or not isinstance(name, str | int) or len(str(name)) > MAX_LOCK_NAME:
            raise ConditionFailed(f"it is not a whole number, or text of at most {MAX_LOCK_NAME} characters")
    except ConditionFailed as failure:
        reason = f"Denied. The lock of rule {verdict.terms.rule} could not be evaluated: {failure}"
        return replace(verdict, action="deny", reason=reason)
    return replace(verdict, locks=(str(name).encode(errors="replace").decode(),))


def locks_of(verdicts: Iterable[Verdict]) -> tuple[str, ...]:
    return tuple(sorted({lock for verdict in verdicts for lock in verdict.locks}))


def without_grant(terms: Terms) -> Terms:
    return terms.model_copy(update={"grant": None}) if terms.grant else terms


def with_objection(call: Call, verdict: Verdict) -> Verdict:
    """A hook can only make a verdict stricter."""
    if not call.objection or verdict.action not in ("allow", "ask"):
        return verdict
    return replace(
        verdict,
        action=call.objection.action,
        reason=call.objection.reason,
        terms=without_grant(verdict.terms),
    )


def who_must_vote(terms: Terms) -> tuple[frozenset[str], int, bool]:
    return frozenset(terms.approvers), terms.quorum, terms.self_approve


def combined(all_terms: Sequence[Terms]) -> list[Terms]:
    """Each different demand for votes once. The first also holds the card's times, which suit them all."""
    distinct: dict[object, Terms] = {}
    for terms in all_terms:
        distinct.setdefault(
            (who_must_vote(terms), frozenset(terms.escalate_to), frozenset(terms.break_glass)), terms
        )
    first, *rest = distinct.values()
    shared = {
        "expires": min(terms.expires for terms in all_terms),
        "start_within": min(terms.start_within for terms in all_terms),
        "escalate_after": max(terms.escalate_after or 0 for terms in all_terms) or None,
        "channel": next((terms.channel for terms in all_terms if terms.channel), None),
        "notify": any(terms.notify for terms in all_terms),
        "grant": first.grant if all(terms.grant == first.grant for terms in all_terms) else None,
    }
    return [first.model_copy(update=shared), *rest]


def variables(rule: Rule, facts: Facts, arguments: Json, person: Person, traits: Traits) -> Json:
    for group in () if person.is_nobody else rule.groups_in_condition:
        if group not in (*person.groups, *person.not_in):
            raise ConditionFailed(f"it is not known whether the requester is in {group}")
    # With no person behind a call, a condition on them cannot be evaluated, and so fails closed.
    who = {} if person.is_nobody else {"requester": person.id, "groups": list(person.groups)}
    return who | {
        "args": arguments,
        "tool": facts.tool,
        "reads": traits.reads,
        "channel": facts.channel,
        "origin": facts.origin,
        "sources": list(facts.sources),
        "now": datetime.fromtimestamp(facts.at, UTC),
    }


def rules_for(rules: Sequence[Rule], tool: str, traits: Traits) -> list[tuple[int, Rule]]:
    """The numbered rules that can decide a call of this tool: up to the first with no condition."""
    found = []
    for number, rule in enumerate(rules, 1):
        if covers(rule, tool, traits):
            found.append((number, rule))
            if rule.when in SETTLED_BY_TOOL:
                break
    return found


def covers(rule: Rule, tool: str, traits: Traits) -> bool:
    if rule.when == "reads" and not traits.reads:  # so that lists of a tool's rules leave it out
        return False
    if rule.action == "allow" and (traits.always_asks or (traits.allowed_by_name and tool not in rule.tool)):
        return False
    client, own, _ = tool.partition(".")  # only a client's own tool has a dot in its name
    if own and rule.action == "allow":
        return any(glob.startswith(f"{client}.") and fnmatchcase(tool, glob) for glob in rule.tool)
    return tool in rule.tool or (not traits.harmless and any(fnmatchcase(tool, glob) for glob in rule.tool))
