"""The workspace, put on the network."""

import time
from typing import Self

from nod_demo.http_server import HttpServer
from nod_demo.slack import http_mode
from nod_demo.slack.display import Json
from nod_demo.slack.people import People
from nod_demo.slack.records import Ack
from nod_demo.slack.socket_mode import SocketServer

ACK_SECONDS = 3


class Slack(People):
    """Listens on loopback from construction, and serves inside a `with` block."""

    def __init__(self, port: int = 0) -> None:
        super().__init__()
        self.request_url: str | None = None
        self._http = HttpServer(port, self.answer)
        self._sockets = SocketServer(self.app_id, self.changed)
        self.url = self._http.url
        self.api_url = f"{self.url}/api/"
        self.socket_url = self._sockets.url

    def __enter__(self) -> Self:
        self._sockets.start()
        self._http.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.stop()
        self._sockets.stop()

    @property
    def connected(self) -> bool:
        return self._sockets.connected

    def drop_sockets(self) -> None:
        self._sockets.drop()

    def send(self, payload: Json, *, retry: int = 0) -> Ack:
        started = time.monotonic()
        if self.request_url:
            ack = http_mode.deliver(self.request_url, self.signing_secret, payload, retry, ACK_SECONDS)
        else:
            ack = self._sockets.deliver(payload, retry, ACK_SECONDS)
        return Ack(ack.ok, ack.body, time.monotonic() - started)
