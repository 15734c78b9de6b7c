"""Whatever the order of messages, votes, stops, crashes and timers. The checks read the raw journal, not the fold."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.slack.views.card import card_blocks
from nod.conversation import events as e
from nod_demo.slack.block_kit import check_message
from tests.workers.agent.simulation import ACTIONS, APPROVERS, TERMS, Simulation

PEOPLE = st.sampled_from([*APPROVERS, "dan"])
TOOLS = st.sampled_from([*ACTIONS, *TERMS, *TERMS])
REPLIES = st.one_of(
    *[st.lists(st.tuples(TOOLS, st.integers(0, 2)), min_size=1, max_size=3)] * 4,
    st.sampled_from([[], "error", "failure"]),
)
WORK = st.tuples(st.just("work"), REPLIES, st.sampled_from(["ok", "ok", "failed"]), st.integers(1, 4))
TAP = st.tuples(
    st.just("tap"),
    PEOPLE,
    st.integers(1, 3),
    st.sampled_from(["approve"] * 5 + ["deny", "edit"]),
    st.sampled_from([5, 9]),
    st.booleans(),
)
OTHER = st.one_of(
    st.tuples(st.just("say"), PEOPLE, st.sampled_from(["do it", "do it", "stop"])),
    st.tuples(st.just("pass"), st.sampled_from([1, 29, 31, 60, 101])),
    st.tuples(st.sampled_from(["verify", "crash", "crash", "freeze", "deploy"])),
)
MOVES = st.lists(
    st.sampled_from([WORK, WORK, TAP, TAP, OTHER]).flatmap(lambda kind: kind), min_size=25, max_size=60
)


def play(moves):
    world = Simulation()
    world.receive("dan")
    world.verify()
    for kind, *details in moves:
        match kind:
            case "work":
                for _ in range(details[2]):
                    world.work(*details[:2])
            case "tap" if cards := list(world.state.approvals):
                user, back, action, number, promptly = details
                world.tap(user, cards[-min(back, len(cards))], action, {"n": number})
                while promptly and world.state.arrivals:
                    world.verify()
            case "say":
                world.receive(*details)
                world.verify()
            case "pass":
                world.now += details[0]
            case "verify":
                world.verify()
            case "crash":
                world.crash()
            case "freeze":
                world.frozen_by = "" if world.frozen_by else "ana"
            case "deploy":
                world.crash()
                world.version += "+"
        if world.state.request:  # the bot may draw a card in any state
            for call in world.state.request.turn:
                if call.approval:
                    check_message(card_blocks(call.approval, "0"))
    return world


def run_out(world):
    """Left alone, with only time passing, every conversation ends."""
    world.frozen_by = ""
    while world.state.arrivals:
        world.verify()
    for _ in range(300):
        if wait := world.work([], "ok"):
            if wait.until is None:
                return
            assert wait.until > world.now
            world.now = wait.until
    raise AssertionError("the conversation never came to rest")


def check_approved(journal, call, arguments, now):
    asked = [event for event in journal if isinstance(event, e.Asked) and event.call == call.id]
    card, terms = asked[-1], TERMS[call.name]
    assert card.arguments == arguments
    taps = {event.id: event for event in journal if isinstance(event, e.Tapped)}
    assert taps.keys() <= {event.of for event in journal if isinstance(event, e.Voted)}
    escalated = any(isinstance(event, e.Escalated) and event.approval == card.id for event in journal)
    deciders = {*terms.approvers, *(terms.escalate_to if escalated else ())}
    in_time = [tap for tap in taps.values() if tap.user in deciders and tap.at < card.at + terms.expires]
    votes = [tap for tap in in_time if tap.approval == card.id and tap.action == "approve"]
    if len(asked) > 1 and terms.self_approve:
        votes += [
            t for t in in_time if (t.approval, t.action, t.arguments) == (asked[-2].id, "edit", arguments)
        ]
    barred = set() if terms.self_approve else {edit.person.id for edit in call.edits}
    assert len({vote.user for vote in votes} - barred) >= terms.quorum
    ahead = [
        event.at
        for event in journal
        if isinstance(event, e.Finished) and event.call in {each.id for each in call.earlier}
    ]
    assert now < max(card.at, *ahead, *(vote.at for vote in votes)) + terms.start_within


@pytest.mark.parametrize("examples", [60, pytest.param(500, marks=pytest.mark.slow)])
def test_each_call_starts_at_most_once_and_never_without_its_approval(examples):
    seeded = settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    seeded(given(MOVES)(check_promise))()


def check_promise(moves):
    world = play(moves)
    run_out(world)

    for call, starts in Counter(call for call, *_ in world.executed).items():
        assert starts <= (3 if call.name == "read" else 1)
    for call, arguments, length, now, frozen_by in world.executed:
        journal = world.journal[:length]
        assert {start.permit.kind for start in call.starts} == {"votes" if call.name in TERMS else "rule"}
        assert ACTIONS[call.name] in ("allow", "ask")
        assert arguments != {"n": 9}
        assert call.name == "read" or not frozen_by
        if call.name in TERMS:
            check_approved(journal, call, arguments, now)
        replied = int(call.id.split(".")[0])
        begun = max(n for n, event in enumerate(journal[:replied]) if isinstance(event, e.Heard))
        assert not any(isinstance(event, e.Stopped) for event in journal[begun:])
        ended = {event.call: event for event in journal if isinstance(event, e.Finished)}
        for earlier in call.turn[: call.turn.index(call)]:
            if earlier.id in ended and call.name != "read":
                assert ended[earlier.id].outcome == "ok" or earlier.name == "read"
            elif earlier.id not in ended:
                assert TERMS.keys().isdisjoint({earlier.name, call.name})

    results = Counter(event.call for event in world.journal if isinstance(event, e.Finished))
    assert results == dict.fromkeys(world.state.calls, 1)
    assert (world.state.request, world.state.inbox) == (None, [])
