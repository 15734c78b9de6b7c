"""System prompts with their tool lists, each stored once under its hash."""

from functools import lru_cache
from hashlib import sha256

from workers.journal import keys
from workers.journal.store import Store, patiently
from workers.models.types import Prompt


def save_prompt(store: Store, prompt: Prompt) -> str:
    text = prompt.model_dump_json()
    digest = sha256(text.encode()).hexdigest()[:32]
    patiently(lambda: store.command("SET", keys.prompt(digest), text, "NX"))
    return digest


@lru_cache(maxsize=32)
def load_prompt(store: Store, digest: str) -> Prompt:
    return Prompt.model_validate_json(patiently(lambda: store.command("GET", keys.prompt(digest))))
