"""The oracle's own reading of the rules, as docs/rules.md states them. It shares no code with Nod's."""

from dataclasses import dataclass, field

from tests.stateful.config import ALERT_TOOLS, APPROVALS, CLIENT_TOOLS, CONDITIONS, DEFAULTS, SILENCE
from tests.stateful.runbooks import RUNBOOKS

# They have no effects of their own.
BUILT_IN = {"run_plan", "undo_plan", "until_resolved", "python", "delegate", "ask_person", "wait_and_resume"}
BUILT_IN |= RUNBOOKS.keys()
TOOLS_OF = {"trigger:pages": ALERT_TOOLS, "client:ci": [*CLIENT_TOOLS, "ci.build"]}


def is_person(requester):
    return ":" not in requester


def in_full(tool, arguments):
    """The values that the tool will get."""
    if tool in BUILT_IN or tool == SILENCE:
        return arguments
    full = {"note": ""} | DEFAULTS.get(tool, {}) | arguments
    return full | {"target": {"env": "prod"} | full["target"]} if "target" in full else full


@dataclass
class Demands:
    """The least that a call needs. Nod may know of more requesters, and so demand more."""

    refusal: str = ""
    terms: list = field(default_factory=list)  # The rules whose votes it needs.
    rules: list = field(default_factory=list)  # Every rule that matched.

    def all_say(self, key):
        return all(rule.get(key) for rule in self.rules)

    @property
    def repeatable(self):
        return all(rule.get("read_only") or rule.get("idempotent") for rule in self.rules)


def demands(rules, tool, arguments, requesters, on_call, sources, needs_listing=True, runbook=""):
    found, arguments = Demands(), in_full(tool, arguments)
    if tool in BUILT_IN:
        return found
    if "\0" in str(arguments.get("service")):
        found.refusal = "its arguments hold a NUL"
    unattended = sorted(each for each in requesters if not is_person(each))
    for requester in sorted(requesters):
        if needs_listing and tool not in TOOLS_OF.get(requester, [tool]):
            found.refusal = f"it is not among the tools of {requester}"
        # A person is judged as in a thread of their own, and also by the origin of the run that they joined.
        for origin in ["slack", *unattended] if is_person(requester) else [requester]:
            variables = {"args": arguments, "origin": origin, "sources": sources, "runbook": runbook}
            variables |= {"requester": requester, "on_call": on_call} if is_person(requester) else {}
            judge(found, [rule for rule in rules if tool in tools_of(rule)], variables, requester)
    return found


def tools_of(rule):
    return rule["tool"] if isinstance(rule["tool"], list) else [rule["tool"]]


def judge(found, rules, variables, requester):
    failed = False
    for rule in rules:
        try:
            if "when" in rule and not CONDITIONS[rule["when"]](variables):
                continue
        except KeyError:  # The rule then asks or denies, and hides no later one.
            failed = True
            found.terms.append(APPROVALS | rule)
            found.refusal = found.refusal or (f"{rule} fails" if rule["action"] == "deny" else "")
            continue
        found.rules.append(rule)
        needs_person = not (is_person(requester) or rule.get("read_only") or rule.get("unattended"))
        if rule["action"] == "deny":
            after = " after a condition that failed" * failed
            found.refusal = f"a rule on {rule['tool']} denies it to {requester}{after}"
        elif rule["action"] == "ask" or needs_person:
            found.terms.append(APPROVALS | rule)
        return
    found.rules.append({})
    found.terms += [] if failed else [APPROVALS]
