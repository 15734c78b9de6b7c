"""The loop. `next_step` reads the journal and says what is next; each step appends what happened.

There is no code for resuming after an approval. A call that waits for one is a call with no result yet,
so whichever worker looks at the conversation after the tap, however much later, takes these same lines.
"""

from nod.policy.checks import Hold
from nod.policy.gate import Prepare
from workers.agent.builtins.scripts import resume_script
from workers.agent.execution import announce, execute, post_cards, recheck, replicas_answer, with_receipt
from workers.agent.planner import (
    Announce,
    AnswerSideQuestion,
    Execute,
    PostCards,
    Recheck,
    Record,
    Resume,
    Think,
    Wait,
)
from workers.agent.planning import hold_card, prepare
from workers.agent.run import Run
from workers.agent.side_questions import side_answers
from workers.agent.think import think

ASK_REPLICAS_AGAIN = 2


def run_until_blocked(run: Run) -> float | None:
    """Work until there is nothing to do but wait. Returns when to look again, if ever."""
    with side_answers(run) as side:
        while True:
            match run.next_step():
                case Think():
                    side.drop()
                    think(run)
                case PostCards(calls):
                    post_cards(run, calls)
                case Recheck(call):
                    recheck(run, call)
                case Prepare(plan, why):
                    prepare(run, plan, why)
                case Hold() as hold:
                    run.conversation.append(*with_receipt(run, hold_card(run, hold)), if_unchanged=True)
                case Execute(calls):
                    if not replicas_answer(run, calls):
                        return run.now + ASK_REPLICAS_AGAIN
                    execute(run, calls)
                case Resume(script):
                    run.conversation.append(resume_script(run, script))
                case AnswerSideQuestion(message):
                    side.attend_to(message)
                case Announce():
                    announce(run)
                case Record(event):
                    run.conversation.append(event, if_unchanged=True)
                case Wait() if side.under_way and run.state.arrivals:
                    side.linger()
                case Wait(until):
                    return until
