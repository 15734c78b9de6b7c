"""`nod runs list` and `nod runs purge`."""

from collections.abc import Collection
from itertools import islice

from nod.errors import SetupError
from nod.store import keys
from nod.store.journal import Store
from nod.store.retention import purge
from nod_cli.runs.status import Status
from nod_cli.runs.stored import load, resolve
from nod_cli.store import operator_store
from nod_cli.terminal import as_json, show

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
