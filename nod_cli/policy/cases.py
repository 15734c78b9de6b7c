"""`nod policy test`: hold the rules to a file of cases."""

import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PositiveInt, model_validator

from nod.config.load import mistakes_explained
from nod.config.schema import Config
from nod.config.values import Section, Word, listed
from nod.errors import SetupError
from nod.policy.dead_rules import dead_rules, silent_servers
from nod.policy.rules import Judged, Policy
from nod.terminal import as_json, show
from nod_cli.policy.explain import by_rule
from nod_cli.policy.supposed import Setting, offline_tools, supposed_facts, tool_named

Words = Annotated[tuple[str, ...], BeforeValidator(listed)]


class Case(Section):
    tool: Annotated[str, AfterValidator(str.strip)]
    args: dict[str, JsonValue] = Field(default_factory=dict)
    expect: Annotated[Literal["allow", "ask", "deny", "invalid"], Word]
    quorum: PositiveInt | None = None
    name: str = ""
    requester: str | None = None
    groups: Words = ()
    channel: str | None = None
    at: Annotated[str | None, BeforeValidator(lambda at: at.isoformat() if isinstance(at, date) else at)] = (
        None
    )
    origin: str | None = None
    sources: Words = ()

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
    cases, tools, policy = _read(file), offline_tools(config), Policy(config)
    failed = 0
    for number, case in enumerate(cases, 1):
        problems = list(_problems(config, policy, tools, case))
        failed += bool(problems)
        show(
            f"{'FAILED' if problems else 'ok':<8} Case {number}: {case.name or f'{case.tool} {as_json(case.args)}'}"
        )
        for problem in problems:
            show(f"{'':<9}{problem}")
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


def _problems(config: Config, policy: Policy, tools: Mapping[str, Judged], case: Case) -> Iterator[str]:
    setting = Setting(**case.model_dump(include=set(Setting._fields)))
    try:
        tool = tool_named(config, tools, case.tool)
        verdict = policy.judge(tool, supposed_facts(config, tools, case.tool, case.args, setting, {}))
    except SetupError as error:
        yield str(error)
        return
    if verdict.action != case.expect:
        why = "" if verdict.action == "invalid" else f", {by_rule(verdict)}"
        yield f"Expected {case.expect}, but got {verdict.action}{why}. {verdict.reason}".strip()
    elif case.quorum and case.quorum != verdict.terms.quorum:
        yield f"Expected a quorum of {case.quorum}, but got {verdict.terms.quorum}, {by_rule(verdict)}."
