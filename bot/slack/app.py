"""The connection to Slack, by Socket Mode or by HTTP."""

import threading
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import Any, TypeVar
from wsgiref.types import WSGIApplication

import structlog
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_sdk.errors import SlackApiError

from bot.slack.api import SlackApi, blames_token, refuse_rotating
from bot.slack.directory import Directory, Identity, rotas_in
from bot.slack.frontend import SlackFrontend
from bot.slack.listeners import LISTENER_TIMEOUT, MessageListeners, bolt_app, listen_to_slack
from bot.slack.missed import Missed
from nod.config.environment import Environment
from nod.config.schema import Config
from nod.errors import SetupError
from nod.network import slack_settings
from nod.store.connection import Store

log = structlog.get_logger()
T = TypeVar("T")

LISTENER_THREADS = 8
PING_EVERY = 2  # also how soon a dead socket is replaced


def check_tokens(environment: Environment) -> str:
    if not environment.slack_bot_token:
        raise SetupError(
            "SLACK_BOT_TOKEN is not set. Copy it from your Slack app's OAuth & Permissions page into .env."
        )
    if not (environment.slack_app_token or environment.slack_signing_secret):
        raise SetupError(
            "Set SLACK_APP_TOKEN for Socket Mode (recommended), or SLACK_SIGNING_SECRET for HTTP mode."
        )
    refuse_rotating(environment.slack_bot_token)
    return environment.slack_bot_token


class SlackApp:
    def __init__(self, config: Config, environment: Environment, token: str, store: Store) -> None:
        slack = SlackApi(token, environment.slack_api_url, store)
        me: Any = when_slack_answers("SLACK_BOT_TOKEN", slack.client.auth_test)
        identity = Identity.of(me.data)
        rotas = rotas_in(slack, config.rotas)
        self.frontend = SlackFrontend(
            config, store, Directory(slack, identity, config.access.shared_channels, rotas)
        )
        app = bolt_app(environment, identity)
        hurried = SlackApi(token, environment.slack_api_url, store.impatient, LISTENER_TIMEOUT)
        listen_to_slack(
            app,
            store.impatient,
            Directory(hurried, identity, rotas=rotas),
            self.frontend.waiting,
            config,
        )
        directory = self.frontend.directory
        patient = MessageListeners(store, directory, config, directory)
        self.missed = Missed(store, directory, self.trouble, patient, bool(environment.slack_app_token))
        self.socket: SocketModeHandler | None = None
        self.routes: dict[str, WSGIApplication] = {}
        if app_token := environment.slack_app_token:
            self.socket = SocketModeHandler(
                app, app_token, ping_interval=PING_EVERY, concurrency=LISTENER_THREADS
            )
            # The SDK's own choice would ignore NO_PROXY.
            self.socket.client.proxy = slack_settings(environment.slack_api_url)["proxy"]
        else:
            self.routes["/slack/events"] = SlackRequestHandler(app)

    def trouble(self) -> str:
        return "no socket to Slack" if self.socket and not self.socket.client.is_connected() else ""

    def connect(self, stopping: threading.Event) -> None:
        if socket := self.socket:
            when_slack_answers("SLACK_APP_TOKEN", lambda: None if stopping.is_set() else socket.connect())  # type: ignore[no-untyped-call]

    def close(self) -> None:
        """Slack then sends to the other bots. Closing waits for the listeners, so it gets a thread."""
        if self.socket:
            threading.Thread(target=self.socket.close, daemon=True).start()


def when_slack_answers(variable: str, call: Callable[[], T]) -> T:
    while True:
        try:
            return call()
        except SlackApiError as error:
            code = (
                str(error.response.get("error")) if getattr(error.response, "status_code", 0) == 200 else ""
            )
            if blames_token(code):
                raise SetupError(
                    f"Slack rejects {variable} ({code}). Copy it again from your app's settings."
                ) from None
            log.warning("waiting for Slack", error=str(error))
        except (OSError, HTTPException) as error:
            log.warning("waiting for Slack", error=str(error))
        time.sleep(2)
