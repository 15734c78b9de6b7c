"""The [model] section."""

from typing import Annotated, Literal

import httpx
from pydantic import Field, PositiveInt, field_validator

from workers.base import Json
from workers.config.values import Duration, Section, Word

OWN_FIELDS = {"model", "messages", "system", "tools", "stream", "max_tokens"}
OWN_FIELDS |= {"input", "instructions", "max_output_tokens", "previous_response_id"}  # of Responses


class ModelConfig(Section):
    provider: Annotated[Literal["anthropic", "openai", "openai-responses", "openrouter"], Word]
    name: str
    base_url: str | None = None
    max_tokens: PositiveInt = 16_000
    context_window: PositiveInt = 200_000
    timeout: Duration = 600  # for one whole reply
    idle_timeout: Duration = 120  # for silence within it
    body: Json = Field(default_factory=dict)  # added to every request

    @field_validator("base_url")
    @classmethod
    def _is_web_address(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            url = httpx.URL(value)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError('write a whole address, such as "http://127.0.0.1:11434/v1"')
        return value

    @field_validator("body")
    @classmethod
    def _leaves_own_fields_alone(cls, value: Json) -> Json:
        if taken := sorted(OWN_FIELDS & value.keys()):
            raise ValueError(f"remove {', '.join(taken)}: Nod fills that in itself")
        return value
