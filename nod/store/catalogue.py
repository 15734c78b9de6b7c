"""The workers' tools, as the bot knows them without loading any tool code."""

from collections.abc import Mapping

from pydantic import TypeAdapter

from nod.policy.rules import Traits
from nod.store import keys
from nod.store.connection import Store

TRAITS = TypeAdapter(dict[str, Traits])


def publish(store: Store, tools: Mapping[str, Traits]) -> None:
    store.command("SET", keys.CATALOGUE, TRAITS.dump_json(dict(tools), exclude_defaults=True), "EX", 86400)


def published(store: Store) -> dict[str, Traits] | None:
    stored = store.command("GET", keys.CATALOGUE)
    return TRAITS.validate_json(stored) if stored else None
