"""What conversations know of each other's calls: locks, and the same call made elsewhere."""

from collections.abc import Iterator, Sequence

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.plans import Plan
from nod.conversation.state import State
from nod.conversation.values import CallRef, Guard
from nod.store import keys
from nod.store.connection import Store

RECENT = 3600  # a start is worth mentioning for this long
SHOWN = 4
CHANGES_KEPT = 30 * 86400
QUEUED_FOR = 86400  # an approved call may wait this long behind others


def look_at(store: Store, guards: Sequence[Guard]) -> dict[Guard, str]:
    found = store.together(*map(keys.guarded, guards))
    return {guard: (value or b"").decode() for guard, value in zip(guards, found, strict=True)}


def duplicates(store: Store, fingerprint: str) -> list[CallRef]:
    """The call's latest start, and a few of the places where it waits."""
    key = keys.same_call(fingerprint)
    stored = store.script("duplicates", {"key": key, "latest": keys.LATEST_START, "count": SHOWN})
    return sorted(map(CallRef.model_validate_json, set(stored)), key=lambda each: each.at)


def ref_changes(conversation: str, state: State, event: e.Event, now: float) -> Iterator[list[str]]:
    def call_ref(call: Call, status: str) -> str:
        place = state.under_way.instruction.place
        fields = {"conversation": conversation, "call": call.id, "tool": call.name, "place": place, "at": now}
        return CallRef.model_validate(
            fields | {"status": status, "title": call.plan.title if call.plan and not call.plan.lone else ""}
        ).model_dump_json()

    def changed(*subjects: str) -> Iterator[list[str]]:
        return (["SET", keys.changed(subject), repr(now), "EX", str(CHANGES_KEPT)] for subject in subjects)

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
                yield from changed(f"tool:{call.name}", *[f"thread:{conversation}"] * bool(state.undo_offers))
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
            for key in map(keys.lock, call.locks):  # after an unknown outcome, it may still be running
                yield ["SET", key, call_ref(call, "unknown")] if event.outcome == "unknown" else ["DEL", key]
        case e.Released():
            yield ["DEL", keys.lock(event.lock)]


def abandon_locks(store: Store, conversation: str) -> None:
    """The conversation will never end its calls, so its locks become ones that an approver can release."""
    for key in store.redis.scan_iter(keys.lock("*"), count=1000):
        holder = (stored := store.command("GET", key)) and CallRef.model_validate_json(stored)
        if holder and holder.conversation == conversation and holder.status == "started":
            store.command("SET", key, holder.model_copy(update={"status": "unknown"}).model_dump_json())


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
