"""Where each provider lives, how it speaks, and which variable holds its key."""

import os
from dataclasses import dataclass

from workers.config.model import ModelConfig
from workers.models.anthropic import AnthropicMessages
from workers.models.chat import ChatCompletions
from workers.models.dialect import Dialect
from workers.models.responses import Responses


@dataclass(frozen=True)
class Provider:
    dialect: Dialect
    base_url: str
    key_variable: str

    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()


PROVIDERS = {
    "anthropic": Provider(AnthropicMessages(), "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": Provider(ChatCompletions(), "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openai-responses": Provider(Responses(), "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": Provider(ChatCompletions(), "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}


def missing_key(config: ModelConfig) -> str | None:
    provider = PROVIDERS[config.provider]
    if config.base_url or provider.key():
        return None
    return (
        f"{provider.key_variable} is not set. Put it in the environment or in the .env file beside "
        "nod.toml, or set model.base_url to use a local server."
    )
