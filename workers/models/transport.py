"""Carries one request and its stream over HTTP, within limits of time and size."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import httpx
from httpx_sse import EventSource

from nod.data import Json
from nod.network import client
from workers.models.dialect import Reader, clean
from workers.models.errors import Interrupted, ModelError, ProviderError

POLL_SECONDS = 0.1
CONNECT_TIMEOUT = 10
MAX_STREAM_BYTES = 64 << 20  # framing makes a stream up to a hundred times the size of its reply
MAX_ERROR_BYTES = 64 << 10
EVENT_STREAM = "text/event-stream"
EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")


@dataclass(eq=False)
class ActiveRequest:
    """A model request under way, which the watcher aborts when it is stopped or overdue."""

    sockets: list[socket.socket]  # grows if the request has to connect
    deadline: float
    stopped: Callable[[], bool] | None
    aborted: Literal["stopped", "overdue"] | None = None

    def check(self) -> None:
        with suppress(Exception):  # one caller's failure must not end the watch for all
            if self.stopped and self.stopped():
                self.aborted = "stopped"
        if not self.aborted and time.monotonic() > self.deadline:
            self.aborted = "overdue"

    def shut_down(self) -> None:
        """Unlike closing, a shutdown wakes the thread that is blocked on the socket."""
        for connection in self.sockets:
            with suppress(OSError):
                # Not SSLSocket's own method, which drops the TLS state from under that thread.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Watcher:
    def __init__(self) -> None:
        self._requests: set[ActiveRequest] = set()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    @contextmanager
    def watching(self, request: ActiveRequest) -> Iterator[None]:
        with self._changed:
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._watch, name="model-watcher", daemon=True)
                self._thread.start()
            self._requests.add(request)
            self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._requests.remove(request)

    def _watch(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._requests)
            time.sleep(POLL_SECONDS)
            self._sweep()

    def _sweep(self) -> None:
        with self._changed:
            requests = list(self._requests)
        for request in requests:
            request.check()
            with self._changed:
                # A finished request's connection may already carry the next one.
                if request.aborted and request in self._requests:
                    request.shut_down()


_watcher = Watcher()
_per_thread = threading.local()


def stream_into(
    reader: Reader,
    url: httpx.URL,
    headers: dict[str, str],
    body: bytes,
    *,
    total: float,
    idle: float,
    on_text: Callable[[str], None] | None,
    stopped: Callable[[], bool] | None,
) -> None:
    if stopped and stopped():
        raise Interrupted
    request = ActiveRequest(_open_sockets(), time.monotonic() + total, stopped)

    def note_socket(event: str, details: Json) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            request.sockets.append(details["return_value"].get_extra_info("socket"))

    try:
        with (
            _watcher.watching(request),
            _client(url).stream(
                "POST",
                url,
                content=body,
                headers=headers | {"content-type": "application/json", "accept": EVENT_STREAM},
                timeout=httpx.Timeout(idle, connect=min(idle, total, CONNECT_TIMEOUT)),
                extensions={"trace": note_socket},
            ) as response,
        ):
            for text in _feed(reader, response):
                if request.aborted:  # buffered events would keep coming after the shutdown
                    break
                if text and on_text:
                    on_text(clean(text))
    except Exception:
        if not request.aborted:
            raise
    if request.aborted == "stopped":
        raise Interrupted
    if request.aborted and not reader.finished:
        raise ModelError("transient", "The model's reply took longer than model.timeout allows.")


def _feed(reader: Reader, response: httpx.Response) -> Iterator[str]:
    chunks = _limited(response)
    is_stream = EVENT_STREAM in response.headers.get("content-type", "")
    if response.is_success and not is_stream:  # a gateway may give a good stream another type
        start = b""
        while (
            len(start.lstrip()) < len("retry:")
            and len(start) < MAX_ERROR_BYTES
            and (chunk := next(chunks, b""))
        ):
            start += chunk
        is_stream, chunks = start.lstrip().startswith(EVENT_STARTS), chain([start], chunks)
    if not (response.is_success and is_stream):
        raise _reported_error(response, chunks)
    # llama.cpp often drops a connection that is reused straight after a stream.
    keep_connection = response.headers.get("server") != "llama.cpp"
    events = EventSource(httpx.Response(200, headers={"content-type": EVENT_STREAM}, content=chunks))
    try:
        for event in events.iter_sse():
            if event.data and not reader.finished:
                yield reader.feed(event.event, event.data)
            if reader.finished and not keep_connection:
                break
    except (httpx.TransportError, ModelError):
        if not reader.finished:
            raise


def _limited(response: httpx.Response) -> Iterator[bytes]:
    size = 0
    for chunk in response.iter_bytes():
        size += len(chunk)
        if size > MAX_STREAM_BYTES:
            raise ModelError(
                "permanent", "The model's reply is too large. Lower model.max_tokens in nod.toml."
            )
        yield chunk
    yield b"\n\n"  # httpx-sse drops a last event that has no blank line after it


def _reported_error(response: httpx.Response, chunks: Iterator[bytes]) -> ProviderError:
    received = b""
    for chunk in chunks:
        received += chunk
        if len(received) > MAX_ERROR_BYTES:
            break
    try:
        body = json.loads(received)
    except (ValueError, RecursionError):
        body = received.decode(errors="replace").strip()
    if not response.is_success:
        return ProviderError(body, response.status_code, response.headers)
    if isinstance(body, dict) and body.get("error"):
        return ProviderError(body, headers=response.headers)
    return ProviderError("that was not an event stream", response.status_code, response.headers)


def _open_sockets() -> list[socket.socket]:
    """All of this thread's sockets, as httpx does not say which it will reuse. Idle ones are safe to shut."""
    sockets: list[socket.socket] = vars(_per_thread).setdefault("sockets", [])
    sockets[:] = [connection for connection in sockets if connection.fileno() >= 0]
    return sockets


def _client(url: httpx.URL) -> httpx.Client:
    """One for each thread and server: a shared pool stalls when hundreds of runs stream at once."""
    clients: dict[httpx.URL, httpx.Client] = vars(_per_thread).setdefault("clients", {})
    if url not in clients:
        clients[url] = client(url)
    return clients[url]
