"""What a release stored is finished by today's code just as that release would have finished it."""

import json
import re
import sys
from functools import cache

import pytest

from tests.format import stored
from tests.harness.world import World

# For each commit that has a sample, the types of event that it could store.
EVENTS = {
    "ebf5831": {
        *("received", "tapped", "said", "voted", "dismissed", "switched", "stopped", "chose", "posted"),
        *("redraw", "heard", "commanded", "replied", "aside", "retried", "compacted", "previewing"),
        *("previewed", "asked", "escalated", "edited", "held", "started", "paused", "objected"),
        *("announced", "suspended", "delegated", "returned", "finished", "ended"),
    },
}


@cache
def sample_of(commit):
    return json.loads((stored.FOLDER / f"{commit}.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module", params=EVENTS)
def opened(request, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the sample has a card of the shell tool, and bubblewrap needs Linux")
    sample = sample_of(request.param)
    with World(tmp_path_factory.mktemp("world"), sample["config"]) as world:
        yield stored.Opened(world, sample).finish()


@pytest.mark.parametrize("commit", EVENTS)
def test_the_sample_has_every_type_of_event(commit):
    commands = sample_of(commit)["redis"]
    events = [json.loads(words[2]) for words in commands if words[1].startswith("nod:journal:")]
    assert {event["type"] for event in events} == EVENTS[commit]


def each_scenario(opened, observe):
    return {name: observe(scenario) for name, scenario in opened.scenarios.items()}


def now_and_then(opened, aspect):
    now = each_scenario(opened, lambda scenario: opened.seen(scenario.name)[aspect])
    now = json.loads(re.sub(r" It is now [-\d :]+ UTC\.", "", json.dumps(now)))  # a wake-up tells the time
    return now, {name: seen[aspect] for name, seen in opened.sample["after"].items()}


def test_every_conversation_ends(opened):
    for name, scenario in opened.scenarios.items():
        assert scenario.ending in scenario.posts[-1].shown, name
        assert [m.shown for m in scenario.posts + scenario.progress if m.buttons] == [], name
    assert opened.client.keys("nod:waiting*") == []


@pytest.mark.parametrize("aspect", ["histories", "prompts"])
def test_the_model_is_sent_the_same(opened, aspect):
    now, then = now_and_then(opened, aspect)
    assert now == then


def test_no_card_is_asked_again_or_posted_twice(opened):
    expected = each_scenario(opened, lambda scenario: scenario.card_count)
    assert each_scenario(opened, lambda scenario: len(scenario.cards)) == expected


def test_no_old_message_is_posted_again_or_removed(opened):
    now, then = now_and_then(opened, "posted")
    assert now == then
    slack = opened.world.slack
    direct = [message for user in stored.PEOPLE for message in opened.new_messages(slack.dm(user))]
    assert len(direct) == 1  # that the freeze has ended
    gone = [message for message in opened.old_messages if not slack.find(message.channel, message.ts)]
    assert [message.shown for message in gone if message.buttons != ["Stop"]] == []


def test_nothing_runs_during_the_freeze_or_before_its_last_vote(opened):
    assert opened.ran_while_frozen == []
    now, then = now_and_then(opened, "ran_unaided")
    assert now == then


def test_each_tool_runs_exactly_once(opened):
    for name, scenario in opened.scenarios.items():
        assert (*opened.sample["before"][name]["ran"], *opened.seen(name)["ran"]) == scenario.runs, name


def test_the_hooks_are_told_each_thing_exactly_once(opened):
    """A later release may add keys."""
    now, then = now_and_then(opened, "told")
    for name in opened.scenarios:
        assert list(map(stored.subject, now[name])) == list(map(stored.subject, then[name])), name
        for details, expected in zip(now[name], then[name], strict=True):
            assert {key: details.get(key) for key in expected} == expected, name


def test_the_stored_events_are_left_as_they_were(opened):
    journals = stored.journals(opened.client)
    assert {id: journals[id][: len(old)] for id, old in opened.old_journals.items()} == opened.old_journals


def test_the_audit_trail_still_holds_its_head(opened):
    head = opened.sample["audit_head"]
    status, output = opened.world.nod("audit", "verify", "--head", head)
    assert status == 0, output
    assert head not in output  # it has grown from there
