"""The bot process."""

import os
import sys
from contextlib import suppress
from functools import partial
from threading import Event

import structlog

from bot.api.abandoned import WATCH_EVERY, Watch
from bot.api.calls import client_routes
from bot.api.triggers import WAITING_THREADS, trigger_routes
from bot.rotas.rota import READ_EVERY
from bot.slack.app import LISTENER_THREADS, SlackApp, check_tokens
from bot.slack.delivery.leftovers import clear_leftovers
from bot.slack.delivery.quarantine import tell_quarantined
from bot.slack.missed import HEAR_EVERY
from bot.triggers.incidents import admit_held
from bot.triggers.schedules import LOOK_EVERY, Ticker
from nod.config.environment import Environment, drop_slack_variables
from nod.config.schema import Config
from nod.errors import StoreUnavailable
from nod.masking import learn_secrets
from nod.runtime.logs import configure_logs
from nod.runtime.metrics import metrics
from nod.runtime.service import Service, repeat
from nod.runtime.succession import take_over
from nod.runtime.web import health, listen
from nod.store.failover import redraw_after_failover
from nod.store.fingerprints import SHARE_EVERY, BotExchange
from nod.store.server import claim_for_app, open_store

log = structlog.get_logger()

JOB_THREADS = 16


def serve(config: Config, environment: Environment) -> None:
    configure_logs()
    sys.setswitchinterval(0.0005)  # or, in a burst, the listeners queue behind the jobs for the interpreter
    token = check_tokens(environment)
    learn_secrets(config.secret_variables)
    store = open_store(environment.redis_url)
    fingerprints = BotExchange(store.impatient, config.secret_variables, token)
    drop_slack_variables()  # Bolt would switch modes on some of them

    webhooks = trigger_routes(config, store.impatient) | client_routes(config, store.impatient)
    with suppress(StoreUnavailable):  # A full Redis takes no key, but has given what it holds.
        fingerprints.share()
    # Alerts and clients need no Slack, so the port opens first. What they post waits in the journal.
    starting = health(store, lambda: "waiting for Slack")
    routes = webhooks | {"/readyz": health(store), "/metrics": metrics(store)}
    routes |= {"/healthz": starting} | ({} if environment.slack_app_token else {"/slack/events": starting})
    threads = LISTENER_THREADS + WAITING_THREADS * bool(webhooks)
    give_up_port = listen(environment.host, environment.port, routes, threads, succeeds=take_over())
    repeat(fingerprints.share, SHARE_EVERY, Event())
    slack = SlackApp(config, environment, token, store)
    directory = slack.frontend.directory
    claim_for_app(store, directory.identity.user)
    tell = partial(tell_quarantined, directory, config.approvals.approvers)
    service = Service(store, "bot", slack.frontend.work, config.workers.lease, tell)
    routes |= slack.routes | {"/healthz": health(store, slack.trouble)}
    repeat(directory.refresh_rotas, READ_EVERY, service.stopping)
    service.start(JOB_THREADS, config.digest())
    repeat(
        Ticker(config, store.impatient, slack.frontend.intake.admit_again).look, LOOK_EVERY, service.stopping
    )
    repeat(partial(admit_held, store.impatient, config), LOOK_EVERY, service.stopping)
    repeat(Watch(store.impatient, config.workers.replicas > 0).look, WATCH_EVERY, service.stopping)
    repeat(partial(clear_leftovers, store.impatient, directory.slack), 2, service.stopping)
    repeat(partial(redraw_after_failover, store.impatient), 2, service.stopping)
    slack.connect(service.stopping)
    repeat(slack.missed.note_hearing, HEAR_EVERY, service.stopping)
    repeat(slack.missed.catch_up, HEAR_EVERY, service.stopping)
    log.info("bot ready", mode="socket" if slack.socket else "http", port=environment.port)

    service.wait_for_signal()
    give_up_port()
    slack.close()
    service.hand_over(config.workers.grace)
    os._exit(0)  # the socket client's threads cannot be relied on to end
