"""The plans and runbooks that the audit trail shows to be always approved and verified."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from nod.audit.records import recorded_facts
from nod.conversation.alerts import undisputed
from nod.conversation.values import Facts
from nod.data import Json
from nod.drafts import Filler


@dataclass
class PlanRun:
    conversation: str
    facts: Facts
    runbook: str
    steps: dict[str, Facts] = field(default_factory=dict)  # by call, with the undos, as last judged
    approved: bool = False
    verified: bool = False
    started: bool = False
    blemished: bool = False

    @property
    def changes(self) -> list[Json]:
        """A plan's own calls but for its checks. An alert's labels stand as parameters, as in a draft."""
        facts, filler = self.facts, Filler(undisputed(self.facts.alert))
        alone = [{"tool": facts.tool, "arguments": facts.arguments}]
        return [
            {"tool": step["tool"], "arguments": filler.template(step.get("arguments", {}))}
            for step in (
                facts.arguments["steps"] if facts.tool == "run_plan" and "title" in facts.arguments else alone
            )
            if "tool" in step and "until" not in step
        ]

    def note(self, record: Json, at: float) -> None:
        of_step = bool(record.get("step_of"))
        if of_step and record.get("verdict") in ("allow", "ask"):
            self.steps[record["call"]] = recorded_facts(record, at)
        match record:
            case (
                {"kind": "undo" | "hold"}
                | {"decision": "deny"}
                | {"verdict": "deny"}
                | {"outcome": "expired"}
            ):
                self.blemished = True
            case {"kind": "start"} if not of_step:
                self.started, self.approved = True, record.get("permit") == "votes"
            case {"kind": "outcome"} if not of_step:
                self.verified = bool(record.get("verified"))
                self.blemished |= self.started and not self.verified


class PlanRuns:
    def __init__(self) -> None:
        self.runs: dict[tuple[str, str], PlanRun] = {}

    def note(self, record: Json, at: float) -> None:
        """The plan that a tap on Undo begins is left out. That tap has already counted against the fix."""
        key = record.get("conversation", ""), record.get("step_of") or record.get("call", "")
        if record.get("plan") and record.get("verdict") in ("allow", "ask", "deny") and key not in self.runs:
            runbook = record.get("runbook", "")
            if runbook in ("", record["tool"]):
                self.runs[key] = PlanRun(key[0], recorded_facts(record, at), runbook)
        if run := self.runs.get(key):
            run.note(record, at)

    def proven(self, at_least: int) -> Iterable[list[PlanRun]]:
        """Yields the runs of each, oldest first. A runbook's are counted by origin, but any blemish rules it out."""
        alike: defaultdict[str, list[PlanRun]] = defaultdict(list)
        for run in self.runs.values():
            alike[run.runbook or json.dumps(run.changes, sort_keys=True)].append(run)
        for runs in sorted(alike.values(), key=len, reverse=True):
            if any(run.blemished for run in runs):
                continue
            good: defaultdict[str, list[PlanRun]] = defaultdict(list)
            for run in runs:
                good[run.facts.origin if run.runbook else ""] += [run] * (run.approved and run.verified)
            yield from (each for each in good.values() if len(each) >= at_least)
