"""A process's HTTP port."""

import resource
import socket
import threading
from contextlib import ExitStack

import httpx

from nod.runtime.web import listen, text
from tests.harness.processes import free_port


def test_500_clients_that_are_not_answered_keep_no_other_route_waiting():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))  # both ends are in this process
    port, released = free_port(), threading.Event()

    def held(_request, respond):
        released.wait()
        return text(respond, "200 OK", "at last")

    routes = {"/v1/": held, "/slack/events": lambda _, respond: text(respond, "200 OK", "acknowledged")}
    listen("127.0.0.1", port, routes, threads=8)
    with ExitStack() as exits:
        exits.callback(released.set)
        for _ in range(500):
            client = exits.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
            client.sendall(b"GET /v1/calls/one HTTP/1.1\r\nHost: nod\r\n\r\n")
        answer = httpx.post(f"http://127.0.0.1:{port}/slack/events", trust_env=False, timeout=20)
        assert answer.text == "acknowledged\n"
        released.set()
        assert client.recv(12) == b"HTTP/1.1 200"
