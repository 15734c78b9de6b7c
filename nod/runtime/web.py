"""A process's HTTP port: /healthz, and whatever else its side serves."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher

from nod.errors import SetupError
from nod.store.connection import Store
from nod.store.server import trouble

LARGEST_BODY = 2_000_000
CLIENT_THREADS = 4
CONNECTIONS = 800  # and Redis's and Slack's must fit too in the usual limit of 1,024 open files


class Lanes(ThreadedTaskDispatcher):
    """Clients have a queue and threads of their own, so that Slack never waits behind a crowd of them."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        self.set_thread_count(threads)
        self.of_clients = ThreadedTaskDispatcher()
        self.of_clients.set_thread_count(CLIENT_THREADS)

    def add_task(self, task: Any) -> None:  # a connection, whatever the stubs say
        if getattr(task.requests[0], "path", "").startswith("/v1/"):  # a malformed request has no path
            self.of_clients.add_task(task)
        else:
            super().add_task(task)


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
            _dispatcher=Lanes(threads),
            connection_limit=CONNECTIONS,
            asyncore_use_poll=True,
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
