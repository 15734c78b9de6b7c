"""POST /triggers/NAME. A delivery is stored before it is acknowledged."""

import hmac
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from wsgiref.types import WSGIApplication

import structlog
from werkzeug import Request, Response
from werkzeug.exceptions import MethodNotAllowed, ServiceUnavailable, Unauthorized

from bot.api.alerts import FORMATS
from bot.api.http import body_of, json_of, reply, route, same, secret_in, token_of
from bot.triggers.incidents import deliver
from nod.config.schema import Config
from nod.store.connection import Store

log = structlog.get_logger()

# Deliveries take turns, and wait in threads of their own, so that a tap never queues behind a storm.
TURNS = ThreadPoolExecutor(2)
WAITING_THREADS, LONGEST_WAIT = 64, 5


def trigger_routes(config: Config, store: Store) -> dict[str, WSGIApplication]:
    return {
        f"/triggers/{name}": route(
            partial(receive, store, config, name, secret_in(trigger.secret_env, f"triggers.{name}"))
        )
        for name, trigger in config.triggers.items()
        if trigger.secret_env
    }


def receive(store: Store, config: Config, name: str, secret: str, request: Request) -> Response:
    trigger = config.triggers[name]
    if request.method not in ("POST", "PUT"):
        raise MethodNotAllowed(["POST", "PUT"])
    if not (is_signed(request, secret) if trigger.source == "pagerduty" else same(token_of(request), secret)):
        log.warning("a delivery with a wrong secret", trigger=name)
        raise Unauthorized("The secret is missing or wrong.")
    deadline = time.monotonic() + LONGEST_WAIT

    def in_turn() -> str:
        if time.monotonic() > deadline:
            raise ServiceUnavailable("Nod is busy with other deliveries. Send it again.", retry_after=1)
        delivery = FORMATS[trigger.source](json_of(request), request.headers)
        return deliver(store, config, name, delivery) if delivery else "ignored"

    return reply(202, status=TURNS.submit(in_turn).result())


def is_signed(request: Request, secret: str) -> bool:
    """PagerDuty sends several signatures while a secret is being replaced."""
    expected = "v1=" + hmac.new(secret.encode(), body_of(request), "sha256").hexdigest()
    return any(
        same(each.strip(), expected) for each in request.headers.get("X-PagerDuty-Signature", "").split(",")
    )
