"""The [hooks] and [subagents.NAME] sections."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from workers.config.model import ModelConfig
from workers.config.values import Duration, Globs, Section, listed


def function_name(written: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", written.strip()):
        raise ValueError('name a file and a function in it, such as "hooks.py:page_approver"')
    return written.strip()


Functions = Annotated[tuple[Annotated[str, AfterValidator(function_name)], ...], BeforeValidator(listed)]


class HooksConfig(Section):
    before_tool: Functions = ()
    after_tool: Functions = ()
    card_posted: Functions = ()
    card_escalated: Functions = ()
    card_settled: Functions = ()
    run_ended: Functions = ()
    timeout: Duration = 10


class SubagentConfig(Section):
    description: str = Field(min_length=1)
    instructions: str = ""
    tools: Globs
    model: str | ModelConfig | None = None  # another model of the same provider, or a whole section

    def model_given(self, default: ModelConfig) -> ModelConfig:
        if isinstance(self.model, str):
            return default.model_copy(update={"name": self.model})
        return self.model or default
