"""The two things that are done with a call: asking about it, and running it."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from difflib import unified_diff

from workers.agent.plan import on_last_try
from workers.agent.run import Run
from workers.approvals.rules import Verdict
from workers.journal.calls import Call
from workers.journal.events import Asked, Finished, Started
from workers.journal.store import new_id
from workers.tools.tool import Preview

# One at a time, so that a call that kills its worker does not use up the last try of another.
LAST_TRY = threading.Lock()


def ask(run: Run, calls: dict[Call, str]) -> None:
    with ThreadPoolExecutor(len(calls)) as threads:
        previews = threads.map(lambda call: run.agent.tools[call.name].preview(call.arguments), calls)
    questions = (
        question(run, call, why, preview)
        for (call, why), preview in zip(calls.items(), previews, strict=True)
    )
    run.conversation.append(*questions, if_unchanged=True)


def question(run: Run, call: Call, why: str, preview: Preview | None, difference: str = "") -> Asked:
    tool = run.agent.tools[call.name]
    return Asked(
        id=new_id(),
        call=call.id,
        definition=tool.definition,
        arguments=call.arguments,
        rendered=tool.render(call.arguments),
        terms=run.judge(call).terms,
        why=why,
        preview=preview,
        difference=difference,
    )


def execute(run: Run, calls: dict[Call, Verdict]) -> None:
    """A tool runs only after "started" is stored, which it is only if the plan still holds."""
    if changed := recheck(run, next(iter(calls))):
        run.conversation.append(changed, if_unchanged=True)
        return
    starts = [Started(call=c.id, rule=v.terms.rule, repeatable=v.repeatable) for c, v in calls.items()]
    writes = not all(verdict.read_only for verdict in calls.values())
    with LAST_TRY if any(map(on_last_try, calls)) else nullcontext(), run.conversation.uninterrupted():
        if not run.conversation.append(*starts, if_unchanged=True, unless_frozen=writes):
            return
        with ThreadPoolExecutor(len(calls)) as threads:
            running = [threads.submit(perform, run, call, verdict) for call, verdict in calls.items()]
            for done in as_completed(running):
                run.conversation.append(done.result())


def recheck(run: Run, call: Call) -> Asked | None:
    """A new card, if the world is no longer as the approved preview showed it."""
    tool, before = run.agent.tools[call.name], call.approval and call.approval.asked.preview
    if not before or not tool.recheck or call.starts:
        return None
    after = tool.preview(call.arguments)
    # Two failures are alike whatever they say, or a timestamp in one would ask for ever.
    if not after or (after.ok == before.ok and (not after.ok or after.digest == before.digest)):
        return None
    lines = unified_diff(
        before.text.splitlines(), after.text.splitlines(), "approved", "now", n=1, lineterm=""
    )
    difference = "\n".join(lines) or "The change is in a part of the preview that is not shown."
    return question(run, call, "The preview has changed since the last card.", after, difference)


def perform(run: Run, call: Call, verdict: Verdict) -> Finished:
    result = run.agent.tools[call.name].run(call.arguments)
    text = f"outcome unknown. {result.text}" if result.outcome == "unknown" else result.text
    return Finished(call=call.id, outcome=result.outcome, text=text, read_only=verdict.read_only)
