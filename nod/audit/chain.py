"""The audit trail's hash chain, and how a trail is checked against it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nod.data import Json
from nod.errors import SetupError

GENESIS = bytes(32)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


class BrokenArchive(SetupError):
    pass


@dataclass(frozen=True)
class Entry:
    id: bytes
    record: bytes | None  # None when only its hash is left
    hash: bytes | None  # None until it is chained

    @property
    def time(self) -> datetime:
        return time_of(self.id)

    @property
    def fields(self) -> Json:
        try:
            found = json.loads(self.record or b"")
        except ValueError:
            found = None
        if isinstance(found, dict):
            return found
        return {"kind": "unreadable", "text": (self.record or b"").decode(errors="replace")}


def position(id: bytes) -> tuple[int, int]:
    milliseconds, serial = id.split(b"-")
    return int(milliseconds), int(serial)


def time_of(id: bytes) -> datetime:
    # An entry that was added by hand can have any id.
    return (
        EPOCH + min(position(id)[0], (datetime.max.replace(tzinfo=UTC) - EPOCH) // MILLISECOND) * MILLISECOND
    )


def iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def link(previous: bytes, id: bytes, record: bytes) -> bytes:
    return hashlib.sha256(previous + id + b"\n" + record).digest()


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


def check(
    entries: Iterable[Entry],
    chained_to: tuple[int, int],
    lost_records: Removals,
    lost_hashes: Removals,
    kept_head: bytes | None,
) -> Report:
    report = Report(holds_kept_head=kept_head == GENESIS)
    try:
        for entry in entries:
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
    except BrokenArchive as error:
        report.fault = str(error)
        return report
    if lost_records.last_id:
        report.fault = f"The end of the trail is missing, up to record {_named(lost_records.last_id)}."
    elif lost_hashes.last_id:
        report.fault = f"The end of the chain is missing, up to the hash of {_named(lost_hashes.last_id)}."
    elif lost_records.count:
        report.fault = f"{lost_records.count} record(s) are missing: they were removed before being chained."
    return report


def first_fault(entries: Iterable[Entry], previous: bytes) -> str:
    for entry in entries:
        if fault := _fault(entry, previous, False):
            return fault
        previous = entry.hash or b""
    return ""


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


def _named(id: bytes) -> str:
    return f"{id.decode()} ({iso(time_of(id))})"
