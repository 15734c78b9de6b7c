"""What people see while a run is under way."""

import re
import time

import pytest

from bot.slack.delivery.progress import CROWD
from nod.store import keys
from nod.store.rates import FOLLOWED_WITHIN
from nod_demo.model import Say
from nod_demo.slack import Error, Throttle
from tests.harness.processes import until
from tests.harness.world import CARL, GUEST, calls

PASSWORD = "correct-horse-battery"
ENV = {"DEPLOY_PASSWORD": PASSWORD}
CONFIG = 'secrets.env = ["DEPLOY_PASSWORD"]\n'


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


def test_the_session_follows_the_run(world):
    def status():
        return world.slack.statuses.get((thread.channel, thread.root.ts), "active")

    with world.holding("status"):
        thread = world.ask(calls(("get_status", "status")), calls(("restart", "status")), Say("Fine."))
        until(lambda: status() == "processing")
    until(lambda: status() == "suspended")
    with world.holding("status"):
        thread.tap()
        until(lambda: status() == "processing")
        faults = [Throttle(1)]  # No post ends a session, so Nod must try again.
        world.slack.intercept = lambda _, args: (
            faults.pop() if faults and args.get("status") == "active" else None
        )
    until(lambda: status() == "active")
    assert not faults


def test_slacks_own_stop_button_stops_the_run(world):
    with world.holding("native"):
        thread = world.ask(calls(("get_status", "native")), calls(("notify", "native")))
        where = (thread.channel, thread.root.ts)
        until(lambda: world.ran("native") and where in world.slack.statuses)
        assert world.slack.stop_session(GUEST, *where).ok
        thread.told(GUEST, "not for guests")
        assert world.slack.stop_session(CARL, *where).ok
        thread.sees("Stopped by Carl")
    until(lambda: where not in world.slack.statuses)
    assert world.ran("native") == ["get_status"]


def test_a_workspace_without_sessions_loses_nothing(world):
    world.slack.intercept = lambda method, _: Error("feature_disabled") if "setStatus" in method else None
    with world.holding("no-status"):
        thread = world.ask(calls(("get_status", "no-status")), Say("Fine."))
        shows(thread, "get_status")
    thread.sees("Fine.")


def test_the_session_brings_no_warning_to_the_log(world):
    with world.holding("warning"):
        thread = world.ask(calls(("get_status", "warning")), Say("Fine."))
        shows(thread, "get_status")
    assert "agents.sessions.setStatus" in dict(world.slack.calls)
    assert "deprecated" not in world.logs


@pytest.mark.parametrize("line_offered", [True, False])
def test_in_a_crowd_a_run_still_says_that_it_is_under_way(new_world, line_offered):
    world = new_world().start()
    if not line_offered:
        world.slack.intercept = lambda method, _: Error("feature_disabled") if "setStatus" in method else None
    world.redis.client.zadd(
        keys.due("bot"), {f"other{n}": time.time() + FOLLOWED_WITHIN for n in range(CROWD + 1)}
    )
    with world.holding("crowd"):
        thread = world.ask(calls(("get_status", "crowd")), Say("Fine."))
        if line_offered:
            until(lambda: world.slack.statuses.get((thread.channel, thread.root.ts)))
        else:
            thread.told(CARL, "working on your request")
    thread.sees("Fine.")
    world.settle()
    methods = [method for method, _ in world.slack.calls]
    assert (methods.count("chat.postMessage"), methods.count("chat.postEphemeral")) == (1, not line_offered)
    assert not world.slack.statuses


def test_a_run_that_soon_waits_says_what_for(world):
    def once_the_line_shows(_):
        until(lambda: any(channel == where for where, _ in list(world.slack.statuses)) or thread.progress)
        return calls(("wait_and_resume", {"seconds": 3600}))

    channel = world.channel()
    thread = world.ask(once_the_line_shows, channel=channel)
    assert world.slack.tap(CARL, shows(thread, "Waiting until"), "Stop").ok
    until(lambda: not thread.progress)


def test_a_request_that_follows_a_stopped_one_does_not_seem_to_wait_for_ever(new_world):
    world = new_world().start()
    world.slack.intercept = lambda method, _: Error("feature_disabled") if "setStatus" in method else None
    world.workers[0].freeze()
    thread = world.ask(calls(("get_status", "second")), Say("Fine."))
    shows(thread, "Waiting for a free worker")
    thread.say("stop")
    until(lambda: not thread.progress)
    with world.holding("second"):
        thread.say(f"again {thread.tag}")  # the conversation has long been due, but this request is new
        until(lambda: thread.progress)
        world.workers[0].thaw()
        shows(thread, "get_status")
    thread.sees("Fine.")
