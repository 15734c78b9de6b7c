"""The stand-in's HTTP server."""

import json
import selectors
import threading
from collections.abc import Iterator
from http.client import responses as reasons
from typing import Any, Self

from nod.data import Json
from nod_demo import http_server
from nod_demo.http_server import HttpServer, Response, hang_up
from nod_demo.model import anthropic, chat, responses
from nod_demo.model.hosts import Host
from nod_demo.model.script import Broken, HttpError, Request, Say, Script, Stall
from nod_demo.model.wire import Signer, require, tokens

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
DIALECTS = {"anthropic": anthropic, "openai-responses": responses}


def check_request(dialect: str, body: Json) -> None:
    """Raises ValueError where a real provider answers 400. A name that is not in DIALECTS means Chat."""
    _check(dialect, body)


def _check(dialect: str, body: Json) -> Signer:
    try:
        signer: Signer = DIALECTS.get(dialect, chat).check(body)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"malformed request: {error!r}") from error
    return signer


class ModelServer:
    def __init__(self, script: Script, port: int = 0) -> None:
        self.script = script
        self.host = Host()
        self.window: int | None = None  # in tokens, which the request and its cap must fit in together
        self.requests: list[Request] = []
        self.rejected: list[str] = []
        self.hangups = 0  # streams that the client closed early
        self._counting = threading.Lock()
        self._stopping = False
        self._http = HttpServer(port, self._answer)

    def base_url(self, provider: str) -> str:
        return self._http.url + self.host.base_path(provider)

    def __enter__(self) -> Self:
        self._http.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        self._http.stop()

    def _answer(self, incoming: http_server.Request) -> Response:
        if incoming.method != "POST" or not (name := self.host.dialect_at(incoming.environ["REQUEST_URI"])):
            return _error(HttpError(404))
        headers = {header.lower(): value for header, value in incoming.headers}
        if refusal := self.host.refusal(headers):
            return _error(refusal)
        try:
            require(
                name != "anthropic" or incoming.headers.get("anthropic-version"),
                "anthropic-version is required",
            )
            body = json.loads(incoming.body)
            signer = _check(name, body)
            for field in self.host.unknown_fields:
                require(field not in body, f"{field}: Extra inputs are not permitted")
        except ValueError as error:
            return self._reject(str(error))
        dialect = DIALECTS.get(name, chat)
        request = dialect.read(body)
        request.headers = headers
        self.requests.append(request)
        cap = next((body[name] for name in CAP_FIELDS if name in body), 0)
        if self.window and tokens(body) + cap > self.window:
            words = f"The input ({tokens(body)} tokens) is longer than the model's context length."
            return _error(HttpError(400, _error_body("invalid_request_error", words)))
        try:
            answer = self.script(request)
        except Exception as error:  # a 500 would be retried, and hide the mistake
            return self._reject(f"the script failed: {error!r}")
        exchange = incoming.environ["cheroot.request"]
        match answer:
            case Say():
                stream = dialect.stream(answer, request, signer)
                chunks = self._stream(
                    exchange, [*self.host.opening(name), *stream.content, "".join(stream.ending)], answer
                )
            case Broken(say):
                chunks = self._stream(
                    exchange, dialect.stream(say, request, signer).content, say, drop_after=0
                )
            case Stall(seconds):
                chunks = self._stream(exchange, [], Say(), drop_after=seconds)
            case HttpError():
                return _error(answer)
            case _:
                return self._reject(f"the script returned {answer!r}")
        return Response(200, "text/event-stream", chunks)

    def _stream(
        self, exchange: Any, events: list[str], say: Say, drop_after: float | None = None
    ) -> Iterator[bytes]:
        try:
            _wait(exchange, say.delay)
            exchange.ensure_headers_sent()  # WSGI would hold them back until the first event
            for at, chunk in enumerate(events if say.pause else ["".join(events)]):
                _wait(exchange, say.pause if at else 0)
                yield chunk.encode("ascii")
            _wait(exchange, drop_after or 0)
        except (ConnectionError, GeneratorExit):
            with self._counting:
                self.hangups += not self._stopping
            raise
        if drop_after is not None:
            raise hang_up()

    def _reject(self, reason: str) -> Response:
        self.rejected.append(reason)
        return _error(HttpError(400, _error_body("invalid_request_error", reason)))


def _wait(exchange: Any, seconds: float) -> None:
    """A client sends nothing while it waits, so a readable socket is a closed one."""
    if seconds:
        with selectors.DefaultSelector() as selector:
            selector.register(exchange.conn.socket, selectors.EVENT_READ)
            if selector.select(seconds):
                raise hang_up()


def _error(error: HttpError) -> Response:
    body = error.body
    if body is None:
        body = _error_body("api_error", reasons.get(error.status, "Overloaded"))
    if not isinstance(body, bytes):
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
    return Response(error.status, "application/json", body, error.headers)


def _error_body(kind: str, message: str) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}}
