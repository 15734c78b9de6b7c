"""A durable Redis of Nod's own, on a Unix socket that only its owner can open."""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from urllib.parse import quote

from nod.errors import SetupError
from nod.store.server import answers
from nod_cli.up.child import Child, stop

SOCKET = "redis.sock"
LOG = "redis.log"
LONGEST_SOCKET_PATH = 100  # macOS allows 103 bytes, Linux 107
SETTINGS = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
}
INSTALL_LINES = {
    "brew": "brew install redis",
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install /usr/bin/redis-server",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add redis",
    "zypper": "sudo zypper install redis",
}


class RedisFailed(SetupError):
    pass


@contextmanager
def private_redis(folder: Path) -> Iterator[str]:
    """Yield the URL of a server that keeps its data in `folder` and is restarted if it dies."""
    program = _find_program()
    folder = folder.absolute()
    with ExitStack() as cleanup:
        socket = cleanup.enter_context(stopped_redis(folder))
        if staging_of(folder).exists():
            raise SetupError(
                "A restore has not finished. Run `nod restore` again, or give it up by deleting "
                f"{staging_of(folder)}."
            )
        server = Child("Redis", partial(_launch, program, folder))
        cleanup.callback(stop, server)
        _await_start(server, socket, folder)
        cleanup.enter_context(_kept_alive(server))
        yield f"unix://{quote(str(socket))}"


@contextmanager
def stopped_redis(folder: Path) -> Iterator[Path]:
    """Hold the folder, with no server running on it. Yields the path for a server's socket."""
    with _sole_use(folder), _short_path(folder) as socket:
        _stop_leftover(socket, folder)
        yield socket


def staging_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.restoring")


@contextmanager
def visit_private_redis(folder: Path) -> Iterator[str]:
    """The URL of the server that `nod up` is running or, while none is, of one started on its data."""
    if not folder.is_dir():
        raise SetupError(
            f"There is no data in {folder}. Set REDIS_URL or NOD_DATA_DIR as they are set for Nod."
        )
    with _short_path(folder) as socket:
        running = answers(socket)
        with nullcontext(f"unix://{quote(str(socket))}") if running else private_redis(folder) as url:
            yield url


def _find_program() -> str:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return program
    lines = (line for manager, line in INSTALL_LINES.items() if shutil.which(manager))
    line = next(lines, INSTALL_LINES["brew"])
    raise SetupError(
        f"Nod needs redis-server or valkey-server, unless REDIS_URL is set. Install it:\n  {line}"
    )


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "nod.lock").open("w")
    except OSError as error:
        raise SetupError(
            f"Cannot keep data in {folder}: {error.strerror}. Set NOD_DATA_DIR to a folder you may write to."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Nod is already running with its data in {folder}. "
                "Stop that one, or give this one another NOD_DATA_DIR."
            ) from None
        yield


@contextmanager
def _short_path(folder: Path) -> Iterator[Path]:
    """The socket always lies in the folder; clients reach a deep one through a link."""
    if len(os.fsencode(folder / SOCKET)) <= LONGEST_SOCKET_PATH:
        yield folder / SOCKET
        return
    with tempfile.TemporaryDirectory(prefix="nod-", dir="/tmp") as short:  # TMPDIR may itself be long
        link = Path(short, "data")
        link.symlink_to(folder)
        yield link / SOCKET


def _stop_leftover(socket: Path, folder: Path) -> None:
    """A server outlives a Nod that was killed, and two must never write the same files."""
    answers(socket, "SHUTDOWN")
    if answers(socket):
        raise SetupError(f"An earlier Redis in {folder} will not stop. See {folder / LOG} for the reason.")


def _launch(program: str, folder: Path) -> subprocess.Popen[bytes]:
    options = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]
    # Redis inherits the mask, so Ctrl-C does not end it before those who still write to it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with (folder / LOG).open("ab") as log:
            return subprocess.Popen(
                [program, *options], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _await_start(server: Child, socket: Path, folder: Path) -> None:
    while not answers(socket):
        if server.process.poll() is not None:
            raise RedisFailed(f"Redis could not start. The reason is at the end of {folder / LOG}")
        time.sleep(0.02)


@contextmanager
def _kept_alive(server: Child) -> Iterator[None]:
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.1):
            server.keep_alive()

    watcher = threading.Thread(target=watch, name="redis-watcher", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
