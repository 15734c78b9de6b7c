"""`nod chat`: the terminal in this process, and a worker and a Redis that last only as long as it does.

A keeper process starts those two and clears them away. It has a session of its own, so neither Ctrl-C
nor a kill of the chat reaches it: it just finds its pipe closed.
"""

import io
import json
import multiprocessing
import os
import readline  # noqa: F401  (gives input() line editing and history)
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog

from bot.terminal.frontend import TerminalFrontend
from bot.terminal.session import INTERRUPTED, Session
from nod.config.environment import INSTALLED_DATA_DIR, Environment
from nod.config.load import load_config
from nod.config.schema import Config
from nod.errors import SetupError
from nod.masking import learn_secrets
from nod.store.connection import Store
from nod.store.server import live_processes
from nod.terminal import printable
from nod_cli.up.child import Child, offer_lifeline, report, stop
from nod_cli.up.private_redis import private_redis
from nod_cli.up.supervise import launch_side

# One person needs few threads, and should not wait long for a worker that has died or is leaving.
WORKERS = {"concurrency": 8, "lease": 5, "grace": 0.5}
PATIENCE = 5


def chat_config() -> Config:
    config = load_config(stand_in=True)
    return config.model_copy(update={"workers": config.workers.model_copy(update=WORKERS)})


def chat(text: str | None) -> int:
    config = chat_config()
    learn_secrets(config.secret_variables)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # the chat itself shows each step
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))
    try:
        with _installation() as (url, check_worker):
            session = Session(TerminalFrontend(config, Store(url)), check_worker)
            if text is None:
                return session.converse()
            return session.request(os.fsencode(text).decode(errors="replace"))
    except KeyboardInterrupt:
        return INTERRUPTED


@contextmanager
def _installation() -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield the URL of a Redis with a worker on it, and a check that raises once that worker is gone for good."""
    ours, theirs = multiprocessing.Pipe()

    def news() -> str:
        try:
            message: str | SetupError = ours.recv()
        except EOFError:
            raise SetupError("The chat's worker was ended from outside. Start the chat again.") from None
        if isinstance(message, SetupError):
            raise message
        return message

    def check() -> None:
        if ours.poll():
            news()

    with (folder := TemporaryDirectory(prefix="nod-chat-", ignore_cleanup_errors=True)):
        # Forked, since a new interpreter would add half a second to the start.
        keeper = multiprocessing.get_context("fork").Process(target=_keep, args=(folder, theirs, ours))
        keeper.start()
        theirs.close()
        try:
            yield news(), check
        finally:
            ours.close()
            keeper.join()
            if keeper.exitcode and keeper.pid:  # it may have been killed before it could end the others
                with suppress(ProcessLookupError):
                    os.killpg(keeper.pid, signal.SIGKILL)


def _keep(folder: TemporaryDirectory[str], chat: Connection, other_end: Connection) -> None:
    os.setsid()
    other_end.close()
    with folder, suppress(ConnectionError):
        try:
            _run_worker(Path(folder.name), chat)
        except SetupError as error:
            chat.send(error)


def _run_worker(folder: Path, chat: Connection) -> None:
    """Until the chat closes its end of the pipe."""
    log = folder / "worker.log"
    with ExitStack() as cleanup:
        url = cleanup.enter_context(private_redis(folder / "redis"))
        # Each is set, if only to a blank, so that the worker takes none of them from .env.
        env = os.environ | {"REDIS_URL": url, "NOD_DATA_DIR": str(folder), "NOD_WORKER_PORT": ""}
        installed = Environment.read({"NOD_DATA_DIR": os.environ.get("NOD_DATA_DIR", "")})
        env[INSTALLED_DATA_DIR] = str(installed.data_dir)
        lifeline, output = cleanup.enter_context(offer_lifeline()), cleanup.enter_context(log.open("ab"))
        worker = Child("The worker", partial(launch_side, env, lifeline, "chat-worker", output))
        cleanup.callback(stop, worker, patience=PATIENCE)
        store, ready = Store(url), False
        while not chat.poll(0.1 if ready else 0.02):
            worker.keep_alive()
            status = worker.process.returncode
            if status == os.EX_CONFIG or (status is not None and not ready):
                raise SetupError(_last_words(log, status))
            if not ready and (ready := live_processes(store, "worker") > 0):
                for warning in _warnings(log):
                    report(printable(f"nod: {warning}"))
                chat.send(url)


def _last_words(log: Path, status: int) -> str:
    text = "\n" + log.read_text(errors="replace")
    _, found, message = text.rpartition("\nnod: ")
    message = message if found else f"The worker ended with status {status} as it started.{text[-2000:]}"
    return printable(message.strip(), keep="\n")


def _warnings(log: Path) -> Iterator[str]:
    """From the worker's start, such as a rule that matches no tool. What a tool file prints is not JSON."""
    for line in log.read_text(errors="replace").splitlines():
        with suppress(ValueError, LookupError, TypeError):
            if (entry := json.loads(line))["level"] != "info":
                details = (
                    f"{key}={value}"
                    for key, value in entry.items()
                    if key not in ("event", "level", "timestamp")
                )
                yield " ".join([entry["event"], *details])
