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


def test_a_wait_holds_no_worker_and_questions_meanwhile_do_not_end_it(world):
    thread = world.ask(calls(("wait_and_resume", {"seconds": 600}), ("restart", "later")), Say("Not yet."))
    thread.card()
    thread.say("any news?")
    thread.sees("Not yet.")
    world.settle()
    assert [request.tools_allowed for request in thread.requests] == [True, False]
    assert "Approve" in thread.card().buttons


def test_words_beside_a_wait_are_posted_once_and_the_wake_up_tells_the_time(world):
    pause = ("wait_and_resume", {"seconds": 0.2})
    thread = world.ask(calls(pause, pause, text="I will look again shortly."), report)
    told = re.search(r"It is now (.+?) UTC", thread.sees("The time has passed").shown)[1]
    assert abs(datetime.fromisoformat(f"{told}Z").timestamp() - time.time()) < 60
    assert [post.shown for post in thread.posts[:-1]] == ["I will look again shortly."]
