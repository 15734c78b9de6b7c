"""`run_plan`, and the check on a thread's alerts. The gate judges a plan's steps, and the planner runs them."""

import re
from functools import lru_cache

from nod.config.params import strings_in
from nod.config.values import seconds
from nod.conversation.undo_requests import RUN_PLAN
from nod.conversation.values import Definition, Step, ToolSpec
from nod.data import Json
from nod.errors import InvalidArguments
from nod.policy.rules import Traits
from workers.checks.condition import evaluate
from workers.tools.arguments import check_arguments
from workers.tools.tool import Tool

MAX_STEPS, MAX_TITLE, MAX_CONDITION, MAX_TRIES, MAX_WITHIN = 100, 150, 1000, 1000, 86400

DESCRIPTION = (
    "Run several exact calls in order, behind one approval. If a step fails, the rest are withdrawn and the undos of "
    "the finished steps run in reverse. A step with `until` is a check: its read-only tool is repeated until the "
    "condition is true. If it stays false the plan is undone; if it cannot be read, a person decides. Each check is "
    "tried once first, so choose one that is false now and can be read afterwards too. "
    f"At most {MAX_STEPS} steps, each a plain tool. Arguments are literal: no step or undo can use another's result."
)
CALL: Json = {"tool": {"type": "string"}, "arguments": {"type": "object"}}
PATH = r"""[a-z_][\w-]*(?:\.\w+|\[[\w'"-]+\])*"""
EARLIER = r"(?:steps?[\[._ ]?\d|steps[.\[]|(?:prev|previous|last)[_. ]?(?:step|result))"
# A value that is nothing but a blank to fill in. `<none>` and Go's `{{.Name}}` are ordinary values.
BLANK = re.compile(
    rf"\$?\{{\{{\s*{PATH}\s*\}}\}}|\$\{{{PATH}\}}|<(?:id|result|output|[a-z]+(?:[_. -]\w+)+)>"
    rf"|\$\d+(?:\.[a-z_]\w*)+|(?={EARLIER}){PATH}\.(?:result|output)\b\S*",
    re.IGNORECASE,
)
# Within a longer value, a placeholder is closed, and names a step or a result.
REFERENCE = re.compile(
    rf"\{{\{{\s*(?:\.?{EARLIER}|(?:{PATH}\.)?(?:results?|outputs?|before)\b)[^{{}}]*\}}\}}"
    rf"|[{{<]\s*(?={EARLIER}|(?:results?|outputs?)[.\[]){PATH}(?:\s*}}|>)|\$(?={EARLIER})\w+[.\[]"
    r"|<[^<>]*\b(?:from|of|by) (?:step \d|the (?:previous|first|last) step)[^<>]*>",
    re.IGNORECASE,
)
LONGEST_REFERENCE = 200  # A longer text is a file or a script, in which such words may be meant.


def closed(properties: Json, *required: str) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def text(description: str) -> Json:
    return {"type": "string", "description": description}


STEP = closed(
    CALL
    | {
        "undo": closed(CALL, "tool") | {"description": "The call that reverses this step."},
        "until": text("CEL over `result`, the parsed JSON or else the text: result.errors < 0.01"),
        "until_resolved": text(
            "In place of a tool: how long this thread's alerts may take to resolve, as in 15m."
        ),
        "within": text("How long a check may take. Default 5m."),
        "every": text("The pause between its tries. Default 10s."),
        "for": text("How long it must stay true, inside `within`."),
        "on_error": text("Use undo only for a probe of the very service being changed.")
        | {"enum": ["hold", "undo"]},
    }
)
PARAMETERS = closed(
    {"title": {"type": "string"}, "steps": {"type": "array", "minItems": 1, "items": STEP}}, "title", "steps"
)


class RunPlan(Tool):
    traits = Traits(harmless=True, pauses=True, has_steps=True, for_subagents="never")

    def __init__(self, name: str = RUN_PLAN, by_model: bool = True) -> None:
        self.by_model = by_model  # An Undo's values were shown or computed before, so they are meant.
        spec = ToolSpec(name=name, description=DESCRIPTION, parameters=PARAMETERS)
        self.definition = Definition(spec=spec, implementation="built in")

    def check(self, arguments: Json) -> None:
        check_arguments(PARAMETERS, arguments)
        if not 0 < len(arguments["title"].strip()) <= MAX_TITLE or len(arguments["steps"]) > MAX_STEPS:
            raise InvalidArguments(
                f"A plan has a title of 1 to {MAX_TITLE} characters, and at most {MAX_STEPS} steps."
            )
        for number, step in enumerate(arguments["steps"], 1):
            try:
                if self.by_model:
                    refuse_references(step)
                parsed(step)
            except ValueError as error:
                raise InvalidArguments(f"Step {number}: {error}") from None

    def written(self, arguments: Json) -> tuple[str, list[Step]]:
        """Returns the title and the steps of a checked call."""
        return arguments["title"].strip(), list(map(parsed, arguments["steps"]))


class AlertsResolved(Tool):
    """It stands for an `until_resolved` step, which the loop reads from the journal. No model is offered it."""

    traits = Traits(harmless=True)
    definition = Definition(
        spec=ToolSpec(name="until_resolved", description="", parameters={}), implementation="built in"
    )

    def check(self, arguments: Json) -> None:
        """It has none."""


def refuse_references(step: Json) -> None:
    for value in strings_in([step.get("arguments"), step.get("undo")]):
        if len(value) <= LONGEST_REFERENCE and (BLANK.fullmatch(value.strip()) or REFERENCE.search(value)):
            raise ValueError(
                f"{value!r} would run as written: a step cannot use another's result. Make that call first, alone."
            )


def parsed(step: Json) -> Step:
    """Takes a step that fits the schema. Raises ValueError."""
    if "until_resolved" in step:
        if extra := step.keys() - {"until_resolved", "for", "on_error"}:
            raise ValueError(f"until_resolved is a step of its own, with no {min(extra)}.")
        span = step["until_resolved"]
        return timed(
            Step(tool=AlertsResolved().name, arguments={}, until_resolved=True),
            step | {"within": span, "every": span},
        )
    if "tool" not in step:
        raise ValueError("a step needs a tool, or until_resolved.")
    undo = step.get("undo") and {"arguments": {}} | step["undo"]
    call = {"tool": step["tool"], "arguments": step.get("arguments", {}), "undo": undo}
    if "until" not in step:
        if extra := step.keys() & {"within", "every", "for", "on_error"}:
            raise ValueError(f"{min(extra)} belongs to a check, which needs until.")
        return Step(**call)
    if undo or len(step["until"]) > MAX_CONDITION:
        raise ValueError(f"a check has no undo, and at most {MAX_CONDITION} characters.")
    if fault := fault_in(step["until"]):
        raise ValueError(fault)
    return timed(Step(**call, until=step["until"]), step)


def timed(check: Step, step: Json) -> Step:
    within, every = seconds(step.get("within", "5m")), seconds(step.get("every", "10s"))
    lasts = seconds(step["for"]) if "for" in step else None
    if within > MAX_WITHIN or within / every > MAX_TRIES or (lasts or 0) > within:
        raise ValueError(
            f"a check lasts at most 24h and {MAX_TRIES} tries, and its `for` fits inside `within`."
        )
    return check.model_copy(
        update={"within": within, "every": every, "lasts": lasts, "on_error": step.get("on_error", "hold")}
    )


@lru_cache(maxsize=4096)
def fault_in(condition: str) -> str:
    [(kind, why)] = evaluate(condition)
    return str(why) if kind == "malformed" else ""
