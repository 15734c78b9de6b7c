"""`nod runs list`."""

from collections.abc import Collection
from itertools import islice

from bot.cli.runs.status import Status
from bot.cli.runs.stored import load
from bot.cli.store import operator_store
from bot.cli.terminal import as_json, show
from workers.journal import keys
from workers.journal.store import Store

# One page of conversations, each as "time ended id", judged by its last event and with nothing folded.
# A conversation has ended if that event ends a request, and no worker has it or is due to take it.
PAGE = """
local cursor, journal, lease, due = unpack(ARGV)
local now = tonumber(redis.call('TIME')[1])
local page, lines = redis.call('SCAN', cursor, 'MATCH', journal .. '*', 'COUNT', 1000), {}
for _, key in ipairs(page[2]) do
  local id, last = key:sub(#journal + 1), redis.call('LINDEX', key, -1)
  local at, rest = last:sub(1, 100):match('^{"v":%d+,"at":(%d+%.?%d*),(.*)')
  local ended = at and (rest:find('^"type":"ended"') or rest:find('^"type":"replied","reply":{"stop":"done"'))
    and redis.call('EXISTS', lease .. id) == 0 and tonumber(redis.call('ZSCORE', due, id) or now + 2) > now + 1
  table.insert(lines, (at or '0') .. (ended and ' 1 ' or ' 0 ') .. id)
end
return {page[1], table.concat(lines, '\\n')}
"""
ROW = "{id:<16}  {last_activity:<19}  {status:<10}  {requester:<11}  {channel:<11}  {text}"
HEADINGS = {"id": "ID", "last_activity": "LAST ACTIVITY (UTC)", "text": "FIRST WORDS"}
HEADINGS |= {name: name.upper() for name in ("status", "requester", "channel")}


def list_runs(wanted: Collection[Status], limit: int, json: bool) -> None:
    only_open = bool(wanted) and {Status.finished, Status.unreadable}.isdisjoint(wanted)
    with operator_store() as store:
        runs = (load(store, id) for id in _newest_first(store, only_open))
        matching = (run for run in runs if run.events and (not wanted or run.status in wanted))
        rows = [run.summary() for run in islice(matching, limit)]
    if json:
        print(as_json(rows))
        return
    show(ROW.format_map(HEADINGS) if rows else "No conversations.")
    for row in rows:
        text = f"(subagent) {row['text']}" if row["parent"] else row["text"]
        show(
            ROW.format_map(row | {"last_activity": row["last_activity"][:19].replace("T", " "), "text": text})
        )


def _newest_first(store: Store, only_open: bool) -> list[str]:
    page = store.redis.register_script(PAGE)
    names = [keys.journal(""), keys.lease("worker", ""), keys.due("worker")]
    times: dict[str, float] = {}
    cursor = None
    while cursor != b"0":
        cursor, lines = page(args=[cursor or 0, *names])
        for line in lines.decode().splitlines():
            at, ended, id = line.split(" ", 2)
            if not (only_open and ended == "1"):
                times[id] = float(at)
    return sorted(times, key=times.__getitem__, reverse=True)
