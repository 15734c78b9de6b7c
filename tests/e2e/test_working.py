"""A run as people live it: progress, stop, steering, side questions and waits."""

import re

import pytest

from nod_demo.model import Say, Stall
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, GUEST, calls, report

PASSWORD = "correct-horse-battery"
ENV = {"DEPLOY_PASSWORD": PASSWORD}
CONFIG = """
secrets.env = ["DEPLOY_PASSWORD"]

[tools.commands.get_forever]
description = "Runs until it is ended"
argv = ["sh", "-c", "touch began; sleep 60"]

[[rules]]
tool = "drain"
action = "ask"
self_approve = false
"""


def reply_plainly(thread, user, text):
    thread.slack.say(user, thread.channel, text, thread_ts=thread.root.ts)


def shows(thread, text):
    return until(lambda: next((message for message in thread.progress if text in message.shown), None))


def test_one_progress_message_shows_the_tool_and_the_stream_and_then_goes(world):
    streamed = Say(f"<!channel> https://x.test {PASSWORD} " + "and so on " * 40, pause=0.06)
    with world.holding("slow"):
        thread = world.ask(calls(("get_status", "slow")), streamed)
        progress = shows(thread, "get_status")
    assert shows(thread, "[secret] and so on") is progress
    answer = thread.sees("and so on")
    until(lambda: not thread.progress)
    assert (progress.pings, progress.unfurls) == (set(), False)
    assert re.search(
        r"Model [\d.]+ s · tools [\d.]+ s · waiting for people 0.0 s · [\d,]+ tokens$", answer.shown
    )
    assert "horse" not in str(world.slack.calls)


def test_an_answer_without_tools_has_no_cost_line(world):
    assert world.ask(Say("plain")).sees("plain").shown == "plain"


@pytest.mark.parametrize("word", ["stop", " STOP!! ", "Stop…"])
def test_stop_cuts_the_models_stream_and_the_thread_goes_on_later(world, word):
    thread = world.ask([Stall(60), Say("back again")])
    until(lambda: thread.requests)
    thread.say(word)
    thread.sees("Stopped by Carl")
    world.settle()
    assert thread.progress == []
    thread.say("carry on")
    thread.sees("back again")


def test_the_stop_button_ends_a_command_and_nothing_further_starts(world):
    thread = world.ask(
        calls(("get_forever", {}), ("restart", "stopped")), calls(("notify", "stopped")), report
    )
    late = world.slack.tap_payload(ANA, thread.card(), "Approve")
    until((world.folder / "began").exists)
    assert world.slack.tap(BEN, until(lambda: thread.progress)[0], "Stop").ok
    thread.sees("the command was killed")
    until(lambda: "Withdrawn" in thread.card().shown)
    assert world.slack.send(late).ok
    world.settle()
    assert (world.ran("stopped"), len(thread.requests)) == ([], 1)


def test_a_plain_reply_steers_only_from_the_requester_or_an_approver(world):
    with world.holding("steered"):
        thread = world.ask(calls(("get_status", "steered")), Say("done"), user=BEN)
        until(lambda: world.ran("steered"))
        for user, text in (
            (CARL, "from a colleague"),
            (GUEST, "from a guest"),
            (BEN, "only eu"),
            (ANA, "and us"),
        ):
            reply_plainly(thread, user, text)
        until(
            lambda: (
                "and us" in (last := world.redis.client.lindex(f"nod:journal:{thread.id}", -1))
                and '"said"' in last
            )
        )
    thread.sees("done")
    instructions = [text.splitlines()[-1].partition("UTC: ")[2] for text in thread.requests[-1].texts[1:]]
    assert instructions == ["only eu", "and us"]
    reply_plainly(thread, BEN, "thanks")
    world.settle()
    assert len(thread.requests) == 2


def test_a_question_while_a_card_waits_is_answered_and_changes_nothing(world):
    def second_turn(request):
        return report(request) if request.tools_allowed else Say("Because it is full.")

    thread = world.ask(calls(("drain", "asked")), second_turn)
    thread.card()
    reply_plainly(thread, ANA, "why that node?")
    thread.sees("Because it is full.")
    assert "Not run yet" in thread.requests[1].new_results[0]
    thread.tap(user=ANA)  # she did not become a requester
    thread.sees("drained asked")
    assert len(thread.cards) == 1
    assert re.search("why that node.*Because it is full", str(thread.requests[2].texts))


def test_a_question_with_choices_waits_across_a_restart(new_world):
    world = new_world().start()
    thread = world.ask(
        calls(("ask_person", {"question": "Which one?", "choices": ["eu", "us"]})), report, user=ANA
    )
    question = thread.sees("Which one?")
    world.settle()
    world.restart()
    assert world.slack.tap(CARL, question, "eu").ok
    thread.told(CARL, "Only the requester or an approver")
    assert world.slack.tap(ANA, question, "us").ok
    thread.sees("Results: Ana chose: us")
    until(lambda: question.buttons == [])


def test_a_question_can_be_answered_in_words(world):
    thread = world.ask(
        calls(("ask_person", {"question": "Which?"})), lambda request: Say(f"Got {request.latest}")
    )
    thread.sees("Which?")
    reply_plainly(thread, CARL, "the blue one")
    assert "the blue one" in thread.sees("Got ").shown


def test_a_wait_holds_no_worker_and_questions_meanwhile_do_not_end_it(world):
    world.ask(calls(("wait_and_resume", {"seconds": 0.5})), report).sees("The time has passed")
    thread = world.ask(calls(("wait_and_resume", {"seconds": 600}), ("restart", "later")), Say("Not yet."))
    thread.card()
    thread.say("any news?")
    thread.sees("Not yet.")
    world.settle()
    assert [request.tools_allowed for request in thread.requests] == [True, False]
    assert "Approve" in thread.card().buttons


def test_one_reply_answers_one_question_and_a_script_gets_its_words(world):
    thread = world.ask(
        calls(("python", {"code": "[ask_person(question=q) for q in ('First?', 'Second?')]"})), report
    )
    for question, answer in (("First?", "blue"), ("Second?", "green")):
        thread.sees(question)
        reply_plainly(thread, CARL, answer)
    thread.sees('["Carl replied: blue", "Carl replied: green"]')


def test_the_responses_provider_does_the_main_job(new_world):
    world = new_world(provider="openai-responses").start()
    thread = world.ask(Say(calls=calls(("restart", "api")).calls, thinking="it hangs"), report)
    thread.tap()
    thread.sees("Results: restarted api")
    assert "encrypted_content" in str(thread.requests[-1].body["input"])


def test_a_stop_outside_the_runs_thread_does_not_claim_to_have_stopped_it(world):
    thread = world.ask(calls(("restart", "elsewhere")), report)
    thread.card()
    stray = world.slack.say(CARL, thread.channel, f"<@{world.slack.bot_user_id}> stop")
    thread.told(CARL, "nothing was stopped")
    assert not any("Stopped by" in m.shown for m in world.slack.messages(thread.channel, stray.ts))
    assert "Approve" in thread.card().buttons
