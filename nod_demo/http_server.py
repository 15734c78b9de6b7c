"""Serves one function on loopback, with cheroot: unlike werkzeug's server, it keeps connections alive."""

import errno
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any

import werkzeug
from cheroot import wsgi
from cheroot.server import HTTPConnection, HTTPRequest


class Request(werkzeug.Request):
    @property
    def body(self) -> bytes:
        return self.get_data()


class Response(werkzeug.Response):
    def __init__(
        self, status: int, kind: str, body: bytes | Iterable[bytes], headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(body, status, content_type=kind)
        self.headers.update(headers or {})


def hang_up() -> ConnectionError:
    """Raised while answering, this closes the connection with nothing more sent or logged."""
    return ConnectionResetError(errno.ECONNRESET, "hung up")


class HttpServer:
    def __init__(self, port: int, answer: Callable[[Request], Response | None]) -> None:
        """`answer` returns None to hang up without a reply."""
        self._answer = answer
        socket.create_server(("127.0.0.1", port)).close()  # cheroot's error for a taken port has no errno
        self._server: Any = wsgi.Server(
            ("127.0.0.1", port), self._app, request_queue_size=1024, timeout=86400
        )
        self._server.requests, self._server.gateway = _ThreadPerConnection(), _Gateway
        self._server.expiration_interval = 0.05  # how soon it notices `stop`
        self._server.ConnectionClass = _Connection
        self._server.prepare()
        self.url = f"http://127.0.0.1:{self._server.bind_addr[1]}"

    def start(self) -> None:
        threading.Thread(target=self._server.serve, name="stand-in-http", daemon=True).start()

    def stop(self) -> None:
        self._server.stop()

    def _app(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        if not request.headers.get("Content-Length", "0").isdecimal():
            return Response(400, "text/plain", b"Bad Content-Length")(environ, start_response)
        if len(request.body) < (request.content_length or 0):  # the caller died while sending
            raise hang_up()
        if (response := self._answer(request)) is None:
            raise hang_up()
        return response(environ, start_response)


class _Connection(HTTPConnection):
    RequestHandlerClass: Any = partial(HTTPRequest, strict_mode=False)  # as a proxy, it is sent whole URLs


class _Gateway(wsgi.Gateway_10):
    def get_environ(self) -> Any:
        return super().get_environ() | {"cheroot.request": self.req}  # type: ignore[no-untyped-call]


class _ThreadPerConnection:
    """In place of cheroot's fixed pool, which stalled answers would fill, and which waits for them to stop."""

    def __init__(self) -> None:
        self._sockets: set[socket.socket] = set()

    def start(self) -> None:
        pass

    def put(self, connection: HTTPConnection) -> None:
        self._sockets.add(connection.socket)
        threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def stop(self, timeout: float) -> None:
        for client in self._sockets.copy():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _serve(self, connection: Any) -> None:
        with suppress(OSError), closing(connection):
            while connection.communicate():
                pass
        self._sockets.discard(connection.socket)
