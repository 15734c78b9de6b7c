"""The operator's rules, applied to one call. The first match wins; with no match, ask."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from workers.approvals.terms import Terms
from workers.base import Json
from workers.config.schema import Config, Rule
from workers.tools.tool import Definition, InvalidArguments, Tool


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny", "invalid"]
    terms: Terms
    reason: str = ""
    read_only: bool = False
    repeatable: bool = False
    definition: Definition | None = None


def rules_for(rules: Sequence[Rule], tool: str) -> list[tuple[int, Rule]]:
    """The numbered rules that can decide a call of this tool."""
    for number, rule in enumerate(rules, 1):
        if any(fnmatchcase(tool, pattern) for pattern in rule.tool):
            return [(number, rule)]
    return []


def idle_rules(rules: Sequence[Rule], tools: Collection[str]) -> list[str]:
    """A misspelt name in a deny rule would otherwise pass unnoticed."""
    return [
        f"Rule {number}: {pattern!r} matches no tool. Check its spelling."
        for number, rule in enumerate(rules, 1)
        for pattern in rule.tool
        if not any(fnmatchcase(tool, pattern) for tool in tools)
    ]


class Policy:
    def __init__(self, config: Config, tools: Mapping[str, Tool]) -> None:
        self.config = config
        self.tools = tools

    def judge(self, name: str, arguments: Json, unreadable: str = "") -> Verdict:
        number, rule = next(iter(rules_for(self.config.rules, name)), (0, Rule(tool=("*",), action="ask")))
        terms = Terms(approvers=self.config.approvals.approvers, rule=number)
        tool = self.tools.get(name)
        if tool is None:
            return Verdict("invalid", terms, f"There is no tool named {name[:100]!r}.")
        try:
            if unreadable:
                raise InvalidArguments(unreadable)
            if len(json.dumps(arguments, ensure_ascii=False).encode()) > (
                limit := self.config.limits.arguments
            ):
                raise InvalidArguments(f"they are larger than {limit:,} bytes (limits.arguments).")
            tool.check(arguments)
        except InvalidArguments as error:
            return Verdict("invalid", terms, f"Invalid arguments: {error}", rule.read_only)
        reason = f"Denied by rule {number} of the operator's config." if rule.action == "deny" else ""
        return Verdict(
            rule.action, terms, reason, rule.read_only, rule.read_only or rule.idempotent, tool.definition
        )
