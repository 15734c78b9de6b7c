"""`nod policy explain`: which rule decides one supposed call, and why."""

from collections.abc import Iterator
from datetime import UTC, datetime

from nod.config.schema import Config
from nod.conversation.calls import Call
from nod.conversation.values import Facts, Terms
from nod.data import Json, is_json, parse_json
from nod.errors import SetupError
from nod.policy.rules import Judged, Verdict, covers
from nod.terminal import as_json, show
from nod.text import period
from nod.typed_arguments import typed_arguments
from nod_cli.policy.judging import Judge, Past
from nod_cli.policy.supposed import Setting, all_tools, supposed_facts, tool_named
from nod_cli.tools import grant_scope

OPTIONS = {"requester": "--as", "groups": "--group", "sources": "--source"}
OPTIONS |= {name: f"--{name}" for name in ("channel", "at", "origin", "runbook")}


def explain_call(
    config: Config, name: str, words: list[str], setting: Setting, past: Past, json: bool
) -> None:
    tools = all_tools(config)
    tool = tool_named(config, tools, name)
    arguments = _arguments(tool, words)
    facts = supposed_facts(config, tools, name, arguments, setting, OPTIONS)
    judge = Judge(config, tools)
    verdict, person = judge.verdict(facts, past), facts.requesters[0]
    if verdict.action == "invalid":
        raise SetupError(f"No rule would see this call. {verdict.reason}")
    facts = facts.model_copy(update={"arguments": tool.definition.with_defaults(arguments)})
    if json:
        show(as_json(_whole(facts, verdict) | {"unjudged": judge.unjudged(facts, verdict)}))
        return
    show(f"Call: {name} {as_json(facts.arguments)}")
    show(
        f"Requester: {person.id or 'none (--as)'}; groups: {', '.join(person.groups) or 'none (--group)'}; "
        f"channel: {facts.channel or 'none (--channel)'}; "
        f"time: {datetime.fromtimestamp(facts.at, UTC):%a %Y-%m-%d %H:%M} UTC"
    )
    show(f"Origin: {facts.origin}; sources: {', '.join(facts.sources) or 'none (--source)'}")
    if facts.runbook or facts.alert or verdict.steps or past != Past():
        show(
            f"Step of: {facts.runbook or 'no runbook'}; alert: {as_json(facts.alert) if facts.alert else 'none (--alert)'}; "
            f"verified in a row: {past.verified} (--verified); uses of a limit: {past.used} (--used)"
        )
    tried = [*_rules_tried(config, name, verdict), *step_lines(verdict)]
    for line in ("", *tried, "", *_decision(verdict), *unjudged_lines(judge, facts, verdict)):
        show(line)


def _whole(facts: Facts, verdict: Verdict) -> Json:
    return {
        "verdict": verdict.action,
        "rule": verdict.terms.rule or None,
        "reason": verdict.reason,
        "terms": verdict.terms.model_dump(exclude={"rule"}) if verdict.action == "ask" else None,
        "read_only": verdict.read_only,
        "repeatable": verdict.repeatable,
        "locks": verdict.locks,
        "tried": [{"rule": number, "result": result} for number, result in verdict.trace],
        "facts": facts.model_dump(),
        "steps": [
            {"step": _name_in_plan(call), "tool": call.name, "arguments": call.arguments}
            | {"verdict": step.action, "rule": step.terms.rule or None, "reason": step.reason}
            for call, step in verdict.steps.items()
        ],
    }


def named_values(words: list[str], what: str) -> dict[str, str]:
    written: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or not equals or name in written:
            raise SetupError(f"{word!r}: write each {what} once, as name=value.")
        written[name] = value
    return written


def _arguments(tool: Judged, words: list[str]) -> Json:
    written = named_values(words, "argument")
    if "properties" not in (schema := tool.definition.spec.parameters):  # a client's own tool
        return {name: parse_json(value) if is_json(value) else value for name, value in written.items()}
    return typed_arguments(schema, written)


def _rules_tried(config: Config, tool: str, verdict: Verdict) -> list[str]:
    results = dict(verdict.trace)
    lines = [
        f"Rule {number} ({rule.action})"
        + (f" when {' '.join(rule.when.split())}" if rule.when else "")
        + f": {results.get(number, 'not reached')}"
        for number, rule in enumerate(config.rules, 1)
        if covers(rule, tool, verdict.traits)
    ]
    return lines or ["No rule names this tool."]


def step_lines(verdict: Verdict) -> Iterator[str]:
    for call, step in verdict.steps.items():
        why = (
            ""
            if step.action == "invalid" or (call.check and call.check.until_resolved)
            else f", {by_rule(step)}"
        )
        yield f"{_name_in_plan(call)} {as_json(call.arguments)}: {step.action}{why}. {step.reason}".strip()
        for number, result in step.trace:
            if result not in ("true", "false", "no condition"):
                yield f"  Rule {number}: {result}"


def _name_in_plan(call: Call) -> str:
    assert call.of_plan
    return call.of_plan.name_of(call)


def unjudged_lines(judge: Judge, facts: Facts, verdict: Verdict) -> Iterator[str]:
    origin = facts.origin
    if origin.is_missing_from(judge.config.clients if origin.kind == "client" else judge.config.triggers):
        yield f"The config has no {origin.kind} {origin.name}, so Nod would not run this call, whatever the rules say."
    if verdict.action in ("allow", "ask") and (names := judge.unjudged(facts, verdict)):
        yield f"Not judged here: the undo or check that comes with {', '.join(names)}. It may need more."


def by_rule(verdict: Verdict) -> str:
    if verdict.steps and not verdict.terms.rule:
        return "by its steps"
    return f"by rule {verdict.terms.rule}" if verdict.terms.rule else "because no rule matches"


def _decision(verdict: Verdict) -> Iterator[str]:
    yield f"Verdict: {verdict.action}, {by_rule(verdict)}"
    if verdict.reason:
        yield f"  {verdict.reason}"
    if verdict.action == "ask":
        yield from (f"  {line}" for line in _terms(verdict.terms))
        for terms in verdict.also:
            source = f"rule {terms.rule}" if terms.rule else "[approvals]"
            yield f"  Also needed, by {source}: {terms.quorum} of {', '.join(terms.approvers)}"
    yield from (f"  Lock: {as_json(lock)}" for lock in verdict.locks)
    if verdict.action != "deny" and verdict.repeatable and not verdict.traits.has_steps:
        during_freeze = ", and runs during a freeze" if verdict.read_only else ""
        yield f"  It may be repeated after a crash{during_freeze}."


def _terms(terms: Terms) -> Iterator[str]:
    yield f"Approvers: {', '.join(terms.approvers) or 'none yet, so only `nod chat` can ask'}"
    yield f"Quorum: {terms.quorum}"
    yield f"A requester's own approval: {'counts' if terms.self_approve else 'does not count'}"
    yield f"Expires after: {period(terms.expires)}"
    yield f"Must start within: {period(terms.start_within)}"
    if terms.escalate_after:
        yield f"Escalates after {period(terms.escalate_after)} to: {', '.join(terms.escalate_to)}"
    if terms.channel:
        yield f"The card goes to: {terms.channel}"
    if terms.notify:
        yield "Approvers get a direct message."
    if grant := terms.grant:
        yield f"Grant: {grant_scope(grant.seconds, grant.uses, grant.any)}"
    if terms.break_glass:
        yield f"May break the glass: {', '.join(terms.break_glass)}"
