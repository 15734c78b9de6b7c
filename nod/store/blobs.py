"""What is too large for a journal, and lies beside it. All but prompts are written by `effects`."""

import json
from base64 import b64decode
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256

from nod.conversation.turns import Image, Prompt
from nod.conversation.values import File, Picture
from nod.data import Json
from nod.errors import Damaged
from nod.store import keys
from nod.store.connection import Store


def save_prompt(store: Store, conversation: str, prompt: Prompt) -> str:
    """Each is stored once, under its hash, and goes with the last conversation that uses it."""
    text = prompt.model_dump_json()
    digest = sha256(text.encode()).hexdigest()[:32]
    options = {"id": conversation, "digest": digest, "prompts": keys.prompts_of(conversation)}
    options |= {"prompt": keys.prompt(digest), "users": keys.prompt_users(digest)}
    store.script("prompt", options, [text.encode()])
    return digest


@lru_cache(maxsize=32)
def load_prompt(store: Store, digest: str) -> Prompt:
    stored = store.command("GET", keys.prompt(digest))
    try:
        return Prompt.model_validate_json(stored or b"")
    except ValueError:
        if stored is not None:  # so that the next request with this prompt can store it again
            store.command("DEL", keys.prompt(digest))
        raise Damaged(f"Its prompt, {keys.prompt(digest)}, is missing or cannot be read.") from None


def output(store: Store, conversation: str, call: str) -> bytes:
    return store.command("GET", keys.output(conversation, call)) or b""


def content(store: Store, conversation: str, file: File) -> bytes:
    return b64decode(store.command("GET", keys.picture(conversation, file.id)) or b"")


def snapshot(store: Store, conversation: str, call: str) -> bytes:
    return store.command("GET", keys.snapshot(conversation, call)) or b""


def images(store: Store, conversation: str, pictures: Sequence[Picture]) -> tuple[Image, ...]:
    stored = store.command("MGET", *(keys.picture(conversation, picture.id) for picture in pictures))
    return tuple(
        Image(each.media_type, data.decode()) for each, data in zip(pictures, stored, strict=True) if data
    )


def saved_tools(store: Store) -> list[Json]:
    return [json.loads(text) for _, text in sorted(store.command("HGETALL", keys.SAVED_TOOLS).items())]


def remove_saved_tool(store: Store, name: str) -> bool:
    return bool(store.command("HDEL", keys.SAVED_TOOLS, name))
