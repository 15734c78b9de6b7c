"""Snapshots of Redis, and making a restored one safe: it may be behind the world."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from redis import ResponseError

from nod.audit.chain import BrokenArchive
from nod.conversation.events import FORMAT_VERSION, Event, Restored, Updated
from nod.conversation.fold import Fold
from nod.conversation.undo_requests import undo_of
from nod.conversation.values import SIDES
from nod.errors import Damaged, SetupError
from nod.store import archiving, journal, keys, ticks, trust
from nod.store.audit import chain_all, verify
from nod.store.commit import commit
from nod.store.connection import SILENT_FOR, Store
from nod.store.server import live_processes, stored_format


@dataclass(frozen=True)
class Outcome:
    unfinished: int  # conversations
    head: str  # from which the audit trail goes on
    fault: str  # in the trail or its archive
    frozen: bool


def snapshot(store: Store) -> None:
    """Have Redis write its dump.rdb, while it goes on serving."""

    def await_rest() -> dict[str, object]:
        while (info := store.command("INFO"))["rdb_bgsave_in_progress"] or info["aof_rewrite_in_progress"]:
            time.sleep(0.05)
        return dict(info)

    await_rest()
    try:
        store.command("BGSAVE")
    except ResponseError as error:
        raise SetupError(f"Redis cannot take a snapshot now: {error}") from None
    if await_rest()["rdb_last_bgsave_status"] != "ok":
        raise SetupError("Redis could not write its snapshot. Free some space on its disk.")


def require_stopped(store: Store) -> None:
    """A fresh snapshot still lists the processes that ran as it was taken, so they get time to fall silent."""
    deadline = time.monotonic() + SILENT_FOR + 2
    while any(live_processes(store, side) for side in SIDES):
        if time.monotonic() > deadline:
            raise SetupError("A bot or worker is running against this Redis. Stop them all first.")
        time.sleep(0.2)


def frozen_by(store: Store) -> str:
    return str((store.command("GET", keys.FREEZE) or b"").decode())


def reconcile(store: Store, archive: Path | None, force: bool, freezer: str = "") -> Outcome:
    """Every step can be repeated, and no bot or worker starts between the first and the last.

    `freezer` had frozen the data that this replaces.
    """
    if not stored_format(store):
        raise SetupError("That holds no data of Nod's.")
    store.command("MSET", keys.RESTORING, "", keys.FORMAT, FORMAT_VERSION)
    if freezer:
        store.command("SET", keys.FREEZE, freezer)
    fault = ""
    try:  # before any new record, which would fork the chain
        if archive:
            archiving.catch_up(store, archive)
    except BrokenArchive as error:
        if not force:
            raise SetupError(
                f"{error}\nGoing on would cut the archive's newer records off from the trail for good. "
                "Mend that and restore again or, if they are lost, add --force."
            ) from None
        fault = str(error)
    store.command("DEL", keys.AUDIT_LOCK, *map(keys.alive, SIDES))
    store.command("DEL", keys.HEARING)  # What was said since the backup may have been served.
    chain_all(store)
    report = verify(store)
    for side in SIDES:
        for lease in store.redis.scan_iter(keys.lease(side, "*"), count=1000):
            store.command("DEL", lease)
    now, _ = ticks.latest(store)
    trust.after_restore(store, now)
    unfinished = sum(_mark(store, id, now) for id in journal.last_active(store))
    outcome = Outcome(unfinished, report.head.hex(), fault or report.fault, bool(frozen_by(store)))
    record = {"kind": "restore", "conversation": "", "head": outcome.head, "reason": outcome.fault}
    store.together(["XADD", keys.AUDIT, "*", "r", json.dumps(record)], ["DEL", keys.RESTORING])
    chain_all(store)
    return outcome


def _mark(store: Store, conversation: str, now: float) -> bool:
    """Voids whatever could still run in it, and returns whether it had work in hand.

    A damaged one counts, since it may be mended.
    """
    try:
        state = Fold().read(journal.stored_events(store, conversation)).state
    except Damaged:
        is_list = store.command("TYPE", keys.journal(conversation)) == b"list"
        return is_list and not commit(store, [(conversation, Restored())]).failed
    unfinished, events = bool(state.current or state.arrivals), list[Event]()
    # Its resolution may have come after the backup, and no sender repeats one.
    if state.incident and state.incident.alert.resolves and (firing := tuple(state.incident.stale_times)):
        events.append(Updated(stale=firing, note="Nod was restored from a backup"))
    offers = any(card.awaits_review or undo_of(card, now) for card in state.approvals.values())
    if state.restored_at != state.length and (unfinished or offers or state.grants_in_force(now)):
        events.append(Restored())
    if events:
        commit(store, [(conversation, event) for event in events])
    return unfinished
