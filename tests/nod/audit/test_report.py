"""The report on trails that are hard to make live."""

import json

from nod.audit.chain import Entry
from nod.audit.report import Amount, report_on
from nod.audit.runs import Trail
from nod.config.schema import Price

UNKNOWN = Amount(None, complete=False)
ASKED = {"kind": "request", "channel": "C1", "format": 3}
REPLY = {"kind": "usage", "model": "big", "replies": 1, "input": 1_000_000, "output": 100_000}


def report(*records, **prices):
    """Each record comes a second after the one before it."""
    trail = Trail(lambda trigger: trigger == "nightly")
    for second, record in enumerate(records, 1):
        text = record if isinstance(record, str) else json.dumps({"conversation": "a"} | record)
        trail.read(Entry(b"%d000-0" % second, text.encode(), None))
    return report_on(trail.runs, {name: Price(**each) for name, each in prices.items()}, trail.unreadable)


def test_cached_input_has_its_own_price():
    cached = REPLY | {"cache_read": 800_000, "cache_write": 100_000}
    plain = {"input": 10, "output": 50}
    assert report(ASKED, cached, big=plain).total.cost == Amount(15, True)
    assert report(ASKED, cached, big=plain | {"cache_read": 1, "cache_write": 12.5}).total.cost.value == 8.05
    assert report(ASKED, cached, big={"input": 0, "output": 0}).total.cost.in_words(2) == "0.00"


def test_what_is_not_known_is_never_zero():
    price, small = (
        {"input": 10, "output": 50},
        {"kind": "usage", "model": "small", "replies": 1, "uncounted": 1},
    )
    assert report(ASKED, REPLY).total.cost == UNKNOWN
    uncounted = report(ASKED, small, small=price).total
    assert (uncounted.tokens, uncounted.cost) == (UNKNOWN, UNKNOWN)
    mixed = report(ASKED, REPLY, small, "not JSON", {"kind": "verdict"}, big=price)
    assert mixed.total.in_words()["Cost"] == "at least 15.00" and mixed.models["small"].cost == UNKNOWN
    assert len(mixed.gaps) == 3 and mixed.gaps[2].startswith("2 record(s) cannot be read")


def test_a_run_from_before_the_period_still_has_its_tokens_counted():
    found = report(REPLY | {"thread": "https://slack.com/archives/C2/p1"}, REPLY | {"conversation": "b"})
    assert list(found.channels) == ["C2", "unknown"] and found.total.tokens == Amount(2_200_000, True)


def test_a_tick_is_no_incident_and_a_fix_that_was_undone_is_no_fix():
    alert = {"kind": "trigger", "origin": "trigger:pages", "channel": "C1", "alerts": ["Down"], "format": 3}
    plan = {"tool": "restart_pooler", "call": "3.0", "approval": "x", "runbook": "restart_pooler"}
    undo = {"conversation": "u", "parent": "a", "tool": "undo_plan", "call": "1.0"}
    fixed = (
        alert,
        {"kind": "joined", "alerts": ["Slow", "Down"]},
        plan | {"kind": "verdict", "verdict": "ask", "plan": True},
        plan | {"kind": "vote", "decision": "approve"},
        plan | {"kind": "vote", "decision": "approve", "approves": True},
        plan | {"kind": "start", "approved_by": ["U1", "U2"], "plan": True},
        plan | {"kind": "outcome", "outcome": "ok", "verified": True},
        alert | {"conversation": "b", "scheduled": True},
        {"conversation": "c", "kind": "trigger", "origin": "trigger:nightly"},
    )
    found = report(*fixed)
    own = found.runbooks["restart_pooler"]
    assert (own.time_to_card.median, own.waiting_for_people.total, own.time_to_verified_fix.median) == (
        2,
        2,
        6,
    )
    assert found.total.incidents == 1 and [each.incidents for each in found.noisiest_alerts] == [1, 1]
    tapped = (
        plan | {"kind": "undo", "decision": "undo"},
        undo | {"kind": "start", "plan": True, "arguments": {"title": "Undo: it"}},
    )
    assert report(*fixed, *tapped).total.plans_undone == 0
    step = undo | {"kind": "outcome", "outcome": "ok", "call": "2.0", "step_of": "1.0"}
    total = report(*fixed, *tapped, step).total
    assert (total.plans_run, total.plans_undone, total.plans_verified.value) == (1, 1, 0)
