"""Who is served, and how a conversation starts and goes on."""

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import CARL, GUEST, OUTSIDER, ROBOT, calls, report


def test_a_mention_in_the_thread_goes_on_with_the_full_history(world):
    thread = world.ask(Say("first"), Say("second"), text="one")
    thread.sees("first")
    thread.say("two")
    thread.sees("second")
    request = thread.requests[-1]
    assert request.turns == 1
    assert "one" in request.texts[0]
    assert "Carl" in request.texts[1]
    assert request.texts[1].endswith("two")


def test_a_direct_message_needs_no_mention(world):
    thread = world.thread(Say("hello"), Say("again"), channel=world.slack.dm(CARL))
    thread.root = world.slack.say(CARL, thread.channel, thread.tag)
    thread.sees("hello")
    world.slack.say(CARL, thread.channel, "more", thread_ts=thread.root.ts)
    thread.sees("again")


def test_a_slash_command_starts_a_thread_that_can_be_continued(world):
    thread = world.thread(Say("answered"), Say("continued"))
    assert world.slack.command(CARL, thread.channel, f"check {thread.tag}", name="/ops").ok
    thread.root = until(lambda: world.slack.messages(thread.channel))[0]
    assert f"check {thread.tag}" in thread.root.shown
    thread.sees("answered")
    thread.say("and?")
    thread.sees("continued")


def test_a_slash_command_where_nod_is_no_member_is_answered_directly(world):
    thread = world.thread(Say("from afar"), channel=world.channel(has_bot=False))
    assert world.slack.command(CARL, thread.channel, thread.tag).ok
    root = world.direct(CARL, thread.tag)
    assert world.direct(CARL, "from afar").thread_ts == root.ts


def test_the_model_reads_what_was_typed(world):
    typed = "is db.example.com <ok> & https://x.test/?a=1&b=2 up"
    thread = world.ask(Say("yes"), text=world.slack.markup(typed + " @Ana"))
    thread.sees("yes")
    assert f"{typed} @Ana" in thread.requests[0].latest


def test_retries_doubles_and_edits_start_no_second_run(world):
    thread = world.ask(calls(("notify", "once")), report)
    assert world.slack.redeliver(thread.root).ok
    thread.sees("Results")
    assert world.slack.redeliver(thread.root).ok
    world.slack.edit(thread.root, thread.root.text + " please")
    world.settle()
    assert world.ran("once") == ["notify"]
    assert len(thread.requests) == 2


@pytest.mark.parametrize(("user", "reason"), [(GUEST, "guests"), (OUTSIDER, "organisation")])
def test_guests_and_outsiders_are_told_privately(world, user, reason):
    thread = world.ask(Say("never"), user=user)
    thread.told(user, reason)
    world.settle()
    assert (thread.requests, thread.posts) == ([], [])


def test_other_bots_are_ignored(world):
    thread = world.ask(Say("never"), user=ROBOT)
    world.settle()
    assert world.slack.messages(thread.channel) == [thread.root]


def test_only_the_bare_word_asks_for_help(world):
    thread = world.thread()
    world.slack.command(CARL, thread.channel, " Help ")
    thread.told(CARL, "Mention me")
    world.ask(Say("gladly"), text="help me with the disk").sees("gladly")
