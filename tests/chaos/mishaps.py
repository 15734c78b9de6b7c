"""Faults of Slack and of the model."""

from nod_demo.model import Broken, HttpError
from nod_demo.slack import DropReply, Fail, Throttle
from tests.chaos.blows import weighted
from tests.harness.world import calls

# A throttle stops its method for every conversation, so a few go a long way.
SLACK_FAULTS = {None: 945, Throttle(1): 5, Fail(500): 25, DropReply(): 25}
MODEL_FAULTS = {None: 88, "overload": 6, "broken stream": 6}


def unreliable_slack(dice, tally):
    def intercept(method, _arguments):
        fault = None if method == "auth.test" else weighted(dice, SLACK_FAULTS)
        if fault:
            tally[f"Slack {type(fault).__name__}"] += 1
        return fault

    return intercept


def unreliable_model(case, dice, tally):
    """Spoil the first attempt at some turns. A broken stream holds a call that needs no approval."""
    replies = case.thread.replies
    for turn, reply in enumerate(replies):
        if fault := weighted(dice, MODEL_FAULTS):
            tally[f"model {fault}"] += 1
            broken = Broken(calls(("notify", case.target("broken"))))
            replies[turn] = [HttpError(529) if fault == "overload" else broken, reply]
