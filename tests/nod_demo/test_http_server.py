"""What the stand-ins need of their HTTP server, beyond answering."""

import errno
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, IncompleteRead, RemoteDisconnected
from json import dumps

import pytest

from nod_demo.http_server import HttpServer, Response
from nod_demo.model import Broken, ModelServer, Say, Stall

OK = (200, "text/plain", b"ok")


@contextmanager
def serving(answer):
    server = HttpServer(0, answer)
    server.start()
    try:
        yield server
    finally:
        server.stop()


def connect(url):
    return closing(HTTPConnection(url.removeprefix("http://"), timeout=20))


def ask(connection):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "hi"}]}
    connection.request("POST", "/v1/chat/completions", dumps(body))
    return connection.getresponse()


def test_a_connection_outlives_a_stream():
    with ModelServer(lambda _: Say("hello")) as model, connect(model.base_url("anthropic")) as connection:
        assert b"[DONE]" in ask(connection).read()
        first = connection.sock
        assert b"[DONE]" in ask(connection).read()
        assert first and connection.sock is first


@pytest.mark.parametrize("fault", [Broken(Say("hello")), Stall(0.01)])
def test_a_faulty_stream_starts_and_never_ends(fault):
    with ModelServer(lambda _: fault) as model, connect(model.base_url("anthropic")) as connection:
        response = ask(connection)
        assert response.status == 200
        with pytest.raises(IncompleteRead):
            response.read()
        assert model.hangups == 0


def test_stopping_cuts_a_stalled_stream():
    model = ModelServer(lambda _: Stall(600))
    with connect(model.base_url("anthropic")) as connection:
        with model:
            response = ask(connection)
        with pytest.raises(IncompleteRead):
            response.read()


def test_no_answer_is_no_reply():
    with (
        serving(lambda _: None) as server,
        connect(server.url) as connection,
        pytest.raises(RemoteDisconnected),
    ):
        ask(connection)


def test_waiting_answers_hold_up_no_other():
    everyone = threading.Barrier(100, timeout=20)

    def answer(_):
        everyone.wait()
        return Response(*OK)

    def call(url):
        with connect(url) as connection:
            return ask(connection).read()

    with serving(answer) as server, ThreadPoolExecutor(100) as pool:
        assert set(pool.map(call, [server.url] * 100)) == {b"ok"}


@pytest.mark.parametrize(("length", "reply"), [("9", b""), ("-1", b"HTTP/1.1 400"), ("x", b"HTTP/1.1 400")])
def test_a_body_that_is_not_whole_is_not_answered(length, reply):
    seen = []
    with serving(seen.append) as server, connect(server.url) as connection:
        connection.send(f"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\nabc".encode())
        connection.sock.shutdown(socket.SHUT_WR)
        assert connection.sock.recv(12) == reply
    assert not seen


def test_a_taken_port_says_so():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError) as raised:
        HttpServer(taken.getsockname()[1], lambda _: None)
    assert raised.value.errno == errno.EADDRINUSE
