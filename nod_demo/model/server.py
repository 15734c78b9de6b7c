"""The stand-in's HTTP server."""

import json
import selectors
import socket
import threading
from contextlib import suppress
from http.client import responses as reasons
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from nod.data import Json
from nod_demo.model import anthropic, chat, responses
from nod_demo.model.script import Broken, HttpError, Request, Say, Script, Stall
from nod_demo.model.wire import Signer, Stream, require

DIALECTS = {"/v1/messages": "anthropic", "/v1/chat/completions": "chat", "/v1/responses": "openai-responses"}
SIDES = {"anthropic": anthropic, "openai-responses": responses}


def check_request(dialect: str, body: Json) -> None:
    """Raises ValueError where a real provider answers 400. A name that is not in SIDES means Chat."""
    _check(dialect, body)


def _check(dialect: str, body: Json) -> Signer:
    try:
        signer: Signer = SIDES.get(dialect, chat).check(body)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"malformed request: {error!r}") from error
    return signer


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, script: Script, port: int = 0) -> None:
        self.script = script
        self.requests: list[Request] = []
        self.rejected: list[str] = []
        self.hangups = 0  # streams that the client closed early
        self.counting = threading.Lock()
        self.closing = threading.Event()
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", port), Handler)

    def server_bind(self) -> None:
        # HTTPServer would also look up the host's name, which can take seconds.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def base_url(self, provider: str) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}{'' if provider == 'anthropic' else '/v1'}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), name="model-stand-in", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    server: ModelServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):  # clients time out, or are killed
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        received = self.rfile.read(length)
        if len(received) < length:
            raise ConnectionResetError
        if dialect := DIALECTS.get(self.path):
            self._answer(dialect, received)
        else:
            self._send_error(HttpError(404))

    def _answer(self, dialect: str, received: bytes) -> None:
        try:
            require(
                dialect != "anthropic" or self.headers["anthropic-version"], "anthropic-version is required"
            )
            body = json.loads(received)
            signer = _check(dialect, body)
        except ValueError as error:
            self._reject(str(error))
            return
        side = SIDES.get(dialect, chat)
        request = side.read(body)
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(request)
        try:
            answer = self.server.script(request)
        except Exception as error:  # a dropped connection would be retried, and hide the mistake
            self._reject(f"the script failed: {error!r}")
            return
        match answer:
            case Say():
                self._send_stream(side.stream(answer, request, signer), answer, whole=True)
            case Broken(say):
                self._send_stream(side.stream(say, request, signer), say, whole=False)
            case Stall(seconds):
                self._send_stream(Stream([], []), Say(), whole=False, stall=seconds)
            case HttpError():
                self._send_error(answer)
            case _:
                self._reject(f"the script returned {answer!r}")

    def _send_stream(self, stream: Stream, say: Say, whole: bool, stall: float = 0) -> None:
        events = [*stream.content, "".join(stream.ending)] if whole else stream.content
        chunks = [f"{len(event):x}\r\n{event}\r\n" for event in events]
        if whole:
            chunks[-1] += "0\r\n\r\n"
        self.close_connection |= not whole
        try:
            self._wait(say.delay)
            self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
            for at, chunk in enumerate(chunks if say.pause else ["".join(chunks)]):
                self._wait(say.pause if at else 0)
                self.wfile.write(chunk.encode("ascii"))
            self._wait(stall)
        except ConnectionError:
            with self.server.counting:
                self.server.hangups += not self.server.closing.is_set()
            raise

    def _wait(self, seconds: float) -> None:
        """A client sends nothing while it waits, so a readable socket is a closed one."""
        if seconds:
            with selectors.DefaultSelector() as selector:
                selector.register(self.connection, selectors.EVENT_READ)
                if selector.select(seconds):
                    raise ConnectionResetError

    def _reject(self, reason: str) -> None:
        self.server.rejected.append(reason)
        self._send_error(HttpError(400, _error_body("invalid_request_error", reason)))

    def _send_error(self, error: HttpError) -> None:
        body = error.body
        if body is None:
            body = _error_body("api_error", reasons.get(error.status, "Overloaded"))
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        headers = {name.lower(): value for name, value in (error.headers or {}).items()}
        self._send_head(
            error.status, {"content-type": "application/json", "content-length": str(len(body))} | headers
        )
        self.wfile.write(body)

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _error_body(kind: str, message: str) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}}
