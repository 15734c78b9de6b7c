"""`nod policy suggest`: what approvers always say yes to, and what they never do. It prints TOML."""

import json
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from glob import escape

from nod.audit.records import recorded_facts
from nod.config.conditions import literal
from nod.config.rules import Rule
from nod.config.schema import Config
from nod.conversation.values import Facts
from nod.data import Json
from nod.policy.rules import Judged, Policy
from nod.store.audit import entries
from nod.store.connection import Store
from nod.terminal import as_json, show
from nod.toml_text import as_toml
from nod_cli.options import moment
from nod_cli.policy.replay import judged_again
from nod_cli.policy.supposed import all_tools
from nod_cli.store import operator_store

LONGEST_CONDITION = 2000  # nobody reviews a longer one


@dataclass
class Card:
    facts: Facts
    answer: str = ""  # approved, denied, edited or expired


def suggest_rules(config: Config, at_least: int, since: str | None) -> None:
    tools, policy = all_tools(config), Policy(config)
    alike: defaultdict[str, list[Card]] = defaultdict(list)
    with operator_store() as store:
        for card in _answered_cards(store, since):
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


def _answered_cards(store: Store, since: str | None) -> list[Card]:
    """A step of a plan is left out: it was approved as part of a whole. So is a call that broke the glass."""
    cards: dict[tuple[str, str], Card] = {}
    replaced = []
    for entry in entries(store, moment("--since", since) if since else None):
        record = entry.fields
        card = cards.get(key := (record.get("conversation", ""), record.get("call", "")))
        if record.get("verdict") == "ask" and not (record.get("plan") or record.get("step_of")):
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
    keys: Json = {"tool": escape(facts.tool), "when": when, "action": "allow"}
    if any(person.origin.unattended for person in facts.requesters):
        keys["unattended"] = True
    if asking := config.rules[number - 1] if number else None:
        keys |= asking.model_dump(include={"lock"}, exclude_none=True)
    if asking and asking.when:  # or it would take calls from the rules further down
        keys["when"] += f" && ({asking.when}{chr(10) * ('//' in asking.when)})"
        keys |= asking.model_dump(
            include={"approvers", "quorum", "self_approve"}, exclude_unset=True
        )  # if that fails
    lines = ["[[rules]]", *(f"{key} = {as_toml(value)}" for key, value in keys.items())]
    if len(when) > LONGEST_CONDITION or not _allows(config, tools, facts, "\n".join(lines), number):
        yield "# No rule: none that is short and exact would allow it."
        return
    yield f"# Put this just before rule {number}." if number else "# Put this after the last rule."
    yield from lines


def _allows(config: Config, tools: Mapping[str, Judged], facts: Facts, text: str, number: int) -> bool:
    """The text is read back and tried in its place, so that only a rule that works is printed."""
    rules = list(config.rules)
    try:
        rule = Rule.model_validate(tomllib.loads(text)["rules"][0])
    except ValueError:
        return False
    rules.insert(number - 1 if number else len(rules), rule)
    return judged_again(Policy(config.model_copy(update={"rules": rules})), tools, facts).action == "allow"
