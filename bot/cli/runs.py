"""`nod runs`: the stored conversations."""

import typer

from bot.cli.store import operator_store
from workers.base import SetupError
from workers.journal.retention import purge


def purge_run(conversation: str) -> None:
    conversation = conversation.strip().lower()
    with operator_store() as store:
        state = store.state(conversation)
        waiting = sum(approval.open for approval in state.approvals.values())
        if not purge(store, conversation, state):
            raise SetupError(f"There is no conversation {conversation!r}.")
    typer.echo(
        f"Removed {conversation}." + (f" Its {waiting} waiting call(s) will never run." if waiting else "")
    )
