"""Scripts. One stops at each tool that it calls; the loop deals with that call as with any other."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import replace

from nod.conversation.calls import Call
from nod.conversation.events import Event, Paused
from nod.data import Json
from nod.policy.plans import kept_by, verification
from nod.policy.rules import Traits
from nod.store import blobs
from nod.text import call_in_words
from workers.agent.builtins.builtin import Builtin
from workers.agent.run import Run, finished, whole_output
from workers.tools.interpreter import Calling, SnapshotLost
from workers.tools.tool import Result


class Python(Builtin):
    """Run a Python script, and get its last expression and what it printed. It has no files, network or
    environment. Every other tool is a plain function in it, with keyword arguments and no await. A tool's
    JSON result is parsed. A denied call raises PermissionError, and a failed one RuntimeError. Use it to
    compute, or to make many calls in one turn."""

    tool_name = "python"
    traits = Traits(harmless=True, pauses=True)
    code: str

    def perform(self, run: Run, call: Call) -> Event:
        return start_script(run, call, self.code, {})


def start_script(run: Run, call: Call, code: str, inputs: Json) -> Event:
    return after_running(run, call, run.agent.interpreter.start(code, callable_tools(run), inputs))


def resume_script(run: Run, call: Call) -> Event:
    assert call.inner and call.inner.result
    result, interpreter, conversation = call.inner.result, run.agent.interpreter, run.conversation
    if result.outcome == "unknown" and not (call.inner.starts and call.inner.starts[-1].repeatable):
        # Not an exception, which an ordinary retry loop would catch, and so repeat the call.
        return after_running(
            run, call, Result("unknown", f"The script was stopped at its call of {call.inner.name}.")
        )
    if call.name not in run.tools:
        return after_running(
            run, call, Result("failed", f"{call.name} has been removed, so it did not go on.")
        )
    stored = blobs.snapshot(conversation.store, conversation.id, call.id)
    snapshot, tools = b64decode(stored), callable_tools(run)
    try:
        if result.outcome == "ok":
            plan = call.inner.plan  # A script gets what the tool returned, with no word of its check.
            text = whole_output(run, plan.steps[0] if plan else call.inner)
            step = interpreter.resume(snapshot, tools, parsed(text) if result.structured else text)
        else:
            step = interpreter.resume(snapshot, tools, error=(result.outcome, result.text))
    except SnapshotLost:
        step = Result("failed", "The paused script can no longer be loaded, so it did not go on.")
    return after_running(run, call, step)


def after_running(run: Run, call: Call, step: Result | Calling) -> Event:
    made, most = call.outermost.made, run.agent.config.tools.python.calls
    if isinstance(step, Calling) and (excess := run.agent.policy.excess(step.arguments)):
        step = Result(
            "failed", f"The script was stopped at a call of {step.tool}. Invalid arguments: {excess}"
        )
    if isinstance(step, Calling):
        if len(made) < most:
            snapshot = b64encode(step.snapshot).decode()
            return Paused(call=call.id, tool=step.tool, arguments=step.arguments, snapshot=snapshot)
        step = Result("failed", f"The script was stopped at the limit of {most} calls (tools.python.calls).")
    if step.outcome != "ok" and made and not call.outer:
        step = Result(
            step.outcome, "\n".join([step.text, "Calls already made:", *(each.summary for each in made)])
        )
    if not call.outer:
        step = replace(step, text="\n".join([step.text, *unverified(made)]))
    return finished(run, call, step)


def unverified(made: list[Call]) -> Iterator[str]:
    """The script took a kept change for a success, so the model must hear of the doubt."""
    for call in made:
        if call.plan and kept_by(call.plan):
            yield f"[Nod] {call_in_words(call.name, call.arguments)}: {verification(call.plan)}"


def callable_tools(run: Run) -> list[str]:
    return [
        name for name, tool in run.tools.items() if name != Python.tool_name and not tool.traits.has_steps
    ]


def parsed(text: str) -> object:
    try:
        return json.JSONDecoder().raw_decode(text.lstrip())[0]  # remarks may follow it
    except ValueError:  # it was cut, or a secret was masked out of it
        return text
