"""Running calls."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext

from nod.conversation.calls import Call
from nod.conversation.events import Event, Started
from nod.policy.rules import Verdict
from workers.agent.asking import preview_holds
from workers.agent.builtins.builtin import InnerTool
from workers.agent.hooking import passes_hooks
from workers.agent.planner import on_last_try
from workers.agent.run import Run, finished
from workers.tools.tool import Context

# One at a time, so that a call that kills its worker does not use up the last try of another.
LAST_TRY = threading.Lock()


def execute(run: Run, calls: dict[Call, Verdict]) -> None:
    """A tool runs only after "started" is stored, which it is only if the plan still holds."""
    if not (passes_hooks(run, calls) and preview_holds(run, next(iter(calls)))):
        return
    starts = [Started(call=c.id, rule=v.terms.rule, repeatable=v.repeatable) for c, v in calls.items()]
    writes, parent = not all(verdict.read_only for verdict in calls.values()), run.parent_state.length
    with LAST_TRY if any(map(on_last_try, calls)) else nullcontext(), run.conversation.uninterrupted():
        if not run.conversation.append(*starts, if_unchanged=True, unless_frozen=writes, parent_read=parent):
            return
        for event in as_they_end(run, calls):
            run.conversation.append(event)


def as_they_end(run: Run, calls: dict[Call, Verdict]) -> Iterator[Event]:
    if len(calls) == 1:
        yield perform(run, *next(iter(calls.items())))
        return
    with ThreadPoolExecutor(len(calls)) as threads:
        for done in as_completed([threads.submit(perform, run, *each) for each in calls.items()]):
            yield done.result()


def perform(run: Run, call: Call, verdict: Verdict) -> Event:
    tool = run.tool(call)
    if isinstance(tool, InnerTool):
        return tool.perform(run, call)
    context = Context(run.conversation.id, run.conversation.stop_requested)
    return finished(run, call, tool.run(call.arguments, context), verdict.read_only)
