"""Runbooks, loaded when the model wants one."""

from nod.conversation.calls import Call
from nod.conversation.events import Event
from nod.policy.rules import Traits
from workers.agent.builtins.builtin import Builtin
from workers.agent.run import Run, finished
from workers.instructions import read_skill
from workers.tools.tool import Result


class LoadSkill(Builtin):
    """Read one of the skills that your instructions list, or one of its other files."""

    tool_name = "load_skill"
    traits = Traits(harmless=True, for_subagents="always")
    name: str
    file: str = ""

    def perform(self, run: Run, call: Call) -> Event:
        try:
            result = Result("ok", read_skill(run.agent.config.folder, self.name, self.file))
        except LookupError as error:
            result = Result("failed", str(error))
        return finished(run, call, result, read_only=True)
