"""The button of `nod doctor --live`. Whichever process gets its tap says so in the message, where doctor looks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from slack_bolt import Ack, App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_sdk import WebClient

from bot.slack.views.blocks import markup, mention, plain_text
from nod.config.environment import Environment
from nod.data import Json
from nod.network import slack_settings
from nod.runtime.web import listen

PROBE, TAPPED_BY = "probe", "tapped-by:"


def probe_blocks() -> list[Json]:
    button = {"type": "button", "action_id": PROBE, "text": plain_text("Confirm"), "style": "primary"}
    return [
        markup("Tap *Confirm* to show that taps reach Nod. It runs nothing."),
        {"type": "actions", "elements": [button]},
    ]


def tapped(ack: Ack, body: Json, client: WebClient) -> None:
    user = body["user"]["id"]
    block = markup(f"✅ The tap of {mention(user)} reached Nod.") | {"block_id": TAPPED_BY + user}
    client.chat_update(channel=body["channel"]["id"], ts=body["message"]["ts"], text="Nod", blocks=[block])
    ack()


def tapped_by(message: Json) -> str:
    ids = (str(block.get("block_id")) for block in message.get("blocks", []))
    return next((id.removeprefix(TAPPED_BY) for id in ids if id.startswith(TAPPED_BY)), "")


@contextmanager
def in_place_of_a_bot(app: App, environment: Environment) -> Iterator[None]:
    """Takes only that tap. Nothing else is acknowledged, so Slack treats it as it would with no bot."""
    app.action(PROBE)(tapped)
    if not environment.slack_app_token:
        listen(environment.host, environment.port, {"/slack/events": SlackRequestHandler(app)}, threads=2)
        yield
        return
    socket = SocketModeHandler(app, environment.slack_app_token)
    socket.client.proxy = slack_settings(environment.slack_api_url)["proxy"]
    socket.client.connect()
    try:
        yield
    finally:
        threading.Thread(target=socket.close, daemon=True).start()
