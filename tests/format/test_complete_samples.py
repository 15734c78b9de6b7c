"""What a release stored is finished by today's code just as that release would have finished it."""

import json
import re
import sys

import pytest

from nod.conversation.events import FORMAT_VERSION
from tests.format import stored
from tests.format.stored import format_of, sample_of
from tests.format.write import EVENT_TYPES
from tests.harness.world import World

# The types of event that the first two releases could store. A later sample lists its own.
EVENTS = {
    "ebf5831": {
        *("received", "tapped", "said", "voted", "dismissed", "switched", "stopped", "chose", "posted"),
        *("redraw", "heard", "commanded", "replied", "aside", "retried", "compacted", "previewing"),
        *("previewed", "asked", "escalated", "edited", "held", "started", "paused", "objected"),
        *("announced", "suspended", "delegated", "returned", "finished", "ended"),
    },
}
EVENTS["951fd85e"] = EVENTS["ebf5831"] | {
    *("triggered", "repeated", "resolved", "listed", "investigated", "called", "cleared", "claimed"),
    *("reported", "withdrawn", "planned", "checked", "requested", "covered", "revoked", "lapsed"),
    *("acknowledged", "queued", "released", "deferred", "stalled", "restored", "removed", "reviewed"),
    "consulted",
}
OPENINGS = [pytest.param(each, marks=() if each in EVENTS else pytest.mark.slow) for each in stored.COMMITS]


@pytest.fixture(scope="module", params=OPENINGS)
def opened(request, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the sample has a card of the shell tool, and bubblewrap needs Linux")
    sample = sample_of(request.param)
    with World(tmp_path_factory.mktemp("world"), sample["config"]) as world:
        yield stored.Opened(world, sample).finish()


@pytest.mark.parametrize("commit", stored.COMMITS)
def test_the_sample_has_every_type_of_event(commit):
    sample = sample_of(commit)
    events = [json.loads(words[2]) for words in sample["redis"] if words[1].startswith("nod:journal:")]
    listed = EVENT_TYPES if format_of(sample) == FORMAT_VERSION else sample.get("event_types")
    assert {event["type"] for event in events} == set(listed or EVENTS[commit])


def each_scenario(opened, observe):
    return {name: observe(scenario) for name, scenario in opened.scenarios.items()}


def now_and_then(opened, aspect):
    names = [name for name, scenario in opened.scenarios.items() if scenario.as_released]
    now = {name: opened.seen(name)[aspect] for name in names}
    then = {name: opened.sample["after"][name][aspect] for name in names}
    return steady(opened, now), steady(opened, then)


def steady(opened, seen):
    """A wake-up tells the time, an alert's run hears of the others, and a new call or conversation has a random id."""
    old = str(opened.old_journals)
    text = re.sub(r" It is now [-\d :]+ UTC\.", "", json.dumps(seen))
    # A message that is read today says where it was written.
    text = re.sub(r"\[Setting: [^]]*\]\\n\\n", "", text)
    text = re.sub(r"\\n\\n\[Material: what else is going on.*?\[End of the material.]", "", text)
    text = re.sub(r"[-\d]{10}T[\d:.]+\+00:00", "(a silence's end)", text)
    ids = r'toolu_\w+|(?<="conversation": ")\w+'
    return json.loads(re.sub(ids, lambda id: id[0] if id[0] in old else "(new)", text))


def test_every_conversation_ends(opened):
    left = {}
    for name, scenario in opened.scenarios.items():
        assert scenario.has_ended(), name
        messages = opened.messages(scenario.channel)
        buttons = [button for message in messages if not message.only_for for button in message.buttons]
        # These came with format 3, so a scenario has them or not by its sample.
        left[name] = set(buttons) - {"Right", "Wrong", "Silence", "Save as runbook"}
    assert left == each_scenario(opened, lambda scenario: set(scenario.buttons_left))
    assert opened.client.keys("nod:waiting*") + opened.client.keys("nod:lock:*") == []


@pytest.mark.parametrize("aspect", ["histories", "prompts"])
def test_the_model_is_sent_the_same(opened, aspect):
    now, then = now_and_then(opened, aspect)
    assert now == then


def test_no_card_is_asked_again_or_posted_twice(opened):
    expected = each_scenario(opened, lambda scenario: scenario.card_count)
    assert each_scenario(opened, lambda scenario: len(scenario.cards) if scenario.root else 0) == expected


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
    for name in now:
        told, released = (sorted(each[name], key=stored.subject) for each in (now, then))
        assert list(map(stored.subject, told)) == list(map(stored.subject, released)), name
        for details, expected in zip(told, released, strict=True):
            assert {key: details.get(key) for key in expected} == expected, name


def test_the_stored_events_are_left_as_they_were(opened):
    journals = stored.journals(opened.client)
    assert {id: journals[id][: len(old)] for id, old in opened.old_journals.items()} == opened.old_journals


def test_the_audit_trail_still_holds_its_head(opened):
    head = opened.sample["audit_head"]
    status, output = opened.world.nod("audit", "verify", "--head", head)
    assert status == 0, output
    assert head not in output  # it has grown from there


def test_the_report_reads_old_records_and_invents_nothing(opened):
    status, output = opened.world.nod("report", "--since", "2000-01-01", "--json")
    assert status == 0, output
    report = json.loads(output)
    total, triggers = report["total"], report["triggers"]
    assert total["cards_approved"] > total["cards_denied"] > 0 and total["waiting_for_people"]["total"] > 0
    if opened.format >= 3:
        return
    assert not total["tokens"]["complete"] and total["cost"]["value"] is None
    assert all("earlier release" in gap or "no [prices]" in gap for gap in report["gaps"])
    if triggers:  # Format 1 had neither triggers nor plans.
        assert (total["plans_run"], total["plans_undone"], total["plans_verified"]["value"]) == (6, 3, None)
        assert all(bool(each["incidents"]) != name.startswith("chat-") for name, each in triggers.items())
