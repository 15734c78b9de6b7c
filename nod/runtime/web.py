"""A process's HTTP port: /healthz, and whatever else its side serves."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress import wasyncore
from waitress.server import BaseWSGIServer, create_server
from waitress.task import ThreadedTaskDispatcher

from nod.errors import SetupError
from nod.store.connection import Store
from nod.store.server import trouble

LARGEST_BODY = 2_000_000
CLIENT_THREADS = 4
PORT_WITHIN = 30  # seconds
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


def listen(
    host: str, port: int, routes: Mapping[str, WSGIApplication], threads: int, succeeds: bool = False
) -> Callable[[], None]:
    """Returns a function that gives the port up. A process that `succeeds` another waits for that."""

    def application(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]  # a route such as /v1/ takes all that lies below it
        if route := routes.get(path) or routes.get(path[: path.find("/", 1) + 1]):
            return route(request, respond)
        return text(respond, "404 Not Found", "not found")

    lanes, deadline = Lanes(threads), time.monotonic() + PORT_WITHIN * succeeds
    while True:
        sockets: dict[int, Any] = {}
        try:
            server = create_server(
                application,
                sockets,
                host=host,
                port=port,
                _dispatcher=lanes,
                connection_limit=CONNECTIONS,
                asyncore_use_poll=True,
                max_request_body_size=LARGEST_BODY,
                ident="nod",
            )
            break
        except (OSError, ValueError) as error:
            wasyncore.close_all(sockets)
            if time.monotonic() >= deadline:
                raise SetupError(
                    f"Cannot listen on {host}:{port}: {error}. Change the port's variable or NOD_HOST."
                ) from None
            time.sleep(0.02)
    listeners: list[Any] = [each for each in sockets.values() if isinstance(each, BaseWSGIServer)]
    threading.Thread(target=server.run, daemon=True).start()

    def give_up_port() -> None:
        for each in listeners:  # Only the server's own thread may close them. Requests under way go on.
            each.trigger.pull_trigger(partial(wasyncore.dispatcher.close, each))

    return give_up_port


def health(store: Store, other_problem: Callable[[], str] = str) -> WSGIApplication:
    def application(_: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        problem = trouble(store) or other_problem()
        return text(respond, "503 Service Unavailable" if problem else "200 OK", problem or "ok")

    return application


def text(respond: StartResponse, status: str, body: str) -> Iterable[bytes]:
    respond(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{body}\n".encode()]
