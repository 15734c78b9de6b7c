"""`nod policy explain`: which rule decides a call, and why."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from difflib import get_close_matches

from bot.cli.options import channel_id, group_id, moment, user_id
from bot.cli.terminal import as_json, show
from bot.cli.toolbox import list_tools
from workers.approvals.policy import Policy
from workers.approvals.rules import Facts, Verdict, covers
from workers.approvals.terms import Person, Terms
from workers.base import Json, SetupError
from workers.config.schema import Config
from workers.config.values import UNITS
from workers.tools.tool import Tool
from workers.tools.typed import typed_arguments


def supposed_facts(user: str | None, groups: list[str], channel: str | None, at: str | None) -> Facts:
    person = Person(
        id=user_id("--as", user) if user else "", groups=tuple(group_id("--group", each) for each in groups)
    )
    now = moment("--at", at).timestamp() if at else time.time()
    return Facts(person, channel_id("--channel", channel) if channel else "", now)


def explain_call(config: Config, name: str, words: list[str], facts: Facts) -> None:
    tools = list_tools(config)
    if name not in tools:
        guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, tools, 1))
        raise SetupError(f"There is no tool named {name!r}.{guess} `nod tools` lists them.")
    arguments = _arguments(tools[name], words)
    person = facts.requester
    others = tuple(id for id in config.people_named if id.startswith("S") and id not in person.groups)
    facts = replace(facts, requester=person.model_copy(update={"not_in": others}))
    verdict = Policy(config).judge(tools[name], arguments, [facts])
    if verdict.action == "invalid":
        raise SetupError(f"No rule would see this call. {verdict.reason}")
    show(f"Call: {name} {as_json(arguments | tools[name].definition.defaults(arguments))}")
    show(
        f"Requester: {person.id or 'none (--as)'}; groups: {', '.join(person.groups) or 'none (--group)'}; "
        f"channel: {facts.channel or 'none (--channel)'}; "
        f"time: {datetime.fromtimestamp(facts.now, UTC):%a %Y-%m-%d %H:%M} UTC"
    )
    for line in ("", *_rules_tried(config, name, verdict), "", *_decision(verdict)):
        show(line)


def _arguments(tool: Tool, words: list[str]) -> Json:
    written: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or not equals or name in written:
            raise SetupError(f"{word!r}: write each argument once, as name=value.")
        written[name] = value
    return typed_arguments(tool.definition.spec.parameters, written)


def _rules_tried(config: Config, tool: str, verdict: Verdict) -> list[str]:
    results = dict(verdict.trace)
    lines = [
        f"Rule {number} ({rule.action})"
        + (f" when {' '.join(rule.when.split())}" if rule.when else "")
        + f": {results.get(number, 'not reached')}"
        for number, rule in enumerate(config.rules, 1)
        if covers(rule, tool)
    ]
    return lines or ["No rule names this tool."]


def _decision(verdict: Verdict) -> Iterator[str]:
    number = verdict.terms.rule
    yield f"Verdict: {verdict.action}, " + (f"by rule {number}" if number else "because no rule matches")
    if verdict.reason:
        yield f"  {verdict.reason}"
    if verdict.action == "ask":
        yield from (f"  {line}" for line in _terms(verdict.terms))
    if verdict.action != "deny" and verdict.repeatable:
        during_freeze = ", and runs during a freeze" if verdict.read_only else ""
        yield f"  It may be repeated after a crash{during_freeze}."


def _terms(terms: Terms) -> Iterator[str]:
    yield f"Approvers: {', '.join(terms.approvers)}"
    yield f"Quorum: {terms.quorum}"
    yield f"A requester's own approval: {'counts' if terms.self_approve else 'does not count'}"
    yield f"Expires after: {_duration(terms.expires)}"
    yield f"Must start within: {_duration(terms.start_within)}"
    if terms.escalate_after:
        yield f"Escalates after {_duration(terms.escalate_after)} to: {', '.join(terms.escalate_to)}"
    if terms.channel:
        yield f"The card goes to: {terms.channel}"
    if terms.notify:
        yield "Approvers get a direct message."


def _duration(seconds: float) -> str:
    unit = next((unit for unit, size in reversed(UNITS.items()) if seconds % size == 0), "s")
    return f"{seconds / UNITS[unit]:g}{unit}"
