"""`nod tools saved` and `nod tools remove`."""

import json

from bot.cli.store import operator_store
from bot.cli.terminal import as_json, show
from workers.base import SetupError
from workers.journal import keys


def list_saved() -> None:
    with operator_store() as store:
        saved = [json.loads(text) for _, text in sorted(store.command("HGETALL", keys.SAVED_TOOLS).items())]
    for tool in saved:
        show(f"{tool['name']} {as_json(tool.get('params', {}))}: {tool['description']}")
        for line in (*tool["code"].splitlines(), ""):
            show(f"    {line}")
    show(f"{len(saved)} saved tool(s).")


def remove_saved(name: str) -> None:
    with operator_store() as store:
        if not store.command("HDEL", keys.SAVED_TOOLS, name.strip()):
            raise SetupError(f"There is no saved tool named {name!r}. `nod tools saved` lists them.")
    show(f"Removed {name}.")
