"""Each row is a turn, what happens to it, and the step that the real loop must take next."""

import pytest

from nod.conversation.calls import MOVES, IllegalMove, Status
from nod.conversation.events import Started
from nod.store import journal


@pytest.mark.parametrize(
    ("turn", "story", "step"),
    [
        ("read free", "", "start read:rule free:rule"),
        ("read one free two", "", "ask one two"),
        ("read one free", "work", "start read:rule"),
        ("one free", "work", "wait 100"),
        ("one free", "work, ana approve", "start one:votes"),
        ("one", "work, dan approve", "wait 100"),
        ("two", "work, ana approve, ana approve", "wait 100"),
        ("two", "work, ana approve, ben approve", "start two:votes"),
        ("one", "work, ana deny", "denied"),
        ("one free", "work, ana deny, work", "withdrawn"),
        ("one", "work, after 100", "expired"),
        ("one", "work, ana approve, after 50", "ask one"),
        ("one", "work, ana approve, deploy", "ask one"),
        ("one", "work, old worker", "wait 100"),
        ("one", "work, old worker, ana deny", "denied"),
        ("one", "work, old worker, ana edit", "deferred"),
        ("one", "work, old worker, ana approve, work", "wait 0.5"),
        ("one", "work, old worker, ana approve, work, after 20", "ask one"),
        ("one", "work, old worker, ana approve, freeze, work, after 60", "wait 2"),
        ("one", "work, ana edit", "edited"),
        ("one", "work, ana edit, work, work", "start one:votes"),
        ("others", "work, ana edit, work, work", "wait 100"),
        ("urgent", "work", "wait 30"),
        ("urgent", "work, after 30", "escalated"),
        ("one", "work, ana approve, unverified", "wait"),
        ("one", "work, ana approve, stop", "withdrawn"),
        ("banned", "", "denied"),
        ("invented", "", "invalid"),
        ("free", "freeze", "held"),
        ("free", "freeze, work", "wait 2"),
        ("read free", "freeze", "start read:rule"),
        ("free", "work, crash", "unknown"),
        ("read", "work, crash", "start read:rule"),
        ("read", "work, crash, work, crash, work, crash", "unknown"),
        ("free one", "work, work, fail", "withdrawn"),
        ("read one", "work, work, fail", "wait 100"),
        ("delegate delegate", "work, work", "start delegate:rule"),
        ("delegate free", "work, work", "wait"),
        ("free", "work, work", "replied"),
        ("free one", "work, ana approve, work, after 90, work", "start one:votes"),
        ("free one", "work, ana approve, work, after 90, work, after 50", "ask one"),
    ],
)
def test_the_next_step(new_story, turn, story, step):
    assert new_story().tell(turn, story).work() == step


@pytest.mark.parametrize(
    "story", ["work", "work, ana deny", "work, ana edit", "work, ana approve, work, work"]
)
def test_a_start_from_the_wrong_status_cannot_be_folded(new_story, story):
    told = new_story().tell("one", story)
    fold = journal.read(told.nod.store, told.ids["main"])
    with pytest.raises(IllegalMove):
        fold.apply(Started(call=told.last("main", "asked")["call"]))
    assert MOVES.keys() == set(Status)


@pytest.mark.parametrize(
    ("turn", "story", "step"),
    [
        ("free", "after 290", "start free:rule"),
        ("free", "after 310", "reverifying"),
        ("free", "after 310, work", "wait 10"),
        ("free", "after 310, work, after 10", "stalled"),
        ("free", "after 310, work, after 10, work", "wait"),
        ("free", "after 310, work, after 10, work, verify", "start free:rule"),
        ("free", "after 310, work, verify", "start free:rule"),
        ("read", "after 310, dan loses access, work, verify", "denied"),
        ("one", "work, dan loses access, ana approve", "denied"),
        ("plan free one", "work, ana approve, work, ok, dan loses access, ben review", "start one:plan"),
    ],
)
def test_a_requester_is_verified_again_after_a_wait(new_story, turn, story, step):
    assert new_story().tell(turn, story).work() == step


@pytest.mark.parametrize(
    "story",
    [
        "work, work, child: calls free, after 310, dan loses access",
        "dan loses access, after 290, work, work, child: calls free, after 20",
        "work, dan loses access, ben speaks, work, child: calls free",
    ],
)
def test_a_subagent_does_not_outlive_its_requesters_access(new_story, story):
    told = new_story().tell("delegate", f"{story}, child: work, child: verify")
    assert told.work("child") == "denied"


@pytest.mark.parametrize("user", ["dan", "ben"])
def test_a_subagent_runs_on_the_word_of_all_who_made_or_steered_its_request(new_story, user):
    story = "ok, ben speaks, calls delegate, work, work, child: calls free, after 310"
    told = new_story().tell("read", f"{story}, {user} loses access, child: work, child: verify")
    assert told.work("child") == "denied"


def test_an_old_side_question_does_not_outlive_its_askers_access(new_story):
    story = "one waits longer, work, ben speaks, work, after 310, ben loses access, ana approve, ok"
    assert new_story().tell("one", f"{story}, calls free, work, verify").work() == "denied"


def test_a_subagent_stops_once_a_message_shows_that_its_requester_lost_access(new_story):
    story = "work, work, child: calls free, after 1, dan loses access, ben speaks, child: work, child: verify"
    assert new_story().tell("delegate", story).work("child") == "denied"
