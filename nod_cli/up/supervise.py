"""`nod up`: start and watch one bot, one worker and, if need be, a private Redis."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO

import httpx

from nod.config.environment import Environment
from nod.store.server import reach
from nod_cli.up.child import LIFELINE, Child, offer_lifeline, stop
from nod_cli.up.private_redis import private_redis

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "::": "::1"}


def up(env: Mapping[str, str], grace: float, on_ready: Callable[[], None] | None = None) -> int:
    """Run until told to stop, and return the exit status. Call it from the main thread."""
    environment = Environment.read(env)
    with ExitStack() as cleanup:
        stop_requests = cleanup.enter_context(_stop_requests())
        url = environment.redis_url or cleanup.enter_context(private_redis(environment.data_dir / "redis"))
        reach(url)  # so that one message says why, not one from each side
        launch = partial(launch_side, {**env, "REDIS_URL": url}, cleanup.enter_context(offer_lifeline()))
        client = cleanup.enter_context(httpx.Client(trust_env=False, timeout=1))
        sides = [Child(f"The {side}", partial(launch, side)) for side in ("bot", "worker")]
        cleanup.callback(stop, *sides, patience=grace + 15)
        while not stop_requests:
            for side in sides:
                side.keep_alive()
                if side.process.returncode == os.EX_CONFIG:
                    return os.EX_CONFIG
            if on_ready and _healthy(client, environment):
                on_ready()
                on_ready = None
            time.sleep(0.1)
        return 0


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _frame: received.append(number))
        for number in STOP_SIGNALS
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # respect nohup
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def launch_side(
    env: Mapping[str, str], lifeline_descriptor: int, side: str, log: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "nod_cli", side],  # -P: a folder in the cwd must not shadow ours
        env={**env, LIFELINE: str(lifeline_descriptor)},
        pass_fds=[lifeline_descriptor],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
    )


def _healthy(client: httpx.Client, environment: Environment) -> bool:
    host = LOOPBACK_OF_WILDCARD.get(environment.host, environment.host)
    try:
        url = httpx.URL(scheme="http", host=host, port=environment.port, path="/healthz")
        return client.get(url).status_code == httpx.codes.OK
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
