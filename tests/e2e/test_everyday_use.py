"""Slack as people use it: follow-ups, links, slips of the finger, and refusals."""

import pytest

from bot.near_misses import usage_for
from bot.slack.frontend import HELP
from nod.errors import InvalidArguments
from nod_demo.model import Say
from nod_demo.slack import Error
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, GUEST, ONCALL, OUTSIDER, calls, report
from workers.tools.arguments import check_arguments

CONFIG = f"""
[[rules]]
tool = "notify"
when = '"thread" in sources && "get_status" in sources'
action = "deny"

[[rules]]
tool = "drain"
action = "ask"
self_approve = false

[[rules]]
tool = "wipe"
when = '"{ONCALL}" in groups'
action = "ask"
"""
STAFF = [ANA, BEN, CARL]


def heard(thread):
    return "\n".join(until(lambda: thread.requests)[0].texts)


def privately(world, channel, user):
    return until(lambda: [m for m in world.slack.messages(channel) if m.only_for == user])[-1]


def test_the_next_direct_message_follows_on_and_rules_know_what_it_leans_on(world):
    world.slack.add_user(user := "U0FOLLOW1", "Fay")
    channel = world.slack.dm(user)
    world.slack.say(world.slack.bot_user_id, channel, "A copy of a card from a private channel")
    first = world.ask(calls(("get_status", "dm")), Say("Payments owns it."), user=user, channel=channel)
    first.sees("Payments owns it.")
    assert "Material" not in heard(first)
    second = world.ask(
        calls(("notify", "dm")), report, text="and how do I reach them?", user=user, channel=channel
    )
    second.sees("Denied by rule 1")
    assert "> Payments owns it." in heard(second)
    assert "A copy of a card" not in heard(second)
    assert "Payments" not in heard(world.ask(Say("No."), user=user))
    third = world.thread(Say("By phone."), channel=channel)
    world.slack.command(user, channel, f"and at night? {third.tag}")
    assert "> Payments owns it." in heard(third)


@pytest.mark.parametrize(
    ("source", "here", "read"),
    [
        ({"members": [DORA]}, {"members": STAFF}, True),
        ({"members": [DORA]}, {"members": [*STAFF, GUEST]}, False),
        ({"members": [GUEST]}, {"members": [*STAFF, GUEST]}, True),
        ({"members": [OUTSIDER]}, {"members": [*STAFF, OUTSIDER]}, False),
        ({"members": STAFF, "private": True}, {"members": STAFF}, False),
        ({"members": STAFF, "private": True}, {"members": STAFF, "private": True}, True),
        ({"members": [CARL], "private": True}, {"members": STAFF, "private": True}, False),
        ({"members": STAFF, "private": True}, "direct", True),
        ({"members": [ANA], "private": True}, "direct", False),
    ],
)
def test_a_pasted_link_is_read_only_if_everyone_here_could_read_it(world, source, here, read):
    slack, there = world.slack, world.channel(**source)
    root = slack.say(DORA, there, "The disk filled up")
    reply = slack.say(DORA, there, f"because of {there.lower()}-logs", thread_ts=root.ts)
    link = f"<https://x.slack.com/archives/{there}/p{reply.ts.replace('.', '')}?thread_ts={root.ts}&amp;cid={there}>"
    channel = slack.dm(CARL) if here == "direct" else world.channel(**here)
    text = heard(world.ask(Say("Done."), text=f"sum up {link}", channel=channel))
    assert (f"{there.lower()}-logs" in text, "was not read" in text) == (read, not read)


def test_the_search_finds_what_people_wrote_in_nods_thread(world):
    first = world.ask(Say("It is up."), channel=world.channel())
    first.sees("It is up.")
    first.reply_plainly(DORA, "the cause was a stale <certificate> &amp; a retry")
    found = world.ask(calls(("search_history", {"query": "stale"})), report, channel=first.channel)
    found.sees("wrote: the cause was a stale <certificate> & a retry")
    world.ask(calls(("search_history", {"query": "stale"})), report).sees("Nothing found")


def test_the_model_is_told_the_channel_and_the_time_zone(world):
    world.slack.add_user(user := "U0TOKYO01", "Taro").timezone = "Asia/Tokyo"
    thread = world.ask(Say("Hello."), user=user)
    assert f'"#{thread.channel.lower()}"' in heard(thread)
    assert "zone Asia/Tokyo" in heard(thread)


@pytest.mark.parametrize(
    ("words", "slash", "meant"),
    [
        ("please freeze", True, "freeze"),
        ("Please freeze now!", False, "freeze"),
        ("freez for the outage", True, "freeze"),
        ("unfreez", True, "unfreeze"),
        ("pendng", True, "pending"),
        ("list my schedules", True, "schedules"),
        ("run", True, "run"),
        ("rnu restart name=api", True, "run"),
        ("report 1w", True, "report"),
        ("report for the last 7 days", True, "report"),
        ("pending cards", True, "pending"),
        ("hlep", True, "help"),
        ("un-freeze", False, "unfreeze"),
        ("run name=api", True, "run"),
        ("run restart name=api", True, None),
        ("report on the disks", True, None),
        ("help me find the leak", True, None),
        ("stop the api", True, None),
        ("top", True, None),
        ("run list", True, None),
        ("freeze the queue of the billing service", False, None),
        ("freeze?", False, None),
        ("memory usage on db1", True, None),
        ("run the tests", True, None),
        ("free disk space on db1", True, None),
        ("hello", True, None),
    ],
)
def test_near_misses(words, slash, meant):
    usage = usage_for(words, HELP, slash)
    assert f"Did you mean `/nod {meant}`?" in usage if meant else not usage


def test_a_near_miss_gets_the_usage_and_never_reaches_the_model(world):
    channel = world.channel()
    world.settle()
    asked = len(world.model.requests)
    world.slack.command(ANA, channel, "please freeze")
    assert "Nothing was frozen" in privately(world, channel, ANA).shown
    world.slack.command(CARL, channel, "run restrat name=api")
    until(lambda: any("Did you mean restart?" in m.shown for m in world.slack.messages(channel)))
    assert len(world.model.requests) == asked


def test_a_polite_stop_stops(world):
    thread = world.ask(calls(("restart", "polite")), report)
    thread.card()
    thread.say("stop, please")
    thread.sees("Stopped by Carl")


def test_the_tools_are_listed_by_what_this_person_may_do(world):
    channel = world.channel()
    for user in (CARL, BEN):
        world.slack.command(user, channel, "tools")
    carls, bens = (privately(world, channel, user).shown for user in (CARL, BEN))
    assert "`wipe`" in carls.partition("Denied to you here")[2]
    assert "Denied" not in bens and "`wipe`" in bens.partition("Ask for approval")[2]
    assert "`get_status`" in bens.partition("Ask for approval")[0]


@pytest.mark.slow
@pytest.mark.parametrize("code", ["accesslimited", "missing_scope", "ekm_access_denied"])
def test_a_card_comes_once_a_refusal_is_cured(world, code):
    refused = []

    def refuse(method, args):
        refused.extend([args] * args.get("text", "").startswith("Approve?"))
        return Error(code) if method == "chat.postMessage" else None

    world.slack.intercept = refuse
    thread = world.ask(calls(("restart", code)), report)
    until(lambda: refused[1:])
    world.slack.intercept = None
    thread.tap()
    thread.sees("Results:")
    assert len(thread.cards) == 1


def test_a_private_note_is_seen_though_its_thread_has_no_replies(world):
    message = world.slack.say(DORA, channel := world.channel(), "An alert")
    world.slack.shortcut(GUEST, message, "ask_about_this")
    assert "not for guests" in privately(world, channel, GUEST).shown


def test_an_answer_with_many_headings_stays_markdown(world):
    answer = "\n\n".join(f"## Host {n}\n```\nup\n\nfine\n```\nAll well." for n in range(30))
    thread = world.ask(Say(answer))
    thread.sees("Host 29")
    blocks = [block for message in thread.posts for block in message.blocks]
    assert {block["type"] for block in blocks} == {"markdown"}
    assert "".join(block["text"] for block in blocks).replace("\n", "") == answer.replace("\n", "")


@pytest.mark.parametrize("label", ["Edit", "Deny with note"])
def test_a_non_approver_is_refused_before_they_type(world, label):
    thread = world.ask(calls(("restart", "typing")), report)
    thread.tap(label, user=CARL)
    assert "submit" not in world.slack.modal(CARL)
    thread.told(CARL, "You are not an approver")
    thread.tap(label, user=BEN)
    assert "submit" in world.slack.modal(BEN)


@pytest.mark.parametrize(("tool", "label"), [("restart", "Save and approve"), ("drain", "Save")])
def test_the_edit_button_promises_only_a_vote_that_it_gives(world, tool, label):
    thread = world.ask(calls((tool, "promise")), report)
    thread.tap("Edit")
    assert world.slack.modal(ANA)["submit"]["text"] == label


@pytest.mark.parametrize(
    ("schema", "value", "words"),
    [
        ({"type": "integer"}, "three", 'must be a whole number, not "three"'),
        ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, 1, "must be true or false or null, not 1"),
        ({"anyOf": [{"type": "integer", "maximum": 5}, {"type": "null"}]}, 9, "must be at most 5, but is 9"),
        ({"enum": ["a", None]}, "b", 'cannot be "b". Choose from "a", null'),
        ({"required": ["x"]}, {}, "is required, but was left out"),
        ({"properties": {"x": {}}, "additionalProperties": False}, {"y": 1}, "The names are: x"),
    ],
)
def test_validation_errors_are_in_plain_words(schema, value, words):
    with pytest.raises(InvalidArguments) as raised:
        check_arguments({"properties": {"n": schema}}, {"n": value})
    assert str(raised.value).startswith("n") and str(raised.value).endswith(words)
