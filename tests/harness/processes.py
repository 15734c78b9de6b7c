"""Real processes for the tests, each ended by its own id."""

import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress

import redis

LOADING_SECONDS = 180  # a busy machine is slow to replay a long append-only file


def until(condition, seconds=20):
    """Wait for something to be true, and return it."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.015)
    return found


def free_port():
    """It lies below the ports of outgoing connections, one of which could take it before its server does."""
    while True:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", 12_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


class Process:
    def __init__(self, argv, log, errors=None, start=subprocess.Popen, **options):
        self.log = log
        with log.open("ab") as stdout, (errors or log).open("ab") as stderr:
            self.popen = start(argv, stdout=stdout, stderr=stderr, stdin=subprocess.DEVNULL, **options)
        self.pid = self.popen.pid

    @property
    def alive(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait(self, seconds=60):
        """Returns the exit status."""
        until(lambda: not self.alive, seconds)
        return self.popen.poll()

    def kill(self):
        with suppress(ProcessLookupError):
            self.popen.send_signal(signal.SIGKILL)
        self.wait()

    def terminate(self):
        self.popen.send_signal(signal.SIGTERM)

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)


class RedisServer:
    def __init__(self, folder, *settings):
        self.folder, self.settings = folder, settings
        self._use_port(free_port())
        self.start()

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        argv = [
            program,
            "--port",
            str(self.port),
            "--bind",
            "127.0.0.1",
            "--dir",
            str(self.folder),
            "--save",
            "",
        ]
        self.process = Process([*argv, "--appendonly", "yes", *self.settings], self.folder / "redis.log")
        until(lambda: self.answers() or not self.process.alive, LOADING_SECONDS)
        assert self.process.alive, self.process.output

    def move_to(self, port):
        """Those who are connected stay so."""
        self.client.config_set("port", port)
        self._use_port(port)

    def _use_port(self, port):
        self.port, self.url = port, f"redis://127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, retry=None)

    def answers(self):
        try:
            return self.client.ping()
        except redis.RedisError:
            return False
