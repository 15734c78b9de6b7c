"""Each runbook's record, and the uses of each limited rule. What is missing here grants nothing."""

from collections.abc import Collection, Iterator, Mapping

from nod.config.rules import MOST_USES
from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.state import State
from nod.conversation.values import Record
from nod.store import keys
from nod.store.connection import Store


def record_of(store: Store, runbook: str, version: str) -> Record:
    fixes = keys.fixes(runbook, version)
    (runs, streak), verified, latest = store.together(
        ["HMGET", keys.record(runbook), f"{version}:runs", f"{version}:streak"],
        ["ZCARD", fixes],
        ["ZRANGE", fixes, "-1", "-1"],
    )
    last_at = store.command("ZSCORE", fixes, latest[0]) if latest else 0
    return Record(runs=int(runs or 0), verified=verified, streak=int(streak or 0), last_at=last_at or 0)


def changes(conversation: str, state: State, event: e.Event, now: float) -> Iterator[list[str]]:
    if isinstance(event, e.Started) and event.permit:
        for each in (each for each in event.permit.allowances if each.uses):
            yield ["STAMPED", "LPUSH", keys.uses(each.name), ""]
            yield ["LTRIM", keys.uses(each.name), "0", str(MOST_USES)]
            yield ["KEEP_FOR", keys.uses(each.name), str(int(each.per) + 1)]
    if isinstance(event, e.Started | e.OnHold | e.Finished):
        yield from _recorded(conversation, state, state.calls[event.call], event, now)
    elif isinstance(event, e.UndoRequested):
        yield from _recorded(conversation, state, state.approvals[event.undoes].call, event, now)


def _recorded(conversation: str, state: State, call: Call, event: e.Event, now: float) -> Iterator[list[str]]:
    """Each count is kept under the file's version, so that no run speaks for another version."""
    if not ((plan := call.plan or call.of_plan) and (version := plan.planned.version)) or call.trial_of:
        return
    record, fixes, streak = keys.record(plan.runbook), keys.fixes(plan.runbook, version), f"{version}:streak"
    match event:
        case e.Finished() if call.of_plan and event.outcome != "ok":  # Its undos may yet wait for a card.
            yield ["HSET", record, streak, "0", "why", "a run did not succeed"]
        case _ if call.of_plan:
            return
        case e.Started():
            yield ["SADD", keys.RUNBOOKS, call.name]
            yield ["HSETNX", record, "version", version]
            yield ["HSET", record, "channel", state.under_way.instruction.place.channel]
            yield from [["HSET", record, "earn", str(event.earn)]] * bool(event.earn)
        case e.OnHold():
            yield ["HSET", record, streak, "0", "why", "a run went on hold"]
        case e.UndoRequested():
            yield ["ZREM", fixes, f"{conversation}:{call.id}"]
            yield ["HSET", record, streak, "0", "why", "someone tapped Undo"]
        case e.Finished() if event.verified and plan.planned.without_alert:
            return  # It did no harm, but nothing shows that it ends its alert.
        case e.Finished() if call.starts:
            yield ["HINCRBY", record, f"{version}:runs", "1"]
            if event.verified:
                yield ["ZADD", fixes, f"{now:.3f}", f"{conversation}:{call.id}"]
            if not event.verified:
                why = "a run was not verified" if event.outcome == "ok" else "a run did not succeed"
                yield ["HSET", record, streak, "0", "why", why]
            elif not (plan.hold or call.restored):
                yield ["HINCRBY", record, streak, "1"]


def fields_of(store: Store, runbook: str) -> dict[str, str]:
    return {
        name.decode(): value.decode()
        for name, value in store.command("HGETALL", keys.record(runbook)).items()
    }


def recorded(store: Store) -> list[str]:
    return sorted(name.decode() for name in store.command("SMEMBERS", keys.RUNBOOKS))


def note_versions(store: Store, versions: Mapping[str, str]) -> None:
    """A file that was edited or removed starts again with no record, even if it is later put back as it was."""
    for runbook in recorded(store):
        fields, version = fields_of(store, runbook), versions.get(runbook, "")
        if (old := fields.get("version", "")) != version:
            counts = [f"{each}:{count}" for each in (old, version) for count in ("runs", "streak")]
            why = "its file was edited" if version else "its file was removed"
            store.together(
                ["HDEL", keys.record(runbook), *counts],
                ["DEL", keys.fixes(runbook, old), keys.fixes(runbook, version)],
                ["HSET", keys.record(runbook), "version", version, "why", why],
            )


def after_restore(store: Store, now: float) -> None:
    """A backup knows neither the failures nor the uses that came after it."""
    store.command("SET", keys.RESTORED_AT, repr(now))
    for runbook in recorded(store):
        streaks = (name for name in fields_of(store, runbook) if name.endswith(":streak"))
        why = ("why", "Nod was restored from a backup")
        store.command("HSET", keys.record(runbook), *why, *(word for name in streaks for word in (name, "0")))


def restored_at(store: Store) -> float:
    return float(store.command("GET", keys.RESTORED_AT) or 0)


def news_in(runbook: str, fields: Mapping[str, str], earns: Collection[int]) -> tuple[int, str]:
    """Returns the present streak, and what its channel has yet to be told. Only `earn` makes it matter."""
    streak, told, earn = (
        int(fields.get(name, 0)) for name in (f"{fields.get('version')}:streak", "told", "earn")
    )
    if earn not in earns:
        return streak, ""
    if streak < told:
        lost = "is no longer trusted" if told >= earn else "starts its record again"
        return streak, (
            f"The runbook {runbook} {lost}, because {fields.get('why', 'its record was lost')}. "
            f"It asks until its last {earn} run(s) were verified."
        )
    earned = f"The runbook {runbook} has earned trust: its last {earn} run(s) were verified."
    return streak, f"{earned} Where the rules say so, it now runs with no card." * (told < earn <= streak)


def telling(runbook: str, streak: int) -> list[str]:
    return ["HSET", keys.record(runbook), "told", str(streak)]
