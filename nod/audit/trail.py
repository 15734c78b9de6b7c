"""Read the audit trail, a page at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from nod.data import Json
from nod.store import keys
from nod.store.journal import Store

PAGE = 200
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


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


def entries(store: Store, since: datetime | None = None, until: datetime | None = None) -> Iterator[Entry]:
    """The records and hashes from `since` to just before `until`, paired by id."""
    if until and until <= EPOCH:
        return
    start = b"%d" % max((since - EPOCH) // MILLISECOND, 0) if since else b"-"
    end = b"%d" % max((until - EPOCH) // MILLISECOND - 1, 0) if until else b"+"
    while True:
        with store.redis.pipeline() as together:
            together.xrange(keys.AUDIT, start, end, PAGE)
            together.xrange(keys.AUDIT_CHAIN, start, end, PAGE)
            records, hashes = map(_values, together.execute())
        ids = sorted(records.keys() | hashes.keys(), key=position)[:PAGE]
        yield from (Entry(id, records.get(id), hashes.get(id)) for id in ids)
        if len(ids) < PAGE:
            return
        start = b"(" + ids[-1]


def _values(page: Any) -> dict[bytes, bytes]:
    # Joined, so that a field added to an entry changes its hash.
    return {id: b"".join(fields.values()) for id, fields in page}
