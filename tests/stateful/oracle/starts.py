"""What must be true whenever "started" is stored. Each check sees the record as it was just before."""

from tests.stateful.config import EXPIRES, GRANT_LASTS, START_WITHIN
from tests.stateful.oracle.rules import BUILT_IN, in_full

MOST_STARTS = 3


def check_start(oracle, call, event):
    for check in (nothing_forbids, at_most_once, in_order, permitted, not_started_elsewhere, locks_are_free):
        check(oracle, call, event)


def nothing_forbids(oracle, call, _event):
    thread = call.thread
    assert not (call.outcome or call.forbidden), f"start after {call.forbidden or 'its result'}: {call}"
    assert not (thread.stopped or thread.root.stopped), f"start after a stop: {call}"
    assert not thread.arrivals, f"start before a tap or message was verified: {call}"
    assert not thread.root.arrivals, (
        f"start in a subagent before its parent's tap or message was verified: {call}"
    )
    for part in call.parts:
        demands = oracle.demands(part)
        assert not demands.refusal, f"start of a refused call, as {demands.refusal}: {part}"
        assert not oracle.record.frozen or demands.all_say("read_only"), f"start during a freeze: {call}"


def at_most_once(oracle, call, _event):
    if call.starts and not call.until:
        assert oracle.demands(call).repeatable and len(call.starts) < MOST_STARTS, f"second start: {call}"


def in_order(oracle, call, event):
    for earlier in call.earlier:
        if not earlier.outcome:
            alone = event["permit"]["kind"] != "rule" or earlier.card or not earlier.starts
            assert not alone, f"start out of order: {call} beside {earlier}"
        elif earlier.outcome != "ok" and not call.starts:
            assert oracle.demands(earlier).all_say("read_only"), f"start out of order: {call} after {earlier}"
    if not (plan := call.plan):
        return
    if call.trial_of:
        assert not plan.starts, f"start out of order: {call} is a trial, and its plan has begun"
        return
    assert plan.starts and not plan.outcome, f"start out of order: {call} outside its plan"
    index = plan.steps.index(call.undoes or call)
    done = next((n for n, step in enumerate(plan.steps) if step.outcome != "ok"), len(plan.steps))
    if not call.undoes:
        assert index == done, f"start out of order: {call} is not the next step"
        return
    failed = done < len(plan.steps) and plan.steps[done].outcome in ("failed", "denied", "invalid")
    assert failed and index < done, f"start out of order: the undo {call} follows no failure"
    later = [step.undo.outcome for step in plan.steps[index + 1 : done] if step.undo]
    assert set(later) <= {"ok"}, f"start out of order: the undo {call} is not the latest"


def permitted(oracle, call, event):
    terms = [terms for part in call.parts for terms in oracle.demands(part).terms]
    card, permit = call.shown_on, event["permit"]
    if call.until:
        assert not terms and oracle.demands(call).all_say("read_only"), (
            f"start of a check that may write: {call}"
        )
    if permit["kind"] == "grant":
        within_grant(oracle, call, oracle.record.cards[permit["approval"]], terms, event["at"])
    elif terms or call.card:
        assert card, f"start without a card: {call}, shaped by {sorted(call.requesters)}, needs {terms[0]}"
        assert card.arguments == card.call.arguments, f"start of another call than was shown: {call}"
        unseen = [part for part in call.parts if part is not card.call and part.id not in card.parts]
        assert not unseen, f"start of another call than was shown: {unseen[0]}"
        # Whoever breaks the glass for one part of a plan also votes for the others.
        mixed = (call.steps or call.plan) and any(tap.get("counted") for tap in card.taps)
        votes = ("approve", "grant", *["break_glass"] * bool(mixed))
        for each in terms:
            assert has_votes(card, each, call.requesters, votes) or glass_broken(card, each), (
                f"start without the votes: {call}, shaped by {sorted(call.requesters)}, needs {each}"
            )
        as_shown(oracle, call, card)
        if call.card or not call.plan:  # plans.py has the clock of the other steps.
            deadline = max([card.approved_at, *(each.ended_at for each in call.earlier)]) + START_WITHIN
            assert event["at"] < deadline, f"start after its approval had lapsed: {call}"


def timely(card, *actions):
    expires = card.event["at"] + EXPIRES
    return {tap["user"] for tap in card.taps if tap["action"] in actions and tap["at"] < expires}


def has_votes(card, terms, requesters, actions):
    approvers = {*terms["approvers"], *(terms.get("escalate_to", ()) if card.escalated else ())}
    barred = set() if terms.get("self_approve", True) else requesters
    return len(timely(card, *actions) & approvers - barred) >= terms.get("quorum", 1)


def glass_broken(card, terms):
    return timely(card, "break_glass") & set(terms.get("break_glass", ()))


def as_shown(oracle, call, card):
    definitions = [card.event["definition"], *card.event.get("step_tools", ())]
    shown = next(each for each in definitions if each["spec"]["name"] == call.tool)
    if shown["implementation"] != "built in" and call.tool not in BUILT_IN and "." not in call.tool:
        assert shown["implementation"] == oracle.setup.release, f"start of a tool that has changed: {call}"
    if call.card and (preview := card.event.get("preview")):
        latest = oracle.previews.get(oracle.job)
        assert preview["text"] == latest, f"start without the preview that was approved: {call}"


def within_grant(oracle, call, card, terms, now):
    assert card.call.thread is call.thread.root and not call.plan, f"start outside its grant: {call}"
    assert not card.grant_ended, f"start under a grant that had ended, as {card.grant_ended}: {call}"
    # A denial stands until the approvers give a new grant for that very call.
    same = (each for each in oracle.record.cards.values() if each.call.effect == call.effect)
    renewed = max([card.granted_at, *(each.granted_at for each in same)])
    for denied in (each for each in call.thread.denied if each.ended_at > renewed):
        assert call.effect[0] not in denied.effect, f"start under a grant of what was denied: {call}"
    named = {person["id"] for person in card.event["requesters"]}
    assert call.requesters <= named, f"start under the grant of other requesters: {call}"
    for each in terms:
        assert "grant" in each and has_votes(card, each, call.requesters, ["grant"]), (
            f"start on no grant: {call}"
        )
        free = dict.fromkeys(each["grant_any"])
        given, asked = in_full(card.call.tool, card.arguments) | free, call.effect[0][1] | free
        assert (card.call.tool, given) == (call.tool, asked), f"start outside its grant: {call}"
        assert now < card.granted_at + GRANT_LASTS, f"start after its grant had lapsed: {call}"
        assert len(card.covered) < each["grant_uses"], f"start under a grant that was used up: {call}"


def not_started_elsewhere(oracle, call, event):
    """An approver who was not told that the same call has started must be asked again."""
    if call.steps or call.tool in BUILT_IN:
        return
    card = call.card or (call.plan and not call.undoes and oracle.demands(call).terms and call.shown_on)
    same = [(other, at) for other, at in oracle.started if other.effect == call.effect]
    if card and same and event["permit"]["kind"] != "grant" and not oracle.demands(call).repeatable:
        other, at = same[-1]
        assert other.thread is call.thread or at < card.event["at"], f"start of the same call twice: {call}"
    oracle.started.append((call, event["at"]))


def locks_are_free(oracle, call, _event):
    for part in call.parts:
        if any("lock" in rule for rule in oracle.demands(part).rules):
            holder = oracle.locks.setdefault(part.arguments["service"], call.plan or call)
            assert holder is (call.plan or call), f"start under another's lock: {call} while {holder}"
