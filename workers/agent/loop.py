"""The loop. `next_step` reads the journal and says what is next; each step appends what happened.

There is no code for resuming after an approval. A call that waits for approval is a call with no result yet, so whichever
worker looks at the conversation after the tap, however much later, goes through these same lines.
"""

from workers.agent.acting import ask, execute
from workers.agent.builtins.scripts import resume_script
from workers.agent.plan import Ask, Execute, Record, Resume, Think, Wait, next_step
from workers.agent.run import Run
from workers.agent.thinking import think


def carry_on(run: Run) -> float | None:
    """Work until there is nothing to do but wait. Returns when to look again, if ever."""
    while True:
        match next_step(run):
            case Think():
                think(run)
            case Ask(calls):
                ask(run, calls)
            case Execute(calls):
                execute(run, calls)
            case Resume(script):
                run.conversation.append(resume_script(run, script))
            case Record(event):
                run.conversation.append(event, if_unchanged=True)
            case Wait(until):
                return until
