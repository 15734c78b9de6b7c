"""`run_plan`. The gate judges its steps, and the planner runs them."""

from nod.config.conditions import compiles
from nod.config.values import seconds
from nod.conversation.calls import Call
from nod.conversation.events import Planned
from nod.conversation.values import Definition, Step, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments
from nod.policy.rules import Traits
from workers.tools.arguments import check_arguments
from workers.tools.tool import Tool

MAX_STEPS, MAX_TITLE, MAX_CONDITION, MAX_TRIES, MAX_WITHIN = 100, 150, 1000, 1000, 86400

DESCRIPTION = (
    "Run several exact calls in order, behind one approval. If a step fails, the rest are withdrawn and the undos of "
    "the finished steps run in reverse. A step with `until` is a check: its read-only tool is repeated until the "
    f"condition is true, and the plan fails if it never is. At most {MAX_STEPS} steps, each a plain tool."
)
CALL: Json = {"tool": {"type": "string"}, "arguments": {"type": "object"}}


def closed(properties: Json, *required: str) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


STEP = CALL | {
    "undo": closed(CALL, "tool") | {"description": "The call that reverses this step."},
    "until": {
        "type": "string",
        "description": "CEL over `result`, the parsed JSON or else the text: result.errors < 0.01",
    },
    "within": {"type": "string", "description": "How long a check may take. Default 5m."},
    "every": {"type": "string", "description": "The pause between its tries. Default 10s."},
}
PARAMETERS = closed(
    {"title": {"type": "string"}, "steps": {"type": "array", "minItems": 1, "items": closed(STEP, "tool")}},
    "title",
    "steps",
)


class RunPlan(Tool):
    traits = Traits(harmless=True, pauses=True, has_steps=True, for_subagents="never")
    definition = Definition(
        spec=ToolSpec(name="run_plan", description=DESCRIPTION, parameters=PARAMETERS),
        implementation="built in",
    )

    def check(self, arguments: Json) -> None:
        check_arguments(PARAMETERS, arguments)
        if not 0 < len(arguments["title"].strip()) <= MAX_TITLE or len(arguments["steps"]) > MAX_STEPS:
            raise InvalidArguments(
                f"A plan has a title of 1 to {MAX_TITLE} characters, and at most {MAX_STEPS} steps."
            )
        for number, step in enumerate(arguments["steps"], 1):
            try:
                parsed(step)
            except ValueError as error:
                raise InvalidArguments(f"Step {number}: {error}") from None


def steps_of(call: Call) -> Planned:
    return Planned(
        call=call.id, title=call.arguments["title"].strip(), steps=tuple(map(parsed, call.arguments["steps"]))
    )


def parsed(step: Json) -> Step:
    undo = step.get("undo") and {"arguments": {}} | step["undo"]
    fields = {"tool": step["tool"], "arguments": step.get("arguments", {}), "undo": undo}
    if "until" not in step:
        if step.keys() & {"within", "every"}:
            raise ValueError("within and every belong to a check, which needs until.")
        return Step(**fields)
    within, every = seconds(step.get("within", "5m")), seconds(step.get("every", "10s"))
    if undo or within > MAX_WITHIN or within / every > MAX_TRIES or len(step["until"]) > MAX_CONDITION:
        raise ValueError(
            f"a check has no undo, lasts at most 24h and {MAX_TRIES} tries, and has at most {MAX_CONDITION} characters."
        )
    return Step(**fields, until=compiles(step["until"], over="result"), within=within, every=every)
