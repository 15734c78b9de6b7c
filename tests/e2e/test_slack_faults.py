"""A Slack that throttles, fails, forgets to reply, or takes the channel away."""

import re
import time

import httpx
import pytest

from nod.config.environment import Environment
from nod.errors import SetupError
from nod_cli.doctor.slack import sign_in
from nod_demo.model import Say
from nod_demo.slack import DropReply, Error, Fail, Throttle
from tests.harness import alerts
from tests.harness.processes import free_port, until
from tests.harness.world import ANA, BEN, CARL, DORA, OUTSIDER, calls, report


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
    threads = [world.ask(calls(("restart", f"api{n}")), report) for n in range(4)]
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
    attempts = []

    def throttle_the_first_post(method, _):
        if method == "chat.postMessage":
            attempts.append(time.monotonic())
            return Throttle(2) if len(attempts) == 1 else None  # longer than any wait that Nod would choose
        return None

    world.slack.intercept = throttle_the_first_post
    world.ask(Say("worth the wait")).sees("worth the wait")
    assert attempts[1] - attempts[0] > 1.9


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


@pytest.mark.parametrize("code", ["org_login_required", "update_failed", "external_channel_migrating"])
def test_a_refusal_that_passes_leaves_the_card_where_it_is(world, code):
    thread = world.ask(calls(("restart", code)), report)
    card = thread.card()
    world.slack.intercept = first_time("chat.update", Error(code))
    thread.tap()
    until(lambda: "succeeded" in card.shown)
    assert not [each for each in world.slack.messages(world.slack.dm(CARL)) if code in each.shown]


def test_a_deleted_card_that_leaves_a_tombstone_comes_back(world):
    thread = world.ask(calls(("restart", "entombed")), report, channel=world.slack.dm(CARL))
    copy = world.direct(ANA, "entombed")
    world.slack.say(ANA, copy.channel, "help", thread_ts=copy.ts)
    world.settle()
    assert world.slack.delete(copy).ok
    assert world.slack.find(copy.channel, copy.ts).subtype == "tombstone"
    card = world.direct(ANA, "entombed")
    assert "was deleted" in card.shown
    world.slack.tap(ANA, card, "Approve")
    thread.sees("restarted entombed")


def too_long(_, arguments):
    return Error("msg_blocks_too_long") if "x" * 2100 in str(arguments.get("blocks")) else None


def test_a_card_that_slack_finds_too_long_is_cut_and_approved_from_its_review(world):
    world.slack.intercept = too_long
    name = "x" * 2200
    thread = world.ask(calls(("restart", name)), Say("Done."))
    assert thread.card().buttons == ["Review", "Deny"] and "are cut" in thread.card().shown
    thread.tap("Review")
    assert name in str(world.slack.modal(ANA))
    world.slack.submit(ANA)
    thread.sees("Done.")
    assert world.ran(name) == ["restart"]


def test_approvers_outside_a_public_channel_get_a_link(world):
    thread = world.ask(calls(("restart", "api")), report, channel=world.channel(members=[CARL, BEN]))
    link = thread.card().ts.replace(".", "")
    for user in (ANA, DORA):
        assert "needs your decision" in world.direct(user, link).shown
    world.settle()
    assert not [each for each in world.slack.messages(world.slack.dm(BEN)) if link in each.shown]
    assert "another organisation" not in thread.card().shown


def test_a_card_says_when_outsiders_can_read_it(world):
    assert "another organisation" in world.ask(calls(("restart", "api")), report).card().shown


def test_access_covers_group_messages_and_shared_channels(new_world):
    world = new_world("access.direct_messages = false\naccess.shared_channels = false\n").start()
    group, ours = world.channel(members=[ANA, CARL], private=True), world.channel(members=[ANA, CARL])
    world.slack.channels[group].is_mpim = True
    world.ask(Say("no"), channel=group).told(CARL, "direct messages")
    world.ask(Say("no")).told(CARL, "another organisation")
    world.ask(Say("yes"), channel=ours).sees("yes")
    world.slack.channels[ours].members.add(OUTSIDER)
    world.ask(Say("no"), channel=ours).told(CARL, "another organisation")
    world.slack.command(CARL, world.channel(members=[CARL], private=True, has_bot=False), "hello")
    world.direct(CARL, "cannot tell who is here")


def test_a_rotating_token_is_refused_by_the_bot_and_by_doctor(world):
    rotating = {"SLACK_BOT_TOKEN": "xoxe.xoxb-1-abc"}
    with pytest.raises(SetupError, match="rotating token"):
        sign_in(Environment.read(world.environment() | rotating))
    status, output = world.nod("bot", **rotating)
    assert status and "rotating token" in output


def test_an_answer_that_slack_finds_too_long_is_split_and_arrives_whole(world):
    throttles = [Throttle(1)]

    def intercept(method, arguments):
        blocks = str(arguments.get("blocks"))
        if method == "chat.postMessage" and len(blocks) > 2500:
            return Error("msg_blocks_too_long")
        return throttles.pop() if method == "chat.postMessage" and throttles and "w500" in blocks else None

    world.slack.intercept = intercept
    words = [f"w{n}" for n in range(1500)]
    thread = world.ask(Say(" ".join(words)))
    thread.sees(words[-1])
    world.settle()
    assert re.findall(r"\bw\d+", " ".join(post.shown for post in thread.posts)) == words
    assert throttles == []


@pytest.mark.slow
@pytest.mark.parametrize("socket", [False, True])
def test_a_bot_that_starts_while_slack_is_down_takes_alerts(new_world, socket):
    world = new_world(socket=socket, env={"PAGES_SECRET": alerts.SECRET})
    thread = world.thread(calls(("get_status", "dark")), report)
    world.configure(
        f'[triggers.pages]\nsource = "alertmanager"\nsecret_env = "PAGES_SECRET"\nchannel = "{thread.channel}"\n'
        'prompt = "Look"\n'
    )
    world.slack.intercept = lambda *_: Fail(503)
    world.start(bots=0)
    port = free_port()
    world.bots.append(bot := world.launch("bot", PORT=str(port)))
    bot.url = f"http://127.0.0.1:{port}"
    until(lambda: "waiting for Slack" in bot.output, 60)
    assert not world.healthy(bot)
    assert httpx.get(f"{bot.url}/readyz", trust_env=False).is_success
    assert alerts.deliver(world, alerts.group(thread.tag)).is_success
    until(lambda: world.ran("dark"))
    world.slack.intercept = None
    until(lambda: any("dark is up" in each.shown for each in world.slack.messages(thread.channel)), 60)
    until(lambda: world.healthy(bot))
