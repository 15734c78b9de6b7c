"""A Slack that throttles, fails, forgets to reply, or takes the channel away."""

import time

import pytest

from nod_demo.model import Say
from nod_demo.slack import DropReply, Error, Fail, Throttle
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report


def first_time(method, fault):
    """Plays the fault on the first attempt at each different call of the method."""
    seen = set()

    def intercept(name, arguments):
        call = (name, arguments.get("text"), arguments.get("user"))
        if name == method and call not in seen:
            seen.add(call)
            return fault
        return None

    return intercept


@pytest.mark.parametrize("fault", [DropReply(), Fail(503), Error("internal_error")], ids=repr)
@pytest.mark.parametrize("method", ["chat.postMessage", "chat.update", "users.info"])
def test_no_card_or_answer_is_lost_or_doubled(world, method, fault):
    world.slack.intercept = first_time(method, fault)
    thread = world.ask(calls(("restart", "api")), report)
    thread.tap()
    thread.sees("Results")
    world.settle()
    card, _answer = thread.posts
    assert "succeeded" in card.shown


def test_a_slash_commands_root_is_not_doubled_by_a_dropped_reply(world):
    world.slack.intercept = first_time("chat.postMessage", DropReply())
    thread = world.thread(Say("once"))
    world.slack.command(CARL, thread.channel, thread.tag)
    world.settle()
    root, answer = world.slack.messages(thread.channel)
    assert (answer.thread_ts, answer.shown) == (root.ts, "once")


def test_retry_after_holds_for_every_bot_and_for_that_method_alone(new_world):
    world = new_world().start(bots=2)
    threads = [world.ask(calls(("restart", "api")), report) for _ in range(4)]
    world.settle()
    updates = []

    def throttle_the_first_update(method, _):
        if method == "chat.update":
            updates.append(time.monotonic())
            return Throttle(600) if len(updates) == 1 else None
        return None

    world.slack.intercept = throttle_the_first_update
    for thread in threads:
        thread.tap()
        thread.sees("Results")
    assert len(updates) == 1
    assert 500 < world.redis.client.ttl("nod:throttle:chat.update") <= 600


def test_a_throttled_post_goes_out_after_the_wait(world):
    world.slack.intercept = first_time("chat.postMessage", Throttle(1))
    world.ask(Say("worth the wait")).sees("worth the wait")


def test_a_deleted_card_reaches_the_requester_and_still_works(world):
    thread = world.ask(calls(("restart", "deleted-card")), report, user=ANA)
    world.slack.delete(thread.card())
    card = world.direct(ANA, "deleted-card")
    assert "was deleted" in card.shown
    assert world.slack.tap(ANA, card, "Approve").ok
    thread.sees("restarted deleted-card")


@pytest.mark.parametrize(("attribute", "value"), [("archived", True), ("has_bot", False)])
def test_a_lost_channel_stalls_nothing_and_the_requester_is_told(world, attribute, value):
    with world.holding(attribute):
        thread = world.ask(calls(("notify", attribute)), report)
        until(lambda: world.ran(attribute))
        setattr(world.slack.channels[thread.channel], attribute, value)
    assert thread.channel in world.direct(CARL, f"notified {attribute}").shown
    world.settle()


def test_markdown_that_slack_refuses_is_sent_as_plain_text(world):
    def refuse_markdown(_, arguments):
        return Error("invalid_blocks") if "'markdown'" in str(arguments) else None

    world.slack.intercept = refuse_markdown
    assert world.ask(Say("# many headings")).sees("many headings").blocks[0]["type"] == "section"


def test_a_dead_socket_fails_the_health_check_and_reconnects(new_world):
    world = new_world(socket=True).start()
    assert world.healthy(world.bots[0])
    world.slack.intercept = lambda method, _: Fail() if method == "apps.connections.open" else None
    world.slack.drop_sockets()
    until(lambda: not world.healthy(world.bots[0]))
    world.slack.intercept = None
    until(lambda: world.healthy(world.bots[0]))
    world.ask(Say("back")).sees("back")
