"""`nod policy replay`: judge all past calls by other rules."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nod.audit.chain import iso
from nod.audit.records import demands, recorded_facts
from nod.config.load import config_path, load_config
from nod.config.rules import Demands, Rule
from nod.config.schema import Config
from nod.conversation.undo_requests import UNDO_PLAN
from nod.conversation.values import Facts
from nod.data import Json
from nod.errors import SetupError
from nod.policy.rules import PLAIN, Judged, Policy, Verdict, rules_for
from nod.store.audit import entries
from nod.store.connection import Store
from nod.terminal import as_json, show
from nod_cli.policy.judging import EXHAUSTED, TRUSTED, Judge, Past, within
from nod_cli.policy.supposed import all_tools
from nod_cli.store import operator_store
from workers.agent.assembly import BUILTIN_TRAITS
from workers.agent.plan_tool import AlertsResolved


def replay_calls(file: Path, json: bool) -> None:
    if not file.is_file():
        raise SetupError(f"{file} is not a file. Give the path of the config whose rules you want to try.")
    total, uncompared, changes = 0, 0, []
    with operator_store() as store:  # first, so that a .env beside the new file cannot choose the Redis
        config, current = load_config(file), None
        tools, note = _tools(config)
        judge = Judge(config, tools)
        with suppress(SetupError):
            current = Judge(load_config(), tools)
        knows_old = current and file.resolve() != config_path().resolve()
        for call in _past_calls(store):
            facts = recorded_facts(call, call["time"].timestamp())
            is_whole = call.get("plan") or facts.tool == UNDO_PLAN
            if is_whole and not _counts_whole(call, facts, judge, current or judge):
                continue
            total += 1
            past = (
                EXHAUSTED if call["verdict"] == "ask" and _waived(current or judge, call, facts) else TRUSTED
            )
            verdict = _replayed(judge, call, facts, past)
            old = {
                "verdict": call["verdict"],
                "rule": call.get("rule") or None,
                "demands": call.get("demands", []),
            }
            unrecorded = call["verdict"] == "ask" and not old["demands"]
            if unrecorded and current:
                # A plan's steps and the first release's cards were recorded without them.
                old["demands"] = _outcome(_replayed(current, call, facts, past))["demands"]
            new = _outcome(verdict)
            uncompared += unrecorded and not knows_old and new["verdict"] == "ask"
            terms: Json = {}
            if (
                current
                and knows_old
                and (today := _replayed(current, call, facts, past)).action == verdict.action
            ):
                terms = _differences(_terms(current.config, today), _terms(config, verdict))
                recorded = {
                    name for each in old["demands"] for name in each
                }  # Those are compared with the trail.
                terms = {name: sides for name, sides in terms.items() if name not in recorded}
            if terms or old["verdict"] != new["verdict"] or old["demands"] not in ([], new["demands"]):
                failed = any(result.startswith("failed") for _, result in verdict.trace)
                about = {name: call.get(name) for name in ("conversation", "call", "person", "tool")}
                changes.append(
                    {"time": iso(call["time"]), **about, "arguments": facts.arguments, "old": old, "new": new}
                    | {"terms": terms, "reason": verdict.reason if failed else ""}
                )
    if uncompared:
        note = (
            f"{note} The approvers, quorum and self_approve of {uncompared} call(s) were not compared, since the "
            "trail has none for a plan's steps. Keep the old rules in the config, and replay a changed copy."
        ).lstrip()
    if total and not knows_old:
        note = (
            f"{note} Terms such as grant and break_glass were not compared. Replay a changed copy.".lstrip()
        )
    if json:
        show(as_json({"total": total, "changed": len(changes), "changes": changes, "note": note}))
        return
    if note:
        show(note)
    for change in changes:
        for line in _described(change):
            show(line)
    show(f"{len(changes)} of {total} verdict(s) would change.")


def _counts_whole(record: Json, facts: Facts, *judges: Judge) -> bool:
    """A plan's steps speak for it, unless a rule names it, or it was refused and they have no records.

    Nor has an undo any record if it was on no card and never ran.
    """
    tool = judges[0].tools.get(facts.tool)
    if not (tool and tool.traits.has_steps):
        return False
    named = any(rules_for(each.policy.rules, facts.tool, tool.traits) for each in judges)
    if record["verdict"] == "ask" and not named:
        return False
    whole = judges[0].verdict(facts, TRUSTED)
    if record["verdict"] == "allow" and not named:
        return any(call.is_undo and own.action in ("ask", "deny") for call, own in whole.steps.items())
    # What its tools bring cannot be judged, and may be why it was asked about or refused.
    laxer = whole.action != "deny" and whole.action != record["verdict"] != "allow"
    return whole.action != "invalid" and not (laxer and judges[0].unjudged(facts, whole))


def _replayed(judge: Judge, record: Json, facts: Facts, past: Past) -> Verdict:
    """A hook is taken to answer as it did."""
    plan, hook = record.get("plan"), record.get("hook")
    verdict = judge.verdict(facts, past) if plan else judged_again(judge.policy, judge.tools, facts, past)
    return replace(verdict, action=hook) if hook and verdict.action in ("allow", "ask") else verdict


def _waived(judge: Judge, record: Json, facts: Facts) -> bool:
    """Whether only `limit` or `earn` can make these rules ask as they did. The card then shows that one was not met."""
    met, unmet = (_outcome(_replayed(judge, record, facts, past)) for past in (TRUSTED, EXHAUSTED))
    return bool(
        met["verdict"] != unmet["verdict"] or met["demands"] != unmet["demands"] == record.get("demands")
    )


def judged_again(policy: Policy, tools: Mapping[str, Judged], facts: Facts, past: Past = TRUSTED) -> Verdict:
    """The rules also judge a call whose tool is gone, or no longer takes its arguments."""
    tool = tools.get(facts.tool)
    if tool and (verdict := policy.judge(tool, facts)).action != "invalid":
        return within(policy, facts, verdict, past)
    traits = tool.traits if tool else BUILTIN_TRAITS.get(facts.tool, PLAIN)
    if tool:
        facts = facts.model_copy(update={"arguments": tool.definition.with_defaults(facts.arguments)})
    return within(policy, facts, policy.decide(facts, traits), past)


def _outcome(verdict: Verdict) -> Json:
    needed = demands((verdict.terms, *verdict.also)) if verdict.action == "ask" else []
    return {"verdict": verdict.action, "rule": verdict.terms.rule or None, "demands": needed}


def _terms(config: Config, verdict: Verdict) -> list[Json]:
    """All that each deciding rule permits or binds. A card's terms count only where there can be a card."""
    if verdict.action not in ("allow", "ask"):
        return []
    found = []
    for terms in (verdict.terms, *verdict.also):
        rule = config.rules[terms.rule - 1] if terms.rule else Rule(tool=("*",), action="ask")
        fields = rule.model_dump(exclude={"tool", "when", "action", "reason", *Demands.model_fields})
        fields |= {"read_only": verdict.read_only}  # A harmless tool is so without a rule.
        if verdict.action == "ask" or rule.limit or rule.earn:
            fields |= terms.model_dump(include=set(Demands.model_fields))
        found.append({name: sorted(set(v)) if isinstance(v, tuple) else v for name, v in fields.items()})
    return found


def _differences(old: list[Json], new: list[Json]) -> Json:
    """Each term that differs, with its value in each deciding rule."""
    both = {
        name: {"old": [each.get(name) for each in old], "new": [each.get(name) for each in new]}
        for name in Rule.model_fields
    }
    return {name: sides for name, sides in both.items() if sides["old"] != sides["new"]}


def _described(change: Json) -> Iterator[str]:
    old, new, terms = change["old"], change["new"], change["terms"]
    call = f"{change['tool']} {as_json(change['arguments'])}"
    yield f"{change['time']}  {change['person']}  {_named(old)} -> {_named(new)}  {call}"
    if old["verdict"] == new["verdict"]:
        terms = terms | _differences(old["demands"], new["demands"])
    for term, sides in terms.items():
        before, after = (" and ".join(map(as_json, values)) for values in sides.values())
        yield f"  {term}: {before} -> {after}"
    if change["reason"]:
        yield f"  {change['reason']}"


def _named(outcome: Json) -> str:
    return f"{outcome['verdict']} " + (f"(rule {outcome['rule']})" if outcome["rule"] else "(no rule)")


def _tools(config: Config) -> tuple[Mapping[str, Judged], str]:
    """Conditions see the tools' defaults. A draft may lie far from the tool files that it names."""
    with suppress(SetupError):
        return all_tools(config), ""
    with suppress(SetupError):
        tools = all_tools(load_config())
        return (
            tools,
            "The new file's tools cannot be loaded, so default arguments come from the current ones.",
        )
    return {}, "The tools cannot be loaded, so conditions see no default arguments."


def _for_alerts(record: Json) -> bool:
    """A plan's wait for its alerts to resolve calls no tool."""
    return bool(record.get("step_of")) and record.get("tool") == AlertsResolved().name


def _past_calls(store: Store) -> Iterator[Json]:
    """Yields each call once, as it was first judged. An edit makes a new call."""
    seen: set[int] = set()
    for entry in entries(store):
        record = entry.fields
        if record.get("verdict") in ("allow", "ask", "deny") and not _for_alerts(record):
            identity = hash(
                as_json([record.get(part) for part in ("conversation", "call", "tool", "arguments")])
            )
            if identity not in seen:
                seen.add(identity)
                yield record | {"time": entry.time}
