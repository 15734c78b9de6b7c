"""Tools whose result comes later. The wait is stored, and holds no worker."""

from typing import Annotated

from pydantic import Field

from nod.conversation.calls import Call
from nod.conversation.events import Event, Finished, Suspended
from nod.policy.rules import Traits
from nod.store.connection import new_id
from workers.agent.builtins.builtin import Builtin
from workers.agent.run import Run

LONGEST_QUESTION = 2000


class AskPerson(Builtin):
    """Ask the requester a question that you need answered to go on. Never use it to ask for approval."""

    tool_name = "ask_person"
    traits = Traits(harmless=True, pauses=True, for_subagents="never")
    # No pattern and no long maxLength: llama.cpp makes a grammar of the schema, and refuses those.
    question: str = Field(min_length=1)
    choices: list[Annotated[str, Field(max_length=75)]] = Field(default_factory=list, max_length=10)
    """Shown as buttons. The person can also reply in words."""

    def perform(self, run: Run, call: Call) -> Event:
        if len(self.question) > LONGEST_QUESTION or not all(map(str.strip, [self.question, *self.choices])):
            text = (
                f"A question has at most {LONGEST_QUESTION} characters, and neither it nor a choice is blank."
            )
            return Finished(call=call.id, outcome="invalid", text=text)
        until = run.now + run.agent.config.approvals.expires
        return Suspended(call=call.id, until=until, text=self.question, choices=tuple(self.choices))


class WaitAndResume(Builtin):
    """Wait for a time and then go on, for example to check on a rollout."""

    tool_name = "wait_and_resume"
    traits = Traits(harmless=True, pauses=True)
    seconds: float = Field(gt=0, le=7 * 86400)

    def perform(self, run: Run, call: Call) -> Event:
        return Suspended(call=call.id, until=run.now + self.seconds)


class Delegate(Builtin):
    """Hand a task to a subagent, and get its report. It sees nothing but the task. Several calls in one turn
    run in parallel."""

    tool_name = "delegate"
    traits = Traits(harmless=True, pauses=True, starts_subagent=True, for_subagents="never")
    role: str
    task: str = Field(min_length=1)

    def perform(self, run: Run, call: Call) -> Event:
        if self.role not in (roles := run.agent.config.subagents):
            return Finished(call=call.id, outcome="failed", text=f"The roles are: {', '.join(roles)}.")
        return Suspended(call=call.id, child=new_id(), role=self.role, text=self.task)
