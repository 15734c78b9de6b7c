"""A run that waits for a person's answer or for a timer."""

import re
import time
from datetime import datetime

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report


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
    thread.reply_plainly(CARL, "the blue one")
    assert "the blue one" in thread.sees("Got ").shown


def test_one_reply_answers_one_question_and_a_script_gets_its_words(world):
    thread = world.ask(
        calls(("python", {"code": "[ask_person(question=q) for q in ('First?', 'Second?')]"})), report
    )
    for question, answer in (("First?", "blue"), ("Second?", "green")):
        thread.sees(question)
        thread.reply_plainly(CARL, answer)
    thread.sees('["Carl replied: blue", "Carl replied: green"]')


def test_a_requesters_message_ends_a_wait_and_holds_back_the_calls_behind_it(world):
    waiting = calls(("wait_and_resume", {"seconds": 600}), ("notify", "later"), text="Waiting.")
    thread = world.ask(waiting, lambda request: Say(f"Heard: {request.latest}"))
    thread.sees("Waiting.")
    world.settle()
    thread.say("roll it back now")
    assert "roll it back now" in thread.sees("Heard").shown
    assert ["cut short" in thread.requests[1].results[0], world.ran("later")] == [True, []]


def test_a_bystanders_question_does_not_end_a_wait(world):
    thread = world.ask(
        calls(("wait_and_resume", {"seconds": 600}), text="Waiting."), Say("Not yet."), user=ANA
    )
    thread.sees("Waiting.")
    thread.say("any news?")
    thread.sees("Not yet.")
    world.settle()
    assert [each["kind"] for each in thread.audit].count("outcome") == 0


def test_a_question_beside_a_card_is_answered_with_reads_alone_and_the_card_stays(world):
    looking = calls(("get_status", "beside"), ("notify", "beside"), ("drain", "beside"))
    thread = world.ask(calls(("restart", "beside")), looking, report)
    thread.card()
    thread.say("what is the error rate now?")
    assert thread.sees("Results: beside is up").shown.count("allowed and read-only") == 1
    assert (world.ran("beside"), len(thread.cards)) == (["get_status"], 1)
    thread.tap()
    until(lambda: world.ran("beside")[:2] == ["get_status", "restart"])  # the script then goes on


def test_words_beside_a_wait_are_posted_once_and_the_wake_up_tells_the_time(world):
    pause = ("wait_and_resume", {"seconds": 0.2})
    thread = world.ask(calls(pause, pause, text="I will look again shortly."), report)
    told = re.search(r"It is now (.+?) UTC", thread.sees("The time has passed").shown)[1]
    assert abs(datetime.fromisoformat(f"{told}Z").timestamp() - time.time()) < 60
    assert [post.shown for post in thread.posts[:-1]] == ["I will look again shortly."]
