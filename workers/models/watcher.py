"""Cuts requests that are stopped or overdue, from one thread for them all."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

POLL_SECONDS = 0.1


@dataclass(eq=False)
class Flight:
    sockets: list[socket.socket]  # grows if the request has to connect
    deadline: float
    stopped: Callable[[], bool] | None
    cut: Literal["stopped", "overdue"] | None = None

    def check(self) -> None:
        with suppress(Exception):  # one caller's failure must not end the watch for all
            if self.stopped and self.stopped():
                self.cut = "stopped"
        if not self.cut and time.monotonic() > self.deadline:
            self.cut = "overdue"

    def hang_up(self) -> None:
        """Unlike closing, a shutdown wakes the thread that is blocked on the socket."""
        for connection in self.sockets:
            with suppress(OSError):
                # Not SSLSocket's own method, which drops the TLS state from under that thread.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Watcher:
    def __init__(self) -> None:
        self._flights: set[Flight] = set()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, flight: Flight) -> Iterator[None]:
        with self._changed:
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._watch, name="model-watcher", daemon=True)
                self._thread.start()
            self._flights.add(flight)
            self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._flights.remove(flight)

    def _watch(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._flights)
            time.sleep(POLL_SECONDS)
            self._sweep()

    def _sweep(self) -> None:
        with self._changed:
            flights = list(self._flights)
        for flight in flights:
            flight.check()
            with self._changed:
                # Once it has landed, its connection may be carrying the next request.
                if flight.cut and flight in self._flights:
                    flight.hang_up()
