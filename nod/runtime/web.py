"""A process's HTTP port: /healthz, and whatever else its side serves."""

import threading
from collections.abc import Callable, Iterable, Mapping
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress.server import create_server

from nod.errors import SetupError
from nod.store.connection import Store
from nod.store.server import trouble

LARGEST_BODY = 2_000_000


def listen(host: str, port: int, routes: Mapping[str, WSGIApplication], threads: int) -> None:
    def application(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]  # a route such as /v1/ takes all that lies below it
        if route := routes.get(path) or routes.get(path[: path.find("/", 1) + 1]):
            return route(request, respond)
        return text(respond, "404 Not Found", "not found")

    try:
        server = create_server(
            application,
            host=host,
            port=port,
            threads=threads,
            connection_limit=500,
            max_request_body_size=LARGEST_BODY,
            ident="nod",
        )
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot listen on {host}:{port}: {error}. Change the port's variable or NOD_HOST."
        ) from None
    threading.Thread(target=server.run, daemon=True).start()


def health(store: Store, other_problem: Callable[[], str] = str) -> WSGIApplication:
    def application(_: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        problem = trouble(store) or other_problem()
        return text(respond, "503 Service Unavailable" if problem else "200 OK", problem or "ok")

    return application


def text(respond: StartResponse, status: str, body: str) -> Iterable[bytes]:
    respond(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{body}\n".encode()]
