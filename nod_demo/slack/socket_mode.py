"""Delivering payloads over Socket Mode."""

import json
import logging
import queue
import random
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from nod_demo.slack.display import Json
from nod_demo.slack.records import Ack

# Bots get killed mid-frame on purpose, which is not worth a traceback.
_logger = logging.getLogger(__name__)
_logger.setLevel(logging.CRITICAL)


class SocketServer:
    def __init__(self, app_id: str, on_change: Callable[[], None]) -> None:
        self._app_id = app_id
        self._on_change = on_change
        self._connections: list[ServerConnection] = []
        self._awaited: dict[str, queue.SimpleQueue[Json]] = {}
        self._path = f"/link/?ticket={secrets.token_hex(12)}"
        self._server = serve(
            self._handle_connection,
            sock=socket.create_server(("127.0.0.1", 0), backlog=128),
            compression=None,
            ping_interval=None,
            close_timeout=0.2,
            logger=_logger,
        )
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}{self._path}"
        self._thread = threading.Thread(target=self._serve, name="slack-sockets", daemon=True)

    @property
    def connected(self) -> bool:
        return bool(self._connections)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.shutdown()
        self.drop()

    def drop(self) -> None:
        for connection in self._connections.copy():
            self._forget(connection)
            connection.close()

    def deliver(self, payload: Json, retry: int, timeout: float) -> Ack:
        connections = self._connections.copy()
        if not connections:
            return Ack(ok=False)
        kind = (
            "events_api"
            if "event" in payload
            else "slash_commands"
            if "command" in payload
            else "interactive"
        )
        envelope_id = secrets.token_hex(16)
        envelope = {
            "envelope_id": envelope_id,
            "type": kind,
            "payload": payload,
            "accepts_response_payload": kind != "events_api",
        }
        if kind == "events_api":
            envelope |= {"retry_attempt": retry, "retry_reason": "timeout" if retry else ""}
        replies = self._awaited[envelope_id] = queue.SimpleQueue()
        try:
            random.choice(connections).send(json.dumps(envelope))
            return Ack(ok=True, body=replies.get(timeout=timeout).get("payload") or None)
        except (ConnectionClosed, queue.Empty):
            return Ack(ok=False)
        finally:
            del self._awaited[envelope_id]

    def _serve(self) -> None:
        # Stopping straight after starting closes the listener under this thread.
        with suppress(OSError, ValueError):
            self._server.serve_forever()

    def _handle_connection(self, connection: ServerConnection) -> None:
        if connection.request is None or connection.request.path != self._path:
            return
        hello = {
            "type": "hello",
            "num_connections": len(self._connections) + 1,
            "connection_info": {"app_id": self._app_id},
            "debug_info": {"host": "stand-in", "approximate_connection_time": 18060},
        }
        try:
            connection.send(json.dumps(hello))
            self._connections.append(connection)
            self._on_change()
            for frame in connection:
                reply = json.loads(frame)
                if replies := self._awaited.get(reply.get("envelope_id")):
                    replies.put(reply)
        except ConnectionClosed:
            pass
        finally:
            self._forget(connection)

    def _forget(self, connection: ServerConnection) -> None:
        with suppress(ValueError):
            self._connections.remove(connection)
        self._on_change()
