"""Chain the audit trail's new records with SHA-256, which Redis cannot compute itself."""

import hashlib
import time

from nod.store import keys
from nod.store.journal import Store

GENESIS = bytes(32)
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


def link(previous: bytes, id: bytes, record: bytes) -> bytes:
    return hashlib.sha256(previous + id + b"\n" + record).digest()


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
