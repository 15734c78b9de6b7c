"""`nod policy`: try the rules on one supposed call, or on all past ones."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

from nod.audit.chain import iso
from nod.audit.records import recorded_facts
from nod.config.load import load_config
from nod.config.schema import Config
from nod.conversation.values import Facts, Person, Terms
from nod.data import Json
from nod.errors import SetupError
from nod.policy.rules import PLAIN, Policy, Verdict, covers
from nod.store.audit import entries
from nod.store.connection import Store
from nod.terminal import as_json, show
from nod.typed_arguments import typed_arguments
from nod_cli.options import channel_id, group_id, moment, origin_name, user_id
from nod_cli.store import operator_store
from nod_cli.tools import duration, grant_scope, list_tools
from workers.agent.assembly import BUILTIN_TRAITS
from workers.tools.tool import Tool

MATERIAL = ("thread", "file", "trigger", "note")  # what a conversation reads besides results


def explain_call(
    config: Config,
    name: str,
    words: list[str],
    user: str | None,
    groups: list[str],
    channel: str | None,
    at: str | None,
    origin: str,
    sources: list[str],
) -> None:
    joined = tuple(group_id("--group", each) for each in groups)
    others = tuple(id for id in config.people_named if id.startswith("S") and id not in joined)
    person = Person(id=user_id("--as", user) if user else "", groups=joined, not_in=others)
    now = moment("--at", at).timestamp() if at else time.time()
    channel = channel_id("--channel", channel) if channel else ""
    tools = list_tools(config)
    if name not in tools:
        guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, tools, 1))
        raise SetupError(f"There is no tool named {name!r}.{guess} `nod tools` lists them.")
    read = {each.strip() for each in sources}
    if unknown := read - {*tools, *MATERIAL}:
        raise SetupError(f"--source: {min(unknown)!r} is neither a tool nor one of {', '.join(MATERIAL)}.")
    arguments = _arguments(tools[name], words)
    facts = Facts(
        tool=name,
        arguments=arguments,
        requesters=(person,),
        channel=channel,
        at=now,
        origin=origin_name("--origin", origin),
        sources=tuple(sorted(read)),
    )
    verdict = Policy(config).judge(tools[name], facts)
    if verdict.action == "invalid":
        raise SetupError(f"No rule would see this call. {verdict.reason}")
    show(f"Call: {name} {as_json(arguments | tools[name].definition.defaults(arguments))}")
    show(
        f"Requester: {person.id or 'none (--as)'}; groups: {', '.join(person.groups) or 'none (--group)'}; "
        f"channel: {facts.channel or 'none (--channel)'}; "
        f"time: {datetime.fromtimestamp(facts.at, UTC):%a %Y-%m-%d %H:%M} UTC"
    )
    show(f"Origin: {facts.origin}; sources: {', '.join(facts.sources) or 'none (--source)'}")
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
        if covers(rule, tool, verdict.traits)
    ]
    return lines or ["No rule names this tool."]


def _decision(verdict: Verdict) -> Iterator[str]:
    number = verdict.terms.rule
    yield f"Verdict: {verdict.action}, " + (f"by rule {number}" if number else "because no rule matches")
    if verdict.reason:
        yield f"  {verdict.reason}"
    if verdict.action == "ask":
        yield from (f"  {line}" for line in _terms(verdict.terms))
    yield from (f"  Lock: {as_json(lock)}" for lock in verdict.locks)
    if verdict.action != "deny" and verdict.repeatable:
        during_freeze = ", and runs during a freeze" if verdict.read_only else ""
        yield f"  It may be repeated after a crash{during_freeze}."


def _terms(terms: Terms) -> Iterator[str]:
    yield f"Approvers: {', '.join(terms.approvers) or 'none yet, so only `nod chat` can ask'}"
    yield f"Quorum: {terms.quorum}"
    yield f"A requester's own approval: {'counts' if terms.self_approve else 'does not count'}"
    yield f"Expires after: {duration(terms.expires)}"
    yield f"Must start within: {duration(terms.start_within)}"
    if terms.escalate_after:
        yield f"Escalates after {duration(terms.escalate_after)} to: {', '.join(terms.escalate_to)}"
    if terms.channel:
        yield f"The card goes to: {terms.channel}"
    if terms.notify:
        yield "Approvers get a direct message."
    if grant := terms.grant:
        yield f"Grant: {grant_scope(grant.seconds, grant.uses, grant.any)}"
    if terms.break_glass:
        yield f"May break the glass: {', '.join(terms.break_glass)}"


def replay_calls(file: Path) -> None:
    if not file.is_file():
        raise SetupError(f"{file} is not a file. Give the path of the config whose rules you want to try.")
    total = changed = 0
    with operator_store() as store:  # first, so that a .env beside the new file cannot choose the Redis
        config = load_config(file)
        policy, tools = Policy(config), _tools(config)
        for call in _past_calls(store):
            facts = recorded_facts(call, call["time"].timestamp())
            name, arguments, tool = facts.tool, facts.arguments, tools.get(facts.tool)
            traits = tool.traits if tool else BUILTIN_TRAITS.get(name, PLAIN)
            verdict = policy.decide(facts, traits, tool.definition if tool else None)
            total += 1
            if verdict.action != call["verdict"]:
                changed += 1
                old, new = (
                    _named(call["verdict"], call.get("rule")),
                    _named(verdict.action, verdict.terms.rule),
                )
                show(
                    f"{iso(call['time'])}  {call.get('person')}  {old} -> {new}  {name} {as_json(arguments)}"
                )
                if verdict.trace and verdict.trace[-1][1].startswith("failed"):
                    show(f"  {verdict.reason}")
    show(f"{changed} of {total} verdict(s) would change.")


def _tools(config: Config) -> dict[str, Tool]:
    """Conditions see the tools' defaults. A draft may lie far from the tool files that it names."""
    with suppress(SetupError):
        return list_tools(config)
    with suppress(SetupError):
        tools = list_tools(load_config())
        show("The new file's tools cannot be loaded, so default arguments come from the current ones.")
        return tools
    show("The tools cannot be loaded, so conditions see no default arguments.")
    return {}


def _past_calls(store: Store) -> Iterator[Json]:
    """Each once, as it was first judged. An edit makes a new call."""
    seen: set[int] = set()
    for entry in entries(store):
        record = entry.fields
        if record.get("verdict") in ("allow", "ask", "deny") and not record.get("plan"):
            identity = hash(
                as_json([record.get(part) for part in ("conversation", "call", "tool", "arguments")])
            )
            if identity not in seen:
                seen.add(identity)
                yield record | {"time": entry.time}


def _named(action: str, rule: int | None) -> str:
    return f"{action} (rule {rule})" if rule else f"{action} (no rule)"
