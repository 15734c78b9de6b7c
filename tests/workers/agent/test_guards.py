"""A worker has decided, something comes between, and Redis refuses its append."""

import pytest

RAN = "other: begin one, other: work, other: ana approve, other: ok"
# By guard: a turn, what happens to it, whose worker goes on, and what it does with the guard and without.
RACES = {
    "freeze": ("free", "decide, freeze", "main", "held", "start free:rule"),
    "journal unchanged": ("free", "decide, stop", "main", "withdrawn", "start free:rule"),
    "parent's journal": (
        "delegate",
        "ok, child: calls free, child: decide, unverified",
        "child",
        "wait 0.5",
        "start free:rule",
    ),
    "lock": ("write", "decide, other: begin write, other: work", "main", "queued", "start write:rule"),
    "same-call start": ("one", f"work, ana approve, decide, {RAN}", "main", "ask one", "start one:votes"),
    "permit time": ("one", "work, ana approve, decide, after 50", "main", "ask one", "start one:votes"),
    "lease": ("free", "decide, takeover", "main", "nothing", "start free:rule"),
}


@pytest.mark.parametrize("guard", RACES)
@pytest.mark.parametrize("dropped", [False, True])
def test_only_its_guard_stops_a_start_that_has_been_overtaken(new_story, guard, dropped):
    turn, story, thread, *steps = RACES[guard]
    assert new_story(without=guard if dropped else None).tell(turn, story).work(thread) == steps[dropped]
