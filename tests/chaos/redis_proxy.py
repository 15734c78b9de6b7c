"""Stands between one side of Nod and Redis, and tells of each of Nod's writes, before and after it."""

import json
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

PERIODIC = {"sweep", "renew"}


class RedisProxy(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, world, side, on_write):
        """`on_write(moment, name)` may return True, to drop the connection at that point."""
        super().__init__(("127.0.0.1", 0), Connection)
        self.redis_port, self.on_write = world.redis.port, on_write
        lua = world.source / "nod/store/lua"
        shared = (lua / "shared.lua").read_bytes()
        # Loaded now, since a first call that Redis refuses as unknown would count as a write.
        self.scripts = {
            world.redis.client.script_load(shared + file.read_bytes()): file.stem for file in lua.iterdir()
        }
        world.redis_urls[side] = f"redis://127.0.0.1:{self.server_address[1]}/0"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        world.exits.callback(self.server_close)
        world.exits.callback(self.shutdown)

    def name_of_write(self, command):
        """Such as "commit started" or "write HSET intent", or None for what is no write of Nod's."""
        match [word.decode(errors="replace") for word in command]:
            case ["SET", key, *_] if key.startswith("nod:"):
                return f"SET {key.split(':')[1]}"
            case ["EVALSHA", sha, _, options, *events]:
                script = self.scripts.get(sha, sha)
                events = events if script == "commit" else []
                details = [json.loads(event)["type"] for event in events] or list(verbs(json.loads(options)))
                only_reads = script in ("commit", "write") and not details
                return None if only_reads or script in PERIODIC else " ".join([script, *details])
        return None


def verbs(options):
    for verb, _key, *rest in options.get("commands", []):
        yield verb
        if verb[0] == "H":
            kind, _, message = rest[0].partition(":")
            yield kind + " of progress" * message.startswith("progress/")


class Connection(StreamRequestHandler):
    disable_nagle_algorithm = True
    awaited = None  # the write whose reply comes next; Nod pipelines none of its own

    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.redis_port)) as redis:
            redis.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._relay_replies, args=(redis,), daemon=True).start()
            for command, raw in self._commands():
                if write := self.server.name_of_write(command):
                    if self.server.on_write("before", write):
                        break
                    self.awaited = write
                redis.sendall(raw)
            redis.shutdown(socket.SHUT_RDWR)

    def _commands(self):
        while header := self.rfile.readline():
            words, raw = [], header
            for _ in range(int(header[1:])):
                if not (length := self.rfile.readline()):
                    return
                word = self.rfile.read(int(length[1:]) + 2)
                words.append(word[:-2])
                raw += length + word
            yield words, raw

    def _relay_replies(self, redis):
        with suppress(OSError):
            while reply := redis.recv(65536):
                write, self.awaited = self.awaited, None
                if write and self.server.on_write("after", write):
                    break
                self.connection.sendall(reply)
            self.connection.shutdown(socket.SHUT_RDWR)
