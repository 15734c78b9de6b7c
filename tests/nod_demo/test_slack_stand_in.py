import threading
import time

import pytest
from slack_bolt import App, BoltRequest
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError

from nod_demo.http_server import HttpServer, Response
from nod_demo.slack import DropReply, Error, Fail, Slack, Throttle


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **options):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **options}}


def literal(text):
    code = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [code]}


BUTTON = {"type": "button", "text": plain("Review"), "action_id": "review", "value": "7"}
CARD = [{"type": "actions", "elements": [BUTTON]}]
REASON = {"type": "plain_text_input", "action_id": "text", "initial_value": "because"}
MODAL = {
    "type": "modal",
    "callback_id": "form",
    "title": plain("Review"),
    "submit": plain("Approve"),
    "blocks": [{"type": "input", "block_id": "why", "label": plain("Why"), "element": REASON}],
}


def wait_for(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def error_of(call, **args):
    with pytest.raises(SlackApiError) as caught:
        call(**args)
    return caught.value.response["error"]


@pytest.fixture
def slack():
    with Slack() as slack:
        slack.add_user("U1", "Ada")
        slack.add_channel("C1", "ops", members=["U1"])
        yield slack


@pytest.fixture
def client(slack):
    return WebClient(slack.bot_token, base_url=slack.api_url, retry_handlers=[])


@pytest.fixture(params=["socket", "http"])
def app(request, slack, client):
    app = App(client=client, signing_secret=slack.signing_secret, process_before_response=True)
    if request.param == "socket":
        handler = SocketModeHandler(app, slack.app_token, ping_interval=1)
        handler.connect()
        wait_for(lambda: slack.connected)
        yield app
        # Closing waits out the client's polling threads.
        handler.client.auto_reconnect_enabled = False
        threading.Thread(target=handler.close, daemon=True).start()
        return

    def answer(incoming):
        reply = app.dispatch(BoltRequest(body=incoming.body.decode(), headers=dict(incoming.headers)))
        return Response(reply.status, reply.headers["content-type"][0], reply.body.encode())

    server = HttpServer(0, answer)
    server.start()
    slack.request_url = f"{server.url}/slack/events"
    yield app
    server.stop()


def test_events_arrive_as_slack_sends_them(slack, app):
    seen = []

    @app.event("app_mention")
    @app.event("message")
    def record(body, event, request):
        retry = request.headers.get("x-slack-retry-num", ["0"])[0]
        seen.append((event.get("subtype", event["type"]), body["event_id"], str(retry)))

    message = slack.say("U1", "C1", slack.markup("@Nod hello"))
    assert message.acked
    assert slack.redeliver(message).ok
    slack.edit(message, slack.markup("@Nod bye"))
    slack.delete(message)
    slack.say("U1", slack.dm("U1"), slack.markup("@Nod psst"))

    kinds, ids, retries = zip(*seen, strict=True)
    assert kinds[:4] == ("app_mention", "message") * 2
    assert kinds[4:] == ("message_changed", "app_mention", "message_deleted", "message")
    assert ids[:2] == ids[2:4] and ids[0] != ids[1]
    assert retries[:4] == ("0", "0", "1", "1")


def test_command_then_tap_then_modal(slack, app):
    @app.command("/nod")
    def command(ack, say):
        say(text="card", blocks=CARD)
        ack("on it")

    @app.action("review")
    def review(ack, body, client, respond):
        client.views_open(trigger_id=body["trigger_id"], view=MODAL)
        respond(text="opened", replace_original=False)
        ack()

    @app.view("form")
    def form(ack, view):
        if view["state"]["values"]["why"]["text"]["value"] == "because":
            return ack()
        return ack(response_action="errors", errors={"why": "No"})

    assert slack.command("U1", "C1", "go").ok
    card = slack.messages("C1")[0]
    assert slack.tap("U1", card, "Review").ok
    assert [(each.text, each.only_for) for each in slack.messages("C1")[1:]] == [
        ("on it", "U1"),
        ("opened", "U1"),
    ]
    assert slack.submit("U1", {"why": "dunno"}).body["errors"] == {"why": "No"}
    assert slack.submit("U1").ok
    assert slack.modal("U1") is None
    assert slack.rejected == []
    with pytest.raises(LookupError):
        slack.tap("U1", card, "Approve")


@pytest.mark.parametrize("app", ["socket"], indirect=True)
def test_the_client_reconnects_after_a_drop(slack, app):
    app.event("message")(lambda: None)
    slack.drop_sockets()
    wait_for(lambda: slack.connected)
    assert slack.say("U1", "C1", "still there?").acked


@pytest.mark.parametrize(
    ("blocks", "code"),
    [
        ([section("x")] * 51, "invalid_blocks"),
        ([section("x" * 3001)], "invalid_blocks"),
        ([section("")], "invalid_blocks"),
        ([{"type": "marquee"}], "invalid_blocks"),
        ([{"type": "actions", "elements": [BUTTON, BUTTON]}], "invalid_blocks"),
        ([{"type": "markdown", "text": "x" * 6001}] * 2, "invalid_blocks"),
        ([literal("x" * 13_001)], "msg_blocks_too_long"),
    ],
)
def test_malformed_blocks_are_rejected(slack, client, blocks, code):
    assert error_of(client.chat_postMessage, channel="C1", text="x", blocks=blocks) == code
    assert len(slack.rejected) == 1
    assert slack.messages("C1") == []


def test_refusals_are_not_counted_as_malformed(slack, client):
    slack.add_channel("C2", "elsewhere", has_bot=False)
    slack.add_channel("C3", "secret", has_bot=False, private=True)
    slack.scopes.remove("users:read")
    assert error_of(client.chat_postMessage, channel="C2", text="x") == "not_in_channel"
    assert error_of(client.chat_postMessage, channel="C3", text="x") == "channel_not_found"
    assert error_of(client.chat_postEphemeral, channel="C1", user="U2", text="x") == "user_not_in_channel"
    assert error_of(client.chat_update, channel="C1", ts="1.2", text="x") == "message_not_found"
    assert error_of(client.users_info, user="U1") == "missing_scope"
    assert error_of(client.auth_test, token="xoxb-wrong") == "invalid_auth"
    assert slack.rejected == []


def test_triggers_and_response_urls_wear_out(slack, client):
    client.chat_postMessage(channel="C1", text="card", blocks=CARD)
    payload = slack.tap_payload("U1", slack.messages("C1")[0], "Review")
    client.views_open(trigger_id=payload["trigger_id"], view=MODAL)
    assert error_of(client.views_open, trigger_id=payload["trigger_id"], view=MODAL) == "exchanged_trigger_id"
    hook = WebhookClient(payload["response_url"])
    assert [hook.send(text="overwritten").status_code for _ in range(6)] == [200] * 5 + [404]
    assert slack.messages("C1")[0].shown == "overwritten"


def test_replies_are_paged_and_hide_metadata_unless_asked(slack, client):
    root = slack.say("U1", "C1", "root")
    metadata = {"event_type": "card", "event_payload": {"key": "k"}}
    for text in "abc":
        client.chat_postMessage(channel="C1", thread_ts=root.ts, text=text, metadata=metadata)
    pages = client.conversations_replies(channel="C1", ts=root.ts, limit=3)
    assert [[each["text"] for each in page["messages"]] for page in pages] == [["root", "a", "b"], ["c"]]
    for everything, expected in ((False, {"event_type": "card"}), (True, metadata)):
        reply = client.conversations_replies(channel="C1", ts=root.ts, include_all_metadata=everything)
        assert reply["messages"][1]["metadata"] == expected
    assert client.conversations_history(channel="C1")["messages"][0]["reply_count"] == 3


@pytest.mark.parametrize(
    ("block", "pings", "unfurls"),
    [
        (section("@here <@U1> https://example.com"), {"here", "U1"}, True),
        (section("@here &lt;!channel&gt;", verbatim=True), set(), False),
        ({"type": "markdown", "text": "<!subteam^S1> @everyone"}, {"S1", "everyone"}, False),
        (literal("<!channel> https://example.com"), set(), False),
    ],
)
def test_pings_and_unfurls_of_an_update(slack, client, block, pings, unfurls):
    ts = client.chat_postMessage(channel="C1", text="http://a.io", unfurl_links=False, unfurl_media=False)[
        "ts"
    ]
    client.chat_update(channel="C1", ts=ts, text="x", blocks=[block])
    [message] = slack.messages("C1")
    assert (message.pings, message.unfurls, message.updates) == (pings, unfurls, 1)


def test_typed_text_becomes_markup(slack):
    assert slack.markup("@Ada a<b & db.example.com, ops.py https://x.io/?a&b.") == (
        "<@U1> a&lt;b &amp; <http://db.example.com|db.example.com>, ops.py <https://x.io/?a&amp;b>."
    )


def test_only_a_dropped_reply_takes_effect(slack, client):
    faults = iter([Throttle(2), Fail(), Error("fatal_error"), DropReply()])
    slack.intercept = lambda method, args: next(faults)
    errors = [error_of(client.chat_postMessage, channel="C1", text="x") for _ in range(3)]
    assert errors == ["ratelimited", "internal_error", "fatal_error"]
    with pytest.raises(OSError):
        client.chat_postMessage(channel="C1", text="x")
    assert len(slack.messages("C1")) == 1


def test_opening_the_home_lets_the_app_publish_it(slack, app, client):
    @app.event("app_home_opened")
    def publish(event, client):
        client.views_publish(user_id=event["user"], view={"type": "home", "blocks": [section(event["tab"])]})

    assert slack.home("U1") is None
    assert slack.open_home("U1").ok
    assert slack.home("U1")["blocks"][0]["text"]["text"] == "home"
    assert error_of(client.views_publish, user_id="U1", view=MODAL) == "invalid_arguments"
