"""Check the audit trail against its hash chain."""

from dataclasses import dataclass
from typing import Any

from nod.audit.chain import GENESIS, link
from nod.audit.trail import Entry, entries, iso, position, time_of
from nod.store import keys
from nod.store.journal import Store


@dataclass
class Report:
    intact: int = 0  # records, up to the first fault
    head: bytes = GENESIS  # the hash of the last of them
    unchained: int = 0
    holds_kept_head: bool = False
    fault: str = ""


@dataclass(frozen=True)
class Removals:
    """What Redis itself remembers of the entries that a stream has lost."""

    last_id: bytes | None = None  # if the newest entry is among them
    count: int = 0  # Redis 6.2 keeps none


def verify(store: Store, kept_head: bytes | None = None) -> Report:
    lost_records, lost_hashes = _removals(store, keys.AUDIT), _removals(store, keys.AUDIT_CHAIN)
    chained_to = _last_hashed(store)
    report = Report(holds_kept_head=kept_head == GENESIS)
    for entry in entries(store):
        # Whatever is chained while this runs counts as not chained yet.
        if position(entry.id) > chained_to:
            report.unchained += 1
            continue
        report.fault = _fault(entry, report.head, lost_records.count > 0)
        if report.fault or entry.hash is None:
            return report
        report.intact += 1
        report.head = entry.hash
        report.holds_kept_head |= entry.hash == kept_head
    if lost_records.last_id:
        report.fault = f"The end of the trail is missing, up to record {_named(lost_records.last_id)}."
    elif lost_hashes.last_id:
        report.fault = f"The end of the chain is missing, up to the hash of {_named(lost_hashes.last_id)}."
    elif lost_records.count:
        report.fault = f"{lost_records.count} record(s) are missing: they were removed before being chained."
    return report


def _fault(entry: Entry, previous: bytes, any_removed: bool) -> str:
    if entry.record is None:
        return f"Record {_named(entry.id)} is missing."
    if entry.hash is None:
        return f"Record {_named(entry.id)} was inserted, or its hash was removed."
    if entry.hash == link(previous, entry.id, entry.record):
        return ""
    gap = "the start of the trail is" if previous == GENESIS else "records just before it are"
    if any_removed:
        return f"Record {_named(entry.id)} does not follow: {gap} missing, or it was altered."
    return f"Record {_named(entry.id)} was altered, or {gap} missing."


def _last_hashed(store: Store) -> tuple[int, int]:
    newest: Any = store.redis.xrevrange(keys.AUDIT_CHAIN, count=1)
    return position(newest[0][0]) if newest else (0, 0)


def _removals(store: Store, key: str) -> Removals:
    if not store.redis.exists(key):
        return Removals()
    info: Any = store.redis.xinfo_stream(key)
    last_added, last_kept = info["last-generated-id"], (info.get("last-entry") or [b"0-0"])[0]
    count = info.get("entries-added", info["length"]) - info["length"]
    return Removals(last_added if last_added != last_kept else None, count)


def _named(id: bytes) -> str:
    return f"{id.decode()} ({iso(time_of(id))})"
