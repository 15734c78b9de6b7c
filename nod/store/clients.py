"""What clients read: each call's status, and their tools.

A status is written in the same append as the event that changes it, so that a poll folds no journal.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import TypeAdapter

from nod.conversation import events as e
from nod.conversation.history import edits_of
from nod.conversation.state import State
from nod.conversation.status import WaitsFor, obstacle
from nod.conversation.values import Guard, ToolSpec
from nod.data import Data
from nod.store import keys
from nod.store.connection import Store

CallStatus = Literal["waiting", "approved", "running", e.Outcome]
SPECS = TypeAdapter(list[ToolSpec])


class ClientCallStatus(Data):
    client: str
    digest: str  # of the request's body
    run_by: str
    status: CallStatus
    result: str | None = None
    link: str | None = None
    waits_for: str = ""  # what keeps it from starting, apart from approval
    asked: bool = False
    nonce: str = ""
    claimed_at: float = 0
    started: bool = False
    unreplicated: bool = False  # its start is stored, but the client may not act on it yet
    told_to_start: bool = False  # This is kept only for a call with `withdraw_after`.
    reported: bool = False
    late: bool = False  # Its report came after "outcome unknown".
    withdraw_after: int = 0  # seconds for which its client may be silent, if there is a limit
    abandoned: bool = False
    changes: int = 0

    @property
    def withdrawable(self) -> bool:
        return self.status in ("waiting", "approved") and not self.started

    @property
    def start_is_unheard(self) -> bool:
        """Its start is stored, but no answer has yet let its client run it."""
        watched = self.run_by == "client" and self.withdraw_after > 0
        return watched and self.status == "running" and not self.told_to_start


def status_of(store: Store, id: str) -> ClientCallStatus | None:
    """A demoted primary may lag, so an absence is read again beside a write, which only the primary takes."""
    read = ["HGETALL", key := keys.call(id)]
    stored = store.command(*read) or store.together(["HDEL", key, ""], read)[1]
    fields = {name.decode(): value.decode() for name, value in stored.items()}
    return ClientCallStatus.model_validate(fields) if fields else None


def unchanged(id: str, known: ClientCallStatus | None) -> Guard:
    return Guard(subject="call", name=id, expected=str(known.changes) if known else "")


def replicated(id: str) -> list[str]:
    return ["HDEL", keys.call(id), "unreplicated"]


def told_to_start(id: str) -> list[list[str]]:
    return [["HSET", keys.call(id), "told_to_start", "True"], ["HINCRBY", keys.call(id), "changes", "1"]]


def status_changes(conversation: str, state: State, event: e.Event) -> Iterator[list[str]]:
    key = keys.call(conversation)
    if changed := changes(state, event):
        yield ["HSET", key, *(str(each) for field in changed.items() for each in field)]
        yield ["HINCRBY", key, "changes", "1"]
    if isinstance(event, e.Called):
        yield ["SADD", keys.owned_keys(conversation), key]


def changes(state: State, event: e.Event) -> dict[str, object]:
    match event:
        case e.Called(client=client):
            return {
                "client": client.name,
                "digest": event.digest,
                "run_by": client.run_by,
                "status": "waiting",
            }
        case e.Claimed():
            return {"nonce": event.nonce, "claimed_at": time.time()}
        case e.Reported():
            return {"status": event.outcome, "result": event.text, "reported": True}
        case e.Withdrawn():
            return {"status": "withdrawn", "result": event.text, "abandoned": event.abandoned}
        case _ if not state.client_call:
            return {}
        case e.Posted() if event.link:
            return {"link": event.link}
        case e.Asked() if state.calls[event.call].client_call:
            return {"status": "approved" if event.approved else "waiting", "asked": True, "waits_for": ""}
        case e.Voted() if event.approves and state.vote_in(event)[0].call.client_call:
            return {"status": "approved"}
        case e.OnHold() | e.HoldDecided():
            return {"waits_for": WaitsFor.DECISION if isinstance(event, e.OnHold) else ""}
        case e.Cleared():
            return {"status": "approved"}
        case e.Held() | e.Queued() | e.Stalled() | e.Deferred() if (
            call := state.calls[event.call]
        ).client_call:
            may_start = not (call.starts or isinstance(event, e.Deferred))
            return {"waits_for": obstacle(event)} | ({"status": "approved"} if may_start else {})
        case e.Started() if state.calls[event.call].client_call:
            return {"status": "running", "started": True, "waits_for": ""} | (
                {"unreplicated": True} if event.replicas else {}
            )
        case e.Finished() if (call := state.calls[event.call]).client_call:
            return {"status": event.outcome, "result": edits_of(call) + (event.whole or event.text)}
    return {}


def awaited(id: str, seconds: int) -> list[list[str]]:
    """Returns the commands that have a new call withdrawn once its client is silent for so long."""
    until = f"{time.time() + seconds:.3f}"
    return [["HSET", keys.call(id), "withdraw_after", str(seconds)], ["ZADD", keys.AWAITED, until, id]]


def still_awaited(store: Store, id: str, seconds: int) -> None:
    """Only some polls write, since each write waits for the disk."""
    now, until = time.time(), store.command("ZSCORE", keys.AWAITED, id)
    if until is not None and float(until) < now + seconds:
        store.command("ZADD", keys.AWAITED, "XX", now + seconds * 1.25, id)


def unawaited(store: Store) -> list[str]:
    found = store.command("ZRANGEBYSCORE", keys.AWAITED, "-inf", time.time(), "LIMIT", 0, 500)
    return [id.decode() for id in found]


def stop_watching(store: Store, id: str) -> None:
    store.command("ZREM", keys.AWAITED, id)


def reported_late(id: str) -> list[str]:
    return ["HSET", keys.call(id), "late", "True"]


def calls_this_minute(store: Store, client: str, now: float) -> int:
    """Count one more."""
    key = keys.calls_by(client, now)
    return int(store.together(["INCR", key], ["EXPIRE", key, 120])[0])


def publish_tools(store: Store, client: str, specs: Iterable[ToolSpec]) -> None:
    store.command("SET", keys.tools_of(client), SPECS.dump_json(list(specs)), "EX", 86400)


def published_tools(store: Store, client: str) -> list[ToolSpec] | None:
    stored = store.command("GET", keys.tools_of(client))
    return SPECS.validate_json(stored) if stored else None
