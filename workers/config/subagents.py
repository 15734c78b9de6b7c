"""A [subagents.NAME] section."""

from pydantic import Field

from workers.config.model import ModelConfig
from workers.config.values import Globs, Section


class SubagentConfig(Section):
    description: str = Field(min_length=1)
    instructions: str = ""
    tools: Globs
    model: str | ModelConfig | None = None  # another model of the same provider, or a whole section

    def model_given(self, default: ModelConfig) -> ModelConfig:
        if isinstance(self.model, str):
            return default.model_copy(update={"name": self.model})
        return self.model or default
