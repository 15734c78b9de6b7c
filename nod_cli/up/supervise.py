"""`nod up`: start and watch one bot, one worker and, if need be, a private Redis."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, NamedTuple

import httpx

from nod.config.environment import Environment
from nod.errors import SetupError
from nod.store.server import reach
from nod_cli.up.child import LIFELINE, Child, offer_lifeline, report, stop
from nod_cli.up.private_redis import private_redis
from nod_cli.up.reload import Files, Terminal

LONGEST_TRIAL = 120
KEEPING = "Nod keeps the old config. Correct the new one soon: a side that restarts will read it."
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "::": "::1"}


def up(
    env: Mapping[str, str],
    grace: float,
    on_ready: Callable[[], None] | None = None,
    files: Files | None = None,
) -> int:
    """Run until told to stop, and return the exit status. Call it from the main thread.

    With `files`, SIGHUP reloads them, and so does a change to the runbooks alone.
    """
    environment, terminal = Environment.read(env), Terminal()
    with ExitStack() as cleanup:
        signals = cleanup.enter_context(_signals())
        url = environment.redis_url or cleanup.enter_context(private_redis(environment.data_dir / "redis"))
        reach(url)  # so that one message says why, not one from each side
        client = cleanup.enter_context(httpx.Client(trust_env=False, timeout=1))
        sides = Sides({**env, "REDIS_URL": url}, grace, cleanup.enter_context(offer_lifeline()))
        cleanup.callback(sides.stop)
        while True:
            received = {signals.pop() for _ in range(len(signals))}
            if received - {signal.SIGHUP} or (received and not files) or terminal.has_hung_up(bool(received)):
                return 0
            if received and files:
                sides.try_out(files)
            elif files and files.runbooks_changed():
                if files.others_changed:  # Those edits may not be meant to take effect yet.
                    report("The runbooks have changed, and so have other files. SIGHUP reloads them all.")
                else:
                    report("The runbooks have changed, so Nod is reloading.")
                    sides.try_out(files)
            if sides.hand_over_if_sound():
                on_ready = partial(report, "Nod has handed over to the new config.")
            for side in sides.children:
                side.keep_alive()
                if side.process.returncode == os.EX_CONFIG:
                    return os.EX_CONFIG
            if (
                on_ready
                and not any(side.leaving for side in sides.children)
                and _healthy(client, environment)
            ):
                on_ready()
                on_ready = None
            time.sleep(0.1)


class Trial(NamedTuple):
    process: subprocess.Popen[bytes]
    env: dict[str, str]
    grace: float
    deadline: float


class Sides:
    def __init__(self, env: dict[str, str], grace: float, lifeline: int) -> None:
        self.env, self.grace, self.lifeline = env, grace, lifeline
        self.trial: Trial | None = None
        self.children = [Child(f"The {side}", partial(self._launch, side)) for side in ("bot", "worker")]

    def _launch(self, side: str) -> subprocess.Popen[bytes]:
        return launch_side(self.env, self.lifeline, side)

    def try_out(self, files: Files) -> None:
        self._end_trial()
        try:
            config, env = files.read_again(self.env)
        except SetupError as error:
            report(f"nod: {error}\n{KEEPING}")
            return
        process = launch_side(env, self.lifeline, "rehearse")
        self.trial = Trial(process, env, config.workers.grace, time.monotonic() + LONGEST_TRIAL)

    def hand_over_if_sound(self) -> bool:
        """Each side is replaced as soon as it has stopped, so the bot does not wait for a slow tool."""
        if not (trial := self.trial):
            return False
        if (status := trial.process.poll()) is None and time.monotonic() < trial.deadline:
            return False
        self._end_trial()
        if status != 0:
            why = f"took over {LONGEST_TRIAL} s" if status is None else f"ended with status {status}"
            report(KEEPING if status == os.EX_CONFIG else f"Loading the new config {why}. {KEEPING}")
            return False
        for child in self.children:
            child.replace(patience=self.grace + 15)
        self.env, self.grace = trial.env, trial.grace
        return True

    def _end_trial(self) -> None:
        if self.trial:
            self.trial.process.kill()
            self.trial.process.wait()
        self.trial = None

    def stop(self) -> None:
        self._end_trial()
        stop(*self.children, patience=self.grace + 15)


@contextmanager
def _signals() -> Iterator[list[int]]:
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _frame: received.append(number))
        for number in SIGNALS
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
