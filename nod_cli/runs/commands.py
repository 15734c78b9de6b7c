"""`nod runs list`, `resume` and `purge`."""

from collections.abc import Collection
from itertools import islice

from nod.conversation.calls import Status as CallStatus
from nod.data import Json
from nod.errors import SetupError
from nod.store import journal
from nod.store.connection import Store
from nod.store.retention import purge, unlist_all
from nod.terminal import as_json, show
from nod_cli.runs.status import Status
from nod_cli.runs.stored import load, resolve
from nod_cli.store import operator_store

HEADINGS = ("ID", "LAST ACTIVITY (UTC)", "STATUS", "REQUESTER", "CHANNEL", "FIRST WORDS")


def list_runs(wanted: Collection[Status], limit: int, json: bool) -> None:
    only_open = bool(wanted) and {Status.finished, Status.unreadable, Status.set_aside}.isdisjoint(wanted)
    with operator_store() as store:
        runs = (load(store, id) for id in journal.newest_first(store, only_open))
        matching = (run for run in runs if run.events and (not wanted or any(map(run.has, wanted))))
        rows = [run.summary() for run in islice(matching, limit)]
        has_more = not json and any(matching)
    if json:
        print(as_json(rows))
        return
    table = [HEADINGS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
    show(heading if rows else "No conversations.")
    for row, line in zip(rows, lines, strict=True):
        show(line)
        if row["set_aside"]:
            show(f"  Set aside. {row['set_aside']}")
    if has_more:
        show("There are older ones. To see them, raise --limit.")


def _cells(row: Json) -> tuple[str, ...]:
    when = row["last_activity"][:19].replace("T", " ")
    text = f"(subagent) {row['text']}" if row["parent"] else row["text"]
    return row["id"], when, row["status"], row["requester"], row["channel"], text


def resume_run(written: str) -> None:
    with operator_store() as store:
        run = load(store, resolve(store, written))
        family = [run, *(load(store, child) for child in run.subagents)]
        if broken := next((each for each in family if each.fault and each.quarantined), None):
            raise SetupError(
                f"{broken.id} is still damaged. {broken.fault} Put that entry back from a backup, "
                f"or use `nod runs purge {run.id}`."
            )
        resumed = [each.id for each in family if journal.bring_back(store, each.id)]
    show(f"Resumed {', '.join(resumed)}." if resumed else f"{run.id} is not set aside, so nothing changed.")


def purge_run(written: str) -> None:
    with operator_store() as store:
        conversation = resolve(store, written)
        parent = load(store, conversation).state.parent
        if parent and journal.exists(store, parent.conversation):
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
        if call.status is CallStatus.RUNNING:
            show(f"{call.name} had started, and may still take effect: outcome unknown.")
    waiting = sum(approval.open for approval in run.state.approvals.values())
    if run.fault:
        unlist_all(store, conversation)
    return waiting + sum(_remove(store, child) for child in run.subagents)
