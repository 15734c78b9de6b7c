"""The [model] section."""

from typing import Literal

from pydantic import Field, PositiveInt

from workers.base import Json
from workers.config.values import Duration, Section


class ModelConfig(Section):
    provider: Literal["anthropic", "openai", "openrouter"]
    name: str
    base_url: str | None = None
    max_tokens: PositiveInt = 16_000
    timeout: Duration = 600  # for one whole reply
    idle_timeout: Duration = 120  # for silence within it
    body: Json = Field(default_factory=dict)  # added to every request
