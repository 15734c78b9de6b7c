"""The verdict on one call: is it valid, and what do the rules say? The first match wins; with none, ask."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal, NamedTuple, Protocol

from nod.arguments import null_overrides_default, unseen_by_rules, with_whole_numbers
from nod.config.conditions import ConditionFailed, evaluate, holds, may_read, may_read_label
from nod.config.rules import Rule, uses_per
from nod.config.schema import Config
from nod.conversation.alerts import undisputed
from nod.conversation.calls import Call
from nod.conversation.origin import Origin
from nod.conversation.values import (
    UNKNOWN_SOURCES,
    Allowance,
    Definition,
    Facts,
    GrantTerms,
    Guard,
    Invocation,
    Person,
    Terms,
)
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
    runbook: bool = False  # a plan from the operator's file, which triggers and clients must have listed
    reads: bool = False  # it is a read tool of one of Nod's own toolsets
    for_subagents: Literal["if listed", "always", "never"] = "if listed"

    @property
    def takes_locks(self) -> bool:
        """The calls of a script or a subagent would wait for its lock. A plan's steps share theirs."""
        return self.has_steps or not self.pauses


PLAIN = Traits()
# With one of these as its condition, a rule matches every call that it covers.
SETTLED_BY_TOOL = (None, "reads")


class Judged(Protocol):
    """As much of a tool as the policy needs."""

    definition: Definition
    traits: Traits
    has_preview: bool
    has_undo: bool
    has_check: bool
    recheck: bool

    def check(self, arguments: Json) -> None: ...

    def check_known(self, arguments: Json, unknown: Collection[str]) -> None: ...

    def as_read(self, arguments: Json) -> Json: ...

    def locks(self, arguments: Json) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny", "invalid"]
    terms: Terms
    reason: str = ""
    explained: bool = False  # The reason holds the operator's own words.
    read_only: bool = False
    repeatable: bool = False
    trace: tuple[tuple[int, str], ...] = ()  # what the condition of each rule that was tried gave
    also: tuple[Terms, ...] = ()  # of the other rules that ask
    definition: Definition | None = None
    # whether another call would do just what this does
    is_same: Callable[[Invocation], bool] = lambda _: False
    traits: Traits = PLAIN
    is_plan: bool = False  # It has steps, or brings its own undo or check.
    recheck: bool = False  # its preview is run again just before it starts
    needs_other_worker: bool = False  # another worker may have the tool as it was offered; this one has not
    locks: tuple[str, ...] = ()
    allowances: tuple[Allowance, ...] = ()  # It is allowed only while these last: see `nod.policy.trust`.
    guards: tuple[Guard, ...] = ()  # what shows that they do
    earn: int = 0
    steps: Mapping[Call, "Verdict"] = field(default_factory=dict)  # of a plan, its undos included


class Form(NamedTuple):
    """One reading of a call's arguments."""

    arguments: Json
    null_is_absent: bool = True


Outlook = Literal["denied", "asks", "free", "read-only", "uncertain"]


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
        definition = tool.definition
        if fault := unreadable or self.fault(tool, facts.arguments, facts.unknown):
            # Its rule still says whether it is read-only, and so whether the turn may go on.
            return replace(
                self.decide(facts, tool.traits),
                action="invalid",
                reason=f"Invalid arguments: {fault}",
                explained=False,
            )
        full = definition.with_defaults(facts.arguments)
        if facts.unknown:  # None of the tool's code is given a placeholder.
            verdict = self.decide(facts.model_copy(update={"arguments": full}), tool.traits)
            return replace(verdict, definition=definition, traits=tool.traits)
        others = []
        if any(rule.when or rule.lock for _, rule in rules_for(self.rules, facts.tool, tool.traits)):
            read = definition.with_defaults(tool.as_read(facts.arguments))
            others += [Form(read)] * (json.dumps(read) != json.dumps(full))
            others += [Form(full, False)] * null_overrides_default(
                definition.spec.parameters, facts.arguments
            )
        verdict = self.decide(facts.model_copy(update={"arguments": full}), tool.traits, others)
        unattended = any(person.origin.unattended for person in facts.requesters)
        ungranted = tool.has_preview or tool.traits.always_asks or unattended
        return replace(
            verdict,
            definition=definition,
            is_same=partial(is_same, tool, facts.arguments),
            traits=tool.traits,
            is_plan=tool.traits.has_steps or ((tool.has_undo or tool.has_check) and not verdict.read_only),
            recheck=tool.has_preview and tool.recheck,
            repeatable=verdict.repeatable or tool.traits.pauses,
            terms=without_grant(verdict.terms) if ungranted else verdict.terms,
            locks=tuple(sorted({*verdict.locks, *tool.locks(facts.arguments)}))
            if tool.traits.takes_locks
            else (),
        )

    def decide(self, facts: Facts, traits: Traits = PLAIN, others: Sequence[Form] = ()) -> Verdict:
        """Returns the strictest verdict, on the terms of every rule that gives it.

        Each requester is judged under the request's origin and under their own. So is each other
        form of the arguments.
        """
        found = [
            (person, verdict)
            for person in facts.requesters
            for origin in dict.fromkeys((facts.origin, person.origin))
            for form in (Form(facts.arguments), *others)
            for verdict in self._matches(Subject(facts, traits, form, person, origin))
        ]
        if len(found) == 1:
            return found[0][1]
        ranked = sorted(found, key=lambda pair: strictness(pair[1]))
        person, strictest = ranked[0]
        verdicts = [verdict for _, verdict in ranked]
        deciding = [each for each in verdicts if each.action == strictest.action]
        terms, *also = combined([each.terms for each in deciding])
        reasons = [each.reason for each in (deciding if strictest.action == "ask" else [strictest])]
        if strictest.action == "deny" and not any(
            who is found[0][0] and v.action == "deny" for who, v in found
        ):
            reasons.append(f"That rule applies to {person.name or person.id}, who also shaped this call.")
        return replace(
            strictest,
            terms=terms,
            also=tuple(also),
            reason=" ".join(dict.fromkeys(filter(None, reasons))),
            read_only=all(each.read_only for each in verdicts),
            repeatable=all(each.repeatable for each in verdicts),
            locks=locks_of(verdicts),
            allowances=tuple(dict.fromkeys(each for verdict in verdicts for each in verdict.allowances)),
        )

    def as_undo_of(self, runbook: Invocation, own: Verdict, facts: Facts) -> Verdict:
        """An Undo's calls have the rights of their runbook, so the rules that name it bind the Undo too."""
        as_runbook = facts.model_copy(update={"tool": runbook.tool, "arguments": runbook.arguments})
        named = self.decide(as_runbook, own.traits)
        if own.action == "invalid" or strictness(own) < strictness(named):
            return own
        decided = ("action", "terms", "also", "reason", "explained", "allowances")
        return replace(own, **{name: getattr(named, name) for name in decided})

    def _matches(self, subject: "Subject") -> list[Verdict]:
        """Returns the first match, after each rule above it whose condition failed and so may have matched.

        A rule that needs a value which is not known yet may waive the others for now. It is judged again later.
        """
        verdicts: list[Verdict] = []
        possible: list[Verdict] = []
        trace: list[tuple[int, str]] = []
        for number, rule in rules_for(self.rules, subject.facts.tool, subject.traits):
            terms = self.terms[number]
            if subject.must_wait_for(rule):
                trace.append((number, "needs an earlier step's result"))
                possible.append(locked(matched(rule, terms, subject.person.origin), rule, subject))
                continue
            try:
                matches = not rule.when or subject.evaluate(holds, rule.when, rule)
            except ConditionFailed as failure:
                trace.append((number, f"failed: {failure}"))
                reason = f"The condition of rule {number} could not be evaluated: {failure}"
                if rule.action == "deny":
                    verdicts.append(Verdict("deny", terms, f"Denied. {reason}"))
                    break
                verdicts.append(locked(Verdict("ask", without_grant(terms), reason), rule, subject))
                continue
            trace.append((number, str(matches).lower() if rule.when else "no condition"))
            if matches:
                verdicts.append(locked(matched(rule, terms, subject.person.origin), rule, subject))
                break
        else:
            free = subject.traits.harmless
            verdicts.append(
                Verdict("allow" if free else "ask", self.terms[0], read_only=free, repeatable=free)
            )
        verdicts[-1] = max([verdicts[-1], *possible], key=strictness)
        return [replace(each, trace=tuple(trace)) for each in verdicts]

    def outlook(
        self, tool: str, traits: Traits, origins: Iterable[Origin], channel: str, person: Person | None = None
    ) -> Outlook:
        """What every call of a tool would get there, whatever its arguments, from this person or else from anyone."""
        each = [set(self._outcomes(tool, traits, origin, channel, person)) for origin in origins]
        if {"denied"} in each:
            return "denied"
        first, *others = set().union(*each)
        return "uncertain" if others else first

    def _outcomes(
        self, tool: str, traits: Traits, origin: Origin, channel: str, person: Person | None
    ) -> Iterator[Outlook]:
        for number, rule in rules_for(self.rules, tool, traits):
            verdict = matched(rule, self.terms[number], origin)
            allowed: Outlook = "read-only" if verdict.read_only else "free"
            outcome: Outlook = (
                "denied" if rule.action == "deny" else "asks" if verdict.action == "ask" else allowed
            )
            try:
                known = setting(tool, traits, origin, channel) | (identity(person, rule) if person else {})
                if not rule.when or holds(rule.when, known):
                    yield from (outcome, "asks") if verdict.allowances else (outcome,)
                    return
            except ConditionFailed:  # It depends on the call.
                yield from (outcome, "asks") if rule.action == "allow" else (outcome,)
        yield "read-only" if traits.harmless else "asks"

    def excess(self, arguments: Json) -> str:
        if too_deep(arguments):
            return TOO_DEEP
        if len(json.dumps(arguments, ensure_ascii=False).encode(errors="replace")) > self.largest:
            return f"they are larger than {self.largest:,} bytes (limits.arguments)."
        return ""

    def fault(self, tool: Judged, arguments: Json, unknown: Collection[str] = ()) -> str:
        if excess := self.excess(arguments):
            return excess
        if unseen := unseen_by_rules(arguments):
            return unseen
        if holds_secret(arguments):
            return "they hold a secret, so the call is refused. A tool must get secrets from its environment."
        try:
            tool.check_known(arguments, unknown) if unknown else tool.check(arguments)
        except InvalidArguments as error:
            return str(error)
        return ""


@dataclass(frozen=True)
class Subject:
    """One way in which a call is put to the rules."""

    facts: Facts
    traits: Traits
    form: Form
    person: Person
    origin: Origin

    def evaluate(self, by: Callable[..., object], source: str, rule: Rule) -> object:
        """A rule that cannot read another form of the arguments gets them as they were given."""
        variables = self.variables(rule, source)
        try:
            return by(
                source, variables | {"args": self.form.arguments}, null_is_absent=self.form.null_is_absent
            )
        except ConditionFailed:
            return by(source, variables, null_is_absent=True)

    def must_wait_for(self, rule: Rule) -> bool:
        """Whether the rule's condition turns on an argument that is not known yet."""
        unknown = self.facts.unknown
        if not (rule.when and may_read(rule.when, unknown)):
            return False
        with suppress(ConditionFailed):  # Another part of it may settle it, whatever the arguments are.
            known = self.variables(rule, rule.when)
            holds(rule.when, {name: value for name, value in known.items() if name != "args"})
            return False
        return True

    def variables(self, rule: Rule, source: str) -> Json:
        """A trigger or a client has no `requester` or `groups`, so a condition on them fails closed."""
        facts, person = self.facts, self.person
        known = setting(facts.tool, self.traits, self.origin, facts.channel)
        known |= {
            "args": facts.arguments,
            "sources": list(facts.sources),
            "runbook": facts.runbook,
            "alert": facts.alert,
            "now": datetime.fromtimestamp(facts.at, UTC),
        }
        if UNKNOWN_SOURCES in facts.sources:
            del known["sources"]
        if may_read_label(source, facts.alert.keys() - undisputed(facts.alert)):
            del known["alert"]
        return known if person.origin.unattended else known | identity(person, rule)


def identity(person: Person, rule: Rule) -> Json:
    for group in rule.groups_in_condition:
        if group not in (*person.groups, *person.not_in):
            raise ConditionFailed(f"it is not known whether the requester is in {group}")
    return {"requester": person.id, "groups": list(person.groups)}


def is_same(tool: Judged, arguments: Json, other: Invocation) -> bool:
    definition = tool.definition
    with suppress(InvalidArguments):
        if other.tool == definition.spec.name:
            return definition.fingerprint(tool.as_read(other.arguments)) == definition.fingerprint(
                tool.as_read(arguments)
            )
    return False


def setting(tool: str, traits: Traits, origin: Origin, channel: str) -> Json:
    """The variables of a condition that are known before any call is made by itself."""
    return {"tool": tool, "origin": str(origin), "channel": channel, "reads": traits.reads, "runbook": ""}


def matched(rule: Rule, terms: Terms, requester: Origin) -> Verdict:
    action, reason = rule.action, "" if rule.action == "allow" else rule.reason
    if action == "deny":
        reason = f"Denied by rule {terms.rule} of the operator's config. {rule.reason}".strip()
    elif action == "allow" and requester.unattended and not (rule.read_only or rule.unattended):
        action, reason = "ask", f"Rule {terms.rule} allows this only when a person asks for it."
    verdict = Verdict(
        action, terms, reason, bool(rule.reason), rule.read_only, rule.read_only or rule.idempotent
    )
    if not (rule.limit or rule.earn):
        return verdict
    uses, per = uses_per(rule.limit) if rule.limit else (0, 0)
    allowance = Allowance(rule=terms.rule, name=rule.scope, uses=uses, per=per, earn=rule.earn or 0)
    return replace(verdict, allowances=(allowance,))


def strictness(verdict: Verdict) -> tuple[int, int, bool]:
    return STRICTEST_FIRST.index(verdict.action), -verdict.terms.quorum, verdict.terms.self_approve


def locked(verdict: Verdict, rule: Rule, subject: Subject) -> Verdict:
    if not rule.lock or verdict.action == "deny" or may_read(rule.lock, subject.facts.unknown):
        return verdict
    try:
        name = with_whole_numbers(subject.evaluate(evaluate, rule.lock, rule))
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
        explained=False,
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
    if rule.when == "reads" and not traits.reads:  # Lists of a tool's rules leave this one out.
        return False
    if rule.action == "allow" and (traits.always_asks or (traits.allowed_by_name and tool not in rule.tool)):
        return False
    client, own, _ = tool.partition(".")  # only a client's own tool has a dot in its name
    if own and rule.action == "allow":
        return any(glob.startswith(f"{client}.") and fnmatchcase(tool, glob) for glob in rule.tool)
    return tool in rule.tool or (not traits.harmless and any(fnmatchcase(tool, glob) for glob in rule.tool))
