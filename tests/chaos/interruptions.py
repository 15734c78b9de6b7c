"""What people say while a request is under way."""

from nod_demo.model import Say
from tests.chaos.people import mention, say

STOPPED = "Stopped by"
ASIDE = "It is the one that is down."


def stop(case):
    mention(case, case.requester, "stop")


def steer_during(tool):
    def step(case):
        world, target = case.world, case.target(tool)
        world.wait(lambda: world.ran(target) or case.answered)
        say("and be gentle")(case)
        case.gate.close()

    return step


def ask_aside(case):
    say("why that one?")(case)
    case.world.wait(lambda: case.shows(ASIDE) or case.answered)


def answer_aside(_request):
    return Say(ASIDE)
