"""The audit trail in Redis: chain its new records with SHA-256, which Lua lacks, and read it back."""

import json
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any

from nod.audit.archive import Archive
from nod.audit.chain import (
    EPOCH,
    GENESIS,
    MILLISECOND,
    BrokenArchive,
    Entry,
    Removals,
    Report,
    check,
    link,
    position,
)
from nod.audit.records import thread_link
from nod.conversation.posts import ROOT
from nod.conversation.state import State
from nod.conversation.values import Place
from nod.data import Json
from nod.store import keys
from nod.store.connection import Store

PAGE = 200
LAST_SERIAL = 2**64 - 1
LOCK_SECONDS = 2
TURN_SECONDS = 0.5  # the caller has other duties, and comes back

# The lock only spares doubled work. It is LINK's check of the head that keeps the chain right.
UNCHAINED = """
local head = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
local head_id = head and head[1] or '0-0'
local function after(id) return redis.call('XRANGE', KEYS[1], '(' .. id, '+', 'COUNT', 20) end
if redis.call('EXISTS', KEYS[3]) == 1 then return nil end
local page, records, size = after(head_id), {}, 0
if #page == 0 then return nil end
redis.call('SET', KEYS[3], 1, 'EX', ARGV[2])
while #page > 0 do
  for _, entry in ipairs(page) do
    records[#records + 1] = {entry[1], entry[2][2]}
    size = size + #entry[2][2]
  end
  page = (#records < 1000 and size < 2000000) and after(page[#page][1]) or {}
end
return {head_id, head and head[2][2] or ARGV[1], records}
"""
# pcall: an id whose hash was deleted cannot be added again, and must not hold up the later ones.
LINK = """
local head = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
if (head and head[1] or '0-0') ~= ARGV[1] then return 0 end
local linked = 0
for i = 2, #ARGV, 2 do
  if type(redis.pcall('XADD', KEYS[1], ARGV[i], 'h', ARGV[i + 1])) == 'string' then linked = linked + 1 end
end
redis.call('DEL', KEYS[2])
return linked
"""


def adding(conversation: str, record: Json) -> list[str]:
    """The command that adds a record. Empty fields are left out."""
    given = {name: value for name, value in record.items() if value not in ("", (), None)}
    return [
        "XADD",
        keys.AUDIT,
        "*",
        "r",
        json.dumps({"conversation": conversation} | given, separators=(",", ":")),
    ]


def keeping_thread(store: Store, conversation: str, state: State, place: Place | None) -> Iterator[list[str]]:
    """The records of a thread that the bot began lack its link, so a purge must leave that in the trail."""
    if place and (state.client_call or store.command("HEXISTS", keys.delivery(conversation), f"sent:{ROOT}")):
        yield adding(conversation, {"kind": "purge", "thread": thread_link(place.channel, place.thread)})


def extend_chain(store: Store) -> None:
    deadline = time.monotonic() + TURN_SECONDS
    while _link_batch(store) and time.monotonic() < deadline:
        pass


def chain_all(store: Store) -> None:
    """Chains up to the newest record, even if another process is at it, or died with the lock."""
    newest: Any = store.redis.xrevrange(keys.AUDIT, count=1)
    deadline = time.monotonic() + LOCK_SECONDS + 1
    while newest and last_hashed(store) < position(newest[0][0]) and time.monotonic() < deadline:
        if _link_batch(store):
            deadline = time.monotonic() + LOCK_SECONDS + 1
        else:
            time.sleep(0.05)


def _link_batch(store: Store) -> bool:
    named = (keys.AUDIT, keys.AUDIT_CHAIN, keys.AUDIT_LOCK)
    batch = store.command("EVAL", UNCHAINED, 3, *named, GENESIS, LOCK_SECONDS)
    if not batch:
        return False
    head_id, digest, records = batch
    links: list[bytes] = []
    for id, record in records:
        digest = link(digest, id, record)
        links += id, digest
    return bool(store.command("EVAL", LINK, 2, keys.AUDIT_CHAIN, keys.AUDIT_LOCK, head_id, *links))


def archive_of(store: Store) -> Archive:
    try:
        return Archive.model_validate_json(store.command("GET", keys.AUDIT_ARCHIVE) or b"{}")
    except ValueError:
        raise BrokenArchive(f"The archive's record in Redis, {keys.AUDIT_ARCHIVE}, cannot be read.") from None


def entries(store: Store, since: datetime | None = None, until: datetime | None = None) -> Iterator[Entry]:
    """The records and hashes from `since` to just before `until`, paired by id, archived or not."""
    first = (since - EPOCH) // MILLISECOND if since else 0
    found = entries_after(store, (first - 1, LAST_SERIAL) if first > 0 else (0, 0))
    if not until:
        return found
    return takewhile(lambda entry: position(entry.id)[0] < (until - EPOCH) // MILLISECOND, found)


def holds_any_before(store: Store, moment: datetime) -> bool:
    return bool(store.command("XRANGE", keys.AUDIT, "-", (moment - EPOCH) // MILLISECOND, "COUNT", 1))


def latest(store: Store, since: float, count: int) -> list[Entry]:
    """At most `count` of the records that Redis holds from that time on, newest first."""
    page = store.command("XREVRANGE", keys.AUDIT, "+", max(int(since * 1000), 0), "COUNT", count)
    return [Entry(id, record, None) for id, record in _values(page).items()]


def entries_after(store: Store, start: tuple[int, int]) -> Iterator[Entry]:
    """The archive's record is read after each page, so that archiving meanwhile hides nothing."""
    while True:
        # No transaction, which a full Redis refuses. Hashes first, so that none is seen without its record.
        streams = [
            store.command("XRANGE", key, b"(%d-%d" % start, "+", "COUNT", PAGE)
            for key in (keys.AUDIT_CHAIN, keys.AUDIT)
        ]
        if start < position((archive := archive_of(store)).last_id):
            yield from archive.after(start)
            start = position(archive.last_id)
            continue
        hashes, records = map(_values, streams)
        ids = sorted(records.keys() | hashes.keys(), key=position)[:PAGE]
        yield from (Entry(id, records.get(id), hashes.get(id)) for id in ids)
        if len(ids) < PAGE:
            return
        start = position(ids[-1])


def _values(page: Any) -> dict[bytes, bytes]:
    # Joined, so that a field added to an entry changes its hash.
    return {id: b"".join(fields.values()) for id, fields in page}


def verify(store: Store, kept_head: bytes | None = None) -> Report:
    try:
        archive = archive_of(store)
    except BrokenArchive as error:
        return Report(fault=str(error))
    lost_records = _removals(store, keys.AUDIT, archive.records, archive.last_id)
    lost_hashes = _removals(store, keys.AUDIT_CHAIN)
    if archive_of(store) != archive:  # more was archived meanwhile
        return verify(store, kept_head)
    if (hashed := last_hashed(store)) < position(archive.last_id):  # archiving leaves that one hash
        hashed, lost_hashes = position(archive.last_id), Removals(archive.last_id)
    return check(entries(store), hashed, lost_records, lost_hashes, kept_head)


def last_hashed(store: Store) -> tuple[int, int]:
    newest: Any = store.redis.xrevrange(keys.AUDIT_CHAIN, count=1)
    return position(newest[0][0]) if newest else (0, 0)


def _removals(store: Store, key: str, archived: int = 0, archived_to: bytes = b"0-0") -> Removals:
    """Counts the entries that were removed other than by archiving."""
    if not store.redis.exists(key):
        return Removals()
    info: Any = store.redis.xinfo_stream(key)
    last_added, last_kept = info["last-generated-id"], (info.get("last-entry") or [archived_to])[0]
    count = max(info.get("entries-added", 0) - info["length"] - archived, 0)
    return Removals(last_added if last_added != last_kept else None, count)
