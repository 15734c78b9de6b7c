"""What conversations know of each other's calls: locks, and the same call made elsewhere."""

from collections.abc import Iterator, Sequence

from nod.conversation import events as e
from nod.conversation.alerts import grade_of
from nod.conversation.calls import Approval, Call
from nod.conversation.plans import Plan
from nod.conversation.state import State
from nod.conversation.values import CallRef, Guard
from nod.policy.misgivings import RECENT
from nod.policy.overtaken import LISTED, as_listed
from nod.store import keys, locks
from nod.store.connection import Store

SHOWN = 4
DELEGATE = "delegate"  # A subagent's plan may offer Undo too.
CHANGES_KEPT = 30 * 86400
QUEUED_FOR = 86400  # an approved call may wait this long behind others
LEAVES_QUEUE = e.Asked | e.Held | e.Stalled | e.Deferred | e.Started | e.Finished


def look_at(store: Store, guards: Sequence[Guard]) -> dict[Guard, str]:
    def read(guard: Guard) -> bytes:
        return locks.holder(store, guard.name) if guard.subject == "lock" else locks.waiters(store)

    found = {guard: read(guard) for guard in guards if guard.subject in ("lock", "waiters")}
    if plain := [guard for guard in guards if guard not in found]:
        found |= zip(plain, store.together(*map(keys.guarded, plain)), strict=True)
    return {
        guard: (b"\n".join(value) if isinstance(value, list) else value or b"").decode()
        for guard, value in found.items()
    }


def duplicates(store: Store, fingerprint: str) -> list[CallRef]:
    """The call's latest start, and a few of the places where it waits."""
    key = keys.same_call(fingerprint)
    stored = store.script("duplicates", {"key": key, "latest": keys.LATEST_START, "count": SHOWN})
    return sorted(
        map(CallRef.model_validate_json, set(stored)), key=lambda each: (each.at, each.conversation)
    )


def ref_changes(conversation: str, state: State, event: e.Event, now: float) -> Iterator[list[str]]:
    def call_ref(call: Call, status: str) -> str:
        place = state.under_way.instruction.place
        fields = {"conversation": conversation, "call": call.id, "tool": call.name, "place": place, "at": now}
        title = call.plan.title if call.plan and not call.plan.lone else ""
        fields |= {"status": status, "title": title, "grade": grade_of(state.under_way.alert)}
        return CallRef.model_validate(fields).model_dump_json()

    def changed(*subjects: str) -> Iterator[list[str]]:
        return (["STAMPED", "SETEX", keys.changed(subject), str(CHANGES_KEPT), ""] for subject in subjects)

    if isinstance(event, LEAVES_QUEUE) and state.calls[event.call].queued:
        yield locks.place_left(conversation)
    match event:
        case e.Asked():
            seconds = event.terms.expires + event.terms.start_within + QUEUED_FOR
            for call, key in asked_about(state.calls[event.call], state.calls[event.call].plan, event):
                yield ["HSET", key, f"{conversation}:{event.id}", call_ref(call, "waiting")]
                yield ["KEEP_FOR", key, str(int(seconds))]
        case e.Started():
            call = state.calls[event.call]
            for lock in event.permit.locks if event.permit else ():
                yield ["SET", keys.lock(lock), call_ref(call, "started")]
            if event.fingerprint:
                if state.undo_offers or state.parent or DELEGATE in state.sources:
                    yield from changed(f"thread:{state.home(conversation)}")
                latest = keys.latest_calls(call.name)
                yield ["STAMPED", "LPUSH", latest, as_listed(conversation, call)]
                yield ["LTRIM", latest, "0", str(LISTED - 1)]
                yield [
                    "HSET",
                    keys.same_call(event.fingerprint),
                    keys.LATEST_START,
                    call_ref(call, "started"),
                ]
                yield ["KEEP_FOR", keys.same_call(event.fingerprint), str(RECENT)]
        case e.Finished():
            call = state.calls[event.call]
            yield from changed(*(f"lock:{lock}" for lock in call.locks if not event.read_only))
            for lock in call.locks:  # after an unknown outcome, a change may still be running
                unknown = event.outcome == "unknown" and not event.read_only
                yield (
                    locks.kept(lock, conversation, call_ref(call, "unknown"))
                    if unknown
                    else locks.freed(lock, conversation)
                )
        case e.Released():
            yield ["DEL", keys.lock(event.lock)]


def no_longer_waiting(conversation: str, card: Approval) -> Iterator[list[str]]:
    for _, key in asked_about(card.call, card.plan, card.asked):
        yield ["HDEL", key, f"{conversation}:{card.asked.id}"]


def asked_about(call: Call, plan: Plan | None, asked: e.Card) -> Iterator[tuple[Call, str]]:
    if not plan:
        yield call, keys.same_call(asked.definition.fingerprint(asked.arguments))
        return
    tools, asking = (
        {each.spec.name: each for each in asked.step_tools},
        {each.call for each in asked.steps if each.asks},
    )
    for step in plan.steps:
        if step.id in asking:
            yield step, keys.same_call(tools[step.name].fingerprint(step.arguments))
