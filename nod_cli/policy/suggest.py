"""`nod policy suggest`: what approvers always say yes to, and what they never do. It prints TOML."""

import json
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from glob import escape

from nod.audit.records import recorded_facts
from nod.config.conditions import literal
from nod.config.rules import MOST_USES, Demands, Rule
from nod.config.schema import Config
from nod.conversation.values import Facts
from nod.data import Json
from nod.drafts import duration
from nod.policy.rules import Judged, Policy
from nod.store.audit import entries
from nod.store.connection import Store
from nod.terminal import as_json, show
from nod.toml_text import as_toml
from nod_cli.options import moment
from nod_cli.policy.judging import TRUSTED, Judge
from nod_cli.policy.proven import PlanRun, PlanRuns
from nod_cli.policy.replay import judged_again
from nod_cli.policy.supposed import all_tools
from nod_cli.store import operator_store

LONGEST_CONDITION = 2000  # nobody reviews a longer one
DURATIONS = ("expires", "start_within", "escalate_after")
EARN, DAY = 3, 86400
NO_RULE = "# No rule: none that is short and exact would allow it."


@dataclass
class Card:
    facts: Facts
    answer: str = ""  # approved, denied, edited or expired


def suggest_rules(config: Config, at_least: int, since: str | None) -> None:
    tools, policy = all_tools(config), Policy(config)
    alike: defaultdict[str, list[Card]] = defaultdict(list)
    plans = PlanRuns()
    with operator_store() as store:
        for card in _answered_cards(store, since, plans):
            facts = card.facts
            alike[json.dumps([facts.tool, _whole(tools, facts), facts.origin], sort_keys=True)].append(card)
    frequent = [
        (cards[-1].facts, Counter(card.answer for card in cards))
        for cards in sorted(alike.values(), key=len, reverse=True)
        if len(cards) >= at_least and judged_again(policy, tools, cards[-1].facts).action == "ask"
    ]
    always = [(facts, answers) for facts, answers in frequent if answers.keys() == {"approved"}]
    never = [(facts, answers) for facts, answers in frequent if "approved" not in answers]
    show(f"# Of the calls that were asked about {at_least} time(s) or more, and still would be:")
    show(f"# {len(always)} always approved, {len(never)} never approved. Nothing was changed.")
    for facts, answers in always:
        for line in ("", _heading("Always approved", facts, answers), *_advice(config, policy, tools, facts)):
            show(line)
    for facts, answers in never:
        show()
        show(_heading("Never approved", facts, answers))
    for runs in plans.proven(at_least):
        lines = list(_runbook_advice(Judge(config, tools), runs) if runs[0].runbook else _plan_advice(runs))
        for line in ("", *lines) if lines else ():
            show(line)


def _answered_cards(store: Store, since: str | None, plans: PlanRuns) -> list[Card]:
    """Plans and their steps go to `plans` instead. A call that broke the glass, or that a hook asked about, is left out."""
    cards: dict[tuple[str, str], Card] = {}
    replaced = []
    for entry in entries(store, moment("--since", since) if since else None):
        record = entry.fields
        plans.note(record, entry.time.timestamp())
        card = cards.get(key := (record.get("conversation", ""), record.get("call", "")))
        if record.get("verdict") == "ask" and not any(map(record.get, ("plan", "step_of", "hook"))):
            cards[key] = Card(recorded_facts(record, entry.time.timestamp()))
            replaced += [card] if card and card.answer == "edited" else []
        elif card and not card.answer:
            card.answer = _answer(record)
    return [card for card in (*replaced, *cards.values()) if card.answer]


def _answer(record: Json) -> str:
    match record:
        case {"kind": "start"} if record.get("permit", "votes") == "votes" and record.get("approved_by"):
            return "approved"
        case {"kind": "vote", "decision": "deny"}:
            return "denied"
        case {"kind": "edit"}:
            return "edited"
        case {"kind": "outcome", "outcome": "expired"}:
            return "expired"
    return ""


def _whole(tools: Mapping[str, Judged], facts: Facts) -> Json:
    tool = tools.get(facts.tool)
    return tool.definition.with_defaults(facts.arguments) if tool else facts.arguments


def _heading(title: str, facts: Facts, answers: Counter[str]) -> str:
    counts = ", ".join(f"{count} {answer}" for answer, count in answers.most_common())
    return f"# {title} ({counts}), from {facts.origin}: {facts.tool} {as_json(facts.arguments)[:300]}"


def _advice(config: Config, policy: Policy, tools: Mapping[str, Judged], facts: Facts) -> Iterator[str]:
    if (tool := tools.get(facts.tool)) and tool.has_preview:
        yield "# No rule: its approvers judged a preview, which may differ each time."
        return
    number = judged_again(policy, tools, facts).terms.rule
    # Comparing the whole map cannot fail on a missing key, and lets no further argument through.
    when = f"origin == {literal(facts.origin)} && args == {literal(_whole(tools, facts))}"
    rules = {
        number: _rule(config, facts, number, {"tool": escape(facts.tool), "when": when, "action": "allow"})
    }
    changed = _with_rules(config, rules) if len(when) <= LONGEST_CONDITION else None
    works = changed and judged_again(Policy(changed), tools, facts).action == "allow"
    yield from _placed(rules) if works else [NO_RULE]


def _plan_advice(runs: list[PlanRun]) -> Iterator[str]:
    last = runs[-1]
    names = ", ".join(dict.fromkeys(step["tool"] for step in last.changes))
    yield f"# A plan that was always approved and verified ({len(runs)} times) calls {names[:300]}."
    yield f"# Make it a runbook: nod runbooks draft {last.conversation}"


def _runbook_advice(judge: Judge, runs: list[PlanRun]) -> Iterator[str]:
    """The steps are those of its latest run, which include the undos that their tools brought."""
    config, tools, last = judge.config, judge.tools, runs[-1]
    name, facts, steps = last.runbook, last.facts, last.steps.values()
    asking: defaultdict[int, dict[str, None]] = defaultdict(dict)  # the tools, by the rule that asks
    for step in steps:
        if step.tool in tools and (verdict := judged_again(judge.policy, tools, step)).action == "ask":
            asking[verdict.terms.rule][step.tool] = None
    if not (asking and name in tools and tools[name].traits.runbook):
        return
    yield f"# Always approved and verified ({len(runs)} times), from {facts.origin}: the runbook {name}"
    busiest_day = max(Counter(run.facts.at // DAY for run in runs).values())
    keys = {"when": f"runbook == {literal(name)} && origin == {literal(facts.origin)}", "action": "allow"}
    trust = {"earn": EARN, "limit": f"{min(busiest_day, MOST_USES)}/24h"}
    rules = {
        number: _rule(config, facts, number, {"tool": [*map(escape, names)], **keys, **trust})
        for number, names in asking.items()
    }
    changed = _with_rules(config, rules)
    tried = changed and Judge(changed, tools)
    if (
        not tried
        or tried.verdict(facts, TRUSTED).action != "allow"
        or any(
            step.tool in tools and judged_again(tried.policy, tools, step).action != "allow" for step in steps
        )
    ):
        yield NO_RULE
        return
    yield "# It would then run with any values that its params admit."
    if previewed := [tool for names in asking.values() for tool in names if tools[tool].has_preview]:
        yield f"# Nobody would see the preview of {', '.join(dict.fromkeys(previewed))} first."
    yield from _placed(rules)


def _rule(config: Config, facts: Facts, number: int, keys: Json) -> list[str]:
    """Returns the lines of a rule that takes calls from the numbered one, which asks."""
    if any(person.origin.unattended for person in facts.requesters):
        keys["unattended"] = True
    if asking := config.rules[number - 1] if number else None:
        keys |= asking.model_dump(include={"lock"}, exclude_none=True)
    if asking and asking.when:  # or it would take calls from the rules further down
        keys["when"] += f" && ({asking.when}{chr(10) * ('//' in asking.when)})"
    # It asks if that fails, or if `earn` or `limit` is not met.
    if asking and (asking.when or "earn" in keys):
        keys |= asking.model_dump(include=set(Demands.model_fields), exclude_unset=True, exclude_none=True)
        keys |= {key: duration(keys[key]) for key in DURATIONS if key in keys}
    return ["[[rules]]", *(f"{key} = {as_toml(value)}" for key, value in keys.items())]


def _last_first(rules: Mapping[int, list[str]]) -> list[int]:
    """In this order, no rule that is put in renumbers the place of the next."""
    return sorted(rules, key=lambda number: (bool(number), -number))


def _placed(rules: Mapping[int, list[str]]) -> Iterator[str]:
    for number in _last_first(rules):
        yield f"# Put this just before rule {number}." if number else "# Put this after the last rule."
        yield from rules[number]


def _with_rules(config: Config, rules: Mapping[int, list[str]]) -> Config | None:
    """Each text is read back and tried in its place, so that only rules that work are printed."""
    all_rules = list(config.rules)
    for number in _last_first(rules):
        try:
            rule = Rule.model_validate(tomllib.loads("\n".join(rules[number]))["rules"][0])
        except ValueError:
            return None
        all_rules.insert(number - 1 if number else len(all_rules), rule)
    return config.model_copy(update={"rules": all_rules})
