"""`nod up`: start and watch one bot, one worker and, if need be, a private Redis."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import httpx

from nod.config.environment import Environment
from nod.config.snapshot import SNAPSHOT
from nod.conversation.values import SIDES, Side
from nod.errors import SetupError
from nod.runtime.succession import LOADED, RETIRE
from nod.store.rates import note_reload
from nod.store.server import reach
from nod_cli.up.archiving import archiving_daily
from nod_cli.up.child import LIFELINE, Child, offer_lifeline, report, stop
from nod_cli.up.private_redis import private_redis
from nod_cli.up.reload import Files, Terminal

LONGEST_TRIAL = 120
KEEPING = "Nod keeps the old config. Correct the new one, and send SIGHUP."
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
        store, _ = reach(url)  # so that one message says why, not one from each side
        if not environment.redis_url:  # Beside another Redis, the data folder may not last.
            cleanup.enter_context(archiving_daily(store.impatient, environment.data_dir / "audit"))
        client = cleanup.enter_context(httpx.Client(trust_env=False, timeout=1))
        lifeline, kept = cleanup.enter_context(offer_lifeline()), files.snapshot if files else "{}"
        sides = Sides({**env, "REDIS_URL": url}, kept, grace, lifeline)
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
            if sides.trial or sides.successions:
                note_reload(store)
            sides.tend()
            firsts = (side.process for side in sides.children.values() if not side.restarted)
            if any(process.returncode == os.EX_CONFIG for process in firsts):
                return os.EX_CONFIG
            if on_ready and sides.settled and _healthy(client, environment):
                on_ready()
                on_ready = None
            time.sleep(0.1)


class Trial(NamedTuple):
    process: subprocess.Popen[bytes]
    env: dict[str, str]
    snapshot: str
    grace: float
    deadline: float


class Succession(NamedTuple):
    side: Side
    old: Child
    loaded: int  # a pipe that can be read once its successor has loaded


class Sides:
    def __init__(self, env: dict[str, str], snapshot: str, grace: float, lifeline: int) -> None:
        self.env, self.snapshot, self.grace, self.lifeline = env, snapshot, grace, lifeline
        self.trial: Trial | None = None
        self.successions: list[Succession] = []
        self.retiring: list[tuple[Side, Child]] = []
        self.children = {side: self._child(side, env) for side in SIDES}

    def _child(self, side: Side, env: dict[str, str], *descriptors: int) -> Child:
        first = partial(launch_side, env, self.lifeline, side, more=descriptors)
        return Child(f"The {side}", first, partial(self._restart, side))

    def _restart(self, side: Side) -> subprocess.Popen[bytes]:
        with ExitStack() as cleanup:
            try:
                file = cleanup.enter_context(TemporaryFile(buffering=0))
                file.write(self.snapshot.encode())
                file.seek(0)
            except OSError:  # The disk is full, and the files on it are likely to be sound.
                return launch_side(self.env, self.lifeline, side)
            env = self.env | {SNAPSHOT: str(file.fileno())}
            return launch_side(env, self.lifeline, side, more=[file.fileno()])

    @property
    def settled(self) -> bool:
        """An old worker may go on for long with a slow tool, but it takes nothing new."""
        return not self.successions and all(side == "worker" for side, _ in self.retiring)

    def tend(self) -> None:
        """Call this often."""
        for each in list(self.successions):
            if select.select([each.loaded], [], [], 0)[0]:  # or the successor has died, and will be restarted
                self.successions.remove(each)
                os.close(each.loaded)
                each.old.process.send_signal(RETIRE if each.side == "worker" else signal.SIGTERM)
                self.retiring.append((each.side, each.old))
        self.retiring = [(side, old) for side, old in self.retiring if old.process.poll() is None]
        for child in self.children.values():
            child.keep_alive()

    def try_out(self, files: Files) -> None:
        self._end_trial()
        try:
            config, env = files.read_again(self.env)
        except SetupError as error:
            report(f"nod: {error}\n{KEEPING}")
            return
        process = launch_side(env, self.lifeline, "rehearse")
        self.trial = Trial(
            process, env, files.snapshot, config.workers.grace, time.monotonic() + LONGEST_TRIAL
        )

    def hand_over_if_sound(self) -> bool:
        """The old processes go on working until their successors have loaded."""
        if not (trial := self.trial) or self.successions:
            return False
        if (status := trial.process.poll()) is None and time.monotonic() < trial.deadline:
            return False
        self._end_trial()
        if status != 0:
            why = f"took over {LONGEST_TRIAL} s" if status is None else f"ended with status {status}"
            report(KEEPING if status == os.EX_CONFIG else f"Loading the new config {why}. {KEEPING}")
            return False
        self.env, self.snapshot, self.grace = trial.env, trial.snapshot, max(self.grace, trial.grace)
        for side, old in self.children.items():
            ours, theirs = os.pipe()
            self.successions.append(Succession(side, old, ours))
            with os.fdopen(theirs, "wb"):  # Through it, the successor says that it has loaded.
                self.children[side] = self._child(side, self.env | {LOADED: str(theirs)}, theirs)
        return True

    def _end_trial(self) -> None:
        if self.trial:
            self.trial.process.kill()
            self.trial.process.wait()
        self.trial = None

    def stop(self) -> None:
        self._end_trial()
        old = [*(each.old for each in self.successions), *(child for _, child in self.retiring)]
        stop(*self.children.values(), *old, patience=self.grace + 15)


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
    env: Mapping[str, str],
    lifeline_descriptor: int,
    side: str,
    log: IO[bytes] | None = None,
    more: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "nod_cli", side],  # -P: a folder in the cwd must not shadow ours
        env={**env, LIFELINE: str(lifeline_descriptor)},
        pass_fds=[lifeline_descriptor, *more],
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
