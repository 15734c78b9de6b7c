"""`nod policy test`: hold the rules to a file of cases."""

import tomllib
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from nod.config.load import mistakes_explained
from nod.config.schema import Config
from nod.config.values import Section, Word, listed
from nod.errors import SetupError
from nod.policy.dead_rules import dead_rules, silent_servers
from nod.policy.rules import Verdict
from nod.terminal import as_json, show
from nod_cli.policy.explain import by_rule, step_lines, unjudged_lines
from nod_cli.policy.judging import Judge, Past
from nod_cli.policy.supposed import Setting, offline_tools, supposed_facts, tool_named

Words = Annotated[tuple[str, ...], BeforeValidator(listed)]
Quorums = Annotated[
    tuple[PositiveInt, ...], Field(min_length=1), BeforeValidator(lambda n: n if isinstance(n, list) else [n])
]


class Case(Section):
    tool: Annotated[str, AfterValidator(str.strip)]
    args: dict[str, JsonValue] = Field(default_factory=dict)
    expect: Annotated[Literal["allow", "ask", "deny", "invalid"], Word]
    quorum: Quorums = ()
    name: str = ""
    requester: str | None = None
    groups: Words = ()
    channel: str | None = None
    at: Annotated[str | None, BeforeValidator(lambda at: at.isoformat() if isinstance(at, date) else at)] = (
        None
    )
    origin: str | None = None
    sources: Words = ()
    runbook: str | None = None
    alert: dict[str, str] = Field(default_factory=dict)
    verified: NonNegativeInt = 0
    used: NonNegativeInt = 0

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.quorum and self.expect != "ask":
            raise ValueError('only a card has a quorum, so it needs expect = "ask"')
        return self


class Cases(Section):
    cases: tuple[Case, ...] = Field(min_length=1)


def run_cases(config: Config, file: Path) -> bool:
    if not file.is_file():
        raise SetupError(f"{file} is not a file. Give the path of a file of [[cases]].")
    cases, tools = _read(file), offline_tools(config)
    judge, failed = Judge(config, tools), 0
    for number, case in enumerate(cases, 1):
        problems, notes = _tried(judge, case)
        failed += bool(problems)
        show(
            f"{'FAILED' if problems else 'ok':<8} Case {number}: {case.name or f'{case.tool} {as_json(case.args)}'}"
        )
        for line in (*problems, *notes):
            show(f"{'':<9}{line}")
    unloaded = silent_servers(config, tools)
    for start in unloaded:
        show(
            f"warning  tools.mcp.{start[:-2]} offers no tool here, so {start}* have no schema and no defaults."
        )
    for flaw in (flaws := dead_rules(config, tools)):
        show(f"warning  {flaw}")
    show(f"{len(cases) - failed} passed, {failed} failed, {len(unloaded) + len(flaws)} warning(s).")
    return not failed


def _read(file: Path) -> tuple[Case, ...]:
    with mistakes_explained(file, Cases):
        return Cases.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig"))).cases


def _tried(judge: Judge, case: Case) -> tuple[list[str], list[str]]:
    """Returns what is wrong, and what else to show."""
    setting = Setting(**case.model_dump(include=set(Setting._fields)))
    try:
        tool_named(judge.config, judge.tools, case.tool)
        facts = supposed_facts(judge.config, judge.tools, case.tool, case.args, setting, {})
    except SetupError as error:
        return [str(error)], []
    verdict = judge.verdict(facts, Past(case.verified, case.used))
    problems = list(_problems(case, verdict))
    return problems, [*(step_lines(verdict) if problems else ()), *unjudged_lines(judge, facts, verdict)]


def _problems(case: Case, verdict: Verdict) -> Iterator[str]:
    if verdict.action != case.expect:
        why = "" if verdict.action == "invalid" else f", {by_rule(verdict)}"
        yield f"Expected {case.expect}, but got {verdict.action}{why}. {verdict.reason}".strip()
    elif case.quorum:
        needed = _in_words(terms.quorum for terms in (verdict.terms, *verdict.also))
        if (expected := _in_words(case.quorum)) != needed:
            hint = " List the quorum of each rule, as in quorum = [2, 1]." if verdict.also else ""
            yield f"Expected a quorum of {expected}, but got {needed}, {by_rule(verdict)}.{hint}"


def _in_words(quorums: Iterable[int]) -> str:
    return " and ".join(map(str, sorted(quorums, reverse=True)))
