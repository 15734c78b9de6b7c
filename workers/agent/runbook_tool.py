"""A runbook as a tool: a plan whose steps come from its file, filled with its parameters."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nod.config.conditions import ConditionFailed, holds, may_read_label
from nod.config.params import filled, schema_of
from nod.config.runbooks import load_runbook, placeholders, step_named_in
from nod.config.schema import Config
from nod.conversation.incidents import Incident
from nod.conversation.values import Definition, Invocation, Step, Templates, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments, SetupError
from nod.masking import holds_known_secret
from nod.policy.rules import Judged, Traits
from nod.typed_arguments import typed_arguments
from workers.agent.plan_tool import MAX_STEPS, RunPlan, parsed
from workers.registry import USABLE_NAME
from workers.tools.arguments import check_arguments
from workers.tools.companions import filled_condition
from workers.tools.tool import Tool

REVIEWED = "A reviewed runbook, which calls"


class RunbookTool(RunPlan):
    traits = Traits(harmless=True, pauses=True, has_steps=True, runbook=True, for_subagents="never")

    def __init__(self, path: Path) -> None:
        self.path, self.book = path, load_runbook(path)
        tools = ", ".join(dict.fromkeys(step.tool for step in self.book.steps if step.tool))
        description = f"{self.book.description}\n\n{REVIEWED} {tools}. Prefer it where it fits."
        spec = ToolSpec(name=path.stem, description=description, parameters=schema_of(self.book.params))
        self.definition = Definition(spec=spec, implementation=self.book.version)

    def check(self, arguments: Json) -> None:
        check_arguments(self.definition.spec.parameters, arguments)
        try:
            self.written(arguments)
        except ValueError as error:
            raise InvalidArguments(str(error)) from None

    def written(self, arguments: Json) -> tuple[str, list[Step]]:
        values = self.definition.with_defaults(arguments)
        return self.name, [self._step(number, values) for number in range(len(self.book.steps))]

    def _step(self, number: int, values: Json, unknown: frozenset[str] = frozenset()) -> Step:
        """What takes a value from an earlier step keeps its placeholder for the card, and its template for later."""
        written = self.book.steps[number]
        step, until = written.as_planned, written.until or ""
        shown = {name: f"{{{name}}}" for name in unknown | set(filter(step_named_in, placeholders(step)))}
        if "arguments" in step:
            step["arguments"] = filled(written.arguments, values | shown)
        if written.undo:
            step["undo"] = {
                "tool": written.undo.tool,
                "arguments": filled(written.undo.arguments, values | shown),
            }
        try:
            checked = filled_condition(until, values, lambda name: "dyn(0)" if name in shown else "null")
            found = parsed(step | ({"until": checked} if until else {}))
        except ValueError as error:
            raise ValueError(f"steps[{number + 1}]: {error}") from None
        return found.model_copy(
            update={
                "name": written.name or "",
                "until": filled_condition(until, values, lambda name: shown.get(name, "null")),
                "later": templates(written.arguments, until),
                "undo_later": templates(written.undo.arguments) if written.undo else None,
            }
        )

    def call_for(self, incident: Incident) -> Invocation | None:
        """The call that an alert begins, if this runbook is for it. A label that it lacks is no match.

        Nor is one on which the alerts disagree: leaving it out could pass a guard or widen the change.
        """
        if not ((on := self.book.on) and on.trigger == incident.alert.trigger):
            return None
        labels, schema = incident.labels, self.definition.spec.parameters
        disputed = {name for each in incident.having("firing") for name in each.labels.keys() - labels}
        known = {} if may_read_label(on.when or "", disputed) else {"alert": labels}
        with suppress(ConditionFailed):
            if not on.when or holds(on.when, known, over="alert"):
                given = filled(on.arguments, {f"alert.{name}": value for name, value in labels.items()})
                assert isinstance(given, dict)
                texts = {name: given[name] for name in given if isinstance(given[name], str)}
                widened = {f"alert.{name}" for name in disputed} & placeholders(on.arguments)
                if not (widened and given.keys() >= set(schema["required"])):
                    return Invocation(tool=self.name, arguments=given | typed_arguments(schema, texts))
        return None

    def faults(self, config: Config, tools: Mapping[str, Judged], unseen: tuple[str, ...]) -> Iterator[str]:
        """`unseen` holds how the names begin of tools that cannot be listed now."""
        book = self.book
        if not USABLE_NAME.fullmatch(self.name):
            yield "rename the file with at most 64 ASCII letters, digits, _ and -"
        if self.name in tools:
            yield f"another tool is named {self.name}; rename the file"
        if holds_known_secret(book.model_dump_json()):
            yield "it holds a secret; let its tools read that from their environment"
        if len(book.steps) > MAX_STEPS:
            yield f"a runbook has at most {MAX_STEPS} steps"
        if book.on and not (
            (trigger := config.triggers.get(book.on.trigger)) and trigger.source != "schedule"
        ):
            yield f"on.trigger: the config has no [triggers.{book.on.trigger}] for alerts"
        elif book.on and trigger and not trigger.lists(self.name):
            yield f"on.trigger: add {self.name} to triggers.{book.on.trigger}.tools"
        for number, step in enumerate(book.steps):
            try:
                self._step(number, {}, frozenset(book.params))
            except ValueError as error:
                yield str(error)
            for part, call in (("", step), (".undo", step.undo)):
                if call and call.tool and (call.tool in tools or not call.tool.startswith(unseen)):
                    faults = call_faults(tools.get(call.tool), call.tool, call.arguments)
                    yield from (f"steps[{number + 1}]{part}: {fault}" for fault in faults)


def templates(arguments: Json, until: str | None = None) -> Templates | None:
    def waits(template: object) -> bool:
        return any(map(step_named_in, placeholders(template)))

    later = Templates(
        arguments={name: each for name, each in arguments.items() if waits(each)},
        until=until if until and waits(until) else "",
    )
    return later if later.arguments or later.until else None


def call_faults(tool: Judged | None, name: str, arguments: Json) -> Iterator[str]:
    """Checks the names of the arguments, and those values that are written out."""
    if not tool:
        yield f"there is no tool named {name!r} that can be a step; `nod tools` lists them"
    elif tool.traits.harmless or tool.traits.pauses or tool.traits.always_asks:
        yield f"a step is a plain tool, and {name} is one of Nod's own"
    else:
        unknown = {key for key, value in arguments.items() if placeholders(value)}
        known = filled({key: arguments[key] for key in arguments.keys() - unknown}, {})
        assert isinstance(known, dict)
        try:
            tool.check_known(arguments | known, unknown)
        except InvalidArguments as error:
            yield f"{name}: {error}"


def checked_runbook(
    path: Path, config: Config, tools: Mapping[str, Judged], unseen: tuple[str, ...]
) -> RunbookTool:
    runbook = RunbookTool(path)
    if faults := list(runbook.faults(config, tools, unseen)):
        raise SetupError("\n  ".join([f"{path} needs correcting:", *faults]))
    return runbook


def load_runbooks(config: Config, tools: Mapping[str, Tool], unseen: tuple[str, ...]) -> dict[str, Tool]:
    return {path.stem: checked_runbook(path, config, tools, unseen) for path in config.runbook_files}


def runbooks_in(tools: Mapping[str, object]) -> list[RunbookTool]:
    return [tool for tool in tools.values() if isinstance(tool, RunbookTool)]
