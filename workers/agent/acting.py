"""The two things that are done with a call: asking about it, and running it."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext

from workers.agent.plan import on_last_try
from workers.agent.run import Run
from workers.approvals.rules import Verdict
from workers.journal.calls import Call
from workers.journal.events import Asked, Finished, Started
from workers.journal.store import new_id

# One at a time, so that a call that kills its worker does not use up the last try of another.
LAST_TRY = threading.Lock()


def ask(run: Run, calls: dict[Call, str]) -> None:
    run.conversation.append(*(question(run, call, why) for call, why in calls.items()), if_unchanged=True)


def question(run: Run, call: Call, why: str) -> Asked:
    tool = run.agent.tools[call.name]
    return Asked(
        id=new_id(),
        call=call.id,
        definition=tool.definition,
        arguments=call.arguments,
        rendered=tool.render(call.arguments),
        terms=run.judge(call).terms,
        why=why,
    )


def execute(run: Run, calls: dict[Call, Verdict]) -> None:
    """A tool runs only after "started" is stored, which it is only if the plan still holds."""
    starts = [Started(call=call.id, repeatable=verdict.repeatable) for call, verdict in calls.items()]
    with LAST_TRY if any(map(on_last_try, calls)) else nullcontext(), run.conversation.uninterrupted():
        if not run.conversation.append(*starts, if_unchanged=True):
            return
        with ThreadPoolExecutor(len(calls)) as threads:
            running = [threads.submit(perform, run, call, verdict) for call, verdict in calls.items()]
            for done in as_completed(running):
                run.conversation.append(done.result())


def perform(run: Run, call: Call, verdict: Verdict) -> Finished:
    result = run.agent.tools[call.name].run(call.arguments)
    text = f"outcome unknown. {result.text}" if result.outcome == "unknown" else result.text
    return Finished(call=call.id, outcome=result.outcome, text=text, read_only=verdict.read_only)
