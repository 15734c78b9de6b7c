"""The audit trail in Redis: chain its new records with SHA-256, which Lua lacks, and read it back."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from nod.audit.chain import EPOCH, GENESIS, MILLISECOND, Entry, Removals, Report, check, link, position
from nod.store import keys
from nod.store.connection import Store

PAGE = 200
TURN_SECONDS = 0.5  # the caller has other duties, and comes back

# The lock only spares doubled work. It is LINK's check of the head that keeps the chain right.
UNCHAINED = """
local head = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
local head_id = head and head[1] or '0-0'
local function after(id) return redis.call('XRANGE', KEYS[1], '(' .. id, '+', 'COUNT', 20) end
if redis.call('EXISTS', KEYS[3]) == 1 then return nil end
local page, records, size = after(head_id), {}, 0
if #page == 0 then return nil end
redis.call('SET', KEYS[3], 1, 'PX', 2000)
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


def extend_chain(store: Store) -> None:
    deadline = time.monotonic() + TURN_SECONDS
    while _link_batch(store) and time.monotonic() < deadline:
        pass


def _link_batch(store: Store) -> bool:
    batch = store.command("EVAL", UNCHAINED, 3, keys.AUDIT, keys.AUDIT_CHAIN, keys.AUDIT_LOCK, GENESIS)
    if not batch:
        return False
    head_id, digest, records = batch
    links: list[bytes] = []
    for id, record in records:
        digest = link(digest, id, record)
        links += id, digest
    return bool(store.command("EVAL", LINK, 2, keys.AUDIT_CHAIN, keys.AUDIT_LOCK, head_id, *links))


def entries(store: Store, since: datetime | None = None, until: datetime | None = None) -> Iterator[Entry]:
    """The records and hashes from `since` to just before `until`, paired by id."""
    if until and until <= EPOCH:
        return
    start = b"%d" % max((since - EPOCH) // MILLISECOND, 0) if since else b"-"
    end = b"%d" % max((until - EPOCH) // MILLISECOND - 1, 0) if until else b"+"
    while True:
        pages = (["XRANGE", key, start, end, "COUNT", str(PAGE)] for key in (keys.AUDIT, keys.AUDIT_CHAIN))
        records, hashes = map(_values, store.together(*pages))  # type: ignore[arg-type]
        ids = sorted(records.keys() | hashes.keys(), key=position)[:PAGE]
        yield from (Entry(id, records.get(id), hashes.get(id)) for id in ids)
        if len(ids) < PAGE:
            return
        start = b"(" + ids[-1]


def _values(page: Any) -> dict[bytes, bytes]:
    # Joined, so that a field added to an entry changes its hash.
    return {id: b"".join(fields.values()) for id, fields in page}


def verify(store: Store, kept_head: bytes | None = None) -> Report:
    lost_records, lost_hashes = _removals(store, keys.AUDIT), _removals(store, keys.AUDIT_CHAIN)
    return check(entries(store), _last_hashed(store), lost_records, lost_hashes, kept_head)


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
