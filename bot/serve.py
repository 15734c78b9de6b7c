"""The bot process."""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import structlog
from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_bolt.authorization import AuthorizeResult
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from bot.intake import Intake
from bot.slack.api import SlackApi, blames_token
from bot.slack.directory import Directory, Identity
from bot.slack.job import BotJob
from bot.slack.listeners import listen_to_slack
from bot.slack.pending import Pending
from nod.config.environment import Environment, drop_slack_variables
from nod.config.schema import Config
from nod.errors import SetupError
from nod.masking import learn_secrets
from nod.runtime.logs import configure_logs
from nod.runtime.metrics import metrics
from nod.runtime.service import Service
from nod.runtime.startup import open_store
from nod.runtime.web import health, listen

log = structlog.get_logger()
T = TypeVar("T")

JOB_THREADS = 16
LISTENER_THREADS = 8
PING_EVERY = 2  # also how soon a dead socket is replaced


def serve(config: Config, environment: Environment) -> None:
    configure_logs()
    sys.setswitchinterval(0.0005)  # or, in a burst, the listeners queue behind the jobs for the interpreter
    token, app_token = environment.slack_bot_token, environment.slack_app_token
    if not token:
        raise SetupError(
            "SLACK_BOT_TOKEN is not set. Copy it from your Slack app's OAuth & Permissions page into .env."
        )
    if not (app_token or environment.slack_signing_secret):
        raise SetupError(
            "Set SLACK_APP_TOKEN for Socket Mode (recommended), or SLACK_SIGNING_SECRET for HTTP mode."
        )
    learn_secrets(config.secret_variables)
    drop_slack_variables()  # Bolt would switch modes on some of them
    store = open_store(environment)
    slack = SlackApi(token, environment.slack_api_url, store)
    identity = Identity.of(when_slack_answers("SLACK_BOT_TOKEN", slack.client.auth_test))

    app = bolt_app(environment, identity)
    directory = Directory(slack, identity)
    pending = Pending(config, store, directory)
    listen_to_slack(app, store, pending)
    service = Service(
        store, "bot", BotJob(Intake(config, directory, pending), directory), config.workers.lease
    )
    if app_token:
        socket = SocketModeHandler(app, app_token, ping_interval=PING_EVERY, concurrency=LISTENER_THREADS)
        routes = {
            "/healthz": health(store, lambda: "" if socket.client.is_connected() else "no socket to Slack")
        }
    else:
        routes = {"/healthz": health(store), "/slack/events": SlackRequestHandler(app)}
    listen(environment.host, environment.port, routes | {"/metrics": metrics(store)}, LISTENER_THREADS)
    if app_token:
        when_slack_answers("SLACK_APP_TOKEN", socket.connect)
    service.start(JOB_THREADS)
    log.info("bot ready", mode="socket" if app_token else "http", port=environment.port)
    service.stopping.wait()
    if app_token:  # Slack then sends to the other bots; closing waits for listeners, so it gets a thread
        threading.Thread(target=socket.close, daemon=True).start()
    service.hand_over(config.workers.grace)
    os._exit(0)  # the socket client's threads cannot be relied on to end


def bolt_app(environment: Environment, identity: Identity) -> App:
    authorized = AuthorizeResult(
        enterprise_id=identity.enterprise,
        team_id=identity.team,
        bot_token=environment.slack_bot_token,
        bot_id=identity.bot,
        bot_user_id=identity.user,
    )
    return App(
        client=WebClient(base_url=environment.slack_api_url, timeout=2, retry_handlers=[]),
        authorize=lambda: authorized,
        signing_secret=environment.slack_signing_secret,
        request_verification_enabled=not environment.slack_app_token,
        process_before_response=True,  # acknowledged means stored
        ignoring_self_events_enabled=False,  # the listeners ignore every bot, and care about deleted cards
    )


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
        except OSError as error:
            log.warning("waiting for Slack", error=str(error))
        time.sleep(2)
