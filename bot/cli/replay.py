"""`nod policy replay`: the verdicts that other rules would have given to past calls."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bot.cli.store import operator_store
from bot.cli.terminal import as_json, show
from bot.cli.toolbox import list_tools
from workers.approvals.rules import Facts, Rules
from workers.approvals.terms import Person
from workers.audit.trail import entries, iso
from workers.base import Json, SetupError
from workers.config.load import load_config
from workers.config.schema import Config
from workers.journal.store import Store
from workers.tools.tool import Tool


def replay_calls(file: Path) -> None:
    if not file.is_file():
        raise SetupError(f"{file} is not a file. Give the path of the config whose rules you want to try.")
    total = changed = 0
    with operator_store() as store:  # first, so that a .env beside the new file cannot choose the Redis
        config = load_config(file)
        rules, tools = Rules(config), _tools(config)
        for call in _past_calls(store):
            name, arguments = call["tool"], call.get("arguments") or {}
            defaults = tools[name].definition.defaults(arguments) if name in tools else {}
            verdict = rules.strictest(name, arguments | defaults, _facts(call))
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
        if record.get("verdict") in ("allow", "ask", "deny"):
            identity = hash(
                as_json([record.get(part) for part in ("conversation", "call", "tool", "arguments")])
            )
            if identity not in seen:
                seen.add(identity)
                yield record | {"time": entry.time}


def _facts(call: Json) -> list[Facts]:
    person = Person(id=call.get("person", ""), groups=call.get("groups", ()), not_in=call.get("not_in", ()))
    people = [person, *map(Person.model_validate, call.get("also_requested_by", ()))]
    return [Facts(each, call.get("channel", ""), call["time"].timestamp()) for each in people]


def _named(action: str, rule: int | None) -> str:
    return f"{action} (rule {rule})" if rule else f"{action} (no rule)"
