"""What a run has read goes wherever its words go."""

import pytest

from nod_demo.model import Say
from tests.e2e.test_schedules import backdate, roots, schedule
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report

CONFIG = """
[subagents.reader]
description = "Reads"
instructions = "Read."
tools = ["get_nodes", "restart"]

[[rules]]
tool = "notify"
when = '"get_nodes" in sources'
action = "deny"

[[rules]]
tool = "drain"
action = "ask"
channel = "C0APPROVE"

[[rules]]
tool = "restart"
when = 'args.name == "private"'
action = "ask"
channel = "C0PRIVATE"
"""


@pytest.mark.parametrize(("query", "runs"), [("ticket", []), ("absent", ["notify"])])
def test_a_search_brings_the_sources_of_the_threads_that_it_finds(world, query, runs):
    first = world.ask(calls(("get_nodes", "all")), Say("The ticket says to notify."))
    first.sees("The ticket says")
    world.settle()
    script = calls(("search_history", {"query": query})), calls(("notify", query)), report
    world.ask(*script, channel=first.channel).sees("Results:")
    assert world.ran(query) == runs


def test_each_run_of_a_schedule_has_the_sources_of_the_run_that_made_it(world):
    run = world.thread(calls(("notify", "nightly")), report)
    script = calls(("get_nodes", "all")), calls(schedule(f"Check {run.tag}")), report
    asked = world.thread(*script, channel=run.channel)
    asked.root = world.slack.say(ANA, run.channel, f"<@{world.slack.bot_user_id}> {asked.tag}")
    asked.tap()
    asked.sees("Results: Scheduled.")
    backdate(world, run.channel, 30)
    run.root = until(lambda: roots(world, run.channel))[0]
    until(lambda: run.cards or len(run.requests) > 1)
    assert not run.cards and world.ran("nightly") == []


def notify_about(world, other):
    link = f"https://example.slack.com/archives/{other.channel}/p{other.root.ts.replace('.', '')}"
    thread = world.ask(calls(("notify", other.tag)), report, text=link, channel=other.channel)
    return thread.sees("Results:").shown


def test_a_link_brings_what_was_read_for_a_side_question_while_a_card_waits(world):
    other = world.ask(calls(("restart", "waits")))
    other.card()
    other.replies[:] = [[calls(("get_nodes", "side")), Say("The ticket says")]]
    other.say("what does the ticket say?")
    other.sees("The ticket says")
    assert "Denied by rule 1" in notify_about(world, other)


def test_a_link_brings_what_a_subagent_at_work_has_read(world):
    child = world.thread(calls(("get_nodes", "all")), calls(("restart", "n2"), text="The ticket says"))
    other = world.ask(calls(("delegate", {"role": "reader", "task": child.tag})))
    other.card()
    assert "Denied by rule 1" in notify_about(world, other)


def test_a_card_in_the_approvals_channel_brings_the_sources_of_its_run(world):
    world.slack.add_channel("C0APPROVE", "approvals", members=[ANA, CARL])
    world.ask(calls(("get_nodes", "all")), calls(("drain", "n2"), text="The ticket says"))
    under = world.thread(calls(("notify", "under")), report, channel="C0APPROVE")
    under.root = until(lambda: world.slack.messages("C0APPROVE"))[0]
    linked = notify_about(world, under)
    under.say(under.tag)
    assert ["Denied by rule 1" in each for each in (linked, under.sees("Results:").shown)] == [True, True]


@pytest.mark.parametrize("mention_follows", [True, False])
def test_a_forwarded_answer_brings_its_sources_though_its_thread_is_not_read(world, mention_follows):
    first = world.ask(calls(("get_nodes", "all")), Say("The ticket says"), channel=world.slack.dm(CARL))
    answer = first.sees("The ticket says")
    link = f"https://example.slack.com/archives/{first.channel}/p{answer.ts.replace('.', '')}"
    forward = {"is_share": True, "text": answer.shown, "from_url": f"{link}?thread_ts={first.root.ts}"}
    thread = world.thread(calls(("notify", "forwarded")), report)
    words = "fyi" if mention_follows else f"<@{world.slack.bot_user_id}> {thread.tag}"
    thread.root = world.slack.say(CARL, thread.channel, words, attachments=[forward])
    if mention_follows:
        thread.say(thread.tag)
    assert "Denied by rule 1" in thread.sees("Results:").shown


def notify_about_forward(world, message, channel, author):
    link = f"https://example.slack.com/archives/{channel}/p{message.ts.replace('.', '')}"
    forward = {"is_share": True, "author_id": author, "text": "The ticket says", "from_url": link}
    thread = world.thread(calls(("notify", "forward")), report)
    words = f"<@{world.slack.bot_user_id}> {thread.tag}"
    thread.root = world.slack.say(CARL, thread.channel, words, attachments=[forward])
    return thread.sees("Results:").shown


def test_a_forwarded_card_brings_its_sources_though_it_stands_outside_its_thread(world):
    world.slack.add_channel("C0PRIVATE", "private", members=[ANA], private=True)
    world.ask(calls(("get_nodes", "all")), calls(("restart", "private")))
    card = until(lambda: world.slack.messages("C0PRIVATE"))[0]
    until(lambda: world.redis.client.exists(f"nod:run-shown:C0PRIVATE:{card.ts}"))
    assert "Denied by rule 1" in notify_about_forward(world, card, "C0PRIVATE", world.slack.bot_user_id)


@pytest.mark.slow
def test_a_condition_on_sources_fails_once_a_removed_conversation_is_quoted(world):
    other = world.ask(
        calls(("get_nodes", "all")), Say("The ticket says"), channel=world.slack.dm(ANA), user=ANA
    )
    old = world.ask(calls(("get_nodes", "all")), Say("The ticket says"))
    for each in (other, old):
        each.sees("The ticket says")
        world.settle()
        assert world.nod("runs", "purge", each.id)[0] == 0
    unknown = "Nod no longer knows"
    assert unknown in notify_about(world, old)
    assert unknown in notify_about_forward(world, other.root, other.channel, world.slack.bot_user_id)
    assert "notified" in notify_about_forward(world, other.root, other.channel, ANA)
    old.replies[:] = [calls(("notify", "again")), report]
    old.say(old.tag)
    assert unknown in old.sees("Results:").shown
