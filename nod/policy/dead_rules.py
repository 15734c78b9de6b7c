"""Rules, and parts of rules, that cannot have the effect that their author meant."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from nod.config.conditions import ConditionFailed, arguments_in, holds, runbooks_named_in
from nod.config.rules import Rule
from nod.config.runbooks import load_runbook
from nod.config.schema import Config
from nod.policy.rules import PLAIN, SETTLED_BY_TOOL, Judged, Traits, covers

WILDCARD = re.compile(r"[*?\[]")
OTHER_WILDCARD = re.compile(r"[?\[]")
ANYTHING = "\0"  # stands for whatever a * matches: no name holds it, and only a * covers it


def dead_rules(config: Config, tools: Mapping[str, Judged]) -> list[str]:
    # How the names begin of the tools that may exist besides these. A saved tool can have any name.
    unseen = (*silent_servers(config, tools), *(f"{client}." for client in config.clients))
    survey = Survey(config.rules, tools, (*unseen, "") if config.tools.python.saved_tools else unseen)
    runbooks = {
        path.stem: load_runbook(path).tools if path.stem in tools else None for path in config.runbook_files
    }
    return [
        f"Rule {number}: {flaw}"
        for number, rule in enumerate(config.rules, 1)
        for flaw in (*survey.flaws(number, rule), *runbook_flaws(rule, config.rules, tools, runbooks))
    ]


def runbook_flaws(
    rule: Rule, rules: tuple[Rule, ...], tools: Mapping[str, Judged], runbooks: Mapping[str, list[str] | None]
) -> Iterator[str]:
    """`runbooks` holds the tools that each one calls, or None for one that has not been loaded."""

    def reaches(rule: Rule, tool: str, runbook: str) -> bool:
        return covers(rule, tool, tools[tool].traits if tool in tools else PLAIN) and may_hold_in(
            rule, runbook
        )

    def may_be_earned_by(runbook: str, calls: list[str] | None) -> bool:
        """A tool's own undo or check may call any tool."""
        if calls is None or any(
            name in tools and (tools[name].has_undo or tools[name].has_check) for name in calls
        ):
            return may_hold_in(rule, runbook) or runbook in rule.tool
        return runbook in rule.tool or any(reaches(rule, name, runbook) for name in calls)

    missing = [name for name in runbooks_named_in(rule.when or "") if name not in runbooks]
    for name in missing:
        yield f"there is no runbook named {name!r}. Check its spelling, or add runbooks/{name}.toml."
    if rule.earn and not missing and not any(may_be_earned_by(*each) for each in runbooks.items()):
        yield "only a runbook can meet earn, and none makes a call that this rule matches, so it always asks."
    for name in rule.tool if rule.action == "allow" else ():
        if asking := [
            tool
            for tool in runbooks.get(name) or ()
            if not any(each.action == "allow" and reaches(each, tool, name) for each in rules)
        ]:
            yield (
                f"allowing the runbook {name} does not allow its steps. "
                f"Allow {', '.join(asking)} with when = 'runbook == \"{name}\"'."
            )


def may_hold_in(rule: Rule, runbook: str) -> bool:
    try:
        return not rule.when or holds(rule.when, {"runbook": runbook})
    except ConditionFailed:  # It depends on the call.
        return True


def silent_servers(config: Config, tools: Mapping[str, Judged]) -> tuple[str, ...]:
    """How the tools' names begin, of each MCP server that offered none."""
    starts = (f"{server}__" for server in config.tools.mcp)
    return tuple(start for start in starts if not any(name.startswith(start) for name in tools))


class Survey:
    def __init__(self, rules: tuple[Rule, ...], tools: Mapping[str, Judged], unseen: tuple[str, ...]) -> None:
        self.rules, self.tools, self.unseen = rules, tools, unseen
        # Indexes, so that the time does not grow with the rules times the tools, or times the rules.
        self.matching = cache(lambda glob: fnmatch.filter(tools, glob))
        self.numbers: dict[tuple[str | None, str], list[int]] = defaultdict(list)  # by condition and name
        for number, rule in enumerate(rules, 1):
            for glob in rule.tool:
                self.numbers[rule.when, "*" if WILDCARD.search(glob) else glob].append(number)

    def flaws(self, number: int, rule: Rule) -> Iterator[str]:
        for glob in rule.tool:
            if flaw := self._unreached(number, rule.model_copy(update={"tool": (glob,)}), glob):
                yield f"{glob!r} {flaw}"
        covered = self._covered(rule)
        if rule.lock:
            for name, tool in covered.items():
                if not tool.traits.takes_locks:
                    yield f"its lock is ignored for {name}. Put it on the tools that do the work."
        schemas = [tool.definition.spec.parameters for tool in covered.values()]
        closed = all(
            each.get("additionalProperties") is False and "patternProperties" not in each for each in schemas
        )
        if schemas and closed and not any(self._may_cover_unseen(rule, glob) for glob in rule.tool):
            known = {name for schema in schemas for name in schema.get("properties", {})}
            for name in sorted({*arguments_in(rule.when or ""), *arguments_in(rule.lock or "")} - known):
                yield f"args.{name} is no parameter of its tools. They have: {', '.join(sorted(known)) or 'none'}."

    def _covered(self, rule: Rule) -> dict[str, Judged]:
        names = (name for glob in rule.tool for name in self.matching(glob))
        return {name: self.tools[name] for name in names if covers(rule, name, self.tools[name].traits)}

    def _unreached(self, number: int, rule: Rule, glob: str) -> str:
        """Says why a rule with only this glob decides no call, or nothing if it may."""
        names = {name: tool.traits for name, tool in self._covered(rule).items()}
        if glob == "*" or self._may_cover_unseen(rule, glob):  # a catch-all is meant for tomorrow's tools too
            if OTHER_WILDCARD.search(glob):
                return ""
            names.setdefault(glob.replace("*", ANYTHING), PLAIN)
        if names:
            earlier = {self._decided_before(number, rule, name, traits) for name, traits in names.items()}
            first = " or ".join(map(str, sorted(earlier)))
            return (
                "" if 0 in earlier else f"is never reached, because rule {first} decides first. Move it up."
            )
        if matched := sorted(self.matching(glob)):
            return f"matches only {', '.join(matched)}, which this rule cannot {rule.action} by that pattern."
        if "." in glob:
            return "matches no tool. For a client's own, begin with the NAME of a [clients.NAME] and a dot."
        return "matches no tool. Check its spelling, or configure the tool."

    def _may_cover_unseen(self, rule: Rule, glob: str) -> bool:
        fixed = WILDCARD.split(glob)[0]

        def may_cover(start: str) -> bool:
            of_client = start.endswith(".")  # no other tool has a dot in its name
            if not of_client and "." in glob.partition("[")[0]:
                return False
            if of_client and rule.action == "allow":
                return fixed.startswith(start)
            return fixed.startswith(start) or (fixed != glob and start.startswith(fixed))

        return glob not in self.tools and any(map(may_cover, self.unseen))

    def _decided_before(self, number: int, rule: Rule, name: str, traits: Traits) -> int:
        """The earlier rule that takes every call of this tool that `rule` would match, or 0."""
        fixed, vague, _ = name.partition(ANYTHING)
        hides_a_dot = vague and any(
            each.endswith(".") and each[:-1].startswith(fixed) for each in self.unseen
        )
        rivals = (
            self.numbers[when, named] for when in (*SETTLED_BY_TOOL, rule.when) for named in (name, "*")
        )
        for earlier in sorted({each for numbers in rivals for each in numbers if each < number}):
            other = self.rules[earlier - 1]
            if hides_a_dot and other.action == "allow" != rule.action:
                continue  # it may be a client's own tool, which that rule does not cover
            globs = [glob for glob in other.tool if not (vague and OTHER_WILDCARD.search(glob))]
            if covers(other.model_copy(update={"tool": globs}), name, traits):
                return earlier
        return 0
