"""`nod runs purge`."""

from bot.cli.runs.stored import load, resolve
from bot.cli.store import operator_store
from bot.cli.terminal import show
from workers.base import SetupError
from workers.journal import keys
from workers.journal.retention import purge
from workers.journal.store import Store


def purge_run(written: str) -> None:
    with operator_store() as store:
        conversation = resolve(store, written)
        parent = load(store, conversation).state.parent
        if parent and store.command("EXISTS", keys.journal(parent.conversation)):
            raise SetupError(
                f"{conversation} is a subagent, which goes with its parent. Purge {parent.conversation}."
            )
        waiting = _remove(store, conversation)
    show(f"Removed {conversation}." + (f" Its {waiting} waiting call(s) will never run." if waiting else ""))


def _remove(store: Store, conversation: str) -> int:
    """Returns how many calls waited. A subagent that was left behind could still act."""
    run = load(store, conversation)
    purge(store, conversation, run.state)
    for call in run.state.calls.values():
        if call.running:
            show(f"{call.name} had started, and may still take effect: outcome unknown.")
    waiting = sum(approval.open for approval in run.state.approvals.values())
    if run.fault:
        _unlist(store, conversation)
    return waiting + sum(_remove(store, child) for child in run.subagents)


def _unlist(store: Store, conversation: str) -> None:
    """A damaged journal cannot say which indexes hold its cards, so all of them are searched."""
    for index in (keys.WAITING, *store.redis.scan_iter(keys.waiting_for("*"), count=1000)):
        for member, _ in store.redis.zscan_iter(index, f"{conversation}:*", count=1000):
            store.command("ZREM", index, member)
