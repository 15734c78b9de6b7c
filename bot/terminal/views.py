"""What the terminal shows, as plain text. `Screen` makes it safe to print."""

from collections.abc import Iterator

from nod.config.runbooks import placeholders, step_named_in
from nod.conversation.calls import Approval, Call
from nod.conversation.events import Finished, Obstacle, Queued, Suspended
from nod.conversation.plans import Plan
from nod.conversation.status import WaitsFor, obstacle
from nod.conversation.values import Definition, Shown, Terms
from nod.data import Json
from nod.terminal import as_json, printable
from nod.text import on_one_line, period

BRIEF = 200


OBSTACLES = {
    WaitsFor.UNFREEZE: "Nod is frozen",
    WaitsFor.LOCK: "another call holds its lock",
    WaitsFor.REPLICAS: "too few of Redis's replicas answer",
    WaitsFor.SLACK: "its requesters cannot be verified",
    WaitsFor.WORKER_WITH_TOOL: "the worker does not have its tool",
}


def brief(text: str) -> str:
    return printable(on_one_line(text, BRIEF))


def waiting_line(call: Call, event: Obstacle) -> str:
    lock = f" ({brief(event.lock)})" if isinstance(event, Queued) else ""
    return f"{brief(call.name)} is waiting, because {OBSTACLES[obstacle(event)]}{lock}."


def place_in_plan(call: Call) -> str:
    if not (plan := call.of_plan):
        return ""
    return f"[{'undo ' * call.is_undo}{plan.number(call)}/{len(plan.steps)}] "


def call_line(call: Call) -> str:
    if call.plan and not call.plan.lone:
        return f"{brief(call.name)}: {brief(call.plan.title)}"
    arguments = ", ".join(f"{name}={as_json(value)}" for name, value in call.arguments.items())
    return f"{brief(call.name)}({brief(arguments)})"


def outcome_line(call: Call, result: Finished, with_text: bool) -> str:
    """A call that never started has had no line of its own, so this one gives its arguments."""
    name = brief(call.name) if call.starts else call_line(call)
    text = f" · {brief(result.text)}" if with_text and result.text.strip() else ""
    return f"{'✓' if result.outcome == 'ok' else '✗'} {name}: {result.outcome}{text}"


def card(approval: Approval, role: str) -> str:
    """Nothing is cut, and all that a model or a tool wrote is indented, so it cannot pass for a label."""
    call = approval.call
    title = (
        _plan_title(call.plan) if call.plan and not call.plan.lone else approval.asked.definition.spec.name
    )
    if call.outer:
        title += (
            f", {place_in_plan(call)}of a plan" if call.of_plan else f", from a script ({call.outer.name})"
        )
    title += f", for the subagent {role}" if role else ""
    lines = [f"┌ Approval needed: {printable(title)}", *(f"│ {printable(line)}" for line in _body(approval))]
    return "\n".join([*lines, "└ Here you stand in for every approver."])


def receipt(shown: Approval) -> str:
    """Shows a plan that needs no card. It asks nothing."""
    assert shown.plan
    lines = (f"│ {printable(line)}" for line in _steps(shown, shown.plan))
    return "\n".join(
        [f"┌ Starting {printable(_plan_title(shown.plan))}", *lines, "└ The rules let it start with no card."]
    )


def _plan_title(plan: Plan) -> str:
    return f"the runbook {plan.runbook}" if plan.planned.version else f"the plan {as_json(plan.title)}"


def _body(approval: Approval) -> Iterator[str]:
    asked, call = approval.asked, approval.call
    yield from _steps(approval, call.plan) if call.plan else _call(asked.arguments, *approval.shown(call))
    if call.of_plan and (undo := call.of_plan.undos.get(call)) and approval.shows(undo):
        yield f"Undo: {undo.name}"
        yield from _call(undo.arguments, *approval.shown(undo))
    if asked.difference:
        yield from _block("What changed in the preview", asked.difference.expandtabs(4))
    if asked.why:
        yield from _block("Why Nod asks", asked.why)
    yield from map(_needed, approval.all_terms)


def _steps(approval: Approval, plan: Plan) -> Iterator[str]:
    def details(call: Call) -> Iterator[str]:
        return (f"   {line}" for line in _call(call.arguments, *approval.shown(call), _sources(plan, call)))

    if record := approval.asked.record:
        fixed = f"Fixed this {record.verified} of {record.runs} time{'s' * (record.runs != 1)}"
        yield (
            f"{fixed} in this chat."
            if record.runs
            else "It has not run in this chat, which keeps its own record."
        )
    for number, step in enumerate(plan.steps, 1):
        yield f"{number}. {'Check with ' if step.check else ''}{step.name}"
        yield from details(step)
        if check := step.check:
            lasts = f", staying true for {period(seconds)}" if (seconds := plan.must_last(step)) else ""
            wanted = "the alerts resolve" if check.until_resolved else as_json(check.until)
            wanted = f"{check.in_words} ({wanted})" if check.in_words else wanted
            yield f"   Until {wanted}, every {check.every:g} s for up to {check.within:g} s{lasts}"
            if before := plan.before(step):
                now = "it cannot be read" if before.verdict == "unknown" else before.verdict
                yield f"   Now {now}: {brief(before.text)}"
            if check.on_error == "undo":
                yield "   If it cannot be read, the plan is undone."
        elif undo := plan.undos.get(step):
            yield f"   Undo: {undo.name}" + " (the tool's own)" * undo.from_tool
            yield from details(undo)
        else:
            yield "   No undo"
    if plan.undos:
        yield "If a step fails, the undos of those before it run in reverse, unasked."


def _sources(plan: Plan, call: Call) -> dict[str, str]:
    """Numbers the steps whose results each argument waits for."""
    waiting = call.later.arguments if call.later else {}
    named = {name: {*map(step_named_in, placeholders(template))} - {""} for name, template in waiting.items()}
    return {
        name: plan.numbers([each for each in plan.steps if each.step and each.step.name in steps])
        for name, steps in named.items()
    }


def _call(given: Json, definition: Definition, shown: Shown, sources: Json | None = None) -> Iterator[str]:
    for name, value in definition.with_defaults(given).items():
        label = (name if name.isidentifier() else as_json(name)) + " (default)" * (name not in given)
        if sources and name in sources:
            label += f" (from the result of step {sources[name]})"
        if isinstance(value, str) and "\n" in value.strip():
            yield from _block(f"  {label}", value)
        else:
            yield f"  {label} = {as_json(value)}"
    if shown.rendered:
        yield from _block("Runs as", shown.rendered)
    if preview := shown.preview:
        text = preview.text.strip("\n").expandtabs(4) or "(no output)"
        yield from _block("Preview" if preview.ok else "The preview failed", text)


def _block(label: str, text: str) -> list[str]:
    return [f"{label}:", *(f"    {line}" for line in text.split("\n"))]


def _needed(terms: Terms) -> str:
    who = ", ".join(terms.approvers) or "the approvers (none is listed yet)"
    rule = f"Rule {terms.rule}" if terms.rule else "No rule matches"
    return f"{rule}. In Slack it would need {terms.quorum} of {who}" + (
        "." if terms.self_approve else ", other than the requester."
    )


def question(asked: Suspended) -> str:
    choices = (f"  {number}. {printable(choice)}" for number, choice in enumerate(asked.choices, 1))
    return "\n".join([f"? {asked.text}", *choices])
