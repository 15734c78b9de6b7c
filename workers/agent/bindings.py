"""The values that a runbook's steps and undos take from the results of earlier steps."""

from typing import Any

from nod.config.params import filled
from nod.config.runbooks import placeholders, step_named_in
from nod.conversation.calls import Call
from nod.conversation.events import Finished
from nod.conversation.values import Binding, Templates
from nod.data import Json, spelled
from nod.masking import MARKER, holds_secret
from workers.checks.reading import value_in
from workers.tools.companions import filled_condition, found_in
from workers.tools.output import CUT_NOTICE
from workers.tools.tool import CannotCompute, Result


def with_bindings(event: Finished, step: Call, result: Result) -> Finished:
    """Adds what the rest of the plan takes from this result, and each call that then has all of its values."""
    if not ((plan := step.of_plan) and step.step and event.outcome == "ok") or step.trial_of:
        return event
    if result.check and (check := plan.own_check_of(step)):
        own = Binding(call=check.id, **{key: result.check[key] for key in ("arguments", "until", "in_words")})
        event = event.model_copy(update={"bound": (own,)})
    if not step.step.name:
        return event
    waiting = {call: call.later for call in plan.calls if call.later}
    needs = {call: from_steps(later) for call, later in waiting.items()}
    wanted = {name for names in needs.values() for name in names if step_named_in(name) == step.step.name}
    gives = {name: value for name in wanted if (value := value_at(name, result)) is not None}
    done = [each for each in plan.steps if each.succeeded or each is step]
    values = plan.planned.params | gives
    for each in done:
        values |= each.result.gives if each.result else {}
    names = {each.step.name for each in done if each.step}
    bound = (
        binding(call, later, values)
        for call, later in waiting.items()
        if set(map(step_named_in, needs[call])) <= names
    )
    return event.model_copy(update={"gives": gives, "bound": (*event.bound, *bound)})


def from_steps(later: Templates) -> list[str]:
    return sorted(filter(step_named_in, placeholders([later.arguments, later.until])))


def value_at(placeholder: str, result: Result) -> Any:
    """Returns None unless the whole value is there. Text that was cut or masked must not stand in for it."""
    if result.empty or result.incomplete or CUT_NOTICE in result.text:
        return None
    try:
        value = found_in(value_in(result), placeholder.removeprefix("steps."))
    except CannotCompute:
        return None
    return None if value == "" or MARKER in spelled(value) or holds_secret(value) else value


def binding(call: Call, later: Templates, values: Json) -> Binding:
    if missing := [name for name in from_steps(later) if name not in values]:
        return Binding(call=call.id, missing=f"the earlier result has no usable value for {{{missing[0]}}}.")
    arguments = filled(later.arguments, values)
    assert isinstance(arguments, dict)
    return Binding(call=call.id, arguments=arguments, until=filled_condition(later.until, values))
