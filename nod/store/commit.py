"""The one way in which events are stored: with all their effects, and only while their guards hold."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from nod.conversation import events as e
from nod.conversation.state import State
from nod.conversation.values import Guard, Place, Side
from nod.data import Json
from nod.store import hearing, keys
from nod.store.connection import Store, new_id
from nod.store.effects import Command, effects_of, own_thread, relayed, sides_to_wake
from nod.store.journal import REMEMBER_ARRIVALS, wake_options

COUNTS_WAIT = 2  # seconds, so that one update shows many deliveries
REPLICA_TRIES = 5


class LeaseLost(BaseException):
    """Another process has the conversation now. It is not an Exception, so that nothing swallows it."""


class Holder(NamedTuple):
    """The process that commits under a lease."""

    side: Side
    state: State
    now: float
    fence: Json  # its lease, the commit's number and how far it has read


class Committed(NamedTuple):
    failed: Guard | None  # If one failed, nothing was stored.
    found: str  # what was there in place of what the guard expected
    snapshot: Any  # what a lease's holder plans by next
    replicated: bool


def commit(
    store: Store,
    events: Iterable[tuple[str, e.Event]],
    guards: Iterable[Guard] = (),
    commands: Iterable[Command] = (),
    holder: Holder | None = None,
) -> Committed:
    """Each event goes to the conversation that is named with it.

    Without a lease the state is unknown, so only events whose effects do not depend on it may be stored.
    """
    state, now = (holder.state, holder.now) if holder else (State(), time.time())
    own = [(conversation, e.masked(event)) for conversation, event in events]
    passed_on = [each for conversation, event in own for each in relayed(conversation, state, event)]
    guards = list(dict.fromkeys((*guards, *(each for pair in own for each in guards_of(state, *pair)))))
    entries = [
        entry(id, event, set(sides_to_wake(state, event, now)) - {holder and holder.side})
        for id, event in own
    ]
    entries += [entry(id, event, sides_to_wake(State(), event, now)) for id, event in passed_on]
    options = (holder.fence if holder else {}) | {
        "version": e.FORMAT_VERSION,
        "entries": entries,
        "guards": list(map(guard_option, guards)),
        "commands": [*(each for id, event in own for each in effects_of(id, state, event, now)), *commands],
    }
    encoded = [e.encode(event) for _, event in (*own, *passed_on)]
    replicas = max((event.replicas for _, event in own if isinstance(event, e.Started)), default=0)
    # Each try has the same number, so whichever Redis is primary stores it once.
    for _ in range(REPLICA_TRIES):
        answer, replicated = store.replicated(replicas, "commit", options, encoded)
        if not answer:
            raise LeaseLost
        if isinstance(answer, int):
            raise e.NewerFormat(answer)
        failed, found, woken, *snapshot = answer
        store.wake(woken)
        if replicated or failed:
            break
    return Committed(
        guards[failed - 1] if failed else None, found.decode(), next(iter(snapshot), None), replicated
    )


def guards_of(state: State, conversation: str, event: e.Event) -> Iterator[Guard]:
    """Yields what an event relies on by its nature, so that no caller can forget it."""
    match event:
        case e.Started(permit=permit) if permit:
            yield unchanged(conversation, state)
            yield from permit.guards
            if permit.until:
                yield Guard(subject="time", expected=str(permit.until))
        case e.Finished():
            yield from event.guards
        case e.Released():
            yield Guard(subject="lock", name=event.lock, expected=event.holder.model_dump_json())


def unchanged(conversation: str, state: State) -> Guard:
    return Guard(subject="journal", name=conversation, expected=str(state.length))


def guard_option(guard: Guard) -> Json:
    if guard.subject == "time":
        return {"before": float(guard.expected)}
    if guard.subject == "freeze":
        return {"freeze": [keys.FREEZE, keys.FREEZES_ASKED], "hearing": hearing.OPTIONS}
    return {"read": keys.guarded(guard), "expected": guard.expected}


def entry(conversation: str, event: e.Event, wake: Iterable[Side]) -> Json:
    """Any event but one that opens a conversation is dropped if that has been removed."""
    opens = isinstance(
        event,
        e.Received | e.Triggered | e.Skipped | e.Called | e.Delegated | e.SilenceRequested | e.TrustChanged,
    )
    counts = isinstance(event, e.Listed) or (isinstance(event, e.Updated) and not event.material)
    return wake_options(conversation, wake) | {
        "opens": opens or (isinstance(event, e.Listed) and bool(event.why)),
        "wake_in": COUNTS_WAIT if counts else 0,
    }


def receive(
    store: Store,
    event: e.Event,
    once: str,
    conversation: str = "",
    thread: Place | None = None,
    may_open: bool = True,
) -> str | None:
    """Commits an event from outside, unless one named `once` was stored before.

    It joins the named conversation, or else the thread's, which it may open if need be. Returns the
    conversation, or None if there is none.
    """
    owner = ""
    while True:
        target = conversation or owner or new_id()
        guards = [Guard(subject="seen", name=once, expected="0")]
        commands = [["SET", keys.seen(once), "", "EX", str(REMEMBER_ARRIVALS)]]
        if thread and thread.thread:
            guards.append(Guard(subject="thread", name=f"{thread.channel}:{thread.thread}", expected=owner))
            commands += own_thread(target, thread)
        if conversation or not may_open:
            guards.append(Guard(subject="exists", name=target, expected="1"))
        failed, owner, *_ = commit(store, [(target, event)], guards, commands)
        if not failed or failed.subject != "thread":
            return None if failed and failed.subject == "exists" else target
