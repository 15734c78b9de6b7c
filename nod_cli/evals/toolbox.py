"""Tools that answer from a case, and a config from which nothing else of the operator's can run."""

from nod.config.rules import Rule
from nod.config.schema import Config, HooksConfig, ModelConfig, WorkersConfig
from nod.config.tools import ToolsConfig
from nod.conversation.calls import Call
from nod.conversation.values import Definition, Invocation, ToolSpec
from nod.data import Json
from nod.policy.rules import Traits
from nod.text import brief_call
from nod_cli.evals.case import Answer, Case, ToolDefinition
from workers.agent.assembly import open_toolbox
from workers.agent.run import Agent
from workers.agent.runbook_tool import RunbookTool
from workers.tools.arguments import check_arguments
from workers.tools.tool import Context, Result, Tool
from workers.toolsets.table import TOOLSETS

TOOLSET_READS = {f"{kind.name}_{method}" for kind in TOOLSETS for method in kind.reads}
NOT_RECORDED = "Not recorded: this is a replay, and it has no result for this call."
LISTED = 10


def is_change(case: Case, call: Call) -> bool:
    """Whether a call proposes a change, alone or as a plan's step. A lone call that became a plan has a step."""
    tool = case.tool(call.name)
    reads = not tool or tool.read_only or call.check or (call.result and call.result.read_only)
    if reads or call.plan or call.is_undo or call.for_side_question:
        return False
    # A step that needs no approval may be a read. Until it has run, only the case can tell.
    undecided = call.card and not call.starts and not call.card.shown(call)[1].asks
    listed = (*case.expect.approved, *case.expect.denied)
    return not undecided or bool(case.among(listed, Invocation(tool=call.name, arguments=call.arguments)))


class Recording:
    """One replay's place in a case: a result from after a change is given only once that has been made."""

    def __init__(self, case: Case) -> None:
        self.case, self.changes = case, 0
        self.missed: list[Invocation] = []
        self.left_out: list[str] = []  # why each runbook that does not fit the case is not offered

    def answer(self, call: Invocation) -> Result:
        case = self.case
        if change := case.among(case.expect.approved, call):
            self.changes += 1
            found = next((each for each in case.results if case.is_same(change, each)), None)
            return as_result(found) if found else Result("ok", "Done.")
        earliest = min(self.changes, 1)
        known = [
            r for r in case.results if r.tool == call.tool and earliest <= r.after_changes <= self.changes
        ]
        if same := [each for each in known if case.is_same(each, call)]:
            return as_result(max(same, key=lambda each: each.after_changes))
        self.missed.append(call)
        harmless = [
            each for each in known if not case.among(case.expect.approved, each)
        ]  # It must not tell the fix.
        others = "; ".join(brief_call(each.tool, each.arguments) for each in harmless[:LISTED])
        return Result("failed", f"{NOT_RECORDED} It has results for: {others}" if others else NOT_RECORDED)


def as_result(answer: Answer) -> Result:
    return Result(answer.outcome, answer.text, structured=answer.structured)


class RecordedTool(Tool):
    """Its own undo and check are none, so a lone call of it becomes a plan of just that step."""

    def __init__(self, written: ToolDefinition, recording: Recording) -> None:
        spec = ToolSpec(name=written.name, description=written.description, parameters=written.parameters)
        self.definition, self.recording = Definition(spec=spec, implementation="recorded"), recording
        self.traits = Traits(reads=written.read_only and written.name in TOOLSET_READS)
        self.has_undo, self.has_check = written.has_undo, written.has_check

    def check(self, arguments: Json) -> None:
        check_arguments(self.definition.spec.parameters, arguments)

    def run(self, arguments: Json, context: Context) -> Result:
        return self.recording.answer(Invocation(tool=self.name, arguments=arguments))


def agent_for(config: Config, model: ModelConfig, recording: Recording) -> Agent:
    """The operator's instructions, skills, runbooks, rules and limits stay. Their tools and hooks are never loaded."""
    tools, own = recording.case.tools, config.tools
    reads = tuple(each.name for each in tools if each.read_only)
    last_rules = [Rule(tool=reads, action="allow", read_only=True)] if reads else []
    harmless = {
        "model": model.model_copy(update={"fallback": None}),
        "tools": ToolsConfig(python=own.python, output_limit=own.output_limit, output_kept=own.output_kept),
        "hooks": HooksConfig(),
        "workers": WorkersConfig(),
        "rules": (*config.rules, *last_rules),
    }
    config = config.model_copy(update=harmless)
    toolbox = open_toolbox(config, given={each.name: RecordedTool(each, recording) for each in tools})
    recorded = toolbox.current()
    for runbook in map(RunbookTool, config.runbook_files):
        if fault := next(runbook.faults(config, recorded, ()), ""):
            recording.left_out.append(f"The runbook {runbook.name} was left out of this case: {fault}.")
        else:
            toolbox.fixed[runbook.name] = runbook
    return Agent(config, toolbox)
