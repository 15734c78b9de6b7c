"""The counts that no mutation raises can rise too."""

from bot.demo.slack import Fail
from tests.chaos.case import Case
from tests.chaos.verdict import judge
from tests.harness.processes import until


def test_a_call_that_nobody_approved_is_counted(world):
    world.configure('[[rules]]\ntool = "restart"\naction = "allow"\n')
    world.start()
    case = Case(world, "approve").begin()
    until(lambda: case.answered)
    assert len(judge(world, patience=0).findings["unapproved"]) == 1


def test_an_acknowledged_request_and_vote_that_come_to_nothing_are_counted(world):
    world.start()
    world.slack.intercept = lambda method, _: Fail() if method == "usergroups.users.list" else None
    voted = Case(world, "approve").begin()
    until(lambda: voted.votes)
    world.kill(world.workers[0])
    asked = Case(world, "chat").begin()
    until(lambda: asked.requests)
    findings = judge(world, patience=0).findings
    assert (len(findings["lost"]), len(findings["stuck"])) == (2, 2)
